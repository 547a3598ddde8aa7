//! A store with a history, and its server. Real tasks make the history, and SQL multiplies it.

use std::{collections::HashMap, sync::atomic::AtomicUsize, thread, time::Duration};

use remit_testkit::{
    mcp::McpServer,
    model::{Dialect, MockModel, Options, Request, Turn},
    receiver::Receiver,
    world::{Server, World, block_on, until},
};
use serde_json::{Value, json};

use super::multiply::multiply;
use crate::measure::{binary, in_parallel};

/// The real tasks of the history.
const REAL: usize = 200;
const OTHER_AGENTS: usize = 20;
/// More than a page.
const FEW: usize = 110;
const EVENTS_A_TURN: usize = 29;
const FILES_A_TURN: usize = 10;
/// A call that is denied or asks leaves the same events as any other, and starts no sandbox.
pub const POLICY: &str = "default: allow
rules: [{tools: [Glob], verdict: deny}, {tools: [Bash], verdict: approve}]
budget: {max_tool_calls: 100000}";

pub struct Store {
    pub server: Server,
    pub mcp: McpServer,
    /// The fixtures that cases share.
    pub shared: HashMap<&'static str, String>,
    pub made: AtomicUsize,
    pub receiver: Receiver,
    pub world: World,
}

fn script(request: &Request) -> Turn {
    let looking = |calls| {
        (0..calls).fold(Turn::text("Looking **further**."), |turn, _| turn.and_call("Glob", json!({"pattern": "*.rs"})))
    };
    let (text, turn) = (request.user_texts[0].as_str(), request.turn);
    let deploy = json!({"command": "ls && ./deploy"});
    match (text, turn) {
        ("work", 0) => looking(4).and_call("deliver", json!({"kind": "report", "title": "Report", "text": "Words."})),
        ("work", 1) => looking(4).and_call("Bash", deploy),
        ("approval", 0) => Turn::call("Bash", deploy),
        ("question", 0) => Turn::call("message_user", json!({"text": "Which one?"})),
        ("client", 0) => Turn::call("balance", json!({})),
        ("edit", 0) => Turn::call("Write", json!({"file_path": "/workspace/note", "content": "Words.\n"})),
        _ => match text.split(' ').collect::<Vec<_>>()[..] {
            ["long", turns] if turns.parse().is_ok_and(|turns: usize| turn < turns) => looking(8),
            ["store", name, count] if count.parse().is_ok_and(|count: usize| turn * FILES_A_TURN < count) => {
                let put = |at| json!({"action": "put", "key": format!("{name}/{at}"), "text": "Words."});
                let files = (turn * FILES_A_TURN..count.parse().expect("a number")).take(FILES_A_TURN);
                files.fold(Turn::empty(), |turn, at| turn.and_call("storage", put(at)))
            }
            _ => Turn::text("Done."),
        },
    }
}

pub fn id(made: &Value) -> String {
    made["id"].as_str().expect("an id").to_owned()
}

impl Store {
    /// With no `tasks` asked for, it has only the real ones. One more task has at least `events`.
    pub fn build(postgres: Option<String>, tasks: usize, events: usize) -> Self {
        let mock = MockModel::start_with(Options { context: 1_000_000, record: false, ..Options::default() }, script);
        let mut world = World::on(binary(), mock, Dialect::Anthropic, postgres);
        world.env.push(("BENCH_TOKEN".to_owned(), "dummy-token".to_owned()));
        world.configure("allow_private_hosts = ['127.0.0.1']");
        let (receiver, mcp) = (Receiver::healthy(), block_on(McpServer::start(&["pay"], &[])));
        let (shared, made) = Default::default();
        let mut store = Self { server: world.serve(), mcp, shared, made, receiver, world };
        store.history();
        store.server.terminate();
        store.server.wait_for_exit();
        multiply(&store.world, (tasks / REAL).saturating_sub(1));
        store.server = store.world.serve();
        let long = store.server.send("busy", format!("long {}", events / EVENTS_A_TURN));
        store.crowd((tasks / 50).max(FEW));
        store.shared.extend([("long", id(&store.server.wait(&long, "done"))), ("late", (events / 5).to_string())]);
        store.share();
        store.settle();
        if store.world.database_url().is_some() {
            // Autovacuum would have done so while a real store grew.
            store.world.sql("VACUUM ANALYZE");
        }
        store
    }

