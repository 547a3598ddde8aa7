use remit_testkit::{
    mcp::McpServer,
    model::Turn,
    world::{block_on, until},
};
use serde_json::{Value, json};

use super::{obedient, perform};

fn put(key: &str, text: &str) -> Value {
    json!(["storage", {"action": "put", "key": key, "text": text}])
}

fn on(action: &str, key: &str) -> Value {
    json!(["storage", {"action": action, "key": key}])
}

fn copy(action: &str, key: &str, path: &str) -> Value {
    json!(["storage", {"action": action, "key": key, "path": path}])
}

fn list() -> Value {
    json!(["storage", {"action": "list"}])
}

fn deliver(key: &str) -> Value {
    json!(["deliver", {"kind": "doc", "title": "Notes", "storage_key": key}])
}

#[test]
fn files_outlive_their_task_sealed_until_it_is_erased() {
    let world = obedient();
    world.configure("[rates]\nstorage_usd_per_gb = \"1000\"");
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"storage": true}}));
    let make = json!(["Bash", {"command": r"printf '\377\000\376' > /tmp/raw"}]);
    let calls = [
        put("notes/heron", "old"),
        put("notes/heron", "osprey-4"),
        make,
        copy("put", "raw", "/tmp/raw"),
        put("gone", ""),
        on("delete", "gone"),
    ];
    let (writer, _) = perform(&world, &server, &agent, &calls, json!({}));
    let charged: Vec<_> =
        server.facts(&writer, "charged").iter().map(|charge| charge["cost_micro_usd"].clone()).collect();
    assert_eq!(charged, [3, 8, 3]);
    assert!(!world.stores_in_clear("osprey-4") && !world.stores_in_clear("heron"));
    drop(server);

    let server = world.serve();
    let dump = json!(["Bash", {"command": "od -An -tx1 back/raw"}]);
    let calls = [
        on("get", "notes/heron"),
        copy("get", "raw", "back/raw"),
        dump,
        on("get", "gone"),
        list(),
        deliver("notes/heron"),
        on("get", "raw"),
    ];
    let (reader, results) = perform(&world, &server, &agent, &calls, json!({}));
    assert_eq!((results[0].as_str(), results[2].trim()), ("osprey-4", "ff 00 fe"));
    assert!(results[3].contains("no stored file") && results[6].contains("not text"), "{results:?}");
    assert!(results[4].starts_with("notes/heron (8 bytes") && results[4].lines().count() == 2, "{}", results[4]);
    let delivered = &server.list(&format!("/v1/agents/{agent}/deliverables"))[0];
    assert_eq!(server.get(&format!("/v1/deliverables/{}", delivered["id"].as_str().unwrap()))["content"], "osprey-4");

    let path = format!("/v1/agents/{agent}/storage");
    assert_eq!(server.get(&format!("{path}?limit=1&after=notes/heron"))["items"][0]["key"], "raw");
    assert_eq!(server.request("GET", &format!("{path}/file?key=raw"), Value::Null).bytes, [255, 0, 254]);
    assert_eq!(world.run(&["storage", "get", &agent, "notes/heron"]).expect(0), "osprey-4");
    world.run(&["storage", "delete", &agent, "raw"]).expect(0);
    assert_eq!(server.list(&path).len(), 1);
    assert_eq!(server.delete(&format!("/v1/tasks/{writer}/content"))["built_on"], json!([reader]));
    assert_eq!(server.list(&path).len(), 0);
}

#[test]
fn a_task_reaches_only_the_files_of_its_agent_and_memory_key() {
    let world = obedient();
    let server = world.serve();
    let [agent, other] = [(); 2].map(|()| server.agent(json!({"tools": {"storage": true}})));
    perform(&world, &server, &agent, &[put("plan", "shared")], json!({}));
    perform(&world, &server, &agent, &[put("plan", "ada's")], json!({"memory_key": "ada"}));
    let read =
        |agent: &str, fields| perform(&world, &server, agent, &[on("get", "plan"), list(), put("new", "x")], fields).1;
    assert_eq!(read(&agent, json!({}))[0], "shared");
    assert_eq!(read(&agent, json!({"memory_key": "bob"}))[1], "No files.");
    assert_eq!(read(&other, json!({}))[1], "No files.");
    let asked = read(&agent, json!({"memory_key": "ada", "mode": "ask"}));
    assert!(asked[0] == "ada's" && asked[2].starts_with("Denied"), "{asked:?}");
    assert_eq!(server.list(&format!("/v1/agents/{agent}/storage?memory_key=ada")).len(), 1);
    assert!(read(&server.agent(json!({})), json!({}))[0].contains("no such tool"));
}

