//! How many writes share a flush. A task that is answered soon writes again, so one batch foretells the next.

use std::time::Duration;

const LEAST_ROOM: usize = 16;
/// PostgreSQL slows down past 64 savepoints in a transaction.
const MOST_ROOM: usize = 64;
const SLOW_FLUSH: Duration = Duration::from_millis(3);
const MOST_LINGER: Duration = Duration::from_millis(10);
/// Writes that come further apart than this are not worth waiting for.
const PAUSE: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Pace {
    /// The latest few, since one may have met a checkpoint or had nothing to write. On PostgreSQL each includes the
    /// batch's statements, which are sent with the commit.
    flushes: [Duration; 5],
    /// The writes of the last batch, and those that queued behind it.
    active: usize,
}

impl Pace {
    pub(crate) fn note(&mut self, flush: Duration, active: usize) {
        self.flushes.rotate_right(1);
        (self.flushes[0], self.active) = (flush, active);
    }

    /// The usual flush, if it is slow.
    fn slow_flush(&self) -> Option<Duration> {
        let mut flushes = self.flushes;
        flushes.sort();
        Some(flushes[flushes.len() / 2]).filter(|flush| *flush > SLOW_FLUSH)
    }

    /// The most writes in a batch. Where flushes are quick, half the tasks work while the other half are written.
    pub(crate) fn room(&self) -> usize {
        self.slow_flush().map_or((self.active / 2).clamp(LEAST_ROOM, MOST_ROOM), |_| MOST_ROOM)
    }

    /// How long a batch of this size and age waits for another write. Where flushes are slow, it waits for them all.
    pub(crate) fn patience(&self, writes: usize, age: Duration) -> Duration {
        let linger = self.slow_flush().filter(|_| writes < self.active).unwrap_or_default();
        linger.min(MOST_LINGER).saturating_sub(age).min(PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    fn after(flushes: [u32; 5], active: usize) -> Pace {
        let mut pace = Pace::default();
        flushes.into_iter().for_each(|flush| pace.note(MS * flush, active));
        pace
    }

    #[test]
    fn only_a_slow_and_shared_flush_is_waited_for() {
        let slow = after([8, 8, 8, 8, 0], 32);
        assert_eq!((slow.patience(31, MS), slow.patience(31, 7 * MS)), (PAUSE, MS));
        assert!(slow.patience(32, MS).is_zero(), "all have come");
        assert!(after([5_000; 5], 32).patience(1, MOST_LINGER).is_zero(), "the wait has an end");
        assert!(after([1, 1, 1, 1, 50], 32).patience(1, MS).is_zero(), "one checkpoint is no slow disk");
        assert!(after([8; 5], 1).patience(1, MS).is_zero(), "a lone task waits for nobody");
    }

    #[test]
    fn a_quick_flush_takes_half_of_the_tasks() {
        assert_eq!([1, 32, 80, 900].map(|active| after([1; 5], active).room()), [16, 16, 40, 64]);
        assert_eq!(after([8; 5], 32).room(), 64);
    }
}
