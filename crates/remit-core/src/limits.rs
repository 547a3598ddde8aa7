//! The eleven numbers that bound a wake.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, input};

const DAY_MS: u64 = 86_400_000;

macro_rules! limits {
    ($($(#[$doc:meta])* $field:ident $name:literal = $default:literal in $range:expr;)+) => {
        /// Materialised when an agent is created, so no default moves under it.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "camelCase")]
        pub struct Limits { $($(#[$doc])* pub $field: u64),+ }

        impl Default for Limits {
            fn default() -> Self {
                Self { $($field: $default),+ }
            }
        }

        impl Limits {
            fn check_ranges(&self) -> Result<()> {
                $(input::in_range(concat!("limits.", $name), self.$field, $range)?;)+
                Ok(())
            }
        }
    };
}

limits! {
    /// Time in one wake, after which the task yields.
    slice_wall_ms "sliceWallMs" = 600_000 in 30_000..=840_000;
    /// Time for one model call.
    turn_wall_ms "turnWallMs" = 300_000 in 100..=840_000;
    /// Model calls in one wake, after which the task yields.
    max_turns_per_slice "maxTurnsPerSlice" = 40 in 1..=100_000;
    /// Calls of one reply past this number are denied.
    max_tool_calls_per_turn "maxToolCallsPerTurn" = 8 in 1..=32;
    /// Time for one tool call.
    tool_timeout_ms "toolTimeoutMs" = 120_000 in 100..=420_000;
    /// Model calls in one task.
    max_turns_per_task "maxTurnsPerTask" = 200 in 1..=100_000;
    /// Time that one task may run. Queued and parked time does not count.
    task_wall_ms "taskWallMs" = 3_600_000 in 100..=30 * DAY_MS;
    /// Model and brokered requests in one wake, after which the task yields.
    max_subrequests_per_slice "maxSubrequestsPerSlice" = 900 in 1..=100_000;
    /// Levels of child tasks below a root.
    max_depth "maxDepth" = 1 in 0..=8;
    /// Time that a background command may run.
    deferred_max_ms "deferredMaxMs" = 3_600_000 in 100..=DAY_MS;
    /// Polls, ever further apart, while a task only waits for background commands.
    max_poll_attempts "maxPollAttempts" = 30 in 1..=1_000;
}

impl Limits {
    pub fn check(&self) -> Result<()> {
        self.check_ranges()?;
        let slice = self.slice_wall_ms;
        if self.turn_wall_ms > slice {
            let problem = format!("{} is more than sliceWallMs ({slice})", self.turn_wall_ms);
            return Err(Error::invalid("limits.turnWallMs", problem));
        }
        if self.tool_timeout_ms > slice / 2 {
            let problem = format!("{} is more than half of sliceWallMs ({slice})", self.tool_timeout_ms);
            return Err(Error::invalid("limits.toolTimeoutMs", problem));
        }
        Ok(())
    }
}
