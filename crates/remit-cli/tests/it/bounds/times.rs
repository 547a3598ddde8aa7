//! Time-outs and lifetimes, on a server whose clocks the test moves.

use std::{
    convert::Infallible,
    fs,
    net::{TcpListener, TcpStream},
    ops::Deref,
    path::PathBuf,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use axum::{
    Json, Router,
    body::Body,
    http::StatusCode,
    routing::{any, get, post},
};
use remit_testkit::{
    mcp::McpServer,
    model::{Dialect, MODEL, MockModel, Turn},
    receiver::Receiver,
    site,
    world::{Api, Reply, Server, World, block_on, free_port, set_clock, until, write},
};
use serde_json::{Value, json};

use super::{assert_refused, services::LOOPBACK};
use crate::{REMIT, bash, support::*};

pub(super) const MINUTE: i64 = 60;

/// A server whose wall clock and monotonic clock jump together. Its sandboxes keep the real time.
pub(super) struct Timed {
    api: Api,
    server: Server,
    clock: PathBuf,
    offset: AtomicI64,
    _nudging: mpsc::Sender<()>,
}

impl Timed {
    pub(super) fn start(world: &World) -> Self {
        let (mut command, clock) = (world.command(), world.path("clock"));
        write(&clock, "+0");
        set_clock(&mut command, "");
        command.env_remove("FAKETIME").env("FAKETIME_TIMESTAMP_FILE", &clock);
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "0");
        let server = Server::start(command, &world.data()).unwrap();
        // A jump would close a connection that was kept.
        let [api, nudger] = [(); 2].map(|()| server.with_header("connection", "close"));
        // libfaketime makes a thread's timed wait endless, so the store's writer waits for one more write. This is one.
        let (_nudging, ended) = mpsc::channel();
        thread::spawn(move || {
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                nudger.try_request("DELETE", "/v1/workspaces/none", Value::Null);
            }
        });
        Self { api, server, clock, offset: 0.into(), _nudging }
    }

    fn pass(&self, seconds: i64) {
        let next = self.clock.with_extension("next");
        write(&next, format!("{:+}", self.offset.fetch_add(seconds, SeqCst) + seconds));
        fs::rename(next, &self.clock).unwrap();
        // Timers are looked at when the server wakes.
        until("the server to wake", || self.try_request("GET", "/v1/me", Value::Null));
    }

    /// Posts, and lets `seconds` pass once `begun` has returned.
    pub(super) fn post_through<T>(&self, path: &str, body: Value, begun: impl FnOnce() -> T, seconds: i64) -> Reply {
        thread::scope(|scope| {
            let posting = scope.spawn(|| self.api.request("POST", path, body));
            let _kept = begun();
            self.pass(seconds);
            posting.join().unwrap()
        })
    }

    /// Posts, and lets time pass until the answer comes, where the test cannot see the server start counting.
    pub(super) fn post_hurried(&self, path: &str, body: Value, begun: impl FnOnce(), seconds: i64) -> Reply {
        thread::scope(|scope| {
            let posting = scope.spawn(|| self.api.request("POST", path, body));
            begun();
            until("an answer", || {
                self.pass(seconds);
                posting.is_finished().then_some(())
            });
            posting.join().unwrap()
        })
    }
}

impl Deref for Timed {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Timed {
    /// libfaketime removes these only from a process that exits.
    fn drop(&mut self) {
        for name in ["faketime_shm", "sem.faketime_sem"] {
            let _ = fs::remove_file(format!("/dev/shm/{name}_{}", self.server.pid()));
        }
    }
}

pub(super) fn world(turns: impl IntoIterator<Item = Turn>) -> World {
    world_of(MockModel::scripted(turns))
}

/// On SQLite, since a jump would end the server's lease on PostgreSQL.
fn world_of(mock: MockModel) -> World {
    let world = World::on(REMIT, mock, Dialect::Anthropic, None);
    world.configure(LOOPBACK);
    world
}

/// A port that takes connections and says nothing.
struct Silent(TcpListener);

impl Silent {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.0.local_addr().unwrap())
    }

    fn dialled(&self) -> TcpStream {
        until("a connection", || self.0.accept().ok()).0
    }
}

