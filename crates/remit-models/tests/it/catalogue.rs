//! Names, prices and `remit.toml`.

use remit_core::{Code, model::Tier};
use remit_models::Catalogue;

use crate::*;

const LOCAL: &str = "[providers.local]\ndialect = 'OpenAI-Chat'\nbase_url = 'http://127.0.0.1:8080/v1'\n";
const SMALL: &str = "[models.'local/small']\ncontext = 8192\n";

fn rates(tier: &Tier) -> [i64; 5] {
    [tier.input, tier.output, tier.cache_read, tier.cache_write, tier.cache_write_long].map(|rate| rate.0 / 1_000)
}

#[test]
fn the_catalogue_has_five_rates_size_tiers_and_start_dates() {
    let models = load("", &[]).unwrap();
    let terra = spec(&models, "openai/gpt-6.1-terra");
    assert_eq!(rates(&terra.prices[0]), [1_000, 5_000, 50, 1_250, 2_500]);
    assert_eq!((terra.prices[1].above, rates(&terra.prices[1])), (272_000, [2_000, 7_500, 100, 2_500, 5_000]));
    assert_eq!((terra.context, terra.max_output), (922_000, 128_000));

    let input_at = |time: &str| {
        models.resolve("google/gemini-3.8-flash", Window::Asap, time.parse().unwrap()).unwrap().prices[0].input
    };
    assert_eq!(
        [input_at("2026-12-31T23:59:59Z"), input_at("2027-01-01T00:00:00Z")],
        [Micros(750_000), Micros(1_500_000)]
    );

    let snapshot = spec(&models, "anthropic/claude-haiku-4-5-20251001");
    assert_eq!(
        (snapshot.name(), rates(&snapshot.prices[0])),
        ("claude-haiku-4-5-20251001", [1_000, 5_000, 100, 1_250, 2_000])
    );

    let regional = load("", &[("OPENAI_BASE_URL", "https://eu.api.openai.com/v1")]).unwrap();
    assert_eq!(spec(&regional, "openai/gpt-6.1-terra").prices[0].input, Micros(1_100_000));
    let ModelSpec { request: routed, prices, .. } = spec(&models, "openrouter/anthropic/claude-sonnet-5.5");
    assert_eq!(rates(&prices[0])[3..], [2_500, 4_000]);
    assert_eq!(routed["provider"], json!({ "max_price": { "prompt": "2", "completion": "10" } }));
    assert!(routed.contains_key("cache_control"));
}

#[test]
fn an_unpriced_model_is_refused_with_near_names() {
    let models = load(&format!("{LOCAL}{SMALL}"), &[]).unwrap();
    for (slug, hint) in [
        ("claude-sonnet-5-5", "mean anthropic/claude-sonnet-5-5"),
        ("Anthropic/claude-sonet-5-5", "anthropic/claude-sonnet-5-5"),
        ("openai/gpt-6.1-terra-pro", "mean openai/gpt-6.1-terra"),
        ("local/small", "usd_per_mtok"),
        ("ollama/", "no price"),
        ("", "no price"),
        (&"é".repeat(100_000), "no price"),
    ] {
        let error = models.resolve(slug, Window::Asap, now()).unwrap_err();
        assert!(
            error.code == Code::InvalidModel && error.message.contains(hint) && error.message.len() < 600,
            "{error}"
        );
    }
}

#[test]
fn a_window_that_is_not_declared_is_refused() {
    let models = load("", &[]).unwrap();
    let flex = models.resolve("openai/gpt-6.1-terra", Window::Flex, now()).unwrap();
    assert_eq!((flex.window_rate, &flex.request["service_tier"]), (500_000, &json!("flex")));
    for (slug, window) in [("openai/gpt-6.1-terra", Window::Standard), ("anthropic/claude-opus-5-5", Window::Flex)] {
        assert_eq!(models.resolve(slug, window, now()).unwrap_err().code, Code::WindowUnavailable);
    }
}

#[test]
fn users_add_models_and_override_parts_of_built_in_ones() {
    let toml = format!(
        "{LOCAL}{SMALL}usd_per_mtok = {{ input = 0.3, output = 15 }}\n\
         tiers = [{{ above = 4000, usd_per_mtok = {{ input = '1', output = '20', cache_read = '0.1' }} }}]\n\
         [models.'anthropic/claude-opus-5-5']\ncontext = 200000\n\
         [models.'anthropic/claude-next']\ncontext = 200000\nusd_per_mtok = {{ input = '4', output = '20' }}"
    );
    let models = load(&toml, &[]).unwrap();
    let small = spec(&models, "local/small");
    assert_eq!(
        small.prices.iter().map(rates).collect::<Vec<_>>(),
        [[300, 15_000, 300, 375, 750], [1_000, 20_000, 100, 1_250, 2_500]]
    );
    let opus = spec(&models, "anthropic/claude-opus-5-5");
    assert_eq!((opus.context, opus.prices[0].cache_read), (200_000, Micros(200_000)));
    assert_eq!(rates(&spec(&models, "anthropic/claude-next").prices[0]), [4_000, 20_000, 4_000, 5_000, 8_000]);
}

