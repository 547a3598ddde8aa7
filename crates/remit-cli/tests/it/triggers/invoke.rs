use std::{process::Command, thread};

use jiff::Timestamp;
use remit_testkit::{
    receiver::signature,
    world::{Api, Reply},
};
use serde_json::{Value, json};

use super::{outcomes, path, text, trigger, world};

fn invoke(api: &Api, trigger: &Value, body: Value) -> Reply {
    api.with_token(text(&trigger["token"])).request("POST", &path(trigger, "/invoke"), body)
}

fn send(api: &Api, trigger: &Value, secret: &Value, id: &str, age: i64, body: &str) -> Reply {
    let timestamp = (Timestamp::now().as_second() - age).to_string();
    let sender = api.with_token("").with_header("webhook-id", id).with_header("webhook-timestamp", &timestamp);
    let sender = sender.with_header("webhook-signature", &signature(text(secret), id, &timestamp, body));
    sender.try_raw("POST", &format!("/v1/ingress/triggers/{}", text(&trigger["id"])), body).unwrap()
}

#[test]
fn a_token_invokes_its_trigger_reads_its_tasks_and_does_nothing_else() {
    let world = world();
    let server = world.serve();
    let agent = server.agent(json!({"memory": "shared"}));
    let private = server.send(&agent, "The word is heron.");
    server.wait(&private, "done");
    let ours = trigger(&server, json!({"agent": agent, "text": "Fix {{ticket.id}}: {{title}}"}));
    let other = trigger(&server, json!({"agent": agent}));
    let holder = server.with_token(text(&ours["token"]));

    let context = json!({"ticket": {"id": 7}, "title": "{{ticket.id}} $(x)"});
    let task = invoke(&server, &ours, json!({"context": context})).ok();
    assert_eq!([&task["text"], &task["source"]], ["Fix 7: {{ticket.id}} $(x)", "webhook"]);
    let id = text(&task["id"]);
    assert_eq!(holder.wait(id, "done")["trigger_id"], ours["id"]);
    assert!(!world.mock.last().mentions("heron"));
    assert_eq!(holder.facts(id, "task_finished").len(), 1);
    assert_eq!(holder.diff(id), "");
    assert!(holder.stream("GET", &format!("/v1/tasks/{id}/events"), Value::Null).count() > 3);

    let missing = invoke(&server, &ours, json!({"context": {"title": "x"}}));
    assert_eq!(missing.refused(400, "invalid_input")["details"]["field"], "context.ticket.id");
    invoke(&server, &ours, json!({"context": context, "autonomous": true})).refused(400, "invalid_input");
    let foreign = invoke(&server, &other, json!({})).ok();
    for task in [&private, text(&foreign["id"])] {
        for rest in ["", "/events", "/diff"] {
            holder.request("GET", &format!("/v1/tasks/{task}{rest}"), Value::Null).refused(404, "resource_not_found");
        }
    }
    holder.request("POST", &path(&other, "/invoke"), json!({})).refused(404, "resource_not_found");
    for route in ["/v1/tasks", "/v1/agents", "/v1/deliveries", &path(&ours, ""), &format!("/v1/tasks/{id}/spec")] {
        holder.request("GET", route, Value::Null).refused(403, "forbidden");
    }
    holder.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "x"})).refused(403, "forbidden");

    let shown = server.get(&path(&ours, "")).to_string();
    for secret in ["token", "signing_secret", "ingress_secret"].map(|field| text(&ours[field])) {
        assert!(!shown.contains(secret) && !world.stores_in_clear(secret));
    }
    let rotated = server.with_token(text(&server.post(&path(&ours, "/rotate"), json!({}))["token"]));
    invoke(&server, &ours, json!({"context": context})).refused(401, "unauthorized");
    rotated.task(id);
    server.delete(&path(&ours, ""));
    rotated.request("GET", &format!("/v1/tasks/{id}"), Value::Null).refused(401, "unauthorized");
}

#[test]
fn a_trigger_pins_and_tightens_and_never_widens() {
    let world = world();
    let server = world.serve();
    let agent = server.agent(json!({"instructions": "first"}));
    server.patch(&format!("/v1/agents/{agent}"), json!({"instructions": "second"}));
    let budget = json!({"max_task_micro_usd": 9_000_000_000_u64, "max_tool_calls": 3});
    let pinned = trigger(&server, json!({"agent": agent, "revision": 1, "budget": budget, "autonomous": true}));
    let spec = server.get(&format!("/v1/tasks/{}/spec", text(&invoke(&server, &pinned, json!({})).ok()["id"])));
    assert_eq!(
        [&spec["instructions"], &spec["autonomous"], &spec["invoked_by"]],
        [&json!("first"), &json!(true), &pinned["id"]]
    );
    assert_eq!([&spec["budget"]["max_task_micro_usd"], &spec["budget"]["max_tool_calls"]], [1_000_000_000, 3]);

    for (patch, field) in [
        (json!({"revision": 3}), "revision"),
        (json!({"overlap": "collapse"}), "overlap"),
        (json!({"colour": null}), "colour"),
        (json!({"deliver_to": {"url": "ftp://example.test"}}), "deliver_to.url"),
    ] {
        let reply = server.request("PATCH", &path(&pinned, ""), patch);
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], field);
    }
    world.run(&["trigger", "disable", text(&pinned["name"])]).expect(0);
    invoke(&server, &pinned, json!({})).refused(409, "conflict");
    assert!(world.run(&["trigger", "fires", text(&pinned["name"])]).expect(0).contains(text(&spec["task_id"])));
}

