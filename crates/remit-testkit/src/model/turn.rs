//! What the mock answers to one request.

use std::sync::Arc;

use remit_core::model::Usage;
use serde_json::Value;
use tokio::sync::watch;

/// One answer. Start from [`Turn::text`], [`Turn::call`] or another constructor, and chain the rest.
#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub(super) thinking: Option<String>,
    pub(super) chunks: Vec<String>,
    pub(super) calls: Vec<Call>,
    pub(super) finish: Option<Finish>,
    pub(super) usage: Option<Usage>,
    pub(super) whole_limit: bool,
    pub(super) unreported: bool,
    pub(super) error: Option<(u16, String)>,
    pub(super) headers: Vec<(String, String)>,
    pub(super) raw: Option<String>,
    pub(super) cut: Option<(usize, Option<String>)>,
    pub(super) garbled: Option<usize>,
    pub(super) hold: Option<(Option<usize>, Hold)>,
}

#[derive(Clone, Debug)]
pub(super) struct Call {
    pub id: Option<String>,
    pub name: String,
    pub arguments: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finish {
    End,
    ToolUse,
    Length,
    Refusal,
}

/// Keeps answers back until the test releases it. Clones are the same hold.
#[derive(Clone, Debug, Default)]
pub struct Hold(Arc<watch::Sender<Held>>);

#[derive(Debug, Default)]
struct Held {
    arrived: usize,
    released: bool,
}

impl Turn {
    /// No text and no call.
    pub fn empty() -> Self {
        Self::default()
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::chunks([text])
    }

    /// Text in these deltas.
    pub fn chunks(chunks: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { chunks: chunks.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub fn call(name: &str, input: Value) -> Self {
        Self::empty().and_call(name, input)
    }

    /// An error status. A `message` that is a JSON object is the whole body; any other is wrapped as the vendor would.
    pub fn error(status: u16, message: impl Into<String>) -> Self {
        Self { error: Some((status, message.into())), ..Self::default() }
    }

    /// A stream of exactly these bytes.
    pub fn raw(body: impl Into<String>) -> Self {
        Self { raw: Some(body.into()), ..Self::default() }
    }

    pub fn and_call(self, name: &str, input: Value) -> Self {
        self.and_raw_call(name, &input.to_string())
    }

    /// A call whose arguments need not be JSON.
    pub fn and_raw_call(mut self, name: &str, arguments: &str) -> Self {
        self.calls.push(Call { id: None, name: name.to_owned(), arguments: arguments.to_owned() });
        self
    }

    /// Gives the last call this id in place of a unique one.
    pub fn with_id(mut self, id: &str) -> Self {
        self.calls.last_mut().expect("a call to name").id = Some(id.to_owned());
        self
    }

    /// Signed thinking before the rest.
    pub fn thinking(self, thinking: impl Into<String>) -> Self {
        Self { thinking: Some(thinking.into()), ..self }
    }

    /// The default is `ToolUse` if there are calls, else `End`.
    pub fn finish(self, finish: Finish) -> Self {
        Self { finish: Some(finish), ..self }
    }

    /// Bills these tokens. The default is one for four bytes, within the output limit.
    pub fn usage(self, input_tokens: u64, output_tokens: u64) -> Self {
        self.full_usage(Usage { input_tokens, output_tokens, ..Usage::default() })
    }

    pub fn full_usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self }
    }

    /// Bills the request's whole output limit.
    pub fn whole_limit(self) -> Self {
        Self { whole_limit: true, ..self }
    }

    /// Ends properly, but says nothing of usage.
    pub fn without_usage(self) -> Self {
        Self { unreported: true, ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Closes the stream after this many deltas, or all that there are, with no stop reason and no usage.
    pub fn cut_after(self, deltas: usize) -> Self {
        Self { cut: Some((deltas, None)), ..self }
    }

    /// As [`Self::cut_after`], with an "overloaded" error event.
    pub fn fail_after(self, deltas: usize, message: &str) -> Self {
        Self { cut: Some((deltas, Some(message.to_owned()))), ..self }
    }

    /// Puts an event that is not JSON after this many deltas, or all that there are. The rest follows as usual.
    pub fn garbled_after(self, deltas: usize) -> Self {
        Self { garbled: Some(deltas), ..self }
    }

    /// Sends nothing, not even headers, until `hold` is released.
    pub fn held(self, hold: &Hold) -> Self {
        Self { hold: Some((None, hold.clone())), ..self }
    }

    /// Pauses after this many deltas, or all that there are, until `hold` is released.
    pub fn held_after(self, deltas: usize, hold: &Hold) -> Self {
        Self { hold: Some((Some(deltas), hold.clone())), ..self }
    }
}

impl Hold {
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets go of all answers, present and future.
    pub fn release(&self) {
        self.0.send_modify(|held| held.released = true);
    }

    /// Waits until `count` answers have come to this hold. Panics after a minute.
    pub async fn wait_for(&self, count: usize) {
        super::until(&self.0, |held| held.arrived >= count, "answers to reach a hold").await;
    }

    /// [`Self::wait_for`], for a test that is not async.
    pub fn block_for(&self, count: usize) {
        super::block_on(self.wait_for(count));
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|held| held.arrived += 1);
        self.0.subscribe().wait_for(|held| held.released).await.ok();
    }
}