#[test]
fn tasks_that_a_task_makes_have_its_files_and_no_others() {
    let world = obedient();
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"storage": true}, "delegate_models": ["mock/small"], "policy": server.policy("default: allow")}));
    let calls = |name: &str| {
        let text = |how| json!([put(&format!("{name}-{how}"), "x")]).to_string();
        [
            json!(["delegate", {"model": "mock/small", "text": text("child")}]),
            json!(["schedule_task", {"text": text("later")}]),
            list(),
        ]
    };
    let service = server.as_service("app", "member");
    let keyless = service.send(&agent, json!(calls("nobody")).to_string());
    let keyed = service.send(&agent, json!({"text": json!(calls("ada")).to_string(), "memory_key": "ada"}));
    server.wait(&keyless, "done");
    server.wait(&keyed, "done");
    until("the agent to finish", || (server.get(&format!("/v1/agents/{agent}"))["status"] == "idle").then_some(()));
    assert!(server.facts(&keyless, "tool_result")[2]["output"].as_str().unwrap().contains("memory_key"));
    let keys = |query| {
        server
            .list(&format!("/v1/agents/{agent}/storage?{query}"))
            .into_iter()
            .map(|mut file| file["key"].take())
            .collect::<Vec<_>>()
    };
    assert_eq!(keys("memory_key=ada"), ["ada-child", "ada-later"]);
    assert_eq!(keys("prefix=").len(), 0);
}

#[test]
fn a_continued_or_forked_task_keeps_its_origins_files() {
    let world = crate::world(|request| match request.last_results() {
        [] => Turn::call("storage", json!({"action": "put", "key": request.last_user_text(), "text": "x"})),
        _ => Turn::text("Done."),
    });
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"storage": true}, "memory": "fresh"}));
    for (first, query) in [(json!({"text": "a", "memory_key": "ada"}), "memory_key=ada"), (json!("a"), "prefix=")] {
        let first = server.send(&agent, first);
        server.wait(&first, "done");
        server.wait(&server.send(&agent, json!({"text": "b", "continues": first})), "done");
        let fork = server.post(&format!("/v1/tasks/{first}/fork"), json!({"text": "c"}));
        server.wait(fork["id"].as_str().unwrap(), "done");
        let files = server.list(&format!("/v1/agents/{agent}/storage?{query}"));
        assert_eq!(files.iter().map(|file| &file["key"]).collect::<Vec<_>>(), ["a", "b", "c"], "{query}");
    }
}

#[test]
fn a_task_with_a_personal_connection_stores_nothing() {
    let (world, mail) = (obedient(), block_on(McpServer::start(&["mail"], &["own"])));
    world.configure("allow_private_hosts = [\"127.0.0.1\"]");
    let server = world.serve();
    server.post(
        "/v1/connections",
        json!({"name": "mail", "kind": "mcp", "url": mail.url(), "token": "own", "owner": "user"}),
    );
    let agent = server.agent(json!({"tools": {"storage": true}, "connections": [{"name": "mail", "owner": "user"}]}));
    let (_, results) = perform(&world, &server, &agent, &[put("inbox", "private"), list()], json!({}));
    assert!(results[0].contains("personal connection") && results[1] == "No files.", "{results:?}");
}

#[test]
fn the_quota_holds_and_file_rules_cannot_be_gone_round() {
    let world = obedient();
    world.configure("storage_quota_mb = 1");
    let server = world.serve();
    let policy = server.policy(
        "default: allow\nrules:\n  - { tools: [Read, Write], paths: .env, verdict: deny }\n  \
         - { tools: storage, when: \"input.action == 'get' && input.key == 'private'\", verdict: deny }",
    );
    let agent = server.agent(json!({"tools": {"storage": true}, "policy": policy}));
    let make = json!(["Bash", {"command": "truncate -s 700000 big; touch .env; ln -s .env link"}]);
    let calls = [
        make,
        copy("put", "private", "big"),
        copy("put", "private", "big"),
        copy("put", "second", "big"),
        copy("put", "a", ".env"),
        copy("put", "a", "link"),
        copy("get", "second", ".env"),
    ];
    let (_, results) = perform(&world, &server, &agent, &calls, json!({}));
    assert_eq!(results[2], "Stored 700000 bytes.");
    assert!(results[3].contains("quota"), "{}", results[3]);
    assert!(results[4..].iter().all(|result| result.starts_with("Denied")), "{results:?}");
    let link = json!(["Bash", {"command": "touch .env; ln -s .env link"}]);
    let size = json!(["Bash", {"command": "wc -c .env"}]);
    let calls = [deliver("private"), put("small", "x"), link, copy("get", "small", "link"), size];
    let (_, results) = perform(&world, &server, &agent, &calls, json!({}));
    assert!(results[0].starts_with("Denied") && results[4].starts_with("0 "), "{results:?}");
    assert_eq!(server.list(&format!("/v1/agents/{agent}/storage")).len(), 2);
}

#[test]
fn replacing_deleting_and_erasing_each_free_the_quota() {
    let world = obedient();
    world.configure("storage_quota_mb = 1");
    let server = world.serve();
    let agent = server.agent(json!({"tools": {"storage": true}}));
    let fill = |first: Value, key| {
        let calls = [json!(["Bash", {"command": "truncate -s 700000 big"}]), first, copy("put", key, "big")];
        let (task, results) = perform(&world, &server, &agent, &calls, json!({}));
        (task, results[2] == "Stored 700000 bytes.")
    };
    assert!(fill(list(), "a").1 && !fill(list(), "b").1 && fill(put("a", "small"), "b").1);
    let (writer, stored) = fill(on("delete", "b"), "c");
    assert!(stored && !fill(list(), "d").1);
    server.delete(&format!("/v1/tasks/{writer}/content"));
    assert!(fill(list(), "d").1 && !fill(list(), "e").1);
}
