//! One round: new agents, mixed load, faults, and then the evidence.

use std::{
    collections::BTreeMap,
    sync::atomic::Ordering::SeqCst,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use fastrand::Rng;
use jiff::SignedDuration;
use remit_testkit::{
    model::{Dialect, MODEL},
    world::{Api, PATIENCE, block_on, until},
};
use serde_json::{Value, json};

use super::{
    check::{Account, Evidence, Record},
    client::{CONCURRENCY, Client, Order, Reader, TIGHT_CAP, Watcher, daily},
    machine::Machine,
    outside::{Outside, SHOP_TOKEN, Spoil},
};
use crate::support::*;

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// SIGKILL. On PostgreSQL the data folder is sometimes lost too.
    Kill,
    FullDisk,
    /// SQLite is locked, or PostgreSQL restarts as after a crash.
    Database,
    Clock,
    Stall,
    Cut,
    Garble,
    Sandbox,
    HungTool,
    IdleReader,
}

pub struct Rig {
    pub machine: Machine,
    outside: Outside,
    random: Rng,
    pub seed: u64,
    policy: String,
    key: String,
    rounds: usize,
    pub kills: usize,
    /// Orders at once, and the pause before each.
    pub pace: (usize, Duration),
    /// Readers that have read nothing, each with its server's process id.
    idle: Vec<(u32, Reader)>,
}

impl Rig {
    /// A machine on which these faults can happen.
    pub fn start(faults: &[Fault]) -> Self {
        let seed = std::env::var("REMIT_TEST_SEED").map_or(fastrand::u64(..1 << 32), |seed| seed.parse().unwrap());
        eprintln!("{faults:?}: REMIT_TEST_SEED={seed}");
        let (mut random, outside) = (Rng::with_seed(seed), Outside::start(seed));
        let dialect = random.choice([Dialect::Anthropic, Dialect::OpenaiChat, Dialect::OpenaiResponses]).unwrap();
        let machine = Machine::start(&outside, dialect, faults);
        let (url, api) = (outside.url(), outside.notes().api.clone().unwrap());
        api.post(
            "/v1/connections",
            json!({"name": "shop", "kind": "mcp", "url": url.clone() + "/mcp", "token": SHOP_TOKEN}),
        );
        let policy = api.policy(&format!(
            "{ASKS}  - {{ tools: [mcp__shop__refund], verdict: approve }}\nnetwork: {{ allow: ['{}'] }}",
            url.trim_start_matches("http://")
        ));
        let key = text(&api.get("/v1/receipt-key")["public_key"]).to_owned();
        let (rounds, kills, idle) = Default::default();
        Self { machine, outside, random, seed, policy, key, rounds, kills, pace: (4, Duration::ZERO), idle }
    }

    pub fn api(&self) -> Api {
        self.outside.notes().api.clone().unwrap()
    }

    /// Strikes `count` times, with each of `faults` in a shuffled turn, and on until `enough` holds for some event.
    pub fn round(&mut self, faults: &[Fault], count: usize, enough: impl Fn(&Value) -> bool) -> Evidence {
        self.rounds += 1;
        self.machine.days.clear();
        self.outside.notes().logs.clear();
        let client = Client {
            outside: self.outside.clone(),
            agents: ["ample", "tight"].map(|kind| format!("{kind}-{}", self.rounds)),
            project: self.machine.world.project("app", &[("log", "start\n")]),
            acknowledged: Default::default(),
            orders_end: Default::default(),
            is_settled: Default::default(),
            is_over: Default::default(),
            orders: Default::default(),
        };
        let timeout = if faults.contains(&Fault::HungTool) { 3000 } else { 60_000 };
        let _watchers =
            [(0, 1 << 40), (1, TIGHT_CAP)].map(|(agent, cap)| self.hire(&client.agents[agent], cap, timeout));
        self.wait_for(|event| event["data"]["source"] == "schedule");
        let (random, (width, pause)) = (self.random.fork(), self.pace);
        thread::scope(|scope| {
            let load = scope.spawn(|| client.work(random, width, pause));
            let (_ends, began, mut deck) = (Ends(&client), Instant::now(), faults.to_vec());
            for struck in 0_usize.. {
                if load.is_finished() || (struck >= count && self.has_seen(&enough)) {
                    break;
                }
                assert!(struck < 2 * count || began.elapsed() < 2 * PATIENCE, "{faults:?} never left a trace");
                self.let_work();
                if struck.is_multiple_of(faults.len()) {
                    self.random.shuffle(&mut deck);
                }
                self.strike(deck[struck % faults.len()], &client);
            }
            for agent in &client.agents {
                client.insist("PATCH", &format!("/v1/triggers/{agent}"), json!({"enabled": false})).ok();
            }
            client.orders_end.store(true, SeqCst);
            while !client.is_settled.load(SeqCst) {
                assert!(!load.is_finished(), "the load has failed");
                sleep(Duration::from_millis(10));
            }
            self.gather(&client)
        })
    }

