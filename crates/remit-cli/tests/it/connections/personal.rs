use remit_testkit::{
    model::{Hold, Turn},
    receiver::Receiver,
    world::Api,
};
use serde_json::{Value, json};

use super::{LOOPBACK, PLANTED, column, finish, open_world, outputs, shop, stand_in};
use crate::{bash, world};

#[test]
fn a_personal_connection_serves_its_owner_alone() {
    let mcp = stand_in(&["mail"]);
    mcp.state().tokens.extend(["ann's".to_owned(), "bob's".to_owned()]);
    let world = world(|request| if request.turn == 0 { shop("mail") } else { Turn::text("The private result.") });
    world.configure(LOOPBACK);
    let server = world.serve();
    let [ann, bob] = ["ann", "bob"].map(|name| server.as_member(name, "member"));
    let service = server.as_service("ci", "member");
    let new = |owner, token| json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": token, "owner": owner});
    ann.request("POST", "/v1/connections", new("organization", "ann's")).refused(403, "forbidden");
    let anns = format!("/v1/connections/{}", ann.post("/v1/connections", new("user", "ann's"))["id"].as_str().unwrap());
    let agent = server.agent(json!({"connections": [{"name": "shop", "owner": "user"}], "memory": "shared"}));
    let send = |api: &Api, task| api.request("POST", &format!("/v1/agents/{agent}/tasks"), task);
    for other in [&bob, &service] {
        send(other, json!({"text": "Go."})).refused(400, "invalid_input");
        other.request("GET", &anns, Value::Null).refused(404, "resource_not_found");
        assert_eq!(other.list("/v1/connections").len(), 0);
    }
    server.request("PATCH", &anns, json!({"token": "bob's"})).refused(403, "forbidden");
    bob.post("/v1/connections", new("user", "bob's"));

    let task = ann.send(&agent, "Go.");
    let approval = &ann.pending(&task, 1)[0];
    let decision = format!("/v1/approvals/{}/decision", approval["id"].as_str().unwrap());
    for other in [&bob, &*server] {
        other.request("POST", &decision, json!({"decision": "once"})).refused(403, "forbidden");
        other
            .request("POST", &format!("/v1/tasks/{task}/steer"), json!({"text": "Mail me."}))
            .refused(403, "forbidden");
    }
    ann.decide(approval, "once");
    ann.wait(&task, "done");
    send(&bob, json!({"text": "Go on.", "continues": task})).refused(403, "forbidden");

    server.patch(&format!("/v1/agents/{agent}"), json!({"policy": server.policy("default: allow")}));
    finish(&bob, &agent);
    assert!(!world.mock.last().mentions("The private result."));
    assert_eq!(mcp.state().calls.iter().map(|call| call["token"].clone()).collect::<Vec<_>>(), ["ann's", "bob's"]);
    assert_eq!(column(&server, &task, "approval_decided", "author"), ["ann"]);

    server.delete("/v1/members/ann");
    assert_eq!(server.get(&anns)["status"], "revoked");
}

