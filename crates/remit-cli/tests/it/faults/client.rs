//! The load: a user's program that sends orders, follows the logs, and answers whatever asks.

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::sleep,
    time::{Duration, Instant},
};

use fastrand::Rng;
use remit_testkit::world::{PATIENCE, Reply, block_on, until};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::{TcpSocket, TcpStream},
    task::JoinHandle,
};

use super::outside::Outside;
use crate::support::*;

pub const CONCURRENCY: usize = 3;
/// Enough for about three calls.
pub const TIGHT_CAP: i64 = 400_000;
/// What the tight agent is given with each order, which is less than the order needs.
const RAISE: i64 = 300_000;

#[derive(Clone, Debug)]
pub struct Order {
    pub agent: String,
    pub body: Value,
}

/// What the server has said yes to.
#[derive(Clone, Default)]
pub struct Acknowledged {
    /// By task.
    pub orders: BTreeMap<String, Order>,
    /// By approval.
    pub decisions: BTreeMap<String, &'static str>,
    pub replies: Vec<(String, String)>,
    pub cancels: Vec<String>,
    /// Answers that no fault excuses.
    pub surprises: Vec<String>,
}

pub struct Client {
    pub outside: Outside,
    /// One with ample money, and one whose cap is always too small.
    pub agents: [String; 2],
    pub acknowledged: Mutex<Acknowledged>,
    pub orders_end: AtomicBool,
    /// Whether the orders have ended, and every task has too or will stay parked.
    pub is_settled: AtomicBool,
    pub is_over: AtomicBool,
    pub project: PathBuf,
    pub orders: AtomicUsize,
}

/// Whether a call with this mark is one that the user refuses.
pub fn is_refused(mark: &str) -> bool {
    mark.ends_with(['0', '5'])
}

pub fn mark_of(input: &Value) -> Option<&str> {
    input["mark"].as_str().or_else(|| input["command"].as_str()?.strip_prefix("mark=")?.split(';').next())
}

pub fn daily(cap: i64) -> Value {
    json!({"cap_micro_usd": cap, "period": "day", "max_task_micro_usd": 1 << 30})
}

impl Client {
    /// None if the server is away, or says that it is.
    fn try_once(&self, method: &str, path: &str, body: &Value) -> Option<Reply> {
        let reply = self.outside.request(method, path, body).filter(|reply| reply.status != 503)?;
        if reply.status >= 300 && reply.status != 409 {
            self.acknowledged.lock().unwrap().surprises.push(format!("{path}: {} {}", reply.status, reply.text()));
            return None;
        }
        Some(reply)
    }

    pub fn insist(&self, method: &str, path: &str, body: Value) -> Reply {
        until(path, || self.try_once(method, path, &body))
    }

    pub fn order(&self, agent: usize, plan: &str, has_project: bool) -> Order {
        let (agent, number) = (self.agents[agent].clone(), self.orders.fetch_add(1, SeqCst));
        let mut body = json!({"text": format!("Order {agent} {number} {plan}"), "idempotency_key": number.to_string()});
        if has_project {
            body["workspace"] = json!({"kind": "local_copy", "path": self.project});
        }
        Order { agent, body }
    }

    pub fn try_send(&self, order: &Order) -> Option<String> {
        let task = self.try_once("POST", &format!("/v1/agents/{}/tasks", order.agent), &order.body)?.ok();
        self.acknowledged.lock().unwrap().orders.insert(text(&task["id"]).to_owned(), order.clone());
        Some(text(&task["id"]).to_owned())
    }

    pub fn send(&self, order: &Order) -> String {
        until("an order to be taken", || self.try_send(order))
    }

