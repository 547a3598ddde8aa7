//! Deliverables and their links.

use std::time::{SystemTime, UNIX_EPOCH};

use remit_testkit::model::Turn;
use serde_json::{Value, json};

use crate::{bash, scripted, support::*};

fn deliver(turn: Turn, mut input: Value) -> Turn {
    input["title"] = json!("A title");
    input.as_object_mut().unwrap().entry("kind").or_insert(json!("other"));
    turn.and_call("deliver", input)
}

#[test]
fn an_artifact_comes_back_by_a_link_that_expires_and_cannot_run_script() {
    let page =
        deliver(bash("printf '<script>x</script>\\377' > 'é\"x.html'"), json!({"kind": "code", "path": "é\"x.html"}));
    let world = scripted([deliver(page, json!({"kind": "report", "text": "All is well.", "final": true})), done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let task = server.send(&agent, "work");
    server.wait(&task, "done");
    let listed = server.list(&format!("/v1/agents/{agent}/deliverables?task_id={task}"));
    let [report, page] = [0, 1].map(|index| server.get(&format!("/v1/deliverables/{}", text(&listed[index]["id"]))));
    assert_eq!(
        (&report["content"], &report["deliverable"]["final"], &page["content"]),
        (&json!("All is well."), &json!(true), &Value::Null)
    );
    assert_eq!(listed[0]["harness_sha256"], server.get(&format!("/v1/agents/{agent}"))["harness_sha256"]);
    assert_eq!(each(&server.facts(&task, "delivered"), "kind"), ["code", "report"]);

    let (link, anyone) = (text(&page["download_url"]), server.with_token(""));
    let download = anyone.request("GET", link, Value::Null);
    assert_eq!(download.bytes, b"<script>x</script>\xff");
    let headers = ["content-type", "content-disposition", "x-content-type-options"]
        .map(|name| download.headers[name].to_str().unwrap());
    assert_eq!(headers, ["application/octet-stream", "attachment; filename*=UTF-8''%C3%A9%22x.html", "nosniff"]);
    let expires: u64 = link.split(['=', '&']).nth(1).unwrap().parse().unwrap();
    assert!((3_400..=3_600).contains(&(expires - SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs())));
    for forged in [
        link.replace(&expires.to_string(), &(expires + 1).to_string()),
        link.replace(text(&listed[1]["id"]), text(&listed[0]["id"])),
    ] {
        anyone.request("GET", &forged, Value::Null).refused(401, "unauthorized");
    }
}

#[test]
fn a_final_deliverable_needs_an_artifact_or_a_reason_and_size_and_count_are_bounded() {
    let cases = [
        (json!({"final": true}), false),
        (json!({"final": true, "text": " "}), false),
        (json!({"final": true, "no_artifact_reason": "It was deployed."}), true),
        (json!({"kind": "poem", "text": "x"}), false),
        (json!({"path": "missing"}), false),
        (json!({"path": "/tmp/over"}), false),
        (json!({"path": "/tmp/fits"}), true),
    ];
    let kinds = ["report", "doc", "code", "dataset", "image", "video", "pr", "deploy", "other"];
    let many = kinds
        .iter()
        .cycle()
        .take(19)
        .fold(Turn::empty(), |turn, kind| deliver(turn, json!({"kind": kind, "text": "x"})));
    let first = bash("truncate -s 25M /tmp/fits; truncate -s $((25 * 1048576 + 1)) /tmp/over");
    let world = scripted([cases.iter().fold(first, |turn, (input, _)| deliver(turn, input.clone())), many, done()]);
    let server = world.serve();
    let agent = server.agent(json!({"limits": {"maxToolCallsPerTurn": 32}}));
    server.wait(&server.send(&agent, "work"), "done");
    let delivered: Vec<_> = world.mock.last().results[1..].iter().map(|result| !result.is_error).collect();
    assert_eq!(delivered, [&cases.map(|(_, delivered)| delivered)[..], &[true; 18], &[false]].concat());
    assert_eq!(server.list(&format!("/v1/agents/{agent}/deliverables")).len(), 20);
}
