//! What a failed call cost, and whether to try it again.

use std::time::Duration;

use remit_models::Retry;
use remit_testkit::model::{Hold, KEY_ENV, Options};

use crate::*;

#[tokio::test]
async fn an_error_status_bills_nothing_and_is_retried_as_the_vendor_asks() {
    let after = |ms| Retry::After(Some(Duration::from_millis(ms)));
    let body = |status, error| Turn::error(status, json!({ "error": error }).to_string());
    let cases = [
        (Turn::error(429, "slow down").header("retry-after", "3"), after(3_000)),
        (Turn::error(429, "slow down").header("retry-after", "3").header("retry-after-ms", "250"), after(250)),
        (Turn::error(503, "later").header("retry-after", "Wed, 21 Oct 2015 07:28:00 GMT"), after(0)),
        (Turn::error(503, "later").header("retry-after", "1e99"), after(86_400_000)),
        (body(429, json!({ "status": "RESOURCE_EXHAUSTED", "details": [{ "retryDelay": "7s" }] })), after(7_000)),
        (Turn::error(529, "overloaded"), Retry::After(None)),
        (Turn::error(400, "odd").header("x-should-retry", "true"), Retry::After(None)),
        (Turn::error(500, "no").header("x-should-retry", "false"), Retry::Never),
        (body(429, json!({ "type": "insufficient_quota" })), Retry::Never),
        (body(429, json!({ "details": { "error_code": "enforced_spend_limit_reached" } })), Retry::Never),
        (Turn::error(400, "bad"), Retry::Never),
        (Turn::error(402, "pay"), Retry::Never),
        (Turn::error(307, "elsewhere").header("location", "/v1/messages"), Retry::Never),
        (Turn::error(429, "Request too large for gpt on tokens per min"), Retry::ContextFull),
        (Turn::error(413, "large"), Retry::ContextFull),
        (body(400, json!({ "code": "context_length_exceeded" })), Retry::ContextFull),
    ];
    for &dialect in Dialect::ALL {
        for (turn, retry) in &cases {
            let mock = MockModel::scripted([turn.clone()]);
            let failure = Chat::with(&mock, dialect).attempt().await.unwrap_err();
            assert_eq!((failure.billed, failure.retry, mock.count()), (Billed::Nothing, *retry, 1), "{failure}");
        }
    }
}

#[tokio::test]
async fn a_prompt_over_the_context_is_told_apart() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::start_with(Options { context: 1_000, ..Options::default() }, |_| Turn::text("x"));
        let mut chat = Chat::with(&mock, dialect);
        chat.conversation.push(&Entry::user("word ".repeat(1_000)));
        assert_eq!(chat.conversation.quote().input_tokens, 1_000);
        assert_eq!(chat.attempt().await.unwrap_err().retry, Retry::ContextFull);
    }
}

#[tokio::test]
async fn a_stream_that_breaks_off_is_of_unknown_cost() {
    for &dialect in Dialect::ALL {
        let long = Turn::chunks(["word "; 60]).and_call("Read", json!({}));
        for turn in [long.clone().cut_after(50), long.clone().cut_after(999), long.fail_after(2, "Overloaded")] {
            let failure = once(dialect, turn).await.unwrap_err();
            assert_eq!((failure.billed, failure.retry), (Billed::Unknown, Retry::After(None)), "{dialect}: {failure}");
        }
    }
}

#[tokio::test]
async fn silence_is_timed_out_and_may_have_been_billed() {
    let hold = Hold::new();
    for turn in [Turn::text("x").held(&hold), Turn::text("x").held_after(1, &hold)] {
        let mock = MockModel::scripted([turn]);
        let toml = mock.toml(Dialect::Anthropic).replace("base_url", "idle_timeout_ms = 50\nbase_url");
        let failure = Chat::on(load(&toml, &[]).unwrap(), MODEL).attempt().await.unwrap_err();
        assert!(failure.message.contains("sent nothing for 50ms"), "{failure}");
        assert_eq!((failure.billed, failure.retry), (Billed::Unknown, Retry::After(None)));
    }
}

#[tokio::test]
async fn a_refused_connection_bills_nothing() {
    // Bound but not listening, so that nothing else can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://user:secret@{}", socket.local_addr().unwrap());
    let failure = Chat::on(load("", &[("OLLAMA_HOST", &url)]).unwrap(), "ollama/x").attempt().await.unwrap_err();
    assert_eq!((failure.billed, failure.retry), (Billed::Nothing, Retry::After(None)));
    assert!(failure.message.contains("refused") && !failure.message.contains("secret"), "{failure}");
}

#[tokio::test]
async fn a_wrong_or_missing_key_is_named_but_never_shown() {
    for &dialect in Dialect::ALL {
        let mock =
            MockModel::start_with(Options { key: Some("right".into()), ..Options::default() }, |_| Turn::text("x"));
        let keyless = Chat::on(load(&mock.toml(dialect), &[(KEY_ENV, " ")]).unwrap(), MODEL);
        let error = keyless.models.prepare(&mut spec(&keyless.models, MODEL)).await.unwrap_err();
        assert!(error.message.contains("set MOCK_API_KEY"), "{error}");
        assert_eq!((keyless.attempt().await.unwrap_err().billed, mock.count()), (Billed::Nothing, 0));

        let failure =
            Chat::on(load(&mock.toml(dialect), &[(KEY_ENV, "dummy-123")]).unwrap(), MODEL).attempt().await.unwrap_err();
        assert_eq!(failure.message, "mock: HTTP 401: Incorrect API key provided: [key] (check MOCK_API_KEY)");
        assert_eq!(failure.retry, Retry::Never);
    }
}

#[tokio::test]
async fn a_server_of_another_kind_is_not_retried() {
    let page = Turn::raw("<html>").header("content-type", "text/html");
    let failure = once(Dialect::OpenaiChat, page).await.unwrap_err();
    assert!(failure.retry == Retry::Never && failure.message.contains("base_url"), "{failure}");
    let failure = once(Dialect::Anthropic, Turn::raw("data: hello\n\n")).await.unwrap_err();
    assert!(failure.retry == Retry::Never && failure.message.contains("anthropic dialect"), "{failure}");
}
