//! `remit backup` and `remit restore`.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use remit_testkit::{
    model::{Dialect, Hold, MockModel, Request, Turn},
    world::{Api, Postgres, World, until},
};
use serde_json::{Value, json};

use crate::{REMIT, bash, scripted, support::*};

fn script(request: &Request) -> Turn {
    match (request.turn, request.mentions("rearrange")) {
        (0, true) => bash("rm gone; echo kept > added"),
        (0, false) => bash("echo canary-changed > changed")
            .and_call("deliver", json!({"kind": "report", "title": "t", "text": "canary-report"})),
        (1, false) => bash("publish; ls; cat changed link; ./run.sh"),
        _ => done(),
    }
}

fn on(postgres: Option<&Postgres>) -> World {
    World::on(REMIT, MockModel::start(script), Dialect::Anthropic, postgres.map(Postgres::url))
}

/// Backs up a running server, restores it, and carries on there with nothing else of the old one.
fn move_house(old: World, new: World) {
    let project = old.project(
        "app",
        &[("gone", "old\n"), ("deep/er/file", "from the source\n"), ("run.sh", "#!/bin/sh\necho ran\n")],
    );
    fs::set_permissions(project.join("run.sh"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("deep/er/file", project.join("link")).unwrap();
    let server = old.serve();
    let (source, ann) = (json!({"kind": "local_copy", "path": project}), server.as_member("ann", "member"));
    let policy = server.policy(ASKS);
    let agent = server.agent(json!({"policy": policy, "workspace": source}));
    server.post("/v1/workspaces", json!({"name": "shared", "source": source}));
    let keeper = server.agent(json!({"tools": {"sandbox": "shared"}}));
    let ended = server.send(&keeper, "rearrange");
    server.wait(&ended, "done");
    let parked = server.send(&agent, "canary-text");
    server.wait(&parked, "waiting");
    let seen = |api: &Api| {
        let lists =
            ["agents", "tasks", "members", "approvals", "policies"].map(|noun| api.list(&format!("/v1/{noun}")));
        json!([
            lists,
            api.events(&parked),
            api.diff(&parked),
            api.diff(&ended),
            api.get("/v1/spend"),
            api.get("/v1/receipt-key")
        ])
    };
    let (before, file) = (seen(&server), new.path("remit.backup"));
    old.run(&["backup", file.to_str().unwrap()]).expect(0);
    assert!(!fs::read(&file).unwrap().windows(6).any(|bytes| bytes == b"canary"));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    drop((server, old));

    new.run(&["restore", "remit.backup", "--resume"]).expect(0);
    let server = if new.database_url().is_some() { new.replica("joined") } else { new.serve() };
    let ann = server.with_token(&ann.token);
    assert_eq!(seen(&ann), before);
    let report = &ann.list(&format!("/v1/agents/{agent}/deliverables"))[0];
    let link = ann.get(&format!("/v1/deliverables/{}", text(&report["id"])));
    assert_eq!(ann.request("GET", text(&link["download_url"]), Value::Null).text(), "canary-report");

    ann.decide(&ann.pending(&parked, 1)[0], "once");
    ann.wait(&parked, "done");
    assert!(
        new.mock.last().last_results()[0].text.contains("canary-changed\nfrom the source\nran"),
        "{:?}",
        new.mock.last().results
    );
    ann.wait(&ann.send(&keeper, "look"), "done");
    assert!(
        new.mock.last().last_results()[0].text.contains("added\nchanged\ndeep\nlink\nrun.sh"),
        "{:?}",
        new.mock.last().results
    );
}

#[test]
fn a_running_server_is_backed_up_and_carries_on_elsewhere() {
    move_house(crate::world(script), crate::world(script));
}

#[test]
#[ignore = "make test"]
fn peer_one_machine_becomes_a_cluster_and_back() {
    let postgres = Postgres::start();
    move_house(on(None), on(Some(&postgres)));
    move_house(on(Some(&postgres)), on(None));
}

#[test]
fn tasks_under_way_wait_for_a_person_after_a_restore() {
    let hold = Hold::new();
    let (old, new) = (scripted([done().held(&hold)]), scripted([done()]));
    let server = old.serve();
    let task = server.send(&server.agent(json!({})), "work");
    hold.block_for(1);
    old.run(&["backup", new.path("file").to_str().unwrap()]).expect(0);
    assert!(new.run(&["restore", "file"]).expect(0).contains("remit admin resume"));
    let restored = new.serve();
    let api = restored.with_token(&server.token);
    assert_eq!((&api.task(&task)["status"], &api.task(&task)["wakes"]), (&json!("queued"), &json!(1)));
    // A new data folder gets a new admin token, and a new database keeps the old.
    let admin =
        if new.database_url().is_some() { restored.with_token(&server.admin.token) } else { restored.admin.clone() };
    admin.delete("/v1/admin/stop");
    api.wait(&task, "done");
}

#[test]
fn schedules_wait_for_a_person_after_a_restore() {
    let old = scripted([]);
    old.serve().agent(json!({"schedule": [{"cron": "0 3 29 2 *", "text": "work"}]}));
    let file = old.path("file").display().to_string();
    old.run(&["backup", &file]).expect(0);
    assert!(scripted([]).run(&["restore", &file]).expect(0).contains("remit admin resume"));
    assert!(!scripted([]).run(&["restore", &file, "--resume"]).expect(0).contains("remit admin resume"));
}

#[test]
fn a_parked_task_waits_for_a_person_after_a_restore() {
    let old = scripted([bash("publish")]);
    let server = old.serve();
    server.wait(&server.send(&server.agent(json!({"policy": server.policy(ASKS)})), "work"), "waiting");
    let file = old.path("file").display().to_string();
    old.run(&["backup", &file]).expect(0);
    assert!(scripted([]).run(&["restore", &file]).expect(0).contains("remit admin resume"));
}

#[test]
fn a_backup_that_succeeds_has_a_file_that_is_being_replaced() {
    let old = crate::world(|_| Turn::call("storage", json!({"action": "put", "key": "note", "text": "kept"})));
    let server = old.serve();
    let limits = json!({"maxTurnsPerTask": 100_000});
    let agent = server.agent(json!({"tools": {"storage": true, "sandbox": "none"}, "limits": limits}));
    let (task, path) = (server.send(&agent, "work"), format!("/v1/agents/{agent}/storage"));
    until("the file", || server.list(&path).pop());
    for last in [false, false, false, true] {
        if last {
            server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
            until("its end", || server.task(&task)["finished_at"].as_str().map(drop));
        }
        let new = scripted([]);
        let ran = old.run(&["backup", new.path("file").to_str().unwrap()]);
        if ran.code != Some(0) {
            assert!(!last && ran.stderr.contains("back up again") && !new.path("file").exists(), "{ran:?}");
            continue;
        }
        new.run(&["restore", "file"]).expect(0);
        let restored = new.serve();
        let file = restored.with_token(&server.token).request("GET", &format!("{path}/file?key=note"), Value::Null);
        assert_eq!(file.text(), "kept");
    }
}

#[test]
fn a_restore_refuses_what_would_lose_data() {
    let (old, mut new) = (scripted([]), scripted([]));
    assert_ne!(old.run(&["backup", "file"]).code, Some(0), "there is nothing to back up yet");
    let server = old.serve();
    let agent = server.agent(json!({}));
    old.run(&["backup", "file", "--without-key"]).expect(0);
    let refusal =
        |world: &World, args: &[&str]| Some(world.run(args)).filter(|ran| ran.code != Some(0)).unwrap().stderr;
    assert!(refusal(&old, &["backup", "file"]).contains("already exists"));
    assert!(refusal(&old, &["restore", "file"]).contains("already in use"));

    let whole = fs::read(old.path("file")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    for (bytes, complaint) in [
        (&flipped[..], "damaged"),
        (&whole[..whole.len() - 40], "cut short"),
        (b"", "not a Remit backup"),
        (&whole, "sealing.key is missing"),
    ] {
        fs::write(new.path("file"), bytes).unwrap();
        assert!(refusal(&new, &["restore", "file"]).contains(complaint), "{complaint}");
    }
    let key = fs::read_to_string(old.data().join("sealing.key")).unwrap();
    new.env = vec![("REMIT_SEALING_KEY".to_owned(), key), ("REMIT_TOKEN".to_owned(), server.token.clone())];
    new.run(&["restore", "file"]).expect(0);
    assert!(new.run(&["agent", "list"]).expect(0).contains(&agent));
}
