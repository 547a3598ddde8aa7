//! Metrics, logs and traces: true to the record, and free of content.

use remit_testkit::{
    model::{MODEL, Turn},
    receiver::Receiver,
    world::{Api, until},
};
use serde_json::{Value, json};

use crate::{bash, support::*, world};

fn attribute<'a>(span: &'a Value, key: &str) -> &'a str {
    let found = span["attributes"].as_array().unwrap().iter().find(|attribute| attribute["key"] == key);
    found.and_then(|attribute| attribute["value"].as_object()?.values().next()?.as_str()).unwrap_or_default()
}

#[test]
fn metrics_logs_and_traces_tell_of_a_task_and_hold_none_of_its_words() {
    let mut world = world(|request| match (request.turn, request.mentions("canary-text")) {
        (0, true) => bash("forbidden canary-input")
            .and_call("delegate", json!({"model": MODEL, "text": "canary-child"}))
            .usage(100, 7),
        _ => Turn::text("canary-result").usage(200, 3),
    });
    let collector = Receiver::start(|_| Some(200));
    world.configure(&format!("[traces]\nendpoint = {:?}\nheaders_env = \"HEADERS\"", collector.url));
    let env = [
        ("REMIT_METRICS_LISTEN", "127.0.0.1:0"),
        ("REMIT_LOG_FORMAT", "JSON"),
        ("REMIT_LOG_LEVEL", "debug"),
        ("HEADERS", "x-key = a=b"),
    ];
    world.env = env.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let server = world.serve();
    let agent = server.agent(json!({"policy": server.policy(ASKS), "delegate_models": [MODEL]}));
    let task = server.send(&agent, "canary-text");
    let spent = server.wait(&task, "done")["spent_micro_usd"].clone();
    server.request("GET", "/canary-path?canary-query", Value::Null);
    server.request("CANARY", "/v1/agents", Value::Null);

    let spans = until("both tasks' spans", || {
        let spans = |post: remit_testkit::receiver::Post| {
            post.json["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap().clone()
        };
        Some(Vec::from_iter(collector.posts().into_iter().flat_map(spans))).filter(|spans| spans.len() == 7)
    });
    assert_eq!(collector.posts()[0].headers["x-key"], "a=b");
    let root = spans.iter().find(|span| span["parentSpanId"] == "").unwrap();
    assert_eq!((text(&root["name"]), attribute(root, "remit.task.id")), (&*format!("invoke_agent {agent}"), &*task));
    assert!(spans.iter().all(|span| span["traceId"] == task["tsk_".len()..]));
    let children = spans.iter().filter(|span| span["parentSpanId"] == root["spanId"]);
    let keys = ["gen_ai.operation.name", "gen_ai.tool.name", "gen_ai.usage.output_tokens", "error.type"];
    let mut told: Vec<_> = children.map(|span| keys.map(|key| attribute(span, key)).join("|")).collect();
    told.sort();
    assert_eq!(
        told,
        ["chat||3|", "chat||7|", "execute_tool|Bash||denied", "execute_tool|delegate||", "invoke_agent|||"]
    );

    let lines: Vec<Value> = server.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(
        lines.iter().any(|line| line["task"] == task && line["status"] == "done" && line["spent_micro_usd"] == spent)
    );
    let address = lines.iter().find_map(|line| line["address"].as_str()).unwrap();
    let open = Api::new(&format!("http://{address}"), "");
    let metrics = open.request("GET", "/metrics", Value::Null).text();
    assert_eq!(open.request("GET", "/v1/agents", Value::Null).status, 404);
    for line in [
        r#"remit_tasks_finished_total{status="done"} 2"#,
        r#"remit_tokens_total{kind="output"} 13"#,
        r#"remit_verdicts_total{verdict="deny"} 1"#,
        r#"remit_tasks{status="running"} 0"#,
        r#"remit_http_requests_total{method="POST",route="/v1/agents/{agent}/tasks",status="202"} 1"#,
        r#"remit_http_request_duration_seconds_bucket{method="POST",route="/v1/agents",le="+Inf"} 1"#,
        &format!(r#"remit_spent_micro_usd_total{{component="inference"}} {spent}"#),
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in\n{metrics}");
    }
    let everything = [metrics, server.log(), json!(spans).to_string()].concat();
    assert!(!everything.to_lowercase().contains("canary") && !everything.contains(&server.token));
}
