//! Whether the worst case of a call fits under every cap.

use serde::{Deserialize, Serialize};

use crate::Micros;

/// The output limit of a call when money allows it.
pub const DEFAULT_OUTPUT: u32 = 16_384;
/// A call with less room than this could not finish a thought, so it is not made.
pub const LEAST_OUTPUT: u32 = 2_048;
const MILLION: u64 = 1_000_000;

/// The worst case of one call, as a function of its output limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Quote {
    /// An upper bound.
    pub input_tokens: u64,
    /// Those tokens at the dearest rate that the request enables.
    pub input_cost: Micros,
    /// The dearest price of a million output tokens.
    pub output_rate: Micros,
    /// The output limit that the call would like.
    pub max_output: u32,
}

/// What is set aside for one call until it is settled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reserve {
    pub amount: Micros,
    pub tokens: u64,
    pub max_output: u32,
}

crate::keywords! {
    pub enum Cap {
        /// The organisation's credit.
        Credit = "credit",
        /// The agent's cap for the period.
        Period = "period",
        /// The root task's ceiling on cost.
        Task = "task",
        /// The root task's ceiling on tokens.
        Tokens = "tokens",
    }
}

/// The standing of one cap, in micro-dollars or tokens.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pot {
    pub cap: Cap,
    pub limit: i64,
    pub spent: i64,
    pub reserved: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Admission {
    Granted(Reserve),
    /// Only other calls' reserves are in the way.
    Wait(Cap),
    /// Even the smallest call, `needs`, does not fit what settled spend has left of `pot`.
    Refused {
        pot: Pot,
        needs: i64,
    },
}

impl Quote {
    /// A cost that no output limit changes.
    pub fn flat(cost: Micros) -> Self {
        Self { input_cost: cost, ..Self::default() }
    }

    pub fn reserve(&self, max_output: u32) -> Reserve {
        let amount = self.input_cost + self.output_rate.for_units(max_output.into(), MILLION);
        Reserve { amount, tokens: self.input_tokens + u64::from(max_output), max_output }
    }

    /// The highest output limit that `left` of a cap pays for, once the input is paid.
    fn output_within(&self, cap: Cap, left: i64) -> u32 {
        let tokens = match (cap, self.output_rate.0) {
            (Cap::Tokens, _) => i128::from(left) - i128::from(self.input_tokens),
            (_, 0) => i128::MAX,
            (_, rate) => i128::from(left - self.input_cost.0) * i128::from(MILLION) / i128::from(rate),
        };
        tokens.clamp(0, self.max_output.into()) as u32
    }
}

impl Cap {
    /// Whether a person or the calendar can lift it, so that the task parks and does not end.
    pub fn can_be_lifted(self) -> bool {
        matches!(self, Self::Credit | Self::Period)
    }

    fn share(self, reserve: Reserve) -> i64 {
        if self == Self::Tokens { reserve.tokens as i64 } else { reserve.amount.0 }
    }
}

/// `pots` lists the caps that can be lifted first, so that a call which crosses both kinds parks.
pub fn admit(quote: &Quote, pots: &[Pot]) -> Admission {
    let least = quote.reserve(quote.max_output.min(LEAST_OUTPUT));
    let mut max_output = quote.max_output;
    for &pot in pots {
        let (needs, left) = (pot.cap.share(least), pot.limit - pot.spent);
        if needs > left.max(0) {
            return Admission::Refused { pot, needs };
        }
        max_output = max_output.min(quote.output_within(pot.cap, left));
    }
    let reserve = quote.reserve(max_output);
    match pots.iter().find(|pot| pot.cap.share(reserve) > (pot.limit - pot.spent - pot.reserved).max(0)) {
        Some(pot) => Admission::Wait(pot.cap),
        None => Admission::Granted(reserve),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUOTE: Quote =
        Quote { input_tokens: 1_000, input_cost: Micros(3_000), output_rate: Micros(15_000_000), max_output: 16_384 };

    fn pot(cap: Cap, limit: i64, spent: i64, reserved: i64) -> Pot {
        Pot { cap, limit, spent, reserved }
    }

    #[test]
    fn the_output_limit_is_lowered_to_what_is_left() {
        let Admission::Granted(reserve) = admit(&QUOTE, &[pot(Cap::Task, 100_000, 37_000, 0)]) else { panic!() };
        assert_eq!((reserve.max_output, reserve.amount), (4_000, Micros(63_000)));
    }

    #[test]
    fn other_reserves_make_a_call_wait_and_do_not_shrink_it() {
        assert_eq!(admit(&QUOTE, &[pot(Cap::Period, 300_000, 0, 100_000)]), Admission::Wait(Cap::Period));
    }

    #[test]
    fn a_call_that_crosses_both_kinds_of_cap_parks() {
        let pots = [pot(Cap::Period, 1, 0, 0), pot(Cap::Task, 1, 0, 0)];
        assert_eq!(admit(&QUOTE, &pots), Admission::Refused { pot: pots[0], needs: 33_720 });
    }

    #[test]
    fn no_interleaving_of_reserves_settlements_and_failures_crosses_a_cap() {
        let mut granted = 0;
        for seed in 0..2_000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut pots: Vec<_> = Cap::ALL.iter().map(|&cap| pot(cap, random.i64(1..3_000_000), 0, 0)).collect();
            let mut open: Vec<Reserve> = Vec::new();
            for _ in 0..200 {
                if random.bool() || open.is_empty() {
                    let quote = Quote {
                        input_tokens: random.u64(..50_000),
                        input_cost: Micros(random.i64(0..100_000)),
                        output_rate: Micros(random.i64(0..40_000_000)),
                        max_output: random.u32(..=DEFAULT_OUTPUT),
                    };
                    match admit(&quote, &pots) {
                        Admission::Granted(reserve) => {
                            assert!(reserve.max_output >= quote.max_output.min(LEAST_OUTPUT), "seed {seed}");
                            pots.iter_mut().for_each(|pot| pot.reserved += pot.cap.share(reserve));
                            open.push(reserve);
                            granted += 1;
                        }
                        Admission::Wait(_) => assert!(!open.is_empty(), "seed {seed} waits for nothing"),
                        Admission::Refused { .. } => {}
                    }
                } else {
                    // Released, charged whole as after a crash, or settled at what was used.
                    let reserve = open.swap_remove(random.usize(..open.len()));
                    let percent = [0, 100, random.i64(0..100)][random.usize(..3)];
                    for pot in &mut pots {
                        pot.reserved -= pot.cap.share(reserve);
                        pot.spent += pot.cap.share(reserve) * percent / 100;
                    }
                }
                assert!(pots.iter().all(|pot| pot.spent + pot.reserved <= pot.limit), "seed {seed}");
            }
        }
        assert!(granted > 10_000);
    }
}