fn visit(url: &str, cookie: &str) -> Reply {
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    block_on(async {
        let response = client.build().unwrap().get(url).header("cookie", cookie).send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Reply { status, headers, bytes: response.bytes().await.unwrap().to_vec(), json: Value::Null }
    })
}

fn cookie(reply: &Reply) -> String {
    reply.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

fn sign_in(api: &Api, secret: &str) -> Reply {
    api.with_header("content-type", "application/json").request("POST", "/sign-in", json!({"token": secret}))
}

pub(super) fn wait_for_file(world: &World, name: &str) {
    let find = || Command::new("find").arg(world.path("")).args(["-name", name]).output().unwrap().stdout;
    until(name, || (!find().is_empty()).then_some(()));
}

#[test]
fn a_vendor_that_cannot_be_connected_to_fails_the_attempt_unbilled() {
    // The handshake of TLS is part of connecting.
    let (world, vendor) = (world([]), Silent::start());
    let config = world.path("remit.toml");
    write(&config, fs::read_to_string(&config).unwrap().replace(&world.mock.url(), &vendor.url("https")));
    let server = Timed::start(&world);
    let task = server.send(&server.agent(json!({})), "work");
    let _connection = vendor.dialled();
    server.pass(20);
    let error = until("an error", || server.facts(&task, "error").pop());
    assert!(error["retrying"] == true && text(&error["message"]).contains("timed out"), "{error}");
    assert_eq!(server.task(&task)["spent_micro_usd"], 0);
}

#[test]
fn a_silent_vendor_has_ten_minutes_unless_it_is_local() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counted = calls.clone();
    let hang = async move || {
        counted.fetch_add(1, SeqCst);
        std::future::pending::<()>().await;
    };
    let loaded = async || Json(json!({"models": [{"name": "small", "context_length": 1_000_000}]}));
    let url = block_on(site::serve(|_| Router::new().route("/api/{question}", any(loaded)).fallback(hang)));
    // The same address, in a spelling that is not taken for loopback.
    let remote = url.replace("127.0.0.1", "[::ffff:127.0.0.1]");
    for (provider, url, minutes, words) in [
        ("mock", &remote, 10, "sent nothing for 600s"),
        ("mock", &url, 14, "within turnWallMs"),
        ("ollama", &remote, 14, "within turnWallMs"),
    ] {
        let world = world([]);
        let config = world.path("remit.toml");
        write(&config, fs::read_to_string(&config).unwrap().replace(&world.mock.url(), url).replace("mock", provider));
        let (server, before) = (Timed::start(&world), calls.load(SeqCst));
        let limits = json!({"sliceWallMs": 840_000, "turnWallMs": 840_000});
        let agent = server.agent(json!({"model": MODEL.replace("mock", provider), "limits": limits}));
        let task = server.send(&agent, "work");
        until("the call", || (calls.load(SeqCst) > before).then_some(()));
        server.pass(minutes * MINUTE);
        let error = until("an error", || server.facts(&task, "error").pop());
        assert!(text(&error["message"]).contains(words), "{provider}: {error}");
    }
}

#[test]
fn a_connection_waits_a_minute_for_a_person() {
    let host = Silent::start();
    let world = world([bash(&format!("curl -sS --noproxy '' {}", host.url("http"))), done()]);
    let server = Timed::start(&world);
    let task = server.send(&server.agent(json!({"limits": {"toolTimeoutMs": 300_000}})), "work");
    server.pending(&task, 1);
    assert_eq!(server.task(&task)["status"], "running");
    server.pass(MINUTE);
    assert_eq!(server.wait(&task, "waiting")["blocked_reason"], "approval");
}

#[test]
fn too_late_is_a_download_link_after_an_hour() {
    let world = world([Turn::call("deliver", json!({"kind": "doc", "title": "Notes", "text": "x"})), done()]);
    let server = Timed::start(&world);
    let agent = server.agent(json!({}));
    server.wait(&server.send(&agent, "work"), "done");
    let listed = server.list(&format!("/v1/agents/{agent}/deliverables"));
    let found = server.get(&format!("/v1/deliverables/{}", text(&listed[0]["id"])));
    for (minutes, status) in [(58, 200), (3, 401)] {
        server.pass(minutes * MINUTE);
        assert_eq!(server.with_token("").request("GET", text(&found["download_url"]), Value::Null).status, status);
    }
}

