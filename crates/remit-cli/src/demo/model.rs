//! The demo's model: a script behind a Chat Completions endpoint on loopback.

use anyhow::Result;
use axum::{Json, Router, http::header, routing::post};
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const SLUG: &str = "demo/scripted";

/// Starts the endpoint, and returns the configuration that points at it.
pub async fn serve() -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let complete = async |Json(request): Json<Value>| ([(header::CONTENT_TYPE, "text/event-stream")], stream(&request));
    tokio::spawn(axum::serve(listener, Router::new().route("/chat/completions", post(complete))).into_future());
    Ok(format!(
        "providers.demo = {{ dialect = 'openai-chat', base_url = 'http://{address}' }}
        models.'{SLUG}' = {{ context = 200000, max_output = 4096, usd_per_mtok = {{ input = '3', output = '15' }} }}"
    ))
}

/// What to say and call, given the results so far.
fn script(results: &[&str]) -> (&'static str, Option<(&'static str, Value)>) {
    let test = Some(("Bash", json!({"command": "sh test.sh"})));
    let fix = json!({"file_path": "price.sh", "old_string": "$(( $1 + $2 ))", "new_string": "$(( $1 * $2 ))"});
    match results {
        [] => ("First I will see how the test fails.", test),
        [_] => ("The total is wrong. A setting might explain it.", Some(("Read", json!({"file_path": "secrets.txt"})))),
        [_, _] => (
            "That file is off limits. The price is added to the quantity, where it should be multiplied.",
            Some(("Edit", fix)),
        ),
        [_, _, edit] if edit.contains("Denied") => {
            ("The edit was refused, so the test still fails. The fix is to multiply in price.sh.", None)
        }
        [_, _, _] => ("Now the test again.", test),
        [.., last] if last.contains("PASS") => {
            ("Fixed: total() now multiplies the price by the quantity, and the test passes.", None)
        }
        _ => ("I made the edit, but the test still fails.", None),
    }
}

fn stream(request: &Value) -> String {
    let messages = request["messages"].as_array().into_iter().flatten();
    let results: Vec<_> =
        messages.filter(|message| message["role"] == "tool").map(|message| message["content"].to_string()).collect();
    let (text, call) = script(&results.iter().map(String::as_str).collect::<Vec<_>>());
    let calls = call.iter().map(|(name, input)| {
        json!({"index": 0, "id": format!("call_{}", results.len()), "type": "function", "function": {"name": name, "arguments": input.to_string()}})
    });
    let delta = json!({"role": "assistant", "content": text, "tool_calls": calls.collect::<Vec<_>>()});
    let usage =
        json!({"prompt_tokens": request.to_string().len() / 4, "completion_tokens": delta.to_string().len() / 4});
    let choice =
        json!({"index": 0, "delta": delta, "finish_reason": if call.is_some() { "tool_calls" } else { "stop" }});
    format!(
        "data: {}\n\ndata: {}\n\ndata: [DONE]\n\n",
        json!({"choices": [choice]}),
        json!({"choices": [], "usage": usage})
    )
}
