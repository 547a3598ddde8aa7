//! Which models there are, and what a task freezes of one.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{Timestamp, civil::Date};
use remit_core::{
    Code, Error, Micros, Result,
    model::{Dialect, FULL_RATE, ModelSpec, Tier},
    reserve::DEFAULT_OUTPUT,
    transcript::clip,
    window::Window,
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, json};
use utoipa::ToSchema;

use crate::{
    catalogue::{self, Catalogue},
    config::{Decimal, ModelConfig, ProviderConfig, WindowConfig},
    ollama::{self, Ollama},
    provider::{BUILT_IN, OLLAMA, Provider, invalid_model},
};

/// The Responses API takes no lower output limit.
pub(crate) const LEAST_LIMIT: u32 = 16;
const MAX_SLUG: usize = 200;
const MAX_WINDOW_RATE: Micros = Micros(100 * FULL_RATE as i64);
/// Request fields that Remit writes itself, or that would spend what no reserve covers.
const RESERVED_FIELDS: &str = "model messages input system instructions tools stream stream_options store max_tokens \
    max_completion_tokens max_output_tokens n best_of previous_response_id conversation background prediction \
    context_management compaction audio mcp_servers container thread fallbacks models plugins web_search_options";
/// Request fields under which the catalogue's prices do not hold.
const PRICED_FIELDS: &[&str] = &["service_tier", "speed"];

/// The providers and models of one process.
pub struct Models {
    providers: BTreeMap<String, Provider>,
    configured: BTreeMap<String, ModelConfig>,
    catalogue: Catalogue,
    ollama: Ollama,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModelInfo {
    /// `provider/model`.
    pub id: String,
    pub dialect: Dialect,
    pub context: u32,
    pub max_output: u32,
    pub images: bool,
    pub pdfs: bool,
    /// By rising size of prompt. There is always one.
    pub prices: Vec<PriceInfo>,
    /// The day on which these prices began, where that is known.
    #[schema(value_type = Option<String>, format = Date)]
    pub prices_since: Option<Date>,
    /// The day on which the price list was made. None for a price from the configuration.
    #[schema(value_type = Option<String>, format = Date)]
    pub prices_as_of: Option<Date>,
    /// Whether `remit run` picks it when given no model.
    pub default: bool,
    pub windows: Vec<Window>,
    /// The variable that holds the provider's key, if it needs one.
    pub key_env: Option<String>,
    /// Whether the key is set, or none is needed.
    pub key_set: bool,
}

/// US dollars for a million tokens, in a call whose prompt is longer than `above` tokens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PriceInfo {
    pub above: u32,
    pub input: String,
    pub output: String,
    pub cache_read: String,
    pub cache_write: String,
    pub cache_write_long: String,
}

/// A model before a window is chosen.
struct Offer {
    spec: ModelSpec,
    since: Option<Date>,
    as_of: Option<Date>,
    windows: BTreeMap<Window, WindowConfig>,
}

impl Models {
    /// Reads keys and base URLs from the process's environment.
    pub fn new(providers: &BTreeMap<String, ProviderConfig>, models: &BTreeMap<String, ModelConfig>) -> Result<Self> {
        Self::with_env(providers, models, |variable| std::env::var(variable).ok())
    }

    pub fn with_env(
        providers: &BTreeMap<String, ProviderConfig>,
        models: &BTreeMap<String, ModelConfig>,
        env: impl Fn(&str) -> Option<String>,
    ) -> Result<Self> {
        let names = BUILT_IN.iter().map(|known| known.name).chain(providers.keys().map(String::as_str));
        let provider = |name| Provider::new(name, &providers.get(name).cloned().unwrap_or_default(), &env);
        let providers = names.map(|name| Ok((name.to_owned(), provider(name)?))).collect::<Result<_>>()?;
        let this =
            Self { providers, configured: models.clone(), catalogue: Catalogue::default(), ollama: Ollama::default() };
        models.iter().try_for_each(|(slug, config)| this.check(slug, config))?;
        Ok(this)
    }

