//! One line on standard error that says what a long silence is for. Only a terminal gets it.

use std::{
    io::{self, IsTerminal, Write},
    pin::pin,
    time::{Duration, Instant},
};

use crate::settings::variable;

const TICK: Duration = Duration::from_secs(1);
const ERASE: &str = "\r\x1b[K";

/// Takes the line away again, however the wait ends.
struct Shown;

impl Drop for Shown {
    fn drop(&mut self) {
        let _ = io::stderr().write_all(ERASE.as_bytes());
    }
}

/// Waits for `work`, which must print nothing. An empty label shows nothing.
pub async fn during<T>(label: &str, work: impl Future<Output = T>) -> T {
    if label.is_empty() || !io::stderr().is_terminal() || variable("TERM").as_deref() == Some("dumb") {
        return work.await;
    }
    let (mut work, start, mut shown) = (pin!(work), Instant::now(), None);
    loop {
        if let Ok(done) = tokio::time::timeout(TICK, &mut work).await {
            return done;
        }
        shown.get_or_insert_with(|| Shown);
        let _ = write!(io::stderr(), "{ERASE}{label}… {} s", start.elapsed().as_secs());
    }
}