    /// Makes an agent with a schedule. Each moves the clock on, so the first has a fire due when the second is made.
    fn hire(&mut self, name: &str, cap: i64, tool_timeout: u64) -> Watcher {
        self.machine.move_clock(MINUTE);
        self.outside.notes().caps.insert(name.to_owned(), cap);
        self.api().agent(json!({
            "name": name, "policy": self.policy, "budget": daily(cap), "concurrency": CONCURRENCY,
            "connections": [{"name": "shop"}], "delegate_models": [MODEL], "limits": {"toolTimeoutMs": tool_timeout},
        }));
        let order = format!("Order {name} {{{{fired_at}}}} p");
        self.api().post(
            "/v1/triggers",
            json!({"name": name, "agent": name, "text": order, "schedule": {"cron": "* * * * *"}}),
        );
        Watcher::start(&self.outside, name)
    }

    fn has_seen(&self, test: impl Fn(&Value) -> bool) -> bool {
        self.outside.notes().logs.values().flatten().any(test)
    }

    fn wait_for(&self, test: impl Fn(&Value) -> bool) {
        until("an event", || self.has_seen(&test).then_some(()));
    }

    /// Waits for a few things to happen, and then a moment, so that a fault meets the same mix however slow the machine.
    fn let_work(&mut self) {
        let goal = self.outside.activity() + self.random.usize(0..6);
        until("the load to go on", || (self.outside.activity() >= goal).then_some(()));
        sleep(Duration::from_micros(self.random.u64(..30_000)));
    }

    fn strike(&mut self, fault: Fault, client: &Client) {
        let outside = self.outside.clone();
        let spoil = |how| {
            outside.notes().spoil = Some(how);
            until("a reply to spoil", || outside.notes().spoil.is_none().then_some(()));
        };
        match fault {
            Fault::Kill => {
                self.kill();
                if self.machine.world.database_url().is_some() && self.random.u8(..3) == 0 {
                    self.machine.lose();
                }
                if self.random.u8(..4) == 0 {
                    self.machine.move_clock(MINUTE);
                }
                if self.random.u8(..8) == 0 {
                    self.machine.kill_while_starting(self.machine.start_took.mul_f64(self.random.f64() * 1.2));
                    self.kills += 1;
                }
                self.machine.boot();
            }
            Fault::FullDisk => {
                self.machine.disk().fill(self.random.bool());
                let (refused, dies) = (self.press(client), self.random.bool());
                // SQLite needs room before it can take over a dead server's tasks.
                let starts_anyway = self.machine.world.database_url().is_some();
                if dies {
                    self.kill();
                }
                if dies && starts_anyway {
                    self.machine.boot();
                    sleep(Duration::from_millis(self.random.u64(100..800)));
                }
                self.machine.disk().free();
                if dies && !starts_anyway {
                    self.machine.boot();
                }
                client.send(&refused);
            }
            Fault::Database => {
                let lock = self.machine.postgres.is_none().then(|| self.machine.world.lock_sqlite());
                self.machine.postgres.iter().for_each(|postgres| postgres.stop());
                let refused = self.press(client);
                self.machine.postgres.iter().for_each(|postgres| postgres.resume());
                drop(lock);
                client.send(&refused);
            }
            Fault::Clock => {
                // Far enough to turn the day and to expire an approval, and then most of the way back.
                let jump =
                    SignedDuration::from_secs(self.random.i64(60..26 * 3600) * if self.random.bool() { 1 } else { -1 });
                self.machine.move_clock(jump);
                self.let_work();
                self.let_work();
                self.machine.move_clock(SignedDuration::from_secs(self.random.i64(-300..300)) - jump);
            }
            Fault::Stall => spoil(Spoil::Stall),
            Fault::Cut => spoil(Spoil::Cut),
            Fault::Garble => spoil(Spoil::Garble),
            Fault::Sandbox => until("a sandbox to kill", || {
                let sandboxes: Vec<_> = self.machine.processes().into_iter().filter(|it| it.is_sandbox()).collect();
                self.random.choice(sandboxes)?.kill().then_some(())
            }),
            Fault::HungTool => {
                outside.notes().hang = true;
                until("a request to hang", || (!outside.notes().hang).then_some(()));
            }
            Fault::IdleReader => {
                let (agent, server) = (&client.agents[0], self.machine.server().pid());
                self.idle.push((server, block_on(Reader::open(&outside, agent, 0, 2048)).unwrap()));
                // Each long result is sent three times: live, as it is stored, and as the task's result.
                let is_long = |event: &&Value| event["data"]["result"].as_str().is_some_and(|text| text.len() > 10_000);
                let long = || outside.notes().logs[agent].iter().filter(is_long).count();
                outside.notes().verbose = true;
                let goal = long() + 6;
                (0..6).for_each(|_| drop(client.send(&client.order(0, "p", false))));
                until("more than a reader's buffers hold", || (long() >= goal).then_some(()));
                outside.notes().verbose = false;
            }
        }
    }