    pub fn priced_by(self, catalogue: Catalogue) -> Self {
        Self { catalogue, ..self }
    }

    /// Freezes a model with the prices in force at `now`.
    pub fn resolve(&self, slug: &str, window: Window, now: Timestamp) -> Result<ModelSpec> {
        let Offer { mut spec, mut windows, .. } = self.offer(slug, now).ok_or_else(|| self.unknown(slug))?;
        let Some(chosen) = windows.remove(&window) else {
            let offered = windows.keys().map(|window| window.as_str()).collect::<Vec<_>>().join(", ");
            let message = format!("{slug} has no {window} window; it has {offered}");
            return Err(Error::new(Code::WindowUnavailable, message).with("field", "window"));
        };
        spec.window_rate = chosen.rate.0.0 as u32;
        spec.request.extend(chosen.request);
        Ok(spec)
    }

    /// Checks that the model can be called, and corrects what only its server knows.
    pub async fn prepare(&self, model: &mut ModelSpec) -> Result<()> {
        let provider = self.provider_of(model)?;
        provider.check()?;
        if provider.name == OLLAMA {
            self.ollama.fit(provider, self.configured.get(&model.slug), model).await?;
        }
        Ok(())
    }

    /// The first of the user's own models that can be called, else the usual choice of a vendor whose key is set.
    pub fn default_model(&self) -> Option<String> {
        let own = self.configured.keys().map(String::as_str);
        let mut slugs = own.chain(BUILT_IN.iter().filter_map(|known| known.default_model));
        let callable = |offer: Offer| self.provider_of(&offer.spec).is_ok_and(|provider| provider.check().is_ok());
        slugs.find(|slug| self.offer(slug, Timestamp::MAX).is_some_and(callable)).map(str::to_owned)
    }

    /// Every priced model past `after`, by id.
    pub fn list(&self, now: Timestamp, after: &str) -> impl Iterator<Item = ModelInfo> {
        let default = self.default_model();
        let describe = move |Offer { spec, since, as_of, windows }| {
            let provider = self.provider_of(&spec).ok()?;
            let tiers = if spec.prices.is_empty() { &[Tier::default()] } else { spec.prices.as_slice() };
            Some(ModelInfo {
                dialect: spec.dialect,
                context: spec.context,
                max_output: spec.max_output,
                images: spec.images,
                pdfs: spec.pdfs,
                prices: tiers.iter().map(PriceInfo::of).collect(),
                prices_since: since,
                prices_as_of: as_of,
                default: default.as_ref() == Some(&spec.slug),
                windows: windows.into_keys().collect(),
                key_env: provider.key_env().map(str::to_owned),
                key_set: provider.check().is_ok(),
                id: spec.slug,
            })
        };
        self.slugs()
            .into_iter()
            .filter(move |slug| *slug > after)
            .filter_map(move |slug| describe(self.offer(slug, now)?))
    }

    pub(crate) fn provider_of(&self, model: &ModelSpec) -> Result<&Provider> {
        let provider = self.providers.get(model.provider()).filter(|provider| provider.dialect == model.dialect);
        provider.ok_or_else(|| {
            invalid_model(format!("no provider {:?} of dialect {} is configured", model.provider(), model.dialect))
        })
    }

    fn slugs(&self) -> BTreeSet<&str> {
        self.configured.keys().map(String::as_str).chain(self.catalogue.slugs()).collect()
    }

