//! Wake-ups that follow a commit. They carry no state: whoever hears one reads the store.

use std::sync::Arc;

use remit_core::id::{Id, TaskId};

pub(crate) type Listener = Arc<dyn Fn(Signal) + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signal {
    /// The log of the agent or task with these id bits grew.
    Log(u128),
    /// Someone other than its driver changed this root task or a child of it.
    Nudge(TaskId),
    /// A task can be claimed.
    Board,
    /// Something has a new time to wake at.
    Timer,
    /// A schedule has a new time to be looked at.
    Clock,
    /// A delivery has a new time to be sent at.
    Outbox,
    /// A reserve was settled or a cap was moved.
    Freed,
    /// A process may have died.
    Departed,
    /// Signals may have been lost, so look at everything again.
    Resync,
}

impl Signal {
    pub(crate) const SIZE: usize = 17;

    pub(crate) fn encode(self) -> [u8; Self::SIZE] {
        let (tag, bits) = match self {
            Self::Log(bits) => (0, bits),
            Self::Nudge(task) => (1, task.bits()),
            Self::Board => (2, 0),
            Self::Timer => (3, 0),
            Self::Clock => (20, 0),
            Self::Outbox => (21, 0),
            Self::Freed => (4, 0),
            Self::Departed => (5, 0),
            Self::Resync => (6, 0),
        };
        let mut bytes = [tag; Self::SIZE];
        bytes[1..].copy_from_slice(&bits.to_le_bytes());
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> impl Iterator<Item = Self> {
        bytes.as_chunks::<{ Self::SIZE }>().0.iter().map(|&[tag, ref bits @ ..]| {
            match (tag, u128::from_le_bytes(*bits)) {
                (0, bits) => Self::Log(bits),
                (1, bits) => Self::Nudge(TaskId::from_bits(bits)),
                (2, _) => Self::Board,
                (3, _) => Self::Timer,
                (20, _) => Self::Clock,
                (21, _) => Self::Outbox,
                (4, _) => Self::Freed,
                (5, _) => Self::Departed,
                _ => Self::Resync,
            }
        })
    }
}