    fn kill(&mut self) {
        self.machine.kill();
        self.kills += 1;
    }

    /// Sends orders until one is refused, and keeps the fault up a little longer.
    fn press(&mut self, client: &Client) -> Order {
        let refused =
            until("a refusal", || Some(client.order(0, "s", true)).filter(|it| client.try_send(it).is_none()));
        sleep(Duration::from_millis(self.random.u64(100..800)));
        refused
    }

    /// Reads everything at a moment when nothing moves. A schedule or the turn of a day may still wake a task.
    fn gather(&mut self, client: &Client) -> Evidence {
        let api = self.api();
        let logs = || client.agents.each_ref().map(|agent| api.list(&format!("/v1/agents/{agent}/events")));
        let (logs, mut tasks, processes) = until("the tasks to settle", || {
            let before = logs();
            let is_watched = |(agent, log): (&String, &Vec<Value>)| self.outside.notes().logs[agent].len() >= log.len();
            until("the watchers to catch up", || client.agents.iter().zip(&before).all(is_watched).then_some(()));
            let tasks = client.agents.each_ref().map(|agent| api.list(&format!("/v1/agents/{agent}/tasks")));
            let is_busy = |task: &Value| {
                task["blocked_reason"] == "approval" || ["queued", "running"].contains(&text(&task["status"]))
            };
            let processes = (!tasks.iter().flatten().any(is_busy)).then(|| self.machine.processes())?;
            let is_last = |(agent, log): (&String, &Vec<Value>)| {
                api.list(&format!("/v1/agents/{agent}/events?after={}", log.len())).is_empty()
            };
            client.agents.iter().zip(&before).all(is_last).then_some((before, tasks.concat(), processes))
        });
        tasks.sort_by_key(|task| task["id"].to_string());
        let record = |task: Value| {
            let id = text(&task["id"]).to_owned();
            let diff = if task["parent_id"].is_null() { api.diff(&id) } else { String::new() };
            let receipt = serde_json::from_value(api.get(&format!("/v1/tasks/{id}/receipt"))).unwrap();
            (id, Record { task, receipt, diff })
        };
        let tasks: BTreeMap<_, _> = tasks.into_iter().map(record).collect();

        let server = self.machine.server().pid();
        let mut idle: Vec<_> = self.idle.drain(..).filter(|(opened_on, _)| *opened_on == server).collect();
        let mut watched = self.outside.notes().logs.clone();
        let account = |(name, log): (&String, Vec<Value>)| {
            let listed = api.list(&format!("/v1/agents/{name}/deliverables"));
            Account {
                name: name.clone(),
                watched: idle
                    .drain(..)
                    .map(|(_, reader)| reader.catch_up(log.len()))
                    .chain(watched.remove(name))
                    .collect(),
                fires: api.list(&format!("/v1/triggers/{name}/fires")),
                deliverables: listed
                    .iter()
                    .map(|it| api.get(&format!("/v1/deliverables/{}", text(&it["id"]))))
                    .collect(),
                spent: text(&api.get(&format!("/v1/agents/{name}/spend"))["spent_micro_usd"]).parse().unwrap(),
                log,
            }
        };
        let accounts = client.agents.iter().zip(logs).map(account).collect();
        let orphans = std::mem::take(&mut self.machine.orphans);
        until("the sandboxes of dead servers to end", || (!orphans.iter().any(|it| it.is_alive())).then_some(()));
        self.machine.note_day();
        assert_eq!(self.machine.world.mock.refusals(), [""; 0]);
        Evidence {
            accounts,
            tasks,
            processes: processes.len(),
            seen: self.outside.take(),
            acknowledged: client.acknowledged.lock().unwrap().clone(),
            days: self.machine.days.len() as i64,
            secrets: self.machine.secrets(),
            key: self.key.clone(),
        }
    }

    /// Ends what stayed parked, so that the next round starts from rest.
    pub fn dismiss(&self, evidence: &Evidence) {
        for account in &evidence.accounts {
            self.api().delete(&format!("/v1/agents/{}", account.name));
        }
    }
}

/// Ends the load even if a strike panics.
struct Ends<'a>(&'a Client);

impl Drop for Ends<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, SeqCst);
    }
}
