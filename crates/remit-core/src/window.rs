//! Completion windows: how a turn is executed and priced.

crate::keywords! {
    #[derive(Default)]
    pub enum Window {
        #[default]
        Asap = "asap",
        Standard = "standard",
        Flex = "flex",
    }
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize, utoipa::ToSchema)]
pub struct Strategy {
    pub window: Window,
    /// Tool calls that may run at once.
    pub fan_out: u32,
    /// Child tasks that may be unfinished at once.
    pub live_subagents: u32,
    /// Calls a turn that the prompt suggests.
    pub batch_hint: u32,
}

impl Window {
    pub fn strategy(self) -> Strategy {
        let (fan_out, live_subagents, batch_hint) = match self {
            Self::Asap => (4, 4, 1),
            Self::Standard => (2, 2, 4),
            Self::Flex => (1, 0, 8),
        };
        Strategy { window: self, fan_out, live_subagents, batch_hint }
    }
}
