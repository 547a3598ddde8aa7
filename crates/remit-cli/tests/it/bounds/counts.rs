//! Things that pile up over many requests.

use std::{net::TcpListener, thread};

use remit_testkit::{
    model::Turn,
    receiver::Receiver,
    world::{Api, until},
};
use serde_json::{Value, json};

use super::{assert_refused, capped, services::LOOPBACK};
use crate::{bash, scripted, support::*};

/// Posts `count` bodies that are taken, and then one that is not.
#[track_caller]
fn fill(api: &Api, path: &str, count: usize, body: impl Fn(usize) -> Value + Sync, (status, words): (u16, &str)) {
    const CLIENTS: usize = 8;
    let client = |first| (first..count).step_by(CLIENTS).for_each(|number| drop(api.post(path, body(number))));
    thread::scope(|scope| (0..CLIENTS).for_each(|first| drop(scope.spawn(move || client(first)))));
    assert_refused(&api.request("POST", path, body(count)), status, words);
}

#[test]
fn what_an_organisation_keeps_is_counted() {
    let world = scripted([]);
    let server = capped(&world);
    let tool = json!({"name": "t", "description": "d", "schema": {"type": "object"}, "read_only_hint": false});
    let bundle = json!({"servers": [{"name": "s", "command": ["true"], "tools": [tool]}]});
    let connection = json!({"kind": "git", "url": "https://git.example/", "token": "dummy"});
    for (noun, body, columns, values) in [
        ("policies", json!({"yaml": "default: deny"}), "version, doc", "1, ''"),
        ("capabilities", bundle, "version, sealed", "1, ''"),
        ("connections", connection, "id, scope, doc, sealed, tools", "'x' || n, '', '', '', ''"),
        ("workspaces", json!({"source": {"kind": "scratch"}}), "id, sealed", "'x' || n, ''"),
    ] {
        world.sql(&format!(
            "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < 99999)
            INSERT INTO {noun} (org_id, name, {columns}) SELECT o.id, 'x' || n, {values} FROM up, orgs o"
        ));
        let named = |number| {
            let mut body = body.clone();
            body["name"] = format!("n{number}").into();
            body
        };
        fill(&server, &format!("/v1/{noun}"), 1, named, (429, "100000"));
    }
}

#[test]
fn revisions_of_an_agent_are_counted() {
    let world = scripted([]);
    let server = capped(&world);
    let path = format!("/v1/agents/{}", server.agent(json!({})));
    world.sql(r#"UPDATE agents SET doc = replace(doc, '"revision":1,', '"revision":100000,')"#);
    assert_refused(&server.request("PATCH", &path, json!({"instructions": "b"})), 400, "100000");
}

#[test]
fn messages_that_wait_for_one_task() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let steer = format!("/v1/tasks/{}/steer", server.send(&server.agent(json!({})), "work"));
    fill(&server, &steer, 100, |_| json!({"text": "faster"}), (429, "100 messages"));
}

#[test]
fn sets_of_files_for_one_task() {
    let world = crate::world(|_| Turn::call("message_user", json!({"text": "More?"})).usage(1, 1));
    let server = capped(&world);
    let message = |number| json!({"text": "read", "files": [{"name": format!("{number}.txt"), "text": "x"}]});
    let task = server.send(&server.agent(json!({})), message(1));
    let reply = |message| {
        server.wait(&task, "waiting");
        server.request("POST", &format!("/v1/tasks/{task}/reply"), message)
    };
    (2..=100).for_each(|number| drop(reply(message(number)).ok()));
    assert_refused(&reply(message(101)), 400, "sets of files");
    reply(json!({"text": "no more"})).ok();
}

