//! Each ended task as OpenTelemetry spans in the GenAI conventions, sent as OTLP/HTTP in JSON.
//!
//! They are read back from the task's log, so one trace covers every wake on every replica, and a step pays nothing.

use std::collections::HashMap;

use jiff::Timestamp;
use remit_connect::{Addresses, Http, web_url};
use remit_core::{
    Error, Result,
    digest::Digest,
    event::Event,
    id::{Id, OrgId, TaskId},
};
use remit_store::{LogOf, Tx};
use serde_json::{Value, json};
use url::Url;

use crate::{Remit, config::TraceConfig};

const SPANS_PER_REQUEST: usize = 1000;
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;
const FAILED: u8 = 2;

pub(super) struct Exporter {
    http: Http,
    url: Url,
    headers: Vec<(String, String)>,
}

impl Exporter {
    pub(super) fn new(config: &TraceConfig) -> Result<Self> {
        let mut url = web_url("traces.endpoint", &config.endpoint)?;
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/').trim_end_matches("/v1/traces")));
        let read = |variable: &String| {
            let pair = |pair: &str| {
                pair.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
            };
            let pairs = std::env::var(variable).ok().and_then(|pairs| pairs.split(',').map(pair).collect());
            pairs.ok_or_else(|| Error::invalid("traces.headers_env", format!("{variable} must hold name=value pairs")))
        };
        let headers = config.headers_env.as_ref().map(read).transpose()?.unwrap_or_default();
        Ok(Self { http: Http::new(Addresses::new(&[url.host_str().unwrap_or_default().to_owned()])?), url, headers })
    }

    pub(super) async fn export(&self, remit: &Remit, tasks: &[(OrgId, TaskId)]) -> Result<()> {
        let mut spans = Vec::new();
        for &(org, task) in tasks {
            spans.extend(remit.store.read(org, move |tx| spans_of(tx, task)).await?);
        }
        for spans in spans.chunks(SPANS_PER_REQUEST) {
            let service = json!({"service.name": "remit", "service.version": env!("CARGO_PKG_VERSION")});
            let scope = json!({"scope": {"name": "remit"}, "spans": spans});
            let body =
                json!({"resourceSpans": [{"resource": {"attributes": attributes(service)}, "scopeSpans": [scope]}]});
            let request = self.http.request(reqwest::Method::POST, &self.url).map_err(Error::unavailable)?;
            let request =
                self.headers.iter().fold(request.json(&body), |request, (name, value)| request.header(name, value));
            let status = self.http.send(request).await.map_err(Error::unavailable)?.status();
            if !status.is_success() {
                return Err(Error::unavailable(format!("the collector answered {status}")));
            }
        }
        Ok(())
    }
}

/// Those of an object's fields that are not null.
fn attributes(object: Value) -> Vec<Value> {
    let typed = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::String(text) => json!({"stringValue": text}),
            Value::Number(number) => json!({"intValue": number.to_string()}),
            Value::Bool(flag) => json!({"boolValue": flag}),
            _ => return None,
        };
        Some(json!({"key": key, "value": value}))
    };
    object.as_object().into_iter().flatten().filter_map(typed).collect()
}

fn span_id(of: impl std::fmt::Display) -> String {
    hex::encode(&Digest::sha256(of.to_string()).0[..8])
}

fn spans_of(tx: &mut Tx, task: TaskId) -> Result<Vec<Value>> {
    let row = tx.task(task)?.clone();
    let parent = row.parent;
    let agent = tx.agent(row.agent_id)?.name.clone();
    let events: Vec<Event> = tx.events(LogOf::Task(task), 0, u32::MAX)?.into_iter().map(|row| row.event).collect();
    let (Some(first), Some(last)) = (events.first(), events.iter().find(|event| event.kind == "task_finished")) else {
        return Ok(Vec::new());
    };
    let slug = first.data.get("model").and_then(Value::as_str).unwrap_or_default();
    let (provider, model) = slug.split_once('/').unwrap_or_default();
    let span = |id: String,
                parent: Option<String>,
                (operation, subject): (&str, &str),
                times: [Timestamp; 2],
                mut fields: Value| {
        (fields["gen_ai.operation.name"], fields["gen_ai.conversation.id"]) = (operation.into(), json!(row.root_id));
        json!({
            "traceId": format!("{:032x}", row.root_id.bits()),
            "spanId": id,
            "parentSpanId": parent.unwrap_or_default(),
            "name": format!("{operation} {subject}"),
            "kind": if operation == "chat" { CLIENT } else { INTERNAL },
            "startTimeUnixNano": times[0].as_nanosecond().to_string(),
            "endTimeUnixNano": times[1].as_nanosecond().to_string(),
            "status": {"code": if fields["error.type"].is_null() { 0 } else { FAILED }},
            "attributes": attributes(fields),
        })
    };
    let status = &last.data["status"];
    let fields = json!({
        "gen_ai.agent.id": row.agent_id,
        "gen_ai.agent.name": agent,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "remit.org.id": tx.org_id,
        "remit.task.id": task,
        "remit.spent_micro_usd": last.data["spent_micro_usd"],
        "error.type": Some(status).filter(|status| *status != "done"),
    });
    let mut spans =
        vec![span(span_id(task), parent.map(span_id), ("invoke_agent", &agent), [first.at, last.at], fields)];

    let (mut asked, mut judged) = (None, HashMap::new());
    for event in &events {
        let field = |name: &str| event.data.get(name).unwrap_or(&Value::Null);
        let count = |name: &str| field(name).as_u64().unwrap_or(0);
        let mut child = |name, start, fields| {
            let id = span_id(format_args!("{task} {}", event.task_seq.unwrap_or(0)));
            spans.push(span(id, Some(span_id(task)), name, [start, event.at], fields));
        };
        match event.kind.as_str() {
            "turn_started" => asked = Some((event.at, field("max_output"))),
            "usage" | "error" => {
                let Some((start, max_output)) = asked.take() else { continue };
                let written = count("cache_write_tokens").saturating_add(count("cache_write_long_tokens"));
                let input = count("input_tokens").saturating_add(count("cache_read_tokens")).saturating_add(written);
                let reported = |count: u64| (*field("estimated") == false).then_some(count);
                let fields = json!({
                    "gen_ai.provider.name": provider,
                    "gen_ai.request.model": model,
                    "gen_ai.request.max_tokens": max_output,
                    "gen_ai.usage.input_tokens": reported(input),
                    "gen_ai.usage.output_tokens": reported(count("output_tokens")),
                    "gen_ai.usage.cache_read.input_tokens": reported(count("cache_read_tokens")),
                    "gen_ai.usage.cache_creation.input_tokens": reported(written),
                    "remit.spent_micro_usd": field("cost_micro_usd"),
                    "error.type": field("cause"),
                });
                child(("chat", model), start, fields);
            }
            "verdict" => drop(judged.insert(field("tool_call_id"), (event.at, field("verdict")))),
            "tool_result" => {
                let (start, verdict) = judged.remove(field("tool_call_id")).unwrap_or((event.at, &Value::Null));
                let failure = match field("outcome").as_str() {
                    Some("ran") => (*field("is_error") == true).then_some("tool_error"),
                    other => other,
                };
                let fields = json!({
                    "gen_ai.tool.name": field("tool"),
                    "gen_ai.tool.call.id": field("tool_call_id"),
                    "remit.verdict": verdict,
                    "error.type": failure,
                });
                child(("execute_tool", field("tool").as_str().unwrap_or_default()), start, fields);
            }
            _ => {}
        }
    }
    Ok(spans)
}
