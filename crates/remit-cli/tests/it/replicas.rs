//! Several servers on one PostgreSQL, each with a data folder of its own.

use std::process::Command;

use remit_testkit::{
    model::{Dialect, Hold, MockModel, Request, Turn, by_turn},
    world::{Api, Postgres, Ran, Server, World, until},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{REMIT, bash, support::*};

pub fn world_on(postgres: &Postgres, script: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> World {
    World::on(REMIT, MockModel::start(script), Dialect::Anthropic, Some(postgres.url()))
}

#[test]
#[ignore = "make test"]
fn peer_any_replica_takes_any_request_stream_or_approval() {
    let (postgres, hold) = (Postgres::start(), Hold::new());
    let words =
        Turn::chunks(["canary ", "two ", "three"]).held(&hold).and_call("Bash", command("publish; echo made > file"));
    let world = world_on(&postgres, by_turn([words, done()]));
    let first = world.serve();
    let task = first.send(&first.agent(json!({"policy": first.policy(ASKS)})), "work");
    hold.block_for(1);

    let second = world.replica("second");
    assert!(["token", "admin-token", "sealing.key"].iter().all(|file| !world.path("second").join(file).exists()));
    let mut stream = second.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    // Notices keep their order, so once the first replica has heard this it knows of the watcher too.
    let mut echo = first.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    let other = first.agent(json!({}));
    let mut heard = first.stream("GET", &format!("/v1/agents/{other}/events"), Value::Null);
    second.send(&other, "be heard");
    heard.next();
    hold.release();
    for stream in [&mut stream, &mut echo] {
        let (position, live) = stream.find(|(_, event)| event["kind"] == "text_delta").unwrap();
        assert_eq!((position, &live["data"]["text"]), (None, &json!("canary ")));
    }

    second.decide(&second.pending(&task, 1)[0], "once");
    assert_eq!(stream.last().unwrap().1["data"]["status"], "done");
    assert!(first.diff(&task).contains("+made") && first.diff(&task) == second.diff(&task));
}

#[test]
#[ignore = "make test"]
fn peer_a_replica_needs_the_same_key_and_blobs() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([]));
    drop(world.serve());
    for (variable, complaint) in
        [("REMIT_SEALING_KEY_FILE", "is missing"), ("REMIT_BLOBS", "keeps its blobs somewhere else")]
    {
        let refused = Ran::of(world.replica_command("second").env_remove(variable).args(["agent", "list"]), "");
        assert!(refused.code == Some(1) && refused.stderr.contains(complaint), "{refused:?}");
    }
}

#[test]
#[ignore = "make test"]
fn peer_a_paused_replica_loses_its_task_and_cannot_write() {
    let postgres = Postgres::start();
    let script = [bash("echo one >> log"), bash("echo two >> log; sleep 600"), bash("cat log"), done()];
    let world = world_on(&postgres, by_turn(script));
    let project = world.project("app", &[("log", "zero\n")]);
    let paused = world.serve();
    let task = paused.send(&paused.agent(json!({"workspace": {"kind": "local_copy", "path": project}})), "work");
    wait_for_change(&paused, &task, "two");
    paused.signal(Signal::STOP);
    std::fs::remove_dir_all(project).unwrap();

    let successor = world.replica("second");
    successor.wait(&task, "done");
    assert_eq!(each(&successor.facts(&task, "tool_result"), "outcome"), ["ran", "may_have_run", "ran"]);
    let last = world.mock.last();
    assert_eq!(last.last_results()[0].text.trim(), "zero\none");
    assert!(last.mentions("restored from its latest checkpoint"), "{:?}", last.user_texts);

    let (events, calls) = (successor.events(&task), world.mock.count());
    paused.signal(Signal::CONT);
    until("the old driver to give up", || paused.log().contains("another driver").then_some(()));
    until("its sandbox to end", || paused.descendants().is_empty().then_some(()));
    assert_eq!((paused.events(&task), world.mock.count()), (events, calls));
    assert_eq!(paused.diff(&task), successor.diff(&task));
}

#[test]
#[ignore = "make test"]
fn peer_a_replica_that_is_paused_inside_a_transaction_loses_it_before_its_lease() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([]));
    let (paused, other) = (world.serve(), world.replica("second"));
    let sessions = |condition: &str| world.sql(&format!("SELECT pid FROM pg_stat_activity WHERE {condition}"));
    let publish = |api: &Api, name| {
        api.try_request("POST", "/v1/policies", json!({"name": name, "yaml": "default: deny", "summary": "s"}))
    };
    // Ending the session that has the organisation's lock hands it to the paused replica's transaction.
    let org = &world.sql("SELECT id FROM orgs")[0];
    let key = u64::from_str_radix(&org[org.len() - 16..], 16).unwrap() as i64;
    let mut lock = postgres.client("psql");
    lock.args([&world.database_url().unwrap(), "-c", &format!("SELECT pg_advisory_lock({key}); SELECT pg_sleep(60)")]);
    std::thread::scope(|scope| {
        scope.spawn(move || Ran::of(&mut lock, ""));
        let locker = until("the lock", || sessions("wait_event = 'PgSleep'").pop());
        let api = Api::clone(&paused);
        let lost = scope.spawn(move || publish(&api, "lost"));
        until("the write to wait", || sessions("wait_event = 'advisory' AND application_name = 'remit'").pop());
        paused.signal(Signal::STOP);
        world.sql(&format!("SELECT pg_terminate_backend({locker})"));
        until("it to sit open", || sessions("state = 'idle in transaction'").pop());
        until("it to time out", || sessions("state = 'idle in transaction'").is_empty().then_some(()));
        assert_eq!(sessions("application_name = 'remit presence'").len(), 2);
        publish(&other, "kept").unwrap().ok();
        paused.signal(Signal::CONT);
        lost.join().unwrap().unwrap().refused(503, "agent_runtime_unavailable");
    });
    assert_eq!(world.sql("SELECT name FROM policies"), ["kept"]);
}