    pub fn agent(&self, name: &str, mut fields: Value) -> String {
        (fields["name"], fields["policy"]) = (name.into(), "work".into());
        self.server.agent(fields)
    }

    /// Ended tasks, with their approvals, deliverables, deliveries and spend. One agent has most, from one trigger.
    fn history(&mut self) {
        let (server, deliver_to) = (&self.server, json!([{"url": self.receiver.url, "events": ["task_ended"]}]));
        server.post("/v1/policies", json!({"name": "work", "yaml": POLICY}));
        let limits = json!({"maxTurnsPerTask": 2_000});
        let balance = json!([{"name": "balance", "description": "Reads it.", "schema": {"type": "object"}}]);
        self.agent("busy", json!({"limits": limits, "tools": {"storage": true}, "client_tools": balance}));
        self.agent("keeper", json!({"memory": "shared"}));
        (0..OTHER_AGENTS).for_each(|at| drop(self.agent(&format!("other-{at}"), json!({"deliver_to": deliver_to}))));
        let hook = json!({
            "name": "hook", "agent": "busy", "text": "work", "metadata": {"team": "core"}, "deliver_to": deliver_to,
        });
        let hook = server.post("/v1/triggers", hook);
        in_parallel(REAL, |at| {
            let metadata = json!({"team": "web", "ticket": at.to_string()});
            match at % 20 {
                0 => server.send("keeper", "short"),
                1..=6 => server
                    .send(&format!("other-{}", at / 3 % OTHER_AGENTS), json!({"text": "work", "metadata": metadata})),
                _ => id(&server.post("/v1/triggers/hook/invoke", json!({}))),
            };
            // For the audit trail.
            server.post("/v1/agents/other-0/signing_secret", Value::Null);
        });
        self.settle();
        let pending = server.list("/v1/approvals?status=pending");
        in_parallel(pending.len(), |at| drop(server.decide(&pending[at], "deny")));
        self.shared.insert("trigger", id(&hook));
        self.settle();
    }

    /// So many of each other thing. What has been deleted is the newest, and so in the way of a list.
    fn crowd(&self, count: usize) {
        let server = &self.server;
        let storing = server.send("busy", format!("store kept {count}"));
        let trigger = |name: String| server.post("/v1/triggers", json!({"name": name, "agent": name, "text": "short"}));
        let connection = |name: String| {
            let git = json!({"name": name, "kind": "git", "url": "https://127.0.0.1:1", "token": "dummy-token"});
            server.post("/v1/connections", git)
        };
        in_parallel(count, |at| {
            let name = self.agent(&format!("agent-{at}"), json!({}));
            server.send(&name, ["approval", "question"][at % 2]);
            server.post("/v1/members", json!({"name": name}));
            server.post("/v1/workspaces", json!({"name": name}));
            server.post("/v1/policies", json!({"name": "edited", "yaml": format!("default: deny # {at}")}));
            trigger(name.clone());
            connection(name);
        });
        in_parallel(count, |at| {
            let name = self.agent(&format!("gone-{at}"), json!({}));
            trigger(name.clone());
            server.delete(&format!("/v1/connections/{}", id(&connection(name.clone()))));
            server.delete(&format!("/v1/agents/{name}"));
        });
        self.settle();
        server.wait(&storing, "done");
    }

    /// Waits until nothing runs or is being sent. Each wait has a deadline, so it is for progress and not for the end.
    fn settle(&self) {
        let lists = ["tasks?status=queued", "tasks?status=running", "deliveries?status=pending"];
        let is_idle = || lists.iter().all(|list| self.server.get(&format!("/v1/{list}&limit=1"))["items"] == json!([]));
        let progress = || {
            // Asking the server often would slow it.
            let asked = self.world.mock.count();
            thread::sleep(Duration::from_millis(250));
            if self.world.mock.count() > asked { Some(false) } else { is_idle().then_some(true) }
        };
        while !until("the tasks to run", progress) {}
    }
}
