//! A bound on the work of judging one call, which is otherwise the product of its rules, words and actions.

use std::cell::Cell;

/// A step is about ten nanoseconds.
pub const MAX_STEPS: usize = 30_000_000;
pub const EXCESS: &str = "the call is too large to judge by this policy; split it into smaller ones";

/// Once it is used up nothing matches, so the call must be denied.
#[derive(Default)]
pub struct Work(Cell<usize>);

impl Work {
    /// Whether these steps may be taken.
    pub fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_add(steps));
        !self.is_used_up()
    }

    pub fn spent(&self) -> usize {
        self.0.get()
    }

    pub fn is_used_up(&self) -> bool {
        self.0.get() > MAX_STEPS
    }
}