#[test]
#[ignore = "make test"]
fn peer_what_a_lost_replica_wrote_before_any_checkpoint_is_stale_there_too() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([bash("echo stale > file; sleep 600"), done()]));
    let lost = world.serve();
    let task = lost.send(&lost.agent(json!({})), "work");
    wait_for_change(&lost, &task, "stale");
    lost.signal(Signal::STOP);
    let successor = world.replica("second");
    drop(lost);
    successor.wait(&task, "done");
    assert_eq!([successor.diff(&task), world.serve().diff(&task)], ["", ""]);
}

#[test]
#[ignore = "make test"]
fn peer_without_the_database_the_answer_is_503_and_all_recovers_by_itself() {
    let (postgres, hold) = (Postgres::start(), Hold::new());
    let held = hold.clone();
    let world = world_on(&postgres, move |request| match (request.turn, request.mentions("be asked")) {
        (0, true) => bash("publish"),
        (0, false) => done().held(&held),
        _ => done(),
    });
    let servers = [world.serve(), world.replica("second")];
    let agent =
        servers[0].agent(json!({"policy": servers[0].policy(&format!("{ASKS}approvals: {{expires_after: 3s}}"))}));
    let task = servers[0].send(&agent, "think");
    hold.block_for(1);
    let streams =
        servers.each_ref().map(|server| server.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null));
    let timed = servers[0].send(&agent, "be asked");
    until("an approval", || servers[0].facts(&timed, "approval_requested").pop());

    postgres.stop();
    hold.release();
    for server in &servers {
        for path in ["/v1/agents", "/v1/tasks", "/v1/spend", "/v1/approvals", "/readyz", &format!("/v1/tasks/{task}")] {
            server.request("GET", path, Value::Null).refused(503, "agent_runtime_unavailable");
        }
        let path = format!("/v1/agents/{agent}/tasks");
        server.request("POST", &path, json!({"text": "lost"})).refused(503, "agent_runtime_unavailable");
        assert_eq!(server.request("GET", "/healthz", Value::Null).status, 200);
    }
    postgres.resume();

    for stream in streams {
        let positions: Vec<_> = stream.filter_map(|(position, _)| position).collect();
        assert_eq!(positions, Vec::from_iter(1..=servers[0].events(&task).len() as u64));
    }
    // The reply that came while the database was away was kept, and not asked for again.
    assert_eq!((&servers[0].task(&task)["status"], &servers[0].task(&task)["wakes"]), (&json!("done"), &json!(1)));
    servers[0].wait(&timed, "done");
    assert_eq!(each(&servers[0].facts(&timed, "tool_result"), "outcome"), ["expired"]);
    assert_eq!(servers[0].list("/v1/tasks").len(), 2);
}

#[test]
#[ignore = "make test"]
fn peer_tls_to_postgres_is_verified_and_never_falls_back() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([done()]));
    let openssl = |args: &str| {
        let new = format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 {args}");
        Ran::of(Command::new("openssl").args(new.split(' ')).current_dir(world.path("")), "").expect(0);
    };
    openssl("-subj /CN=authority -keyout ca.key -out ca.pem");
    openssl("-subj /CN=stranger -keyout other.key -out other.pem");
    openssl(
        "-subj /CN=db -keyout db.key -out db.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let url = world.database_url().unwrap();
    let refusal = |url: String| world.run(&["agent", "list", "--database", &url]).stderr;
    assert!(refusal(format!("{url}?sslmode=verify-full&sslrootcert=ca.pem")).contains("does not support TLS"));

    postgres.offer_tls(&world.path("db.pem"), &world.path("db.key"));
    assert!(refusal(format!("{url}?sslmode=require")).contains("UnknownIssuer"));
    assert!(refusal(format!("{url}?sslrootcert=other.pem")).contains("UnknownIssuer"));
    assert!(
        refusal(format!("{}?sslrootcert=ca.pem", url.replace("127.0.0.1", "localhost"))).contains("not valid for name")
    );
    assert!(refusal(format!("{url}?sslmode=prefer")).contains("never falls back"));

    let mut command = world.command();
    command.env("REMIT_DATABASE", format!("{url}?sslmode=verify-full&sslrootcert=ca.pem"));
    let server = Server::start(command, &world.data()).unwrap();
    server.wait(&server.send(&server.agent(json!({})), "work"), "done");
    let encrypted =
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name LIKE 'remit%'";
    assert_eq!(world.sql(encrypted), ["t"]);
}
