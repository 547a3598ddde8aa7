//! What money is spent on, at what rates, and how it is reported.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Micros;

crate::keywords! {
    pub enum Component {
        Inference = "inference",
        Sandbox = "sandbox",
        WebSearch = "web_search",
        Browser = "browser",
        Storage = "storage",
        Wakes = "wakes",
    }
}

impl Component {
    /// What its meter counts.
    pub fn unit(self) -> &'static str {
        match self {
            Self::Inference => "tokens",
            Self::Sandbox => "milliseconds",
            Self::WebSearch | Self::Browser => "calls",
            Self::Storage => "bytes",
            Self::Wakes => "wakes",
        }
    }

    /// How many units a rate is the price of: an hour, a gigabyte, or a thousand calls or wakes.
    fn units_per_rate(self) -> u64 {
        match self {
            Self::Sandbox => 3_600_000,
            Self::Storage => 1_000_000_000,
            _ => 1_000,
        }
    }
}

/// The operator's prices for everything but inference. What has none is metered and free.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rates(pub BTreeMap<Component, Micros>);

impl Rates {
    pub fn price(&self, component: Component, units: u64) -> Micros {
        self.0.get(&component).map_or(Micros::ZERO, |rate| rate.for_units(units, component.units_per_rate()))
    }
}

/// Amounts are decimal strings. A credit is a US dollar.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Spend {
    /// `component`, `task`, `agent`, `model`, `day` or `metadata.KEY`.
    pub by: String,
    pub spent_micro_usd: String,
    pub spent_credits: String,
    /// What was taken from the organisation's credit. One record feeds both, so it equals `spent_credits`.
    pub billed_credits: String,
    pub groups: Vec<SpendGroup>,
    pub next_cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SpendGroup {
    pub key: String,
    pub spent_micro_usd: String,
    pub spent_credits: String,
    /// By component, that component's calls. Otherwise, model calls.
    pub calls: u64,
    /// Always `meter`.
    pub source: String,
    /// By component only: what the meter counted, in `unit`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub units: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate_configured: Option<bool>,
}