    /// The catalogue's entry under the user's. There is none for a model without a price.
    fn offer(&self, slug: &str, now: Timestamp) -> Option<Offer> {
        let (provider, name) = slug.split_once('/')?;
        let provider = self.providers.get(provider)?;
        if name.is_empty() || slug.len() > MAX_SLUG || name.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return None;
        }
        let asap = WindowConfig { rate: Decimal(Micros(FULL_RATE.into())), request: Map::new() };
        let spec = ModelSpec::free(slug, provider.dialect, 0, DEFAULT_OUTPUT);
        let mut offer = Offer { spec, since: None, as_of: None, windows: BTreeMap::from([(Window::Asap, asap)]) };
        let config = self.configured.get(slug);
        if provider.name == OLLAMA {
            offer.spec.context = ollama::GOOD_CONTEXT;
            offer.spec.pdfs = false;
        } else if let Some(row) = self.catalogue.find(slug, now) {
            offer.take_row(row, provider);
        } else {
            config?.usd_per_mtok.as_ref()?;
        }
        if let Some(config) = config {
            offer.take_config(config);
        }
        offer.add_vendor_fields();
        Some(offer)
    }

    fn check(&self, slug: &str, config: &ModelConfig) -> Result<()> {
        let refuse = |key: &str, problem: &str| Err(Error::invalid(&format!("models.{slug:?}{key}"), problem));
        if !slug.split_once('/').is_some_and(|(provider, _)| self.providers.contains_key(provider)) {
            return refuse("", "must be named provider/model, after a built-in provider or one under [providers]");
        }
        if !config.tiers.is_empty() && config.usd_per_mtok.is_none() {
            return refuse(".tiers", "needs usd_per_mtok as well, for prompts below the first tier");
        }
        if config.windows.values().any(|window| window.rate.0 > MAX_WINDOW_RATE) {
            return refuse(".windows", "a rate is a multiplier of at most 100");
        }
        let mut requests = config.windows.values().map(|window| &window.request).chain([&config.request]);
        if let Some(key) =
            requests.clone().flat_map(Map::keys).find(|key| RESERVED_FIELDS.split(' ').any(|no| no == *key))
        {
            return refuse(".request", &format!("{key} is set by Remit, or its cost cannot be bounded"));
        }
        if requests.any(|request| request.get("reasoning").is_some_and(|reasoning| reasoning["mode"] == "pro")) {
            return refuse(".request", "the cost of the reasoning mode `pro` cannot be bounded");
        }
        if let Some(key) = PRICED_FIELDS.iter().find(|key| config.request.contains_key(**key))
            && config.usd_per_mtok.is_none()
        {
            return refuse(".request", &format!("{key} changes the price: give usd_per_mtok, or put it in a window"));
        }
        match self.offer(slug, Timestamp::MAX).map(|offer| offer.spec) {
            Some(spec) if spec.context < LEAST_LIMIT => refuse(".context", "give the tokens that one call can hold"),
            Some(spec) if spec.max_output < LEAST_LIMIT => refuse(".max_output", "must be at least 16"),
            Some(spec) if !spec.prices.is_sorted_by(|a, b| a.above < b.above) => {
                refuse(".tiers", "each needs its own `above`, greater than 0")
            }
            _ => Ok(()),
        }
    }

    fn unknown(&self, slug: &str) -> Error {
        let slug = clip(slug, MAX_SLUG);
        let wanted = slug.to_lowercase();
        let likeness = |known: &str| {
            let name = known.rsplit_once('/').filter(|_| !wanted.contains('/')).map_or(known, |(_, name)| name);
            strsim::sorensen_dice(&wanted, name)
        };
        let others = self.slugs().into_iter().filter(|known| *known != slug);
        let mut near: Vec<_> = others.map(|known| (likeness(known), known)).filter(|(score, _)| *score > 0.5).collect();
        near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.len().cmp(&b.1.len())).then(b.1.cmp(a.1)));
        let near: Vec<_> = near.into_iter().take(3).map(|(_, known)| known).collect();
        let hint = if near.is_empty() { String::new() } else { format!(" Did you mean {}?", near.join(" or ")) };
        invalid_model(format!(
            "there is no price for the model {slug:?}.{hint} `remit model list` names the priced ones; \
             to add one, give its usd_per_mtok under [models.\"provider/model\"] in remit.toml"
        ))
    }
}

