//! The `[providers.X]` and `[models."p/m"]` tables of `remit.toml`.

use std::{collections::BTreeMap, fmt};

use remit_core::{
    Micros,
    model::{Dialect, Tier},
    window::Window,
};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

/// A provider. For a built-in one, what is left out keeps its built-in value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProviderConfig {
    pub dialect: Option<Dialect>,
    /// As that vendor's own SDK takes it.
    pub base_url: Option<String>,
    /// The variable that holds the key.
    pub api_key_env: Option<String>,
    /// How long the provider may stay silent during a call.
    pub idle_timeout_ms: Option<u64>,
}

/// A model. For one in the catalogue, what is left out keeps the catalogue's value.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelConfig {
    pub context: Option<u32>,
    pub max_output: Option<u32>,
    pub usd_per_mtok: Option<Rates>,
    /// Dearer rates for long prompts.
    #[serde(default)]
    pub tiers: Vec<TierConfig>,
    #[serde(default)]
    pub windows: BTreeMap<Window, WindowConfig>,
    /// Further fields of every request.
    #[serde(default)]
    pub request: Map<String, Value>,
    pub images: Option<bool>,
    pub pdfs: Option<bool>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rates {
    input: Decimal,
    output: Decimal,
    cache_read: Option<Decimal>,
    cache_write: Option<Decimal>,
    cache_write_long: Option<Decimal>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TierConfig {
    pub above: u32,
    pub usd_per_mtok: Rates,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowConfig {
    pub rate: Decimal,
    #[serde(default)]
    pub request: Map<String, Value>,
}

/// A number of up to six decimals, written with or without quotes.
#[derive(Clone, Copy, Debug)]
pub struct Decimal(pub Micros);

impl Rates {
    /// A cache rate that is left out is the dearest that is usual in the dialect, so that no cost is missed.
    pub(crate) fn tier(&self, above: u32, dialect: Dialect) -> Tier {
        let input = self.input.0;
        let or_percent = |rate: Option<Decimal>, percent| rate.map_or(input.for_units(percent, 100), |rate| rate.0);
        let long = if dialect == Dialect::Anthropic { 200 } else { 250 };
        let cache_write = or_percent(self.cache_write, 125);
        Tier {
            above,
            input,
            output: self.output.0,
            cache_read: or_percent(self.cache_read, 100),
            cache_write,
            cache_write_long: self.cache_write_long.map_or(or_percent(None, long).max(cache_write), |rate| rate.0),
        }
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(DecimalVisitor)
    }
}

struct DecimalVisitor;

impl de::Visitor<'_> for DecimalVisitor {
    type Value = Decimal;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a number such as \"0.25\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Decimal, E> {
        text.parse().map(Decimal).map_err(E::custom)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Decimal, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Decimal, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Decimal, E> {
        self.visit_str(&number.to_string())
    }
}
