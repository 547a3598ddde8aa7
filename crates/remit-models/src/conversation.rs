//! A transcript as the body of a request. Each entry is encoded once.

use std::{borrow::Cow, collections::HashSet};

use remit_core::{
    model::{Dialect, ModelSpec},
    reserve::{DEFAULT_OUTPUT, Quote},
    tool::Tool,
    transcript::{Entry, Output, Part, Reply, ToolCall, ToolResult},
};

use crate::{
    dialect::{self, Layout, Said, Shown, Writer, anthropic, chat, quoted, responses},
    media::Media,
    meter,
};

/// Vendors and chat templates add instructions of their own when there are tools.
pub(crate) const HIDDEN_TOOL_PROMPT: u64 = 1_000;
/// A template's preamble, and what is added to leave the model its turn.
pub(crate) const HIDDEN_FRAMING: u64 = 128;
/// The output limit when the context seems full. The provider has the last word on whether it is.
const LAST_ROOM: u64 = 256;
const NOT_RUN: &str = "This call was not run.";
const NOTHING: &str = "(empty)";

pub struct Conversation {
    model: ModelSpec,
    /// The request so far, open at its list of messages.
    history: History,
    /// Where the previous request's last block closes, for Anthropic's cache.
    previous_end: Option<usize>,
    call_ids: HashSet<String>,
    most_tokens: u64,
    usual_tokens: u64,
}

/// Keeps a list of messages in an order that every vendor takes: it starts with the user, and each call has a result.
struct History {
    dialect: Dialect,
    writer: Writer,
    unanswered: Vec<String>,
    users_turn: bool,
}

impl Conversation {
    pub fn new(model: &ModelSpec, system: &str, tools: &[Tool]) -> Self {
        let out = opening(model) + r#","stream":true"#;
        let system = Some(system).filter(|system| !system.trim().is_empty());
        let mut writer = Writer { out, ..Writer::default() };
        match model.dialect {
            Dialect::Anthropic => anthropic::head(&mut writer, system, tools, &anthropic::cache_mark(model)),
            Dialect::OpenaiResponses => responses::head(&mut writer, system, tools),
            Dialect::OpenaiChat => chat::head(&mut writer, system, tools),
        }
        let (bytes, hidden) = (writer.len() as u64, if tools.is_empty() { 0 } else { HIDDEN_TOOL_PROMPT });
        Self {
            model: model.clone(),
            history: History { dialect: model.dialect, writer, unanswered: Vec::new(), users_turn: true },
            previous_end: None,
            call_ids: HashSet::new(),
            most_tokens: bytes + hidden,
            usual_tokens: usual(bytes) + hidden / 3,
        }
    }

    pub fn model(&self) -> &ModelSpec {
        &self.model
    }

    pub fn push(&mut self, entry: &Entry) {
        let before = self.history.writer.len();
        let (mut media_bytes, mut known_tokens) = (0, 0);
        match entry {
            Entry::User { parts } | Entry::Tool(ToolResult { output: Output { parts, .. }, .. }) => {
                let shown = show(&self.model, parts);
                for media in shown.iter().filter_map(Shown::media) {
                    media_bytes += media.data.len();
                    self.most_tokens += media.most_tokens;
                    self.usual_tokens += media.usual_tokens;
                }
                match entry {
                    Entry::Tool(result) => self.history.result(&result.provider_id, &shown, result.output.is_error),
                    _ => self.history.user(&shown),
                }
            }
            Entry::Assistant(reply) => known_tokens = self.push_reply(reply),
        }
        // No token is shorter than a byte. Hidden reasoning comes back at the length that it was billed at.
        let bytes = (self.history.writer.len() - before - media_bytes) as u64;
        self.most_tokens = self.most_tokens.saturating_add(bytes + known_tokens);
        self.usual_tokens =
            self.usual_tokens.saturating_add(if known_tokens > 0 { known_tokens } else { usual(bytes) });
    }

    /// Returns the output tokens of a reply that has reasoning to replay.
    fn push_reply(&mut self, reply: &Reply) -> u64 {
        let native = reply.native.as_ref().filter(|native| native.dialect == self.model.dialect);
        let layout: Layout = native.and_then(|native| serde_json::from_str(&native.json).ok()).unwrap_or_default();
        let said = dialect::arrange(reply, &layout);
        self.history.give_turn();
        self.previous_end = Some(self.history.writer.out.len() - 1);
        self.history.assistant(&said, self.model.provider() == "google");
        self.history.unanswered = reply.calls.iter().map(|call| call.provider_id.clone()).collect();
        self.call_ids.extend(self.history.unanswered.iter().cloned());
        layout.output_tokens.min(self.model.context.into())
    }

    /// The provider counted `prompt_tokens` for everything pushed so far.
    pub fn reported(&mut self, prompt_tokens: u64) {
        if prompt_tokens > 0 {
            (self.most_tokens, self.usual_tokens) = (prompt_tokens, prompt_tokens);
        }
    }

    /// The worst case of the next call.
    pub fn quote(&self) -> Quote {
        let context = u64::from(self.model.context);
        let framing = HIDDEN_FRAMING * (1 + self.history.unanswered.len() as u64);
        let input = self.model.at_most_context(self.most_tokens.saturating_add(framing));
        // Some servers refuse a call whose prompt and output limit together pass the context.
        let room = context.saturating_sub(input.min(self.usual_tokens.saturating_mul(5) / 4 + framing)).max(LAST_ROOM);
        meter::quote(&self.model, input, DEFAULT_OUTPUT.min(self.model.max_output).min(room as u32))
    }

