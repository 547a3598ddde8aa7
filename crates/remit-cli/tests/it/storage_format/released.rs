//! The data of every released format opens whole: each answer is as it was, and the work under way goes on.

use std::{fs, path::PathBuf, process::Command};

use remit_testkit::{
    model::{Dialect, MockModel, Request, Turn},
    world::{Api, Postgres, Ran, Server, World, set_clock},
};
use serde_json::{Value, json};

use crate::{REMIT, bash, support::*, triggers::github::deliver};

pub const SAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/formats");

pub const HUB_SECRET: &str = "a dummy secret for the samples";

fn script(request: &Request) -> Turn {
    let asked = |word| request.last_user_text().ends_with(word);
    match request.turn {
        0 if asked("change") => bash("echo changed > kept; rm gone; mkdir d; ln -s ../kept d/link")
            .and_call("storage", json!({"action": "put", "key": "note", "text": "stored"}))
            .and_call("deliver", json!({"kind": "report", "title": "t", "text": "delivered"})),
        0 if asked("publish") => bash("echo before > early").and_call("Bash", command("publish; cat early kept")),
        _ if asked("look") && request.last_results().is_empty() => bash("cat d/link; ls"),
        _ => done(),
    }
}

pub fn world_on(postgres: Option<&Postgres>) -> World {
    World::on(REMIT, MockModel::start(script), Dialect::Anthropic, postgres.map(Postgres::url))
}

pub fn answer(api: &Api, path: &str) -> Value {
    let reply = api.request("GET", path, Value::Null);
    json!([reply.status, serde_json::from_str(&reply.text()).unwrap_or_else(|_| json!(reply.text()))])
}

/// A later version may add fields, and nothing else may differ.
fn expect_within(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            then.iter().for_each(|(key, value)| expect_within(value, &now[key], &format!("{place}.{key}")));
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| expect_within(then, now, place));
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn samples(name: &str) -> Vec<PathBuf> {
    let found: Vec<_> = fs::read_dir(SAMPLES).unwrap().map(|format| format.unwrap().path().join(name)).collect();
    assert!(!found.is_empty());
    found
}

fn unpack(archive: &PathBuf, world: &World) -> Value {
    let options =
        ["--extract", "--same-permissions", "--xattrs", "--xattrs-include=user.*", "--numeric-owner", "--file"];
    Ran::of(Command::new("tar").args(options).arg(archive).current_dir(world.path("")), "").expect(0);
    serde_json::from_slice(&fs::read(world.path("sample.json")).unwrap()).unwrap()
}

fn carry_on(world: &World, data: &str, sample: &Value) {
    // At the sample's own time, no token or approval has expired.
    let mut command = world.command();
    set_clock(&mut command, &format!("@{}", text(&sample["at"]).replace('T', " ").split('.').next().unwrap()));
    command.env("REMIT_DATA", world.path(data));
    let server = Server::start(command, &world.data()).expect("the sample to open");
    for (path, then) in sample["answers"].as_object().unwrap() {
        let mut now = answer(&server, path);
        // A new data folder gets two tokens of its own.
        if data == "restored" && ["/v1/tokens", "/v1/audit"].contains(&path.as_str()) {
            now[1]["items"].as_array_mut().unwrap().retain(|item| then.to_string().contains(text(&item["id"])));
        }
        expect_within(then, &now, path);
    }

    let output = |task: &str| {
        server.wait(task, "done");
        text(&server.facts(task, "tool_result").pop().unwrap()["output"]).to_owned()
    };
    let [done, asked, holding, in_line] = ["done", "asked", "holding", "in_line"].map(|task| text(&sample[task]));
    for (task, sees) in [(asked, "before\nsource"), (holding, "before\nchanged")] {
        server.decide(&server.pending(task, 1)[0], "once");
        assert!(output(task).contains(sees));
    }
    assert_eq!(output(in_line).trim(), "changed\nd\nearly\nkept");
    let fork = server.post(&format!("/v1/tasks/{done}/fork"), json!({"text": "look"}));
    assert_eq!(output(text(&fork["id"])).trim(), "changed\nd\nkept");

    let again = json!({"text": "change", "metadata": {"team": "a"}, "idempotency_key": "once"});
    assert_eq!(server.send("worker", again), done);
    let report = &server.list("/v1/agents/worker/deliverables")[0];
    let link = server.get(&format!("/v1/deliverables/{}", text(&report["id"])));
    assert_eq!(server.request("GET", text(&link["download_url"]), Value::Null).text(), "delivered");
    // Only a connection whose secrets open can check a signature.
    let ingress = format!("/v1/ingress/github/{}", text(&server.get("/v1/connections/hub")["id"]));
    deliver(&server, &ingress, HUB_SECRET, "ping", "{}").ok();
    let trigger = &sample["trigger"];
    let invoke = format!("/v1/triggers/{}/invoke", text(&trigger["id"]));
    server.wait(text(&server.with_token(text(&trigger["token"])).post(&invoke, json!({}))["id"]), "done");
    let receipt = &sample["answers"][format!("/v1/tasks/{done}/receipt")][1];
    fs::write(world.path("receipt.json"), receipt.to_string()).unwrap();
    let key = &sample["answers"]["/v1/receipt-key"][1]["public_key"];
    world.run(&["verify", "receipt.json", "--key", text(key)]).expect(0);
}

#[test]
fn a_data_folder_of_each_format_opens_whole() {
    for archive in samples("sqlite.tar.gz") {
        let (world, fresh) = (world_on(None), world_on(None));
        carry_on(&world, "data", &unpack(&archive, &world));
        // A released step of the schema is never edited: it is followed by another.
        drop(fresh.serve());
        let schema = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY name";
        assert_eq!(world.sql(schema), fresh.sql(schema));
        let current = &fresh.sql("SELECT format FROM installation")[0];
        assert!(PathBuf::from(SAMPLES).join(current).exists(), "format {current} has no samples");
    }
}

#[test]
fn a_backup_of_each_format_restores_whole() {
    for archive in [samples("sqlite.tar.gz"), samples("postgres.tar.gz")].concat() {
        let world = world_on(None);
        let sample = unpack(&archive, &world);
        world.run(&["restore", "backup", "--data", "restored", "--resume"]).expect(0);
        carry_on(&world, "restored", &sample);
    }
}

#[test]
#[ignore = "make test"]
fn peer_a_postgres_dump_of_each_format_opens_whole() {
    let postgres = Postgres::start();
    for archive in samples("postgres.tar.gz") {
        let world = world_on(Some(&postgres));
        let (sample, url) = (unpack(&archive, &world), world.database_url().unwrap());
        let mut load = postgres.client("psql");
        Ran::of(load.args([&url, "--set=ON_ERROR_STOP=1", "--file"]).arg(world.path("dump.sql")), "").expect(0);
        // A new machine has only what the database and the blobs hold.
        fs::remove_dir_all(world.data().join("workspaces")).unwrap();
        carry_on(&world, "data", &sample);
        let fresh = world_on(Some(&postgres));
        drop(fresh.serve());
        let schema = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public'
            UNION SELECT concat_ws(' ', table_name, column_name, data_type, is_nullable)
            FROM information_schema.columns WHERE table_schema = 'public' ORDER BY 1";
        assert_eq!(world.sql(schema), fresh.sql(schema));
    }
}