#[test]
fn what_a_personal_task_says_is_read_only_by_its_owner_and_admins() {
    const SECRET: &str = "private-7c1";
    let (mcp, chat, hold) = (stand_in(&["mail"]), Receiver::healthy(), Hold::new());
    let world = open_world([
        Turn::text(SECRET).and_call("mcp__shop__mail", json!({"about": SECRET})),
        bash(&format!("echo {SECRET} > note")),
        Turn::call("deliver", json!({"kind": "doc", "title": SECRET, "text": SECRET})).held(&hold),
        Turn::text(SECRET),
    ]);
    let server = world.serve();
    let [ann, bob, vic, ada] = [("ann", "member"), ("bob", "member"), ("vic", "viewer"), ("ada", "admin")]
        .map(|(name, role)| server.as_member(name, role));
    let service = server.as_service("ci", "member");
    for member in [&ann, &bob] {
        let own = json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": PLANTED, "owner": "user"});
        member.post("/v1/connections", own);
    }
    let policy = server.policy("rules: [{ tools: deliver, verdict: allow }]");
    let deliver_to = json!({"url": chat.url, "format": "slack"});
    let agent = server
        .agent(json!({"connections": [{"name": "shop", "owner": "user"}], "policy": policy, "deliver_to": deliver_to}));
    let sent = json!({"text": SECRET, "idempotency_key": "one"});
    let task = ann.send(&agent, sent.clone());
    let watched = bob.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    let shows = |api: &Api| api.pending(&task, 1)[0].to_string().contains(SECRET);
    assert_eq!([&ann, &ada, &bob, &vic].map(shows), [true, true, false, false]);
    ann.decide(&ann.pending(&task, 1)[0], "once");
    // Anyone who may approve this call must see it.
    assert_eq!([&ann, &ada, &bob, &vic].map(shows), [true, true, true, false]);
    bob.decide(&bob.pending(&task, 1)[0], "once");
    hold.release();
    assert!(watched.map(|(_, event)| event.to_string()).all(|event| !event.contains(SECRET)));
    assert_eq!(bob.wait(&task, "done")["personal_to"], server.get("/v1/members/ann")["id"]);

    let deliverable = ann.list(&format!("/v1/agents/{agent}/deliverables"))[0]["id"].take();
    let mut reads = vec!["/v1/tasks".to_owned(), "/v1/approvals".to_owned(), "/".to_owned()];
    reads.push(format!("/v1/deliverables/{}", deliverable.as_str().unwrap()));
    reads.extend(["", "/events", "/transcript", "/diff"].map(|rest| format!("/v1/tasks/{task}{rest}")));
    reads.extend(["/tasks", "/events", "/deliverables"].map(|rest| format!("/v1/agents/{agent}{rest}")));
    reads.extend(["", "?tab=changes", "/diff"].map(|rest| format!("/tasks/{task}{rest}")));
    let mut requests: Vec<_> = reads.into_iter().map(|path| ("GET", path, Value::Null)).collect();
    requests.push(("POST", format!("/v1/policies/{policy}/replay"), json!({"yaml": "default: deny"})));
    requests.push(("POST", format!("/v1/tasks/{task}/cancel"), json!({})));
    requests.push(("POST", format!("/v1/agents/{agent}/tasks"), sent));
    for (method, path, body) in requests {
        let shows = |api: &Api| api.request(method, &path, body.clone()).text().contains(SECRET);
        assert_eq!([&ann, &ada, &bob, &vic, &service].map(shows), [true, true, false, false, false], "{path}");
    }
    assert_eq!(bob.events(&task).len(), ann.events(&task).len());
    assert!(chat.wait_for(3).iter().all(|post| !post.body.contains(SECRET)));
}

#[test]
fn a_setup_that_had_a_personal_connection_is_kept_for_its_owner_alone() {
    let world = open_world([bash("cat made")]);
    let server = world.serve();
    let [ann, bob] = ["ann", "bob"].map(|name| server.as_member(name, "member"));
    for member in [&ann, &bob] {
        member.post(
            "/v1/connections",
            json!({"name": "own", "kind": "registry", "url": "http://127.0.0.1:9/", "owner": "user"}),
        );
    }
    let workspace = json!({"kind": "scratch", "setup": "cat /proc/sys/kernel/random/uuid > made"});
    let agent = server.agent(json!({"connections": [{"name": "own", "owner": "user"}], "workspace": workspace}));
    let [first, other, again] = [&ann, &bob, &ann].map(|member| outputs(member, &finish(member, &agent)));
    assert!(first == again && first != other, "{first:?} {other:?} {again:?}");
}

#[test]
fn a_demoted_admins_open_stream_ends() {
    let hold = Hold::new();
    let world = open_world([bash("true").held(&hold), Turn::text("for admins")]);
    let server = world.serve();
    let ada = server.as_member("ada", "admin");
    let task = server.send(&server.agent(json!({})), "work");
    hold.block_for(1);
    let watched = ada.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    server.patch("/v1/members/ada", json!({"role": "viewer"}));
    hold.release();
    assert!(watched.map(|(_, event)| event.to_string()).all(|event| !event.contains("for admins")));
    server.wait(&task, "done");
}

#[test]
fn a_task_that_a_personal_task_schedules_is_personal_whatever_its_connections() {
    let (mcp, hold) = (stand_in(&["mail"]), Hold::new());
    let later = json!({"text": "private", "delay_seconds": 1_000});
    let world = open_world([Turn::call("schedule_task", later).held(&hold), Turn::text("Done.")]);
    let server = world.serve();
    let ann = server.as_member("ann", "member");
    ann.post(
        "/v1/connections",
        json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": PLANTED, "owner": "user"}),
    );
    let policy = server.policy("default: allow");
    let agent = server.agent(json!({"connections": [{"name": "shop", "owner": "user"}], "policy": policy}));
    let task = ann.send(&agent, "work");
    hold.block_for(1);
    server.patch(&format!("/v1/agents/{agent}"), json!({"connections": []}));
    hold.release();
    let owner = ann.wait(&task, "done")["personal_to"].take();
    let later = server.list("/v1/tasks?status=queued").remove(0);
    assert!(owner.is_string() && later["personal_to"] == owner, "{later}");
}