#[test]
fn stored_files_are_listed_in_pages_and_counted() {
    let put = |key: usize| json!({"action": "put", "key": format!("key{key:03}"), "text": "x"});
    let list = |after| Turn::call("storage", json!({"action": "list", "after": after}));
    let puts = |keys: &[usize]| keys.iter().fold(Turn::empty(), |turn, key| turn.and_call("storage", put(*key)));
    let first: Vec<_> = Vec::from_iter(0..201).chunks(32).map(puts).chain([list(""), list("key199"), done()]).collect();
    let second = [puts(&[201]), puts(&[202]), puts(&[0]), done()];
    let world = crate::world(move |request| {
        if request.user_texts[0] == "first" { &first[request.turn] } else { &second[request.turn] }.clone()
    });
    let server = capped(&world);
    let agent = server.agent(json!({
        "tools": {"storage": true}, "policy": server.policy("default: allow"), "memory": "fresh", "limits": {"maxToolCallsPerTurn": 32},
    }));
    server.wait(&server.send(&agent, "first"), "done");
    let last = world.mock.last();
    let [page, rest] = [201, 202].map(|at| &last.results[at].text);
    assert!(page.lines().count() == 201 && page.ends_with("as `after`.]"), "{page}");
    assert!(rest.starts_with("key200 ") && rest.lines().count() == 1, "{rest}");

    world.sql(
        "WITH RECURSIVE up (n) AS (SELECT 202 UNION ALL SELECT n + 1 FROM up WHERE n < 9999)
        INSERT INTO stored_files SELECT t.org_id, t.agent_id, 'other', 'x' || n, t.id, 0, '', 0 FROM up, tasks t",
    );
    // An agent with no count has its files counted.
    world.sql(r#"UPDATE agents SET doc = replace(doc, '"stored":{"files":201,"bytes":201},', '')"#);
    server.wait(&server.send(&agent, "second"), "done");
    let results = &world.mock.last().results;
    assert_eq!(Vec::from_iter(results.iter().map(|result| result.is_error)), [false, true, false], "{results:?}");
    assert!(results[1].text.contains("10000 files"), "{results:?}");
}

#[test]
fn the_latest_fifty_attempts_of_a_delivery_are_kept() {
    let statuses = |earlier| Some([200, 201].get(earlier).copied().unwrap_or(204));
    let (world, hook) = (scripted([done()]), Receiver::start(statuses));
    world.configure(LOOPBACK);
    let server = capped(&world);
    server.send(&server.agent(json!({"deliver_to": [{"url": hook.url, "events": ["task_ended"]}]})), "work");
    let delivered = || until("a delivery", || server.list("/v1/deliveries?status=delivered").pop());
    for _ in 0..50 {
        server.post(&format!("/v1/deliveries/{}/resend", text(&delivered()["id"])), Value::Null);
    }
    let kept = each(delivered()["attempts"].as_array().unwrap(), "status");
    assert_eq!((hook.posts().len(), kept.len(), &kept[0]), (51, 50, &json!(201)));
}

#[test]
#[ignore = "makes 22,000 requests"]
fn full_triggers_their_unfinished_tasks_and_tokens() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let agent = server.agent(json!({}));
    let trigger = |number| json!({"name": format!("n{number}"), "agent": agent, "text": "work"});
    fill(&server, "/v1/triggers", 1_000, trigger, (400, "the limit is 1000"));
    fill(&server, "/v1/triggers/n0/invoke", 1_000, |_| json!({}), (429, "1000"));
    let token = |number| json!({"name": format!("n{number}"), "kind": "service"});
    fill(&server, "/v1/tokens", 10_000, token, (429, "10000"));
    let ann = server.as_member("ann", "member");
    fill(&ann, "/v1/tokens", 9_999, |number| json!({"name": format!("n{number}")}), (429, "10000"));
}

#[test]
fn a_call_that_meets_too_many_links_is_not_run() {
    let through = |links: usize| bash(&(1..=links).map(|n| format!("echo {links} > link{n};")).collect::<String>());
    let prepare = bash("for n in $(seq 33); do touch file$n; ln -s file$n link$n; done");
    let world = scripted([prepare, through(32), through(33), bash("cat file1"), done()]);
    let server = capped(&world);
    let policy = server.policy("default: allow\nrules: [{ tools: [Write], paths: ['**/.env'], verdict: deny }]");
    server.wait(&server.send(&server.agent(json!({"policy": policy})), "work"), "done");
    let results = &world.mock.last().results;
    assert!(results[2].text.contains("too many links") && results[3].text.trim() == "32", "{results:?}");
}