#[test]
fn an_mcp_server_that_does_not_start_or_list_its_tools_is_refused() {
    let (world, mcp) = (world([]), block_on(McpServer::start(&["pay"], &["dummy-token"])));
    mcp.state().mute = true;
    let server = Timed::start(&world);
    let new = json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": "dummy-token"});
    let asked = || until("a listing", || (mcp.state().listings > 0).then_some(()));
    assert_refused(&server.post_through("/v1/connections", new, asked, 30), 400, "within 30 seconds");

    let command = ["sh", "-c", "head -c 1 >/dev/null; touch /workspace/begun; sleep 600"];
    let new = json!({"name": "desk", "servers": [{"name": "desk", "command": command}]});
    let reply = server.post_hurried("/v1/capabilities", new, || wait_for_file(&world, "begun"), 1);
    assert_refused(&reply, 400, "within 30 seconds");
}

#[test]
fn an_mcp_session_that_does_not_open_is_refused() {
    let (world, mcp) = (world([]), Silent::start());
    let server = Timed::start(&world);
    let new = json!({"name": "shop", "kind": "mcp", "url": mcp.url("http"), "token": "dummy-token"});
    assert_refused(&server.post_through("/v1/connections", new, || mcp.dialled(), 30), 400, "within 30 seconds");
}

#[test]
fn a_download_that_never_ends_is_cut_off() {
    let sent = Arc::new(AtomicUsize::new(0));
    let drip = async |sent: Arc<AtomicUsize>| {
        tokio::time::sleep(Duration::from_millis(10)).await;
        sent.fetch_add(1, SeqCst);
        Some((Ok::<_, Infallible>("x"), sent))
    };
    let counted = sent.clone();
    let endless = async move || Body::from_stream(futures_util::stream::unfold(counted, drip));
    let url = block_on(site::serve(|_| Router::new().route("/files/a.tgz", get(endless))));
    // No call may last as long as a download, so it is a job, on which the model keeps an eye.
    let job = json!({"command": r#"curl -sS -o /dev/null "${REMIT_REGISTRY_CORP}a.tgz" 2>said"#, "background": true});
    let world = world_of(MockModel::start(move |request| match request.turn {
        0 => Turn::call("Bash", job.clone()),
        _ if request.results.iter().any(|result| result.text.contains("curl: (18)")) => done(),
        turn => bash(&format!("sleep 0.02; cat said; echo {turn}")),
    }));
    let server = Timed::start(&world);
    server.post("/v1/connections", json!({"name": "corp", "kind": "registry", "url": format!("{url}/files/")}));
    let agent = server.agent(json!({"connections": [{"name": "corp"}], "limits": {"maxTurnsPerTask": 100_000}}));
    let task = server.send(&agent, "work");
    // A minute at a time, so that the download is never idle and no call is late.
    for _ in 0..28 {
        let (bytes, turns) = (sent.load(SeqCst), world.mock.count());
        until("the download to go on", || (sent.load(SeqCst) > bytes + 3 && world.mock.count() > turns).then_some(()));
        server.pass(MINUTE);
    }
    world.mock.block_for(world.mock.count() + 1);
    server.pass(2 * MINUTE);
    server.wait(&task, "done");
}

/// The sandbox keeps the real time, so it is the server that ends these, a minute after the sandbox should have.
#[test]
fn a_setup_or_a_check_that_hangs_is_ended() {
    let world = world([bash("touch changed"), done()]);
    let server = Timed::start(&world);
    let agent = server.agent(json!({}));
    let workspace = json!({"kind": "scratch", "setup": "touch setting-up; sleep 600"});
    let task = server.send(&agent, json!({"text": "work", "workspace": workspace}));
    wait_for_file(&world, "setting-up");
    server.pass(31 * MINUTE);
    server.wait(&task, "failed");
    let errors = json!(server.facts(&task, "error"));
    assert!(errors.to_string().contains("did not answer in 1860 s"), "{errors}");

    let task = server.send(&agent, "work");
    server.wait(&task, "done");
    let (path, check) = (format!("/v1/tasks/{task}/check"), command("touch checking; sleep 600"));
    let reply = server.post_through(&path, check, || wait_for_file(&world, "checking"), 31 * MINUTE);
    assert_refused(&reply, 503, "did not answer in 1860 s");
}

#[test]
fn a_receiver_that_does_not_answer_is_tried_again() {
    let (world, hook) = (world([done()]), Receiver::start(|earlier| (earlier > 0).then_some(204)));
    let server = Timed::start(&world);
    server.send(&server.agent(json!({"deliver_to": [{"url": hook.url, "events": ["task_ended"]}]})), "work");
    hook.wait_for(1);
    server.pass(15);
    let attempt = until("an attempt", || server.list("/v1/deliveries").pop()?["attempts"].get(0).cloned());
    assert!(attempt["status"].is_null() && text(&attempt["error"]).contains("in time"), "{attempt}");
    server.pass(10);
    until("the retry", || server.list("/v1/deliveries?status=delivered").pop());
}

#[test]
fn a_members_sessions_are_fifty_and_last_a_week() {
    let world = world([]);
    let server = Timed::start(&world);
    let ann = server.as_member("ann", "viewer");
    let sessions: Vec<_> = (0..51).map(|_| cookie(&sign_in(&server, &ann.token))).collect();
    let live = || [0, 1, 50].map(|number| visit(&format!("{}/agents", server.url), &sessions[number]).status == 200);
    assert_eq!(live(), [false, true, true]);
    server.pass((7 * 24 * 60 - 10) * MINUTE);
    assert_eq!(live(), [false, true, true]);
    server.pass(10 * MINUTE);
    assert_eq!(live(), [false; 3]);
}

#[test]
fn too_late_is_a_sign_in_link_after_fifteen_minutes() {
    for (minutes, status) in [(14, 200), (15, 401)] {
        let world = world([]);
        let server = Timed::start(&world);
        server.pass(minutes * MINUTE);
        let code = server.server.link.as_ref().unwrap().split_once("code=").unwrap().1;
        assert_eq!(sign_in(&server, code).status, status, "after {minutes} minutes");
    }
}

#[test]
fn too_late_is_an_oauth_agreement_after_fifteen_minutes() {
    let (world, mcp) = (world([]), block_on(McpServer::start(&["pay"], &[])));
    let server = Timed::start(&world);
    let agree_after = |connection: Value, minutes| {
        let agreed = visit(text(&connection["authorization_url"]), "");
        server.pass(minutes * MINUTE);
        let back = json!({"url": agreed.headers["location"].to_str().unwrap()});
        server.request("POST", "/v1/connections/shop/callback", back)
    };
    let created = server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url()}));
    assert_refused(&agree_after(created, 15), 400, "came too late");
    let again = server.post("/v1/connections/shop/authorize", Value::Null);
    assert_eq!(agree_after(again, 14).ok()["tools"][0]["name"], "pay");
}

