//! What a call can cost at worst, and what it did cost.

use remit_core::{
    Micros,
    model::{Dialect, FULL_RATE, ModelSpec, Tier, Usage},
    reserve::Quote,
};

const MILLION: u128 = 1_000_000;
/// OpenRouter adds a twentieth to a call that the user's own key with the host pays for.
const OPENROUTER_FEE: u32 = 1_050_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Billed {
    Nothing,
    /// The provider may have charged for the call but did not say how much.
    Unknown,
    Reported {
        usage: Usage,
        cost: Micros,
    },
}

/// How the provider says that it served a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Served {
    /// At its ordinary tier and speed.
    pub default_tier: bool,
    /// Within one region.
    pub regional: bool,
}

/// The worst case of a call with at most `input_tokens` of prompt.
pub fn quote(model: &ModelSpec, input_tokens: u64, max_output: u32) -> Quote {
    // Remit asks for short cache writes only, so long ones take a field of the user's.
    let long_writes = model.request.iter().any(|(key, value)| key.contains("cache") && !is_short_cache(value));
    let input = |tier: &Tier| {
        let long = if long_writes { tier.cache_write_long } else { Micros::ZERO };
        tier.input.max(tier.cache_read).max(tier.cache_write).max(long)
    };
    let dearest = |rate: &dyn Fn(&Tier) -> Micros| reached(model, input_tokens).map(rate).max().unwrap_or_default();
    let surcharge = if model.provider() == "openrouter" { OPENROUTER_FEE } else { model.regional_rate.max(FULL_RATE) };
    let rates = [model.window_rate, surcharge];
    Quote {
        input_tokens,
        input_cost: price(&[(input_tokens, dearest(&input))], rates),
        output_rate: price(&[(MILLION as u64, dearest(&|tier| tier.output))], rates),
        max_output,
    }
}

pub fn cost(model: &ModelSpec, usage: &Usage, served: Served) -> Micros {
    let tier = reached(model, usage.prompt()).last().copied().unwrap_or_default();
    let window = if served.default_tier && asks_for_another_tier(model) { FULL_RATE } else { model.window_rate };
    let items = [
        (usage.input_tokens, tier.input),
        (usage.output_tokens, tier.output),
        (usage.cache_read_tokens, tier.cache_read),
        (usage.cache_write_tokens, tier.cache_write),
        (usage.cache_write_long_tokens, tier.cache_write_long),
    ];
    price(&items, [window, if served.regional { model.regional_rate } else { FULL_RATE }])
}

/// A vendor may serve such a call at its ordinary tier after all, and then bills it so.
fn asks_for_another_tier(model: &ModelSpec) -> bool {
    let field = if model.dialect == Dialect::Anthropic { "speed" } else { "service_tier" };
    let asked = model.request.get(field).and_then(serde_json::Value::as_str);
    matches!(asked, Some("flex" | "priority" | "fast" | "ultrafast"))
}

fn is_short_cache(value: &serde_json::Value) -> bool {
    value.as_object().is_some_and(|fields| fields.keys().all(|key| key == "type"))
}

fn reached(model: &ModelSpec, prompt: u64) -> impl Iterator<Item = &Tier> {
    model.prices.iter().filter(move |tier| tier.above == 0 || prompt > tier.above.into())
}

/// Exact until the one rounding, which is upward.
fn price(items: &[(u64, Micros)], multipliers: [u32; 2]) -> Micros {
    let amounts = items.iter().map(|&(tokens, rate)| u128::from(tokens) * rate.0.max(0) as u128);
    let exact = multipliers.into_iter().map(u128::from).fold(amounts.sum(), u128::saturating_mul);
    Micros(exact.div_ceil(MILLION.pow(3)).min(Micros::MAX.0 as u128) as i64)
}