#[test]
fn approvals_past_those_remembered_hold_for_their_own_call() {
    let many = bash(&(1..=256).map(|n| format!("publish {n};")).collect::<String>());
    let world = scripted([many.clone(), bash("publish more"), many, bash("publish more"), done()]);
    let server = capped(&world);
    let task = server.send(&server.agent(json!({"policy": server.policy(ASKS)})), "work");
    for turns in [1, 2, 4] {
        let approval = server.pending(&task, 1).remove(0);
        assert_eq!(world.mock.count(), turns);
        server.decide(&approval, "task");
    }
    server.wait(&task, "done");
    assert_eq!(each(&server.facts(&task, "tool_result"), "outcome"), ["ran"; 4]);
}

/// A port of the test's own, on which nothing answers.
fn closed_host() -> TcpListener {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

#[test]
fn a_ninth_host_is_denied_while_eight_wait_for_a_person() {
    let hosts = [(); 9].map(|()| closed_host());
    let curl = |host: &TcpListener| format!("curl -sS --noproxy '' http://{}/ & ", host.local_addr().unwrap());
    let world = scripted([bash(&(hosts.iter().map(curl).collect::<String>() + "wait")), done()]);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let server = capped(&world);
    let task = server.send(&server.agent(json!({})), "work");
    let denied = until("a refusal", || server.facts(&task, "network").pop());
    assert!(denied["verdict"] == "deny" && text(&denied["reason"]).contains("too many other hosts"), "{denied}");
    for approval in server.pending(&task, 8) {
        server.decide(&approval, "deny");
    }
    server.wait(&task, "done");
    assert!(hosts.iter().all(|host| host.accept().is_err()));
}

#[test]
fn posts_past_those_in_flight_wait() {
    let (world, hosts) = (scripted([done()]), [(); 72].map(|()| closed_host()));
    world.configure(LOOPBACK);
    let server = capped(&world);
    // Each receiver is owed eight posts, which is what one may have in flight.
    for hosts in hosts.chunks(8) {
        let receiver = |host: &TcpListener| json!({"url": format!("http://{}/", host.local_addr().unwrap()), "events": ["task_ended"]});
        let agent = server.agent(json!({"deliver_to": Value::from_iter(hosts.iter().map(receiver))}));
        [(); 8].map(|()| server.send(&agent, "work")).iter().for_each(|task| drop(server.wait(task, "done")));
    }
    let arrived = || hosts.iter().flat_map(|host| host.incoming().map_while(Result::ok));
    let attempts = || server.list("/v1/deliveries").into_iter().map(|it| it["attempts"].as_array().unwrap().len());
    let mut open = Vec::new();
    until("the posts", || {
        open.extend(arrived());
        (open.len() >= 512).then_some(())
    });
    assert_eq!(attempts().count(), 576);
    open.extend(arrived());
    // Each post is still open, or has timed out and is on record.
    assert!(open.len() <= 512 + attempts().sum::<usize>(), "{} posts", open.len());
    drop((open, hosts));
    until("the rest", || attempts().all(|count| count > 0).then_some(()));
}

#[test]
fn connections_past_those_open_wait() {
    const DIAL: &str = r#"
import os, select, socket, sys, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["http_proxy"])
*held, last = [socket.create_connection((proxy.hostname, proxy.port)) for _ in range(257)]
last.sendall(f"CONNECT {sys.argv[1]} HTTP/1.1\r\n\r\n".encode())
print("answered" if select.select([last], [], [], 1)[0] else "waited")
for connection in held:
    connection.close()
print(last.recv(100).decode())
"#;
    let host = closed_host();
    let world = scripted([bash(&format!("python3 -c '{DIAL}' {}", host.local_addr().unwrap())), done()]);
    let server = capped(&world);
    let policy = server.policy("default: allow\nnetwork: {otherwise: deny}");
    server.wait(&server.send(&server.agent(json!({"policy": policy})), "work"), "done");
    let result = &world.mock.last().results[0].text;
    assert!(result.starts_with("waited\nHTTP/1.1 "), "{result}");
}

