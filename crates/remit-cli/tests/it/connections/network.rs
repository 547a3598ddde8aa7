use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use axum::Router;
use remit_testkit::{site, world::block_on};
use serde_json::{Value, json};

use super::{column, finish, open_world, outputs};
use crate::bash;

struct Site {
    /// `127.0.0.1:PORT`.
    host: String,
    visits: Arc<AtomicUsize>,
}

impl Site {
    fn start() -> Self {
        let visits = Arc::new(AtomicUsize::new(0));
        let count = visits.clone();
        let url = block_on(site::serve(|_| {
            Router::new().fallback(async move || format!("visit {};", count.fetch_add(1, SeqCst)))
        }));
        Self { host: url.replace("http://", ""), visits }
    }

    /// Through the proxy, although the address is one that the sandbox has too.
    fn curl(&self) -> String {
        format!("curl -sS --noproxy '' http://{}/", self.host)
    }

    fn visits(&self) -> usize {
        self.visits.load(SeqCst)
    }
}

#[test]
fn only_allowed_hosts_are_reached_and_each_connection_is_on_the_ledger() {
    let (allowed, other) = (Site::start(), Site::start());
    let [plain, tunnel, direct] =
        ["", "--proxytunnel", "--noproxy '*'"].map(|how| format!("curl -sS {how} http://{}/", allowed.host));
    let world = open_world([&plain, &tunnel, &direct, &other.curl()].map(|command| bash(command)));
    let server = world.serve();
    let policy = server.policy(&format!("default: allow\nnetwork: {{allow: '{}'}}", allowed.host));
    let agent = server.agent(json!({"policy": policy}));
    let task = finish(&server, &agent);
    let seen = outputs(&server, &task);
    assert!(
        seen[0].contains("visit 0") && seen[1].contains("visit 1") && seen[3].contains("network.allow"),
        "{seen:?}"
    );
    assert_eq!((allowed.visits(), other.visits()), (2, 0));
    assert_eq!(column(&server, &task, "network", "verdict"), ["allow", "allow", "deny"]);
    assert_eq!(column(&server, &task, "network", "host"), ["127.0.0.1"; 3]);
    server.delete(&format!("/v1/tasks/{task}/content"));
    assert_eq!(column(&server, &task, "network", "host"), [const { Value::Null }; 3]);

    // The policy alone opens no private address, and nobody is asked about one.
    drop(server);
    world.configure("");
    let server = world.serve();
    for agent in [agent, server.agent(json!({}))] {
        let task = finish(&server, &agent);
        assert!(column(&server, &task, "network", "reason").contains(&json!("the address is private")));
    }
    assert_eq!((allowed.visits(), other.visits()), (2, 0));
}

#[test]
fn a_person_is_asked_while_the_command_waits() {
    let site = Site::start();
    let twice = bash(&format!("{0}; {0}", site.curl()));
    let world = open_world(vec![twice; 4]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let task = server.send(&agent, "Go.");
    for (decision, visits_before) in [("once", 0), ("deny", 2), ("task", 2)] {
        let approval = &server.pending(&task, 1)[0];
        assert_eq!((&approval["tool"], &approval["input"]["host"]), (&json!("network"), &json!("127.0.0.1")));
        assert_eq!(site.visits(), visits_before);
        server.decide(approval, decision);
    }
    server.wait(&task, "done");
    assert_eq!((site.visits(), server.facts(&task, "approval_requested").len()), (6, 3));
    assert!(outputs(&server, &task)[1].contains("did not approve"));

    let alone = server.send(&agent, json!({"text": "Go.", "autonomous": true}));
    server.wait(&alone, "done");
    assert_eq!((site.visits(), column(&server, &alone, "network", "verdict")), (6, vec![json!("deny"); 8]));
}

#[test]
fn an_unanswered_question_parks_the_task_and_survives_a_crash() {
    let site = Site::start();
    let world = open_world([bash(&site.curl()), bash(&site.curl())]);
    let server = world.serve();
    let impatient = |policy: &str| json!({"limits": {"toolTimeoutMs": 10_000}, "policy": policy});
    let task = server.send(&server.agent(impatient("sandboxed")), "Go.");
    assert_eq!(server.wait(&task, "waiting")["blocked_reason"], "approval");
    drop(server);
    let server = world.serve();
    server.decide(&server.pending(&task, 1)[0], "once");
    server.wait(&task, "done");
    assert!(world.mock.last().mentions("was approved") && site.visits() == 1);

    let stop = "default: allow\nnetwork: {otherwise: approve}\napprovals: {expires_after: 1s, on_expiry: stop}";
    let task = server.send(&server.agent(impatient(&server.policy(stop))), "Go.");
    assert!(server.wait(&task, "failed")["error"].as_str().unwrap().contains("expired"));
    assert_eq!(site.visits(), 1);
}

#[test]
fn a_run_allows_a_host_by_flag_or_asks_at_the_terminal() {
    let site = Site::start();
    let world = open_world([bash(&site.curl())]);
    let run = |extra: &[&str], input| {
        world.run_with_input(&[&["run", "Go.", "--model", "mock/small"], extra].concat(), input)
    };
    assert!(run(&["--policy", "sandboxed"], "").expect(0).contains("did not approve"));
    assert!(run(&["--policy", "sandboxed"], "y\n").expect(0).contains("visit 0"));
    assert!(run(&["--policy", "sandboxed", "--allow-host", &site.host], "").expect(0).contains("visit 1"));
    // The default policy still asks about the command itself, and no longer about the host.
    assert!(run(&["--allow-host", &format!("a.test, {}", site.host)], "y\n").expect(0).contains("visit 2"));
    assert!(run(&["--allow-host", "https://a.test/"], "").stderr.contains("--allow-host"));
}