#[test]
fn mistakes_in_the_configuration_are_named() {
    let priced = format!("{LOCAL}{SMALL}usd_per_mtok = {{ input = '1', output = '1' }}\n");
    for (toml, words) in [
        (format!("{LOCAL}api_key = 'x'"), "unknown field `api_key`"),
        (format!("{LOCAL}api_key_env = 'sk-dummy'"), "not the key itself"),
        (LOCAL.replace("http://", ""), "providers.local.base_url"),
        ("providers.local.base_url = 'http://127.0.0.1'".into(), "providers.local.dialect"),
        (SMALL.into(), "under [providers]"),
        (priced.replace("context = 8192", ""), "context"),
        (priced.replace("input = '1'", "input = -1"), "not an amount"),
        (priced.replace("input = '1',", ""), "missing field `input`"),
        (format!("{priced}max_output = 1"), "max_output"),
        (format!("{priced}windows.slow.rate = '1'"), "not one of asap"),
        (
            format!("{priced}windows.flex = {{ rate = '0.5', request = {{ max_tokens = 9 }} }}"),
            "max_tokens is set by Remit",
        ),
        (format!("{priced}request.n = 4"), "cannot be bounded"),
        (format!("{priced}request.compaction.type = 'summarize'"), "cannot be bounded"),
        (format!("{priced}request.reasoning.mode = 'pro'"), "cannot be bounded"),
        ("models.'openai/gpt-6.1-terra'.request.service_tier = 'priority'".into(), "changes the price"),
        ("models.'anthropic/claude-opus-5-5'.request.speed = 'fast'".into(), "changes the price"),
    ] {
        let error = load(&toml, &[]).err().unwrap_or_else(|| panic!("accepted: {toml}"));
        assert!(error.message.contains(words) && !error.message.contains("sk-dummy"), "{error}");
    }
}

#[test]
fn the_default_model_is_one_that_can_be_called() {
    let default = |toml: &str, env: &[(&str, &str)]| load(toml, env).unwrap().default_model();
    assert_eq!(default("", &[("ANTHROPIC_API_KEY", "")]), None);
    for (variable, provider) in
        [("ANTHROPIC", "anthropic/"), ("OPENAI", "openai/"), ("GEMINI", "google/"), ("OPENROUTER", "openrouter/")]
    {
        assert!(default("", &[(&format!("{variable}_API_KEY"), "dummy")]).unwrap().starts_with(provider));
    }
    let own = format!("{LOCAL}{SMALL}usd_per_mtok = {{ input = '0', output = '0' }}");
    assert_eq!(default(&own, &[("OPENAI_API_KEY", "dummy")]).unwrap(), "local/small");
}

#[test]
fn the_list_shows_prices_dates_windows_and_keys() {
    let list = load("", &[("GEMINI_API_KEY", "dummy")]).unwrap().list(now(), "").collect::<Vec<_>>();
    let flash = list.iter().find(|model| model.id == "google/gemini-3.8-flash").unwrap();
    let shown = serde_json::to_value(flash).unwrap();
    assert_eq!([&shown["prices"][0]["output"], &shown["prices_since"]], ["7.5", "2027-01-01"]);
    assert_eq!(shown["windows"], json!(["asap", "flex"]));
    assert!(list.iter().all(|model| model.key_set == model.id.starts_with("google/")));
}

#[test]
fn a_lowered_context_does_not_lower_the_reserve_of_an_imported_model() {
    let data = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("imported-prices");
    std::fs::create_dir_all(&data).unwrap();
    let list = "# date 2999-01-01\nopenai/new - 50000 1000 - - 1 0:1,1,1,1,1\n";
    std::fs::write(data.join(Catalogue::FILE), list).unwrap();
    let models = load("models.'openai/new'.context = 2000", &[]).unwrap().priced_by(Catalogue::open(&data).unwrap());
    let model = spec(&models, "openai/new");
    let quote = Chat::new(models, &model, &"a".repeat(90_000)).conversation.quote();
    assert_eq!((model.context, quote.input_tokens), (2_000, 50_000));
}
