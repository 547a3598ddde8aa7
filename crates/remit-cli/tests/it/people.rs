//! Reply, steer, cancel, and what goes in and out with a task.

use remit_testkit::model::{Hold, Turn};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*, world};

const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
/// `%PDF-1.4` and one page object.
const PDF: &str = "JVBERi0xLjQKMSAwIG9iaiA8PCAvVHlwZSAvUGFnZSA+PiBlbmRvYmoKJSVFT0YK";

#[test]
fn a_question_parks_the_task_until_its_reply() {
    let world = scripted([
        Turn::call("message_user", json!({"text": "Which database?"})),
        bash("cat /tmp/files/hint.txt"),
        done(),
    ]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    let parked = server.wait(&task, "waiting");
    assert_eq!([&parked["blocked_reason"], &parked["question"]], ["needs_input", "Which database?"]);
    drop(server);
    let server = world.serve();
    let reply = json!({"text": "Staging.", "files": [{"name": "shot.png", "data": PNG}, {"name": "hint.txt", "text": "port 5433"}]});
    server.post(&format!("/v1/tasks/{task}/reply"), reply.clone());
    server.request("POST", &format!("/v1/tasks/{task}/reply"), reply).refused(409, "task_not_replyable");
    assert!(server.wait(&task, "done")["question"].is_null());
    let last = world.mock.last();
    assert_eq!(
        (last.results[0].text.as_str(), last.results[1].text.trim(), &last.media[..]),
        ("Staging.", "port 5433", &["image/png".to_owned()][..])
    );
}

#[test]
fn a_steer_reaches_the_next_turn_even_if_the_model_had_finished() {
    let hold = Hold::new();
    let world = scripted([Turn::text("In French.").held(&hold), Turn::text("In German.")]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "Translate");
    hold.block_for(1);
    server.post(&format!("/v1/tasks/{task}/steer"), json!({"text": "German, please"}));
    hold.release();
    assert_eq!(server.wait(&task, "done")["result"], "In German.");
    assert_eq!(world.mock.last().user_texts, ["Translate", "German, please"]);
    server.request("POST", &format!("/v1/tasks/{task}/steer"), json!({"text": "late"})).refused(409, "conflict");
}

#[test]
fn cancel_lets_the_running_tool_finish_and_starts_no_other() {
    let world = scripted([bash("touch begun; sleep 3; touch finished").and_call("Bash", command("touch next"))]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    wait_for_change(&server, &task, "begun");
    let asked = server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    assert!(asked["status"] == "running" && asked["cancel_requested_at"].is_string());
    let ended = server.wait(&task, "cancelled");
    assert!(server.diff(&task).contains("finished") && !server.diff(&task).contains("next"));
    assert_eq!(each(&server.facts(&task, "tool_result"), "outcome"), ["ran", "not_run"]);
    assert_eq!(server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true})), ended);
}

#[test]
fn force_kills_a_tool_or_a_model_call_at_once() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(
        move |request| if request.mentions("stall") { done().held(&held) } else { bash("touch begun; sleep 600") },
    );
    let server = world.serve();
    let agent = server.agent(json!({}));
    let [tool, call] = ["work", "stall"].map(|text| server.send(&agent, text));
    wait_for_change(&server, &tool, "begun");
    hold.block_for(1);
    for task in [&tool, &call] {
        server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
        server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true}));
        server.wait(task, "cancelled");
    }
    assert_eq!(each(&server.facts(&tool, "tool_result"), "outcome"), ["may_have_run"]);
    assert_eq!((each(&server.facts(&call, "usage"), "estimated"), server.descendants()), (vec![json!(true)], vec![]));
}

#[test]
fn files_reach_the_model_and_the_sandbox_and_stay_out_of_the_diff() {
    let world = scripted([bash("od -An -tx1 /tmp/files/raw.bin"), done()]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let files = json!([{"name": "a.png", "data": PNG}, {"name": "b.pdf", "data": PDF}, {"name": "c.csv", "text": "x,y"}, {"name": "raw.bin", "data": "/wD+"}]);
    let task = server.send(&agent, json!({"text": "work", "files": files}));
    assert_eq!(server.wait(&task, "done")["text"], "work");
    let last = world.mock.last();
    assert_eq!(
        (&last.media[..], last.results[0].text.trim()),
        (&["image/png".to_owned(), "application/pdf".to_owned()][..], "ff 00 fe")
    );
    assert!(last.mentions("x,y") && server.diff(&task).is_empty());

    let refused = |agent: &str, file: Value| {
        let reply =
            server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "work", "files": [file]}));
        reply.refused(400, "invalid_input")["details"]["field"].clone()
    };
    assert_eq!(refused(&agent, json!({"name": "../up", "text": "x"})), "files[0].name");
    assert_eq!(refused(&agent, json!({"name": "a", "data": "not base64!"})), "files[0].data");
    assert_eq!(refused(&server.agent(json!({"tools": {"sandbox": "none"}})), files[3].clone()), "files");
}

#[test]
fn a_result_is_held_to_its_schema_with_a_bounded_number_of_tries() {
    let world = world(|request| match (request.mentions("hopeless"), request.turn) {
        (true, _) | (_, 0) => Turn::text("Three, I think."),
        (_, 1) => Turn::text(r#"{"count": "3"}"#),
        _ => Turn::text("```json\n{\"count\": 3}\n```"),
    });
    let server = world.serve();
    let (agent, schema) = (
        server.agent(json!({})),
        json!({"type": "object", "required": ["count"], "properties": {"count": {"type": "integer"}}}),
    );
    let send = |text: &str| server.send(&agent, json!({"text": text, "output_schema": schema}));
    assert_eq!(server.wait(&send("count"), "done")["result_json"], json!({"count": 3}));
    assert!(world.mock.last().last_user_text().contains("/count"));
    let failed = server.wait(&send("hopeless"), "failed");
    assert!(
        failed["turns"] == 3 && failed["result_json"].is_null() && text(&failed["error"]).contains("output_schema")
    );
    let broken = server.request(
        "POST",
        &format!("/v1/agents/{agent}/tasks"),
        json!({"text": "t", "output_schema": {"type": "colour"}}),
    );
    assert_eq!(broken.refused(400, "invalid_input")["details"]["field"], "output_schema");
}
