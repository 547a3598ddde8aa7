//! Remit's own tools, brokered ones among them, as an MCP server without sessions.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use remit_core::{
    tool::Effect,
    transcript::{Output, Part},
};
use serde_json::{Value, json};

use super::plane::Plane;

/// The newest first. A client of a later revision is told that `server/discover` is unknown, and falls back to these.
const REVISIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];
const PAUSED: &str = "The task is pausing. You will be told what came of this call when it goes on.";

pub(super) async fn answer(plane: &Plane, message: &Value) -> Response {
    let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
        return if message.is_object() { StatusCode::ACCEPTED } else { StatusCode::BAD_REQUEST }.into_response();
    };
    Json(match result(plane, method, &message["params"]).await {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}),
    })
    .into_response()
}

async fn result(plane: &Plane, method: &str, params: &Value) -> Result<Value, (i32, &'static str)> {
    let spec = &plane.spec;
    let mut served = spec.tools.iter().filter_map(|tool| Some((spec.harness.served_name(tool)?, tool)));
    Ok(match method {
        "initialize" => json!({
            "protocolVersion": REVISIONS.into_iter().find(|known| params["protocolVersion"] == *known).unwrap_or(REVISIONS[0]),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "remit", "version": env!("CARGO_PKG_VERSION")},
        }),
        "ping" => json!({}),
        "tools/list" => {
            let tools = served.map(|(name, tool)| {
                json!({"name": name, "description": tool.description, "inputSchema": tool.schema,
                    "annotations": {"readOnlyHint": tool.effect == Effect::Read}})
            });
            json!({"tools": tools.collect::<Vec<_>>()})
        }
        "tools/call" => {
            let (_, tool) =
                served.find(|(name, _)| params["name"] == **name).ok_or((-32602, "there is no such tool"))?;
            let input = params.get("arguments").filter(|input| !input.is_null()).cloned().unwrap_or(json!({}));
            let output = plane.call(tool.offered_name().to_owned(), &input, true).await.and_then(|(_, output)| output);
            let Output { parts, is_error } = output.unwrap_or_else(|| Output::error(PAUSED));
            json!({"content": parts.into_iter().map(content).collect::<Vec<_>>(), "isError": is_error})
        }
        _ => return Err((-32601, "there is no such method")),
    })
}

fn content(part: Part) -> Value {
    match part {
        Part::Text { text } => json!({"type": "text", "text": text}),
        Part::Media { media_type, data, .. } if media_type.starts_with("image/") => {
            json!({"type": "image", "mimeType": media_type, "data": data})
        }
        Part::Media { name, media_type, data } => {
            json!({"type": "resource", "resource": {"uri": format!("file://{name}"), "mimeType": media_type, "blob": data}})
        }
    }
}