#[test]
fn a_key_is_honoured_and_overlap_follows_the_rule() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"text": "ask"}));
    let keyed = |key: &str, n: u32| invoke(&server, &trigger, json!({"idempotency_key": key, "context": {"n": n}}));
    let first = keyed("a", 1).ok()["id"].clone();
    assert_eq!(keyed("a", 1).ok()["id"], first);
    let by_header =
        server.with_header("Idempotency-Key", "\"a\"").post(&path(&trigger, "/invoke"), json!({"context": {"n": 1}}));
    assert_eq!(by_header["id"], first);
    keyed("a", 2).refused(409, "duplicate_request");
    let second = keyed("b", 1).ok()["id"].clone();

    server.patch(&path(&trigger, ""), json!({"overlap": "skip"}));
    assert_eq!(keyed("c", 1).refused(409, "conflict")["details"]["outcome"], "skipped");
    server.patch(&path(&trigger, ""), json!({"overlap": "replace"}));
    keyed("c", 1).refused(409, "conflict");
    let third = keyed("d", 1).ok()["id"].clone();
    server.wait(text(&first), "cancelled");
    server.wait(text(&second), "cancelled");
    server.wait(text(&third), "waiting");
    outcomes(&server, &trigger, &["run", "run", "skipped", "run"]);
}

#[test]
fn each_repository_gets_a_task() {
    let world = world();
    let server = world.serve();
    let repositories = ["one", "two"].map(|name| {
        let folder = world.project(name, &[("name.txt", name)]);
        let script = "git init -q && git add . && git -c user.name=T -c user.email=t@example.test commit -qm First";
        assert!(Command::new("sh").args(["-ec", script]).current_dir(&folder).status().unwrap().success());
        json!({"url": folder})
    });
    let trigger =
        trigger(&server, json!({"text": "ask about {{repository}}", "repositories": repositories, "overlap": "skip"}));
    let invoked = invoke(&server, &trigger, json!({"context": {"repository": "elsewhere"}})).ok();
    for (at, repository) in repositories.iter().enumerate() {
        let task = text(&invoked["fires"][at]["task_id"]);
        assert_eq!(server.wait(task, "waiting")["text"], format!("ask about {}", text(&repository["url"])));
        assert_eq!(server.get(&format!("/v1/tasks/{task}/spec"))["workspace"]["url"], repository["url"]);
    }
    server.post(&format!("/v1/tasks/{}/cancel", text(&invoked["fires"][1]["task_id"])), json!({}));
    let again = invoke(&server, &trigger, json!({})).ok();
    assert_eq!([&again["fires"][0]["outcome"], &again["fires"][1]["outcome"]], ["skipped", "run"]);
}

#[test]
fn one_signed_message_makes_one_task_however_often_it_comes() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"text": "Order {{data.id}}"}));
    let (secret, body) = (&trigger["ingress_secret"], r#"{"data": {"id": "o-1"}}"#);
    send(&server, &trigger, &trigger["signing_secret"], "m1", 0, body).refused(401, "unauthorized");
    send(&server, &trigger, secret, "m1", 301, body).refused(401, "unauthorized");
    let ingress = format!("/v1/ingress/triggers/{}", text(&trigger["id"]));
    server.request("POST", &ingress, json!({})).refused(401, "unauthorized");
    assert_eq!(world.sql("SELECT COUNT(*) FROM fires"), ["0"]);

    let api: &Api = &server;
    let answers = thread::scope(|scope| {
        [(); 5]
            .map(|()| scope.spawn(|| send(api, &trigger, secret, "m1", 0, body).ok()))
            .map(|sent| sent.join().unwrap())
    });
    drop(server);
    let server = world.serve();
    let again = send(&server, &trigger, secret, "m1", 0, body).ok();
    let tasks = server.list("/v1/tasks");
    assert_eq!((tasks.len(), text(&tasks[0]["text"])), (1, "Order o-1"));
    assert!(answers.iter().chain([&again]).all(|answer| answer["fires"][0]["task_id"] == tasks[0]["id"]));

    let theirs = json!("whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz");
    server.post(&path(&trigger, "/rotate"), json!({"credential": "ingress_secret", "value": theirs}));
    send(&server, &trigger, secret, "m2", 0, body).refused(401, "unauthorized");
    send(&server, &trigger, &theirs, "m2", 240, body).ok();
}

#[test]
fn a_message_whose_task_could_not_be_made_can_be_sent_again() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"workspace": {"kind": "local_copy", "path": world.path("projects/later")}}));
    let post = || send(&server, &trigger, &trigger["ingress_secret"], "m1", 0, "{}");
    post().refused(503, "agent_runtime_unavailable");
    world.project("later", &[("a.txt", "a")]);
    assert_eq!(post().ok()["fires"][0]["task_id"], post().ok()["fires"][0]["task_id"]);
    outcomes(&server, &trigger, &["failed", "run"]);
    assert_eq!(server.list("/v1/tasks").len(), 1);
}

#[test]
fn a_message_that_can_never_make_a_task_is_not_asked_for_again() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"text": "{{words}}", "memory_key": "user-{{user}}"}));
    for (field, words, user) in [("text", "", "u".to_owned()), ("memory_key", "w", "u".repeat(300))] {
        let body = json!({"words": words, "user": user}).to_string();
        let reply = send(&server, &trigger, &trigger["ingress_secret"], field, 0, &body);
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], field);
    }
}

#[test]
fn a_caller_cannot_pick_the_whole_of_a_memory_key() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"memory_key": "user-{{id}}"}));
    let refused = server.request("PATCH", &path(&trigger, ""), json!({"memory_key": "{{ id }}-user"}));
    assert_eq!(refused.refused(400, "invalid_input")["details"]["field"], "memory_key");
}