#[test]
#[ignore = "makes 20,000 connections"]
fn full_connections_of_one_start_are_counted() {
    const DIAL: &str = r#"
import concurrent.futures, http.client, os, sys, urllib.parse

def dial(_):
    proxy = http.client.HTTPConnection(urllib.parse.urlsplit(os.environ["http_proxy"]).netloc)
    proxy.request("GET", "http://" + sys.argv[1] + "/", headers={"Connection": "close"})
    return proxy.getresponse().read().decode()

print(set(concurrent.futures.ThreadPoolExecutor(32).map(dial, range(int(sys.argv[2])))))
"#;
    let host = closed_host();
    let dial = |count| bash(&format!("python3 -c '{DIAL}' {} {count}", host.local_addr().unwrap()));
    let world = scripted([1_000; 20].map(dial).into_iter().chain([dial(1), done()]));
    let server = capped(&world);
    let policy = server.policy("default: allow\nnetwork: {otherwise: deny}");
    let task = server.send(&server.agent(json!({"policy": policy})), "work");
    (1..=22).for_each(|count| world.mock.block_for(count));
    server.wait(&task, "done");
    let results = &world.mock.last().results;
    let counted = results.iter().position(|result| result.text.contains("may make 20000 connections"));
    assert_eq!((counted, server.facts(&task, "network").len()), (Some(20), 20_000), "{results:?}");
    assert!(host.accept().is_err());
}

/// The start of a harness. `post` returns the answer, whatever its status.
const POST: &str = r#"
import concurrent.futures, json, os, urllib.error, urllib.request

def post(path, body):
    headers = {"Authorization": "Bearer " + os.environ["REMIT_INTERNAL_TOKEN"]}
    request = urllib.request.Request(os.environ["REMIT_INTERNAL_URL"] + "/" + path, json.dumps(body).encode(), headers)
    try:
        return urllib.request.urlopen(request).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode()}"

def ask():
    tools = [{"name": "Bash", "description": "Runs.", "input_schema": {"type": "object"}}]
    post("v1/messages", {"model": "any", "max_tokens": 100, "tools": tools, "messages": [{"role": "user", "content": "Go."}]})
"#;

fn harness(api: &Api, source: &str) -> String {
    api.agent(json!({"harness": {"command": ["python3", "-c", format!("{POST}\n{source}")]}}))
}

#[test]
fn the_oldest_unreported_result_is_given_up_on() {
    let world = scripted([bash("true")]);
    let server = capped(&world);
    // The newest reply is open, and those before it wait on the shelf.
    for (replies, given_up) in [(33, 0), (34, 1)] {
        let source = format!(
            "for _ in range({replies}): ask()\npost('events', {{'text': 'all asked'}})\nimport signal; signal.pause()"
        );
        let task = server.send(&harness(&server, &source), "work");
        until("the last reply", || server.events(&task).into_iter().find(|it| it["data"]["text"] == "all asked"));
        let (calls, results) = (server.facts(&task, "tool_call"), server.facts(&task, "tool_result"));
        assert_eq!((calls.len(), each(&results, "outcome")), (replies, vec![json!("may_have_run"); given_up]));
        assert_eq!(each(&results, "tool_call_id"), each(&calls[..given_up], "tool_call_id"));
        server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true}));
        server.wait(&task, "cancelled");
    }
}

#[test]
#[ignore = "makes 10,000 requests"]
fn full_events_of_one_harness_process_are_counted() {
    // Its calls to the model show the test that it is getting on.
    const TELL: &str = r#"
tell = lambda _: post("events", {"text": "x"})
answers = set()
for _ in range(20):
    answers.update(concurrent.futures.ThreadPoolExecutor(4).map(tell, range(500)))
    ask()
post("result", {"text": json.dumps([*answers, tell(0)])})
"#;
    let world = scripted([done()]);
    let server = capped(&world);
    let task = server.send(&harness(&server, TELL), "work");
    (1..=20).for_each(|count| world.mock.block_for(count));
    let [taken, refused]: [String; 2] = serde_json::from_str(text(&server.wait(&task, "done")["result"])).unwrap();
    assert!(taken == "{}" && refused.starts_with("400") && refused.contains("10000"), "{taken} {refused}");
}