    /// The first orders have every kind of step between them, and one stays parked with a command in the background.
    fn next_order(&self, sent: usize, random: &mut Rng) -> Order {
        let mut plan: String =
            (0..random.usize(1..5)).filter_map(|_| random.choice(*b"sssppawrfxcdq").map(char::from)).collect();
        let first = [(0, "cd"), (1, "psrs"), (0, "wfxq"), (0, "bq!")].get(sent);
        let agent = first.map_or(usize::from(random.u8(..4) == 0), |(agent, _)| *agent);
        plan = first.map_or(plan, |(_, plan)| (*plan).to_owned());
        let mut order = self.order(agent, &plan, random.bool());
        match random.u8(..4) {
            _ if first.is_some() => {}
            0 => order.body["budget"] = json!({"max_task_micro_usd": random.i64(150_000..400_000)}),
            1 if random.bool() => order.body["budget"] = json!({"max_tool_calls": 2}),
            _ => {}
        }
        order
    }

    /// Keeps `width` orders going until `orders_end`, and answers until `is_over`.
    pub fn work(&self, mut random: Rng, width: usize, pause: Duration) {
        let (mut read, mut sent, mut moved) = ([0; 2], 0, Instant::now());
        let (mut busy, mut doomed) = (BTreeMap::<String, bool>::new(), BTreeMap::<String, u32>::new());
        while !self.is_over.load(SeqCst) {
            let ends = self.orders_end.load(SeqCst) && sent >= 4;
            for (agent, read) in self.agents.iter().zip(&mut read) {
                let news = self.outside.notes().logs[agent][*read..].to_vec();
                *read += news.len();
                for event in &news {
                    let task = text(&event["task_id"]);
                    if let Some(goes_on) = self.react(event) {
                        busy.insert(task.to_owned(), goes_on);
                    }
                    if doomed.get(task).is_some_and(|at| event["task_seq"] == *at) {
                        self.cancel(task, random.bool());
                    }
                    moved = Instant::now();
                }
            }
            let open = {
                let orders = &self.acknowledged.lock().unwrap().orders;
                orders.keys().filter(|task| busy.get(*task) != Some(&false)).count()
            };
            self.is_settled.store(ends && open == 0 && stuck(&busy).is_empty(), SeqCst);
            assert!(moved.elapsed() < PATIENCE, "these tasks are stuck: {:?}", stuck(&busy));
            if ends || open >= width {
                sleep(Duration::from_millis(10));
                continue;
            }
            sleep(pause);
            let order = self.next_order(sent, &mut random);
            if order.agent == self.agents[1] {
                let cap = self.outside.notes().caps[&order.agent] + RAISE;
                self.outside.notes().caps.insert(order.agent.clone(), cap);
                self.insist("PATCH", &format!("/v1/agents/{}", order.agent), json!({"budget": daily(cap)})).ok();
            }
            let task = self.send(&order);
            if sent >= 4 && random.u8(..10) == 0 {
                doomed.insert(task, random.u32(2..30));
            }
            (sent, moved) = (sent + 1, Instant::now());
        }
    }

    /// Says whether the task will go on by itself, if the event tells.
    fn react(&self, event: &Value) -> Option<bool> {
        let (task, data) = (text(&event["task_id"]), &event["data"]);
        match (text(&event["kind"]), data["blocked_reason"].as_str()) {
            ("declared", _) => Some(true),
            ("approval_requested", _) => {
                let id = text(&data["approval_id"]);
                let decision = if is_refused(mark_of(&data["input"]).unwrap()) { "deny" } else { "once" };
                let reply = self.insist("POST", &format!("/v1/approvals/{id}/decision"), json!({"decision": decision}));
                if reply.status < 300 {
                    self.acknowledged.lock().unwrap().decisions.insert(id.to_owned(), decision);
                }
                None
            }
            ("status_changed", Some("needs_input")) => {
                let path = format!("/v1/tasks/{task}");
                if text(&self.insist("GET", &path, Value::Null).ok()["text"]).ends_with('!') {
                    return Some(false);
                }
                // One try of a reply may go through unacknowledged, and the next would answer the next question.
                let words = format!("The one at {}.", event["seq"]);
                let reply = until("a reply to be taken", || {
                    let api =
                        self.outside.notes().api.clone()?.with_header("Idempotency-Key", &format!("{task}{words}"));
                    let reply = api.try_request("POST", &format!("{path}/reply"), json!({"text": words}));
                    reply.filter(|reply| reply.status != 503 && (is_applied(reply) || details(reply)["retry"] != true))
                });
                if reply.status < 300 || is_applied(&reply) {
                    self.acknowledged.lock().unwrap().replies.push((task.to_owned(), words));
                }
                Some(true)
            }
            ("status_changed", reason) => {
                Some(reason == Some("approval") || ["queued", "running"].contains(&text(&data["status"])))
            }
            _ => None,
        }
    }

