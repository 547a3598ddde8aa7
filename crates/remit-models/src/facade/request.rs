//! Reading a request: only what has a bounded cost is passed on, and only to the task's own model.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::LazyLock,
};

use remit_core::{
    Error, Result,
    error::Code,
    model::{Dialect, ModelSpec},
    reserve::{DEFAULT_OUTPUT, Quote},
};
use serde_json::{Value, json, value::RawValue};

use super::{
    field::{read, unless},
    history::{History, Note, Reported},
    words,
};
use crate::{
    conversation::{HIDDEN_FRAMING, HIDDEN_TOOL_PROMPT, opening},
    dialect::{anthropic, quoted},
    meter,
    models::LEAST_LIMIT,
};

/// Fields that cost no more than their own bytes.
const HARMLESS: &str = "tool_choice parallel_tool_calls temperature top_p top_k stop stop_sequences seed metadata user \
    safety_identifier client_metadata instructions output_config response_format text verbosity reasoning_effort include \
    truncation logprobs top_logprobs logit_bias frequency_penalty presence_penalty cache_control prompt_cache_key \
    prompt_cache_options prompt_cache_retention";
/// Beta features that change neither a price nor the context, by the start of their names. Others are not passed on.
const BETAS: &str = "claude-code- interleaved-thinking- fine-grained-tool-streaming- context-management- \
    prompt-caching- extended-cache-ttl- structured-outputs- effort- thinking- redact-thinking- mid-conversation- \
    token-efficient-tools- output-128k- pdfs-";
const READING: [&str; 5] = ["truncation", "context_management", "thinking", "reasoning", "tool_choice"];

static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);

/// A request that may be sent.
pub struct Forward {
    /// In the request's dialect.
    pub(super) model: ModelSpec,
    pub(super) betas: String,
    pub(super) wants_usage: bool,
    /// All but the fields that depend on the output limit, and the closing brace.
    open: String,
    thinking: Option<Value>,
    counted: Counted,
    pub quote: Quote,
    /// The output limit that it named.
    pub asked: Option<u32>,
    /// The tool results that follow the model's last message.
    pub results: Vec<Reported>,
}

/// A request whose prompt the provider has counted. What a later one repeats of it costs no more again.
#[derive(Default)]
pub struct Counted {
    parts: Vec<u64>,
    /// Stands for the fields that decide how much of the prompt the provider reads.
    reading: u64,
    tokens: u64,
}

/// An upper bound on a prompt's tokens, taken part by part.
struct Bound<'a> {
    earlier: &'a Counted,
    parts: Vec<u64>,
    all: u64,
    new: u64,
    /// Repeated parts that hold thinking. Whether a provider reads those depends on the messages after them.
    thoughts: u64,
}

impl Bound<'_> {
    /// No token is shorter than a byte. The same text in another field is new, since a provider counts only some fields.
    fn add(&mut self, field: &str, text: &str, (media_tokens, media_bytes): (u64, usize)) {
        let (hash, tokens) =
            (HASHER.hash_one((field, text)), text.len().saturating_sub(media_bytes) as u64 + media_tokens);
        self.all += tokens;
        if self.earlier.parts.get(self.parts.len()) != Some(&hash) {
            self.new += tokens;
        } else if ["thinking\"", "\"reasoning"].iter().any(|mark| text.contains(mark)) || hides_a_key(text.as_bytes()) {
            self.thoughts += tokens;
        }
        self.parts.push(hash);
    }
}