    /// A realistic guess at the size of the prompt.
    pub fn estimated_tokens(&self) -> u64 {
        self.usual_tokens
    }

    pub(crate) fn body(&self, limit_field: &str, max_output: u32) -> String {
        let History { dialect, writer, unanswered, users_turn } = &self.history;
        let (is_anthropic, mark) = (*dialect == Dialect::Anthropic, anthropic::cache_mark(&self.model));
        // An allocator gives fresh pages to each block that is its largest yet, and each request is longer than the last.
        let mut out = String::with_capacity((writer.out.len() + 256).next_power_of_two());
        // The cache is searched only 20 blocks back from a mark, and a turn of many calls is longer than that.
        match self.previous_end.filter(|_| is_anthropic).map(|at| writer.out.split_at(at)) {
            Some((old, new)) => out.extend([old, &mark, new]),
            None => out.push_str(&writer.out),
        }
        let writer = Writer { out, deferred: writer.deferred.clone(), in_user_message: writer.in_user_message };
        let mut end = History { dialect: *dialect, writer, unanswered: unanswered.clone(), users_turn: *users_turn };
        end.give_turn();
        let mut out = end.writer.out;
        if is_anthropic {
            out.pop();
            out.extend([&mark, "}]}"]);
        }
        let thinking = anthropic::thinking(self.model.request.get("thinking"), max_output);
        out + &format!(r#"]{thinking},"{limit_field}":{max_output}}}"#)
    }

    /// Gives a new id to each call whose own is missing, repeated or not valid in every dialect.
    pub(crate) fn name_calls(&self, calls: &mut [ToolCall]) {
        let (mut taken, mut serial) = (HashSet::new(), self.call_ids.len());
        for ToolCall { provider_id: id, .. } in calls {
            while !dialect::is_identifier(id) || self.call_ids.contains(id) || !taken.insert(id.clone()) {
                serial += 1;
                // Nine letters and digits, which is all that Mistral takes.
                *id = format!("call{serial:05}");
            }
        }
    }
}

impl History {
    fn user(&mut self, parts: &[Shown]) {
        self.close_calls();
        match self.dialect {
            Dialect::Anthropic => anthropic::user(&mut self.writer, parts),
            Dialect::OpenaiResponses => responses::user(&mut self.writer, parts),
            Dialect::OpenaiChat => chat::user(&mut self.writer, parts),
        }
        self.users_turn = false;
    }

    fn result(&mut self, id: &str, parts: &[Shown], is_error: bool) {
        let Some(position) = self.unanswered.iter().position(|open| open == id) else {
            return self.user(parts);
        };
        self.unanswered.remove(position);
        match self.dialect {
            Dialect::Anthropic => anthropic::result(&mut self.writer, id, parts, is_error),
            Dialect::OpenaiResponses => responses::result(&mut self.writer, id, parts),
            Dialect::OpenaiChat => chat::result(&mut self.writer, id, parts, self.unanswered.is_empty()),
        }
        self.users_turn = false;
    }

    fn assistant(&mut self, said: &[Said], is_gemini: bool) {
        match self.dialect {
            Dialect::Anthropic => anthropic::assistant(&mut self.writer, said),
            Dialect::OpenaiResponses => responses::assistant(&mut self.writer, said),
            Dialect::OpenaiChat => chat::assistant(&mut self.writer, said, is_gemini),
        }
        self.users_turn = true;
    }

    fn close_calls(&mut self) {
        while let Some(id) = self.unanswered.first().cloned() {
            self.result(&id, &[Shown::Text(NOT_RUN.into())], true);
        }
    }

    /// Makes it the model's turn. A request and the history after it get the same additions, as signatures require.
    fn give_turn(&mut self) {
        self.close_calls();
        if self.users_turn {
            self.user(&[Shown::Text("Continue.".into())]);
        }
    }
}

/// The start of a request: the model and its own fields, but for `thinking`, which depends on the output limit.
pub(crate) fn opening(model: &ModelSpec) -> String {
    let fields = model.request.iter().filter(|(key, _)| *key != "thinking");
    let fields: String = fields.map(|(key, value)| format!(",{}:{value}", quoted(key))).collect();
    format!(r#"{{"model":{}{fields}"#, quoted(model.name()))
}

/// At least one part, and none that a vendor would refuse.
fn show<'a>(model: &ModelSpec, parts: &'a [Part]) -> Vec<Shown<'a>> {
    let shown = parts.iter().filter_map(|part| match part {
        Part::Text { text } if text.trim().is_empty() => None,
        Part::Text { text } => Some(Shown::Text(Cow::Borrowed(text))),
        Part::Media { name, data, .. } => Some(match Media::check(model, name, data) {
            Ok(media) => Shown::Media(media),
            Err(reason) => Shown::Text(format!("[The file {name:?} cannot be shown: {reason}.]").into()),
        }),
    });
    let shown: Vec<_> = shown.collect();
    if shown.is_empty() { vec![Shown::Text(NOTHING.into())] } else { shown }
}

/// Code and JSON run to about three and a half bytes a token.
fn usual(bytes: u64) -> u64 {
    bytes * 2 / 7
}