    fn cancel(&self, task: &str, force: bool) {
        if self.insist("POST", &format!("/v1/tasks/{task}/cancel"), json!({"force": force})).status < 300 {
            self.acknowledged.lock().unwrap().cancels.push(task.to_owned());
        }
    }
}

fn details(reply: &Reply) -> &Value {
    &reply.json["error"]["details"]
}

fn is_applied(reply: &Reply) -> bool {
    details(reply)["applied"] == true
}

fn stuck(busy: &BTreeMap<String, bool>) -> Vec<&String> {
    busy.iter().filter(|(_, goes_on)| **goes_on).map(|(task, _)| task).collect()
}

/// An agent's log as a stream, on a socket that takes in little until it is read.
pub struct Reader(Lines<BufReader<TcpStream>>);

impl Reader {
    pub async fn open(outside: &Outside, agent: &str, after: usize, buffer: u32) -> Option<Self> {
        let (api, socket) = (outside.notes().api.clone()?, TcpSocket::new_v4().unwrap());
        socket.set_recv_buffer_size(buffer).unwrap();
        let mut stream = socket.connect(api.url.trim_start_matches("http://").parse().unwrap()).await.ok()?;
        // With HTTP/1.0 the body has no chunks.
        let request = format!(
            "GET /v1/agents/{agent}/events HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {}\r\n\
             Accept: text/event-stream\r\nLast-Event-ID: {after}\r\n\r\n",
            api.token
        );
        stream.write_all(request.as_bytes()).await.ok()?;
        Some(Self(BufReader::new(stream).lines()))
    }

    /// The next stored event. A line that a kill has cut short is not JSON.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let line = self.0.next_line().await.ok()??;
            let event = line.strip_prefix("data:").and_then(|data| serde_json::from_str::<Value>(data).ok());
            if let Some(event) = event.filter(|event| !event["seq"].is_null()) {
                return Some(event);
            }
        }
    }

    /// Reads at last, up to this many events.
    pub fn catch_up(mut self, count: usize) -> Vec<Value> {
        let mut events = Vec::new();
        block_on(async {
            while events.len() < count {
                let next = tokio::time::timeout(PATIENCE, self.next()).await.expect("a slow reader's stream to go on");
                let Some(event) = next else { return };
                events.push(event);
            }
        });
        events
    }
}

/// Follows an agent's log through every restart, until it is dropped.
pub struct Watcher(JoinHandle<()>);

impl Watcher {
    pub fn start(outside: &Outside, agent: &str) -> Self {
        let (outside, agent) = (outside.clone(), agent.to_owned());
        outside.notes().logs.insert(agent.clone(), Vec::new());
        let follow = async move {
            loop {
                let after = outside.notes().logs.get(&agent).map_or(0, Vec::len);
                if let Some(mut reader) = Reader::open(&outside, &agent, after, 1 << 20).await {
                    while let Some(event) = reader.next().await {
                        outside.notes().logs.entry(agent.clone()).or_default().push(event);
                    }
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        block_on(async { Self(tokio::spawn(follow)) })
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.abort();
    }
}