impl Offer {
    fn take_row(&mut self, row: catalogue::Row, provider: &Provider) {
        let spec = &mut self.spec;
        (spec.context, spec.max_output, spec.images, spec.pdfs) = (row.context, row.max_output, row.images, row.pdfs);
        (spec.prices, self.since, self.as_of) = (row.prices, row.since, row.as_of);
        if provider.name == "anthropic" {
            // A workspace's settings can impose it, and only the reply says whether they did.
            spec.regional_rate = row.regional_rate.0 as u32;
        } else if provider.host().ends_with(".api.openai.com") {
            for tier in &mut spec.prices {
                let Tier { input, output, cache_read, cache_write, cache_write_long, .. } = tier;
                for rate in [input, output, cache_read, cache_write, cache_write_long] {
                    *rate = rate.for_units(row.regional_rate.0 as u64, FULL_RATE.into());
                }
            }
        }
        if spec.slug.starts_with("openrouter/anthropic/") {
            // OpenRouter lists only the short cache write, and passes on Anthropic's price for the long one.
            for tier in &mut spec.prices {
                tier.cache_write_long = tier.cache_write_long.max(tier.input + tier.input);
            }
        }
        if let Some(rate) = row.flex_rate {
            let request = Map::from_iter([("service_tier".to_owned(), json!("flex"))]);
            self.windows.insert(Window::Flex, WindowConfig { rate: Decimal(rate), request });
        }
    }

    fn take_config(&mut self, config: &ModelConfig) {
        let spec = &mut self.spec;
        let listed = spec.context;
        spec.context = config.context.unwrap_or(listed);
        spec.listed_context = (listed > spec.context && !spec.prices.is_empty()).then_some(listed);
        spec.max_output = config.max_output.unwrap_or(spec.max_output).min(spec.context);
        spec.images = config.images.unwrap_or(spec.images);
        spec.pdfs = config.pdfs.unwrap_or(spec.pdfs);
        if let Some(rates) = &config.usd_per_mtok {
            let dearer = config.tiers.iter().map(|tier| tier.usd_per_mtok.tier(tier.above, spec.dialect));
            spec.prices = [rates.tier(0, spec.dialect)].into_iter().chain(dearer).collect();
            spec.prices.sort_by_key(|tier| tier.above);
            self.as_of = None;
            self.since = None;
        }
        spec.request.clone_from(&config.request);
        self.windows.extend(config.windows.clone());
    }

    /// What a vendor must be told so that it caches, and keeps to the frozen prices.
    fn add_vendor_fields(&mut self) {
        let spec = &mut self.spec;
        match (spec.provider(), spec.prices.last().copied()) {
            // Without it the project's setting applies, which may be a dearer tier.
            ("openai", _) => drop(spec.request.entry("service_tier").or_insert(json!("default"))),
            ("openrouter", Some(dearest)) => {
                if spec.name().starts_with("anthropic/") {
                    spec.request.entry("cache_control").or_insert(json!({ "type": "ephemeral" }));
                }
                // It routes among hosts whose prices differ.
                if let Some(routing) = spec.request.entry("provider").or_insert(json!({})).as_object_mut() {
                    let most = json!({ "prompt": dollars(dearest.input), "completion": dollars(dearest.output) });
                    routing.entry("max_price").or_insert(most);
                }
            }
            _ => {}
        }
    }
}

impl PriceInfo {
    fn of(tier: &Tier) -> Self {
        Self {
            above: tier.above,
            input: dollars(tier.input),
            output: dollars(tier.output),
            cache_read: dollars(tier.cache_read),
            cache_write: dollars(tier.cache_write),
            cache_write_long: dollars(tier.cache_write_long),
        }
    }
}

fn dollars(amount: Micros) -> String {
    amount.decimal().trim_end_matches('0').trim_end_matches('.').to_owned()
}
