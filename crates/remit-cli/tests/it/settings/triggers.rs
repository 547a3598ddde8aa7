//! A trigger's fields, each given at creation and by a patch.

use std::sync::Arc;

use remit_testkit::{
    github::{Github, REPOSITORY, TOKEN},
    model::Request,
    receiver::Receiver,
};
use serde_json::{Value, json};

use super::{id, obedient, output, question, settled, with};

#[test]
fn each_field_holds_from_creation_and_from_a_patch() {
    let world = obedient();
    let (server, hook, github) = (world.serve(), Receiver::healthy(), Github::start(&world.path("github")));
    let agent = server
        .agent(json!({"instructions": "Be first.", "memory": "shared", "policy": server.policy("default: approve")}));
    server.patch(&format!("/v1/agents/{agent}"), json!({"instructions": "Be second."}));
    output(&server, &agent, json!({"text": "The word is heron.", "memory_key": "ann"}));

    let create = |text: &str, fields: &Value| {
        let base = json!({"name": format!("t{:08x}", fastrand::u32(..)), "agent": agent, "text": text});
        format!("/v1/triggers/{}", id(&server.post("/v1/triggers", with(&base, fields))))
    };
    let shows = |text: &str, fields: Value, holds: &dyn Fn(&str) -> bool| {
        let (created, patched) = (create(text, &fields), create(text, &json!({})));
        assert!(holds(&created) && !holds(&patched), "{fields}");
        server.patch(&patched, fields.clone());
        assert!(holds(&patched), "{fields}");
    };
    let invoke = |trigger: &str| server.request("POST", &format!("{trigger}/invoke"), json!({}));
    let run = |trigger: &str| settled(&server, id(&invoke(trigger).ok()));
    let sent = |trigger: &str| -> Arc<Request> {
        run(trigger);
        world.mock.last()
    };
    let other = server.agent(json!({"instructions": "Be other."}));
    shows("work", json!({"agent": other}), &|it| sent(it).system.contains("Be other."));
    shows("work", json!({"revision": 1}), &|it| sent(it).system.contains("Be first."));
    shows("work", json!({"text": "Count wrens."}), &|it| sent(it).mentions("Count wrens."));
    shows("work", json!({"mode": "ask"}), &|it| !sent(it).offers("Bash"));
    shows("work", json!({"window": "flex"}), &|it| sent(it).service_tier.as_deref() == Some("flex"));
    shows("work", json!({"memory_key": "ann"}), &|it| sent(it).mentions("heron"));
    shows("work", json!({"budget": {"max_task_micro_usd": 1}}), &|it| run(it)["status"] == "budget_exceeded");
    shows("work", json!({"enabled": false}), &|it| invoke(it).status == 409 || run(it)["status"] != "done");
    shows(&question(), json!({"autonomous": true}), &|it| run(it)["status"] == "done");
    shows(&question(), json!({"overlap": "skip"}), &|it| {
        let statuses = [invoke(it).status, invoke(it).status];
        server.list("/v1/tasks").iter().take(2).for_each(|task| drop(settled(&server, id(task))));
        statuses[1] == 409
    });
    shows("work", json!({"metadata": {"team": "ops"}}), &|it| {
        let task = run(it);
        server.list("/v1/tasks?metadata.team=ops").contains(&task)
    });
    shows("work", json!({"deliver_to": {"url": hook.url}}), &|it| {
        !server.list(&format!("/v1/deliveries?task_id={}", id(&run(it)))).is_empty()
    });
    let workspace = json!({"kind": "local_copy", "path": world.project("p", &[("AGENTS.md", "Use tabs.")])});
    shows("work", json!({"workspace": workspace}), &|it| sent(it).mentions("Use tabs."));

    // The repository is private, and only one branch has the file.
    github.repository.commit("side", &[("AGENTS.md", "Use spaces.")]);
    github.repository.git(&["checkout", "-q", "master"]);
    server.post("/v1/connections", json!({"name": "git", "kind": "git", "url": github.url, "token": TOKEN}));
    let repository = json!({"url": format!("{}/{REPOSITORY}", github.url), "ref": "side", "connection": "git"});
    shows("work", json!({"repositories": [repository]}), &|it| sent(it).mentions("Use spaces."));

    shows("work", json!({"schedule": {"cron": "0 9 29 2 *", "tz": "Asia/Tokyo"}}), &|it| {
        server.get(it)["next_fire_at"].as_str().is_some_and(|at| at.ends_with("-02-29T00:00:00Z"))
    });

    let named = create("work", &json!({"name": "before"}));
    assert!(named.ends_with(run("/v1/triggers/before")["trigger_id"].as_str().unwrap()));
    server.patch(&named, json!({"name": "after"}));
    assert_eq!(["before", "after"].map(|name| invoke(&format!("/v1/triggers/{name}")).status == 404), [true, false]);
}
