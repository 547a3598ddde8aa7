mod calls;
mod catalogue;
mod failures;
mod fuzz;
mod history;
mod llama;
mod media;
mod mock;
mod ollama;
mod streams;

use std::collections::BTreeMap;

use jiff::Timestamp;
use remit_core::{
    Micros, Result,
    model::{Dialect, ModelSpec, Usage},
    tool::{Effect, Tool},
    transcript::{Entry, Output, ToolResult},
    window::Window,
};
use remit_models::{Billed, Completion, Conversation, Failure, ModelConfig, Models, ProviderConfig};
use remit_testkit::model::{MODEL, MockModel, Turn};
use serde::Deserialize;
use serde_json::json;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    providers: BTreeMap<String, ProviderConfig>,
    models: BTreeMap<String, ModelConfig>,
}

/// Sees no environment but `env`.
fn load(toml: &str, env: &[(&str, &str)]) -> Result<Models> {
    let config: Config = toml::from_str(toml).map_err(|cause| remit_core::Error::invalid("toml", cause))?;
    let value = |name: &str| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
    Models::with_env(&config.providers, &config.models, value)
}

fn now() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

fn spec(models: &Models, slug: &str) -> ModelSpec {
    models.resolve(slug, Window::Asap, now()).unwrap()
}

fn tools() -> Vec<Tool> {
    let schema =
        json!({ "type": "object", "properties": { "file_path": { "type": "string" } }, "required": ["file_path"] });
    vec![Tool::new("Read", Effect::Read, "Reads a file.", schema)]
}

fn result(provider_id: &str, output: Output) -> Entry {
    let tool_call_id = remit_core::id::Id::from_bits(1);
    Entry::Tool(ToolResult { tool_call_id, provider_id: provider_id.to_owned(), output })
}

fn reported(billed: Billed) -> (Usage, Micros) {
    let Billed::Reported { usage, cost } = billed else { panic!("{billed:?} is not a report") };
    (usage, cost)
}

/// A conversation, driven as the runtime drives one.
struct Chat {
    models: Models,
    conversation: Conversation,
}

impl Chat {
    fn new(models: Models, model: &ModelSpec, text: &str) -> Self {
        let mut conversation = Conversation::new(model, "Be brief.", &tools());
        conversation.push(&Entry::user(text));
        Self { models, conversation }
    }

    fn with(mock: &MockModel, dialect: Dialect) -> Self {
        Self::on(load(&mock.toml(dialect), &[]).unwrap(), MODEL)
    }

    fn on(models: Models, slug: &str) -> Self {
        let model = spec(&models, slug);
        Self::new(models, &model, "Go.")
    }

    async fn attempt(&self) -> Result<Completion, Failure> {
        let mut streamed = String::new();
        let limit = self.conversation.quote().max_output;
        let completion = self.models.call(&self.conversation, limit, |text| streamed.push_str(text)).await?;
        assert_eq!(streamed, completion.reply.text);
        Ok(completion)
    }

    /// Calls, checks the quote against the bill, and pushes the reply as it would come back from the store.
    async fn step(&mut self) -> Completion {
        let quote = self.conversation.quote();
        let completion = self.attempt().await.unwrap();
        if let Billed::Reported { usage, cost } = completion.billed {
            assert!(usage.prompt() <= quote.input_tokens, "{usage:?} is over {quote:?}");
            assert!(cost <= quote.reserve(quote.max_output).amount, "{cost} is over {quote:?}");
            self.conversation.reported(usage.prompt());
        }
        let stored = serde_json::to_string(&Entry::Assistant(completion.reply.clone())).unwrap();
        self.conversation.push(&serde_json::from_str(&stored).unwrap());
        completion
    }

    fn answer(&mut self, completion: &Completion, text: &str) {
        completion
            .reply
            .calls
            .iter()
            .for_each(|call| self.conversation.push(&result(&call.provider_id, Output::ok(text))));
    }
}

async fn once(dialect: Dialect, turn: Turn) -> Result<Completion, Failure> {
    Chat::with(&MockModel::scripted([turn]), dialect).attempt().await
}
