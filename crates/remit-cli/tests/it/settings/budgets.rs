//! The four ceilings, wherever they can be set.

use remit_testkit::model::Hold;
use serde_json::json;

use super::{id, own_harness, with};
use crate::{
    support::{budget, done, idle_call, text},
    world,
};

#[test]
fn each_ceiling_ends_a_task_whoever_sets_it() {
    let world =
        world(
            |request| {
                if request.mentions("max_wall_ms") { done().held(&Hold::new()) } else { idle_call().whole_limit() }
            },
        );
    let server = world.serve();
    let plain = server.agent(json!({}));
    for (name, amount, cause) in [
        ("max_task_micro_usd", 200_000, "(200000 micro-USD)"),
        ("max_tokens", 20_000, "ceiling of 20000 tokens"),
        ("max_tool_calls", 2, "max_tool_calls allows 2"),
        ("max_wall_ms", 300, "allows 300 ms"),
    ] {
        let ceiling = json!({name: amount});
        let own = with(&budget(1 << 40, 1 << 30), &ceiling);
        let policy = server.policy(&json!({"budget": ceiling}).to_string());
        server.post("/v1/triggers", json!({"name": name, "agent": plain, "text": name, "budget": ceiling}));
        for (setter, task) in [
            ("policy", server.send(&server.agent(json!({"policy": policy})), name)),
            ("agent", server.send(&server.agent(json!({"budget": own})), name)),
            (
                "agent with a harness",
                server.send(&server.agent(json!({"budget": own, "harness": own_harness()})), name),
            ),
            ("task", server.send(&plain, json!({"text": name, "budget": ceiling}))),
            ("trigger", id(&server.post(&format!("/v1/triggers/{name}/invoke"), json!({}))).to_owned()),
        ] {
            let ended = server.wait(&task, "budget_exceeded");
            assert!(text(&ended["error"]).contains(cause), "{name} of the {setter}: {}", ended["error"]);
        }
    }
}
