//! One attempt at a call, over HTTP.

use std::time::Duration;

use bytes::Bytes;
use remit_core::model::{Dialect, ModelSpec};
use reqwest::{
    RequestBuilder, Response,
    header::{CONTENT_TYPE, SERVER},
};
use tokio::time::timeout;

use crate::{
    Billed, Completion, Conversation, Decoder, Failure, Models, Retry, Stop,
    provider::{Provider, describe},
    sse::{self, Events},
};

/// Framing makes a stream some fifty times the size of its text.
pub(crate) const MAX_STREAM: usize = 256 << 20;
pub(crate) const MAX_ERROR: usize = 64 << 10;
/// How long a server has to end a body whose reply is complete, so that the connection can be used again.
const DRAIN: Duration = Duration::from_millis(250);

impl Models {
    /// Sends the conversation once and streams the reply's text to `on_text`. Dropping the future ends the call.
    pub async fn call(
        &self,
        conversation: &Conversation,
        max_output: u32,
        mut on_text: impl FnMut(&str) + Send,
    ) -> Result<Completion, Failure> {
        let provider = self.provider_of(conversation.model()).map_err(unsent)?;
        let result = attempt(provider, conversation, max_output, &mut on_text).await;
        result.map_err(|failure| failure.told(&provider.name, |text| provider.without_key(text)))
    }
}

async fn attempt(
    provider: &Provider,
    conversation: &Conversation,
    max_output: u32,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<Completion, Failure> {
    let model = conversation.model();
    let body = conversation.body(limit_field(provider, model), max_output);
    let mut reply = send(provider, provider.completion().map_err(unsent)?.body(body)).await?;

    let status = reply.response.status();
    if !status.is_success() {
        let text = reply.whole(MAX_ERROR).await.unwrap_or_default();
        let mut failure =
            Failure::from_response(status.as_u16(), reply.response.headers(), &String::from_utf8_lossy(&text));
        if let (401, Some(variable)) = (status.as_u16(), provider.key_env()) {
            failure.message += &format!(" (check {variable})");
        }
        return Err(failure);
    }

    let mut decoder = Decoder::new(model);
    let content_type = reply.response.headers().get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
    if content_type.starts_with(b"text/html") {
        return Err(unsent(format!("{} answered with a web page: check base_url", provider.origin())));
    } else if content_type.starts_with(b"application/json") {
        decoder.whole(&reply.whole(sse::MAX_EVENT).await?, on_text)?;
    } else {
        let most_events = provider.most_events(max_output);
        match stream(&mut reply, &mut decoder, most_events, on_text).await {
            // What was lost came after the reply's end: at most its usage.
            Err(_) if decoder.has_stopped() => {}
            outcome => outcome?,
        }
    }
    let mut completion = decoder.finish()?;
    reply.mend(&mut completion, model, max_output);
    conversation.name_calls(&mut completion.reply.calls);
    Ok(completion)
}

pub(crate) async fn send(provider: &Provider, request: RequestBuilder) -> Result<Body<'_>, Failure> {
    let response =
        timeout(provider.idle_timeout, request.send()).await.map_err(|_| silence(provider))?.map_err(|cause| {
            let billed = if cause.is_connect() { Billed::Nothing } else { Billed::Unknown };
            Failure { billed, ..Failure::broken(format!("no answer from {}: {}", provider.origin(), describe(cause))) }
        })?;
    let is_llama = response.headers().get(SERVER).is_some_and(|server| server == "llama.cpp");
    if is_llama {
        // It promises to keep a connection and then closes it after a stream, which would lose the next call.
        provider.stop_reusing_connections();
    }
    Ok(Body { provider, response, is_llama, read: 0 })
}

async fn stream(
    reply: &mut Body<'_>,
    decoder: &mut Decoder<'_>,
    mut most_events: usize,
    on_text: &mut (dyn FnMut(&str) + Send),
) -> Result<(), Failure> {
    let mut events = Events::default();
    while let Some(bytes) = reply.next(MAX_STREAM).await? {
        events.feed(&bytes)?;
        while let Some(event) = events.next_event() {
            decoder.event(&event.data(), on_text)?;
            if decoder.has_ended() {
                reply.drain().await;
                return Ok(());
            }
            most_events -= 1;
            if most_events == 0 {
                decoder.cut_at_limit();
                return Ok(());
            }
        }
    }
    Ok(())
}

pub(crate) struct Body<'a> {
    provider: &'a Provider,
    pub(crate) response: Response,
    is_llama: bool,
    read: usize,
}

impl Body<'_> {
    pub(crate) async fn next(&mut self, most: usize) -> Result<Option<Bytes>, Failure> {
        let chunk = timeout(self.provider.idle_timeout, self.response.chunk()).await;
        let chunk = chunk.map_err(|_| silence(self.provider))?;
        let chunk = chunk.map_err(|cause| Failure::broken(format!("the reply broke off: {}", describe(cause))))?;
        self.read += chunk.as_ref().map_or(0, Bytes::len);
        if self.read > most {
            return Err(Failure { retry: Retry::Never, ..Failure::broken(format!("the reply is over {most} bytes")) });
        }
        Ok(chunk)
    }

    /// In the Responses dialect, llama.cpp calls a reply complete even when the limit cut it.
    pub(crate) fn mend(&self, completion: &mut Completion, model: &ModelSpec, max_output: u32) {
        if let (true, Dialect::OpenaiResponses, Billed::Reported { usage, .. }) =
            (self.is_llama, model.dialect, completion.billed)
            && (usage.output_tokens >= max_output.into() || usage.total() >= model.context.into())
        {
            completion.stop = Stop::Length;
        }
    }

    pub(crate) async fn drain(&mut self) {
        timeout(DRAIN, async { while let Ok(Some(_)) = self.next(MAX_STREAM).await {} }).await.ok();
    }

    pub(crate) async fn whole(&mut self, most: usize) -> Result<Vec<u8>, Failure> {
        let mut all = Vec::new();
        while let Some(bytes) = self.next(most).await? {
            all.extend_from_slice(&bytes);
        }
        Ok(all)
    }
}

/// OpenAI's own models refuse the older name in Chat, and several other servers ignore the newer one.
pub(crate) fn limit_field(provider: &Provider, model: &ModelSpec) -> &'static str {
    let is_openai = || {
        let name = model.name();
        provider.host().ends_with("openai.com")
            || provider.host().ends_with("azure.com")
            || matches!(name.as_bytes(), [b'g', b'p', b't', b'-', b'0'..=b'9', ..] | [b'o', b'0'..=b'9', ..])
    };
    match model.dialect {
        Dialect::OpenaiResponses => "max_output_tokens",
        Dialect::OpenaiChat if is_openai() => "max_completion_tokens",
        _ => "max_tokens",
    }
}

pub(crate) fn unsent(problem: impl ToString) -> Failure {
    Failure { message: problem.to_string(), billed: Billed::Nothing, retry: Retry::Never }
}

fn silence(provider: &Provider) -> Failure {
    Failure::broken(format!("{} sent nothing for {:?}", provider.origin(), provider.idle_timeout))
}
