//! Writes the samples of a format, once, when it is released. See CONTRIBUTING.md.

use std::{fs, path::Path, process::Command};

use remit_testkit::{
    receiver::Receiver,
    world::{Api, Postgres, Ran, World, until},
};
use serde_json::{Map, Value, json};

use super::released::{HUB_SECRET, SAMPLES, answer, world_on};
use crate::support::*;

/// Makes one of everything, and returns the paths that read it all back.
fn fill(world: &World, api: &Api, admin: &Api, hook: &Receiver) -> (Value, Vec<String>) {
    admin.post("/v1/admin/orgs/default/credit", json!({"amount_micro_usd": 900_000_000}));
    api.as_member("ann", "approver");
    let (policy, project) = (api.policy(ASKS), world.project("app", &[("kept", "source\n"), ("gone", "old\n")]));
    let source = json!({"kind": "local_copy", "path": project});
    api.post("/v1/workspaces", json!({"name": "desk", "source": source}));
    api.post("/v1/connections", json!({"name": "code", "kind": "git", "url": "https://git.example/", "token": "t"}));
    let hub = json!({"name": "hub", "kind": "github", "url": hook.url, "token": "t", "webhook_secret": HUB_SECRET});
    api.post("/v1/connections", hub);
    let files = json!([{"name": "server.py", "text": include_str!("../tools/server.py")}]);
    let server = json!({"name": "desk", "command": ["python3", "/tmp/mcp/desk/server.py"], "files": files});
    api.post("/v1/capabilities", json!({"name": "office", "servers": [server]}));
    let tools = json!({"storage": true});
    api.agent(json!({"name": "worker", "policy": policy, "workspace": source, "memory": "shared", "tools": tools}));
    api.patch("/v1/agents/worker", json!({"instructions": "A second revision."}));
    api.agent(json!({"name": "keeper", "policy": policy, "tools": {"sandbox": "desk"}}));

    let finish = |agent, task: Value| text(&api.wait(&api.send(agent, task), "done")["id"]).to_owned();
    let erased = finish("worker", "nothing".into());
    api.delete(&format!("/v1/tasks/{erased}/content"));
    let done = finish("worker", json!({"text": "change", "metadata": {"team": "a"}, "idempotency_key": "once"}));
    finish("keeper", "change".into());
    let [asked, holding] = ["worker", "keeper"].map(|agent| api.send(agent, "publish"));
    [&asked, &holding].into_iter().for_each(|task| drop(api.wait(task, "waiting")));
    let in_line = api.send("keeper", "look");
    until("the line", || world.sql("SELECT task_id FROM workspace_line").pop());

    let agent = api.agent(json!({"name": "nightly", "schedule": [{"cron": "0 3 29 2 *", "text": "nothing"}]}));
    let trigger = json!({"name": "hook", "agent": agent, "text": "nothing", "deliver_to": {"url": hook.url}});
    let trigger = api.post("/v1/triggers", trigger);
    let invoke = format!("/v1/triggers/{}/invoke", text(&trigger["id"]));
    api.with_token(text(&trigger["token"])).post(&invoke, json!({"context": {}}));
    until("the delivery", || api.list("/v1/deliveries").pop().filter(|it| it["status"] == "delivered"));

    let lists = "agents tasks approvals audit capabilities connections deliveries members policies spend tokens \
        triggers workspaces receipt-key agents/worker/storage/file?key=note";
    let mut paths: Vec<_> = lists.split(' ').map(|noun| format!("/v1/{noun}")).collect();
    for (noun, parts) in [
        ("agents", "revisions deliverables spend?by=task storage"),
        ("tasks", "spec events transcript diff receipt"),
        ("triggers", "fires"),
    ] {
        for item in api.list(&format!("/v1/{noun}")) {
            paths.extend(parts.split(' ').map(|part| format!("/v1/{noun}/{}/{part}", text(&item["id"]))));
        }
    }
    (json!({"done": done, "asked": asked, "holding": holding, "in_line": in_line, "trigger": trigger}), paths)
}

fn freeze(postgres: Option<&Postgres>, to: &Path) {
    let (world, hook) = (world_on(postgres), Receiver::healthy());
    world.configure(r#"allow_private_hosts = ["127.0.0.1"]"#);
    let server = world.serve();
    let (mut sample, paths) = fill(&world, &server, &server.admin, &hook);
    sample["answers"] = paths.iter().map(|path| (path.clone(), answer(&server, path))).collect::<Map<_, _>>().into();
    sample["at"] = jiff::Timestamp::now().to_string().into();
    fs::write(world.path("sample.json"), sample.to_string()).unwrap();
    world.run(&["backup", "backup"]).expect(0);
    // It is killed, so that the sample has a write-ahead log to recover too.
    drop(server);

    let mut files = vec!["data", "sample.json", "backup"];
    if let Some((postgres, url)) = postgres.zip(world.database_url()) {
        let dump = Ran::of(postgres.client("pg_dump").args(["--no-owner", &url]), "");
        // These lines are for newer clients alone.
        let lines = dump.expect(0).lines().filter(|line| !line.contains("restrict "));
        fs::write(world.path("dump.sql"), lines.collect::<Vec<_>>().join("\n")).unwrap();
        files.push("dump.sql");
    }
    let options = ["--create", "--gzip", "--xattrs", "--xattrs-include=user.*", "--numeric-owner", "--format=posix"];
    Ran::of(Command::new("tar").args(options).arg("--file").arg(to).args(files).current_dir(world.path("")), "")
        .expect(0);
}

#[test]
#[ignore = "run once for each format"]
fn write_the_samples() {
    let world = world_on(None);
    drop(world.serve());
    let folder = Path::new(SAMPLES).join(&world.sql("SELECT format FROM installation")[0]);
    fs::create_dir(&folder).expect("a format's samples are never written again");
    freeze(None, &folder.join("sqlite.tar.gz"));
    freeze(Some(&Postgres::start()), &folder.join("postgres.tar.gz"));
}
