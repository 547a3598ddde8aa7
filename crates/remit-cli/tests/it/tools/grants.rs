use remit_testkit::model::{Hold, Turn};
use serde_json::json;

use crate::{bash, scripted};

const TOOLS: &str = "/v1/admin/orgs/default/tools";

#[test]
fn flags_only_narrow_what_the_organisation_is_granted() {
    let world = scripted([Turn::text("Done.")]);
    let server = world.serve();
    let (api, admin) = (&*server, &server.admin);
    let agent = api.agent(json!({"tools": {"browser": true}, "delegate_models": ["mock/small"]}));
    let flags = || api.get(&format!("/v1/agents/{agent}"))["tools"].take();
    assert_eq!(flags()["browser"], json!({"requested": true, "effective": true}));
    assert_eq!(flags()["storage"], json!({"requested": false, "effective": false}));

    api.request("PATCH", TOOLS, json!({"sandbox": false})).refused(401, "unauthorized");
    admin.request("PATCH", TOOLS, json!({"sandboxes": false})).refused(400, "invalid_input");
    let org = admin.patch(TOOLS, json!({"sandbox": false, "delegation": false}));
    assert_eq!((&org["tools"]["sandbox"], &org["tools"]["browser"]), (&json!(false), &json!(true)));
    let reason = "the organisation is not granted this tool";
    assert_eq!(flags()["sandbox"], json!({"requested": "auto", "effective": "none", "reason": reason}));
    assert_eq!(flags()["browser"]["reason"], "it runs in the sandbox, and the agent has none");
    api.wait(&api.send(&agent, "Go."), "done");
    assert_eq!(world.mock.last().tools, ["message_user", "deliver", "schedule_task"]);

    let with_files = json!({"text": "Go.", "workspace": {"kind": "local_copy", "path": world.project("p", &[])}});
    let refused = api.request("POST", &format!("/v1/agents/{agent}/tasks"), with_files);
    assert!(refused.refused(403, "forbidden")["details"]["reason"].as_str().unwrap().contains("sandbox"));

    admin.patch(TOOLS, json!({"delegation": true}));
    api.wait(&api.send(&agent, "Go."), "done");
    assert!(world.mock.last().offers("delegate") && !world.mock.last().offers("Bash"));
}

#[test]
fn a_running_task_loses_a_withdrawn_tool_at_its_next_call() {
    let hold = Hold::new();
    let world = scripted([bash("touch made").held(&hold), Turn::text("Done.")]);
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "Go.");
    hold.block_for(1);
    server.admin.patch(TOOLS, json!({"sandbox": false}));
    hold.release();
    server.wait(&task, "done");
    assert!(world.mock.last().results[0].text.contains("forbidden"));
    assert_eq!(server.diff(&task), "");
}