impl Forward {
    /// `betas` is the `anthropic-beta` header.
    pub fn read(
        model: &ModelSpec,
        dialect: Dialect,
        (body, betas): (&[u8], &str),
        notes: &[Note],
        earlier: &Counted,
    ) -> Result<Self> {
        if (dialect == Dialect::Anthropic) != (model.dialect == Dialect::Anthropic) {
            let problem =
                format!("{} speaks the {} dialect, and this request is in {dialect}", model.slug, model.dialect);
            return Err(Error::new(Code::InvalidModel, problem));
        }
        let mut fields: BTreeMap<String, &RawValue> = remit_core::input::from_json(body)?;
        fields.retain(|name, value| {
            value.get() != "null" && (name == "service_tier" || !model.request.contains_key(name))
        });
        let mut model = ModelSpec { dialect, ..model.clone() };
        let (mut open, mut thinking) = (opening(&model), model.request.get("thinking").cloned());

        let list = if dialect == Dialect::OpenaiResponses { "input" } else { "messages" };
        let messages = fields.remove(list).ok_or_else(|| Error::invalid(list, "is required"))?;
        let (mut asked, mut wants_usage, mut streams) = (None, false, false);
        let mut bound = Bound { earlier, parts: Vec::new(), all: 0, new: 0, thoughts: 0 };
        let mut history = History::new(&model, notes);
        for (name, raw) in &fields {
            let value = || read::<Value>(name, raw);
            let mut media = (0, 0);
            let passed = match name.as_str() {
                "model" => false,
                "max_tokens" | "max_completion_tokens" | "max_output_tokens" => {
                    asked = Some(read::<u32>(name, raw)?.max(1));
                    false
                }
                "stream" => {
                    streams = read(name, raw)?;
                    true
                }
                "stream_options" => {
                    wants_usage = value()?["include_usage"] == true;
                    dialect != Dialect::OpenaiChat
                }
                "thinking" => {
                    thinking = Some(value()?);
                    false
                }
                "tools" => check_tools(&value()?).map(|()| true)?,
                "system" => {
                    media = history.content(Some(&mut value()?))?;
                    true
                }
                "service_tier" => {
                    let tier = value()?;
                    let usual = ["auto", "default", "standard_only"].contains(&words(&tier));
                    unless(usual || model.request.get(name) == Some(&tier), "service_tier").map(|()| false)?
                }
                "reasoning" => unless(value()?["mode"] != "pro", "the reasoning mode `pro`").map(|()| true)?,
                "context_management" => {
                    let clears = |edit: &Value| words(&edit["type"]).starts_with("clear_");
                    let only_clears = value()?["edits"].as_array().is_some_and(|edits| edits.iter().all(clears));
                    unless(only_clears, "compaction by the provider").map(|()| true)?
                }
                "n" => unless(raw.get() == "1", "n").map(|()| false)?,
                "store" | "background" => unless(raw.get() == "false", name).map(|()| false)?,
                name => unless(HARMLESS.split(' ').any(|known| known == name), name).map(|()| true)?,
            };
            if passed {
                open.extend([",", &quoted(name), ":", raw.get()]);
                bound.add(name, raw.get(), media);
            }
        }
        match dialect {
            Dialect::OpenaiResponses => open += r#","store":false"#,
            Dialect::OpenaiChat if streams => open += r#","stream_options":{"include_usage":true}"#,
            _ => {}
        }
        open += &format!(r#","{list}":"#);
        if dialect == Dialect::OpenaiResponses && messages.get().starts_with('"') {
            open += messages.get();
            bound.add(list, messages.get(), (0, 0));
        } else {
            open.reserve(messages.get().len() + 256);
            open.push('[');
            for message in read::<Vec<&RawValue>>(list, messages)? {
                let (text, media) = history.message(message)?;
                open.extend([if open.ends_with('[') { "" } else { "," }, &text]);
                bound.add(list, &text, media);
            }
            open.push(']');
        }
        let results = history.results;

        let hidden = HIDDEN_FRAMING + if fields.contains_key("tools") { HIDDEN_TOOL_PROMPT } else { 0 };
        let reading = READING.map(|name| fields.get(name).map_or("", |raw| raw.get()));
        let counted = Counted { parts: bound.parts, reading: HASHER.hash_one(reading), tokens: 0 };
        let extends = counted.reading == earlier.reading && counted.parts.len() >= earlier.parts.len();
        // What the provider cut from the earlier prompt was never counted.
        let is_cut = reading[0].contains("auto") || reading[1].contains("clear_tool");
        // An edit can bring back thinking that it had passed over.
        let revived = if counted.parts.starts_with(&earlier.parts) { 0 } else { bound.thoughts };
        let most = if extends && !is_cut { bound.all.min(earlier.tokens + bound.new + revived) } else { bound.all };
        let input = model.at_most_context(most + hidden);
        let long_cache = |name: &String| name.starts_with("prompt_cache") && name != "prompt_cache_key";
        if fields.keys().any(long_cache) || memchr::memmem::find(body, br#""ttl""#).is_some() || hides_a_key(body) {
            // The meter then allows for the dearer kind of cache write.
            model.request.insert("long_cache".to_owned(), json!(true));
        }
        let least = if dialect == Dialect::OpenaiResponses { LEAST_LIMIT } else { 1 };
        let quote = meter::quote(&model, input, asked.unwrap_or(DEFAULT_OUTPUT).max(least).min(model.max_output));
        let known = |beta: &&str| BETAS.split(' ').any(|start| beta.starts_with(start));
        let betas = betas.split(',').map(str::trim).filter(known).collect::<Vec<_>>().join(",");
        Ok(Self { model, betas, wants_usage, open, thinking, counted, quote, asked, results })
    }

    /// The provider counted `tokens` for this request's prompt.
    pub fn counted(self, tokens: u64) -> Counted {
        Counted { tokens, ..self.counted }
    }

    pub(super) fn body(&self, limit_field: &str, max_output: u32) -> String {
        let thinking = anthropic::thinking(self.thinking.as_ref(), max_output);
        format!(r#"{}{thinking},"{limit_field}":{max_output}}}"#, self.open)
    }
}

/// Whether a letter is written as an escape, behind which a search of the bytes could miss a key.
fn hides_a_key(body: &[u8]) -> bool {
    [br"\u007", br"\u006"].iter().any(|escape| memchr::memmem::find(body, *escape).is_some())
}

/// Only tools that the harness runs itself, one call at a time.
fn check_tools(tools: &Value) -> Result<()> {
    for tool in tools.as_array().ok_or_else(|| Error::invalid("tools", "must be a list"))? {
        let in_scripts =
            tool["allowed_callers"].as_array().is_some_and(|callers| callers.iter().any(|by| by != "direct"));
        let is_script = tool["type"] == "custom" && (tool["name"] == "exec" || tool["name"] == "js_repl");
        unless(!in_scripts && !is_script, "tools that are called from a script")?;
        match words(&tool["type"]) {
            "namespace" => check_tools(&tool["tools"])?,
            // Chat nests a custom tool, and its calls have a shape that is not read here.
            kind => unless(
                ["", "function", "custom"].contains(&kind) && tool["custom"].is_null(),
                &format!("the tool {kind}"),
            )?,
        }
    }
    Ok(())
}