#[test]
fn too_late_is_a_single_sign_on_after_ten_minutes() {
    let exchanges = Arc::new(AtomicUsize::new(0));
    let counted = exchanges.clone();
    let refuse = async move || {
        counted.fetch_add(1, SeqCst);
        (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"})))
    };
    let issuer = block_on(site::serve(|url| {
        let found = Json(json!({
            "issuer": url,
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "jwks_uri": format!("{url}/keys"),
        }));
        Router::new().route("/.well-known/openid-configuration", get(async move || found)).route("/token", post(refuse))
    }));
    let (mut world, address) = (world([]), format!("127.0.0.1:{}", free_port()));
    world.configure(&format!("public_url = 'http://{address}'\n[oidc]\nissuer = '{issuer}'\nclient_id = 'remit'"));
    world.env.push(("REMIT_LISTEN".to_owned(), address));
    let server = Timed::start(&world);
    for (minutes, late) in [(10, true), (9, false)] {
        let begun = visit(&format!("{}/sign-in/sso", server.url), "");
        let page = url::Url::parse(begun.headers["location"].to_str().unwrap()).unwrap();
        let state = page.query_pairs().find(|(name, _)| name == "state").unwrap().1;
        server.pass(minutes * MINUTE);
        let back = visit(&format!("{}/sign-in/callback?code=code&state={state}", server.url), &cookie(&begun));
        let seen = (back.text().contains("took too long"), exchanges.load(SeqCst) == 0);
        assert_eq!(seen, (late, late), "{}", back.text());
    }
}
