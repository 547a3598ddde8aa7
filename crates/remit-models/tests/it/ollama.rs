//! Against a stand-in for Ollama's own API.

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering::Relaxed},
};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
};
use remit_core::Code;
use remit_models::{
    Stop,
    facade::{Counted, Forward},
};
use serde_json::Value;

use crate::*;

/// Returns its address, and the context that it gives a model once that is loaded.
async fn server(context: u32) -> (String, Arc<AtomicU32>) {
    let (setting, loaded) = (Arc::new(AtomicU32::new(context)), Arc::new(AtomicU32::new(0)));
    let show = |Json(body): Json<Value>| async move {
        match body["model"].as_str().unwrap() {
            "coder" => Ok(Json(json!({ "capabilities": ["tools"], "model_info": { "q.context_length": 262_144 } }))),
            "chatty" => Ok(Json(json!({ "capabilities": ["completion"] }))),
            _ => Err(StatusCode::NOT_FOUND),
        }
    };
    let (from, to) = (setting.clone(), loaded.clone());
    let generate = || async move {
        to.store(from.load(Relaxed), Relaxed);
        Json(json!({ "done_reason": "load" }))
    };
    let ps = || async move {
        let context = Some(loaded.load(Relaxed)).filter(|context| *context > 0);
        Json(
            json!({ "models": Vec::from_iter(context.map(|n| json!({ "name": "coder:latest", "context_length": n }))) }),
        )
    };
    let router =
        Router::new().route("/api/show", post(show)).route("/api/generate", post(generate)).route("/api/ps", get(ps));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    (host, setting)
}

async fn prepared(models: &Models, slug: &str) -> Result<ModelSpec> {
    let mut model = spec(models, slug);
    models.prepare(&mut model).await.map(|()| model)
}

#[tokio::test]
async fn a_small_context_is_refused_with_the_fix_which_then_works() {
    let (host, context) = server(4_096).await;
    let models = load("", &[("OLLAMA_HOST", &host)]).unwrap();
    let error = prepared(&models, "ollama/coder").await.unwrap_err();
    assert_eq!(error.code, Code::InvalidModel);
    assert!(error.message.contains("4096") && error.message.contains("OLLAMA_CONTEXT_LENGTH=32768"), "{error}");

    context.store(65_536, Relaxed);
    let model = prepared(&models, "ollama/coder").await.unwrap();
    assert_eq!((model.context, model.images, model.prices.len()), (65_536, false, 0));
    context.store(1, Relaxed);
    assert_eq!(prepared(&models, "ollama/coder").await.unwrap(), model, "the answer is remembered");
}

#[tokio::test]
async fn a_declared_context_must_be_real() {
    let (host, _) = server(8_192).await;
    let with =
        |context| load(&format!("models.'ollama/coder'.context = {context}"), &[("OLLAMA_HOST", &host)]).unwrap();
    assert_eq!(prepared(&with(8_000), "ollama/coder").await.unwrap().context, 8_000);
    assert!(prepared(&with(64_000), "ollama/coder").await.unwrap_err().message.contains("LENGTH=64000"));
}

#[tokio::test]
async fn a_model_that_is_missing_or_has_no_tools_is_refused() {
    let models = load("", &[("OLLAMA_HOST", &server(65_536).await.0)]).unwrap();
    assert!(prepared(&models, "ollama/other:7b").await.unwrap_err().message.contains("ollama pull other:7b"));
    assert!(prepared(&models, "ollama/chatty").await.unwrap_err().message.contains("cannot call tools"));
}

#[tokio::test]
async fn calls_are_free_and_end_at_the_limit_even_if_the_server_runs_on() {
    let mock = MockModel::scripted([Turn::chunks(["word "; 200])]);
    let chat = Chat::on(load("", &[("OLLAMA_HOST", &mock.url())]).unwrap(), "ollama/hf.co/a/b:Q4");
    assert_eq!(reported(chat.attempt().await.unwrap().billed).1, Micros::ZERO);
    let cut = chat.models.call(&chat.conversation, 50, |_| {}).await.unwrap();
    assert!(cut.stop == Stop::Length && cut.reply.text.len() < 60 * 5);
    let body = mock.last().json();
    assert_eq!((&body["model"], &body["max_tokens"]), (&json!("hf.co/a/b:Q4"), &json!(50)));
}

#[tokio::test]
async fn a_harness_gets_all_the_text_ahead_of_the_cut() {
    let mock = MockModel::scripted([Turn::chunks(["word "; 200])]);
    let models = load("", &[("OLLAMA_HOST", &mock.url())]).unwrap();
    let model = spec(&models, "ollama/coder");
    let body = json!({"model": "coder", "stream": true, "messages": [{"role": "user", "content": "Go."}]}).to_string();
    let request = Forward::read(&model, model.dialect, (body.as_bytes(), ""), &[], &Counted::default()).unwrap();
    let mut passed = Vec::new();
    let sent = models.forward(&model, &request, 50, |bytes| passed.extend(bytes), |_| {}).await;
    let (cut, _) = sent.ok().unwrap();
    assert_eq!(cut.stop, Stop::Length);
    assert_eq!(String::from_utf8(passed).unwrap().matches("word ").count(), cut.reply.text.matches("word ").count());
}
