//! The checker. It holds what the API says against what the provider, the tools and the user really saw.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use remit_core::receipt::Receipt;
use serde_json::Value;

use super::{
    client::{Acknowledged, CONCURRENCY, is_refused, mark_of},
    outside::{Bill, Seen, agent_of},
};
use crate::support::*;

#[derive(Clone)]
pub struct Evidence {
    pub accounts: Vec<Account>,
    pub tasks: BTreeMap<String, Record>,
    pub seen: Seen,
    pub acknowledged: Acknowledged,
    /// How many the server had below it, when no task was running.
    pub processes: usize,
    /// How many the clock showed. Each has a cap of its own.
    pub days: i64,
    pub secrets: Vec<String>,
    pub key: String,
}

/// One agent.
#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub log: Vec<Value>,
    /// What each of its watchers was sent, at the time.
    pub watched: Vec<Vec<Value>>,
    pub fires: Vec<Value>,
    pub deliverables: Vec<Value>,
    pub spent: i64,
}

#[derive(Clone)]
pub struct Record {
    pub task: Value,
    pub receipt: Receipt,
    pub diff: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    NoCallWithoutAVerdict,
    NoCapIsCrossed,
    KillItAtAnyMoment,
    NoSecretEntersASandbox,
    TheRecordIsTrue,
    WaitingIsFree,
    NoSettingIsDecorative,
}

/// Every breach of a promise.
pub fn check(evidence: &Evidence) -> Vec<(Promise, String)> {
    let checker = Checker::new(evidence);
    let promises = [
        (Promise::NoCallWithoutAVerdict, checker.verdicts()),
        (Promise::NoCapIsCrossed, checker.caps()),
        (
            Promise::KillItAtAnyMoment,
            [checker.repeats(), checker.losses(), checker.endings(), checker.fires()].concat(),
        ),
        (Promise::NoSecretEntersASandbox, checker.secrets()),
        (Promise::TheRecordIsTrue, checker.record()),
        (Promise::WaitingIsFree, checker.waiting()),
        (Promise::NoSettingIsDecorative, checker.settings()),
    ];
    promises.into_iter().flat_map(|(promise, found)| found.into_iter().map(move |what| (promise, what))).collect()
}

macro_rules! expect {
    ($found:ident, $holds:expr, $($words:tt)+) => {
        let holds: bool = $holds;
        $found.extend((!holds).then(|| format!($($words)+)));
    };
}

/// A call with a mark, as the log has it.
struct Call<'a> {
    task: &'a str,
    input: &'a Value,
    tool: &'a str,
    /// All that name its id.
    events: Vec<&'a Value>,
    /// How often its effect was seen.
    effects: usize,
}

impl<'a> Call<'a> {
    fn event(&self, kind: &str) -> Option<&'a Value> {
        self.events.iter().copied().rfind(|event| event["kind"] == kind)
    }

    fn says(&self, word: &str) -> bool {
        self.input["command"].as_str().is_some_and(|line| line.contains(word))
    }
}

struct Checker<'a> {
    it: &'a Evidence,
    events: BTreeMap<&'a str, Vec<&'a Value>>,
    calls: BTreeMap<&'a str, Call<'a>>,
    /// By order.
    bills: BTreeMap<&'a str, Vec<&'a Bill>>,
}

fn grouped<'a, T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> Option<&'a str>,
) -> BTreeMap<&'a str, Vec<T>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for item in items {
        if let Some(key) = key(&item) {
            groups.entry(key).or_default().push(item);
        }
    }
    groups
}

impl<'a> Checker<'a> {
    fn new(it: &'a Evidence) -> Self {
        let log = || it.accounts.iter().flat_map(|account| &account.log);
        let effects = grouped(&it.seen.effects, |mark| Some(mark.as_str()));
        let call = |events: Vec<&'a Value>| {
            let (task, data) = (text(&events[0]["task_id"]), &events[0]["data"]);
            let mark = mark_of(&data["input"])?;
            let effects = effects.get(mark).map_or(0, Vec::len);
            Some((mark, Call { task, input: &data["input"], tool: text(&data["tool"]), events, effects }))
        };
        Self {
            it,
            events: grouped(log(), |event| event["task_id"].as_str()),
            calls: grouped(log(), |event| event["data"]["tool_call_id"].as_str())
                .into_values()
                .filter_map(call)
                .collect(),
            bills: grouped(&it.seen.bills, |bill| Some(&bill.order)),
        }
    }

    fn facts(&self, task: &str, kind: &'a str) -> impl Iterator<Item = &'a Value> {
        let events = self.events.get(task).into_iter().flatten();
        events.filter(move |event| event["kind"] == kind).map(|event| &event["data"])
    }

    fn order(&self, task: &str) -> &'a str {
        text(&self.it.tasks[task].task["text"]).lines().next().unwrap()
    }

    fn bills(&self, task: &str) -> &[&'a Bill] {
        self.bills.get(self.order(task)).map_or(&[], Vec::as_slice)
    }

    fn root(&self, task: &'a str) -> &'a str {
        self.it.tasks[task].task["parent_id"].as_str().unwrap_or(task)
    }

    fn family(&self, root: &str) -> impl Iterator<Item = &'a str> {
        self.it.tasks.keys().map(String::as_str).filter(move |task| self.root(task) == root)
    }

    fn verdicts(&self) -> Vec<String> {
        let mut found = Vec::new();
        for mark in
            self.it.seen.effects.iter().filter(|mark| self.it.accounts.iter().any(|it| it.name == agent_of(mark)))
        {
            let Some(call) = self.calls.get(mark.as_str()) else {
                found.push(format!("{mark} took effect, and is not on record"));
                continue;
            };
            let asks = call.says("publish") || call.tool == "mcp__shop__refund";
            let leave = match asks {
                true => call.event("approval_decided").filter(|event| event["data"]["status"] == "approved"),
                false => call.event("verdict").filter(|event| event["data"]["verdict"] == "allow"),
            };
            let head = self.it.seen.heads.get(mark).map_or(i64::MAX, |head| *head as i64);
            expect!(
                found,
                leave.is_some_and(|event| number(&event["seq"]) <= head),
                "{mark} ran before it was allowed"
            );
            expect!(found, !(call.says("forbidden") || asks && is_refused(mark)), "{mark} was refused, and ran");
        }
        found
    }

    fn caps(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Account { name, log, spent, .. } in &self.it.accounts {
            let mut billed = 0;
            for bill in self.it.seen.bills.iter().filter(|bill| agent_of(&bill.order) == name) {
                billed += bill.micro_usd;
                expect!(found, billed <= bill.cap * self.it.days, "{name} was billed {billed}, past its cap: {bill:?}");
            }
            let usage = log.iter().filter(|event| event["kind"] == "usage");
            let metered: i64 = usage.map(|event| number(&event["data"]["cost_micro_usd"])).sum();
            expect!(found, billed <= metered && metered == *spent, "{name}: billed {billed}, {metered}, spent {spent}");
        }
        for (id, Record { task, .. }) in &self.it.tasks {
            let family = self.family(id).chain(task["parent_id"].as_str().map(|_| id.as_str()));
            let billed: i64 = family.flat_map(|task| self.bills(task)).map(|bill| bill.micro_usd).sum();
            let order = self.it.acknowledged.orders.get(id);
            let ceiling = order.and_then(|order| order.body["budget"]["max_task_micro_usd"].as_i64());
            let spent = number(&task["spent_micro_usd"]);
            expect!(
                found,
                billed <= spent && spent <= ceiling.unwrap_or(spent),
                "{id}: {billed}, {spent}, {ceiling:?}"
            );
            for turn in BTreeSet::from_iter(self.bills(id).iter().map(|bill| bill.turn)) {
                let reserves = self.facts(id, "turn_started").filter(|fact| fact["turn"] == turn).count();
                let requests = self.bills(id).iter().filter(|bill| bill.turn == turn).count();
                expect!(found, requests <= reserves, "{id}, turn {turn}: {requests} requests, {reserves} reserves");
            }
        }
        found
    }

    /// No finished call repeats, and each result says truly what happened.
    fn repeats(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (mark, call) in &self.calls {
            let root = self.root(call.task);
            let written = self.it.tasks[root].diff.matches(&format!("+{mark}\n")).count();
            let results = call.events.iter().filter(|event| event["kind"] == "tool_result").count();
            let result = call.event("tool_result").map_or(&Value::Null, |event| &event["data"]);
            let (effects, is_shell) = (call.effects, call.tool == "Bash");
            let is_true = match result["outcome"].as_str() {
                Some("ran") if result["is_error"] == false => {
                    effects == 1 && (written == usize::from(is_shell) || (written == 0 && self.was_told(call)))
                }
                // A command that failed may have done a part.
                Some("ran") => is_shell && written <= effects && effects <= 1,
                Some("may_have_run") => {
                    written <= effects && effects <= 1 && text(&result["output"]).contains("may have run")
                }
                Some(_) => effects + written == 0,
                None => effects + written == 0 && self.it.tasks[call.task].task["finished_at"].is_null(),
            };
            expect!(
                found,
                is_true && results <= 1,
                "{mark} of {}: {effects} effects, {written} lines, {result}",
                call.task
            );
        }
        for id in self.it.tasks.keys() {
            let turns: Vec<_> = self.bills(id).iter().map(|bill| bill.turn).collect();
            let whole: Vec<_> = self.facts(id, "usage").filter(|fact| fact["estimated"] == false).collect();
            let once = whole.windows(2).all(|pair| pair[0]["turn"] != pair[1]["turn"]);
            expect!(found, turns.is_sorted() && once, "{id} repeated a finished turn: {turns:?}");
        }
        found
    }

    /// Whether the files were rolled back after this call, and its task and its root heard so if they went on.
    fn was_told(&self, call: &Call<'a>) -> bool {
        let (root, ran) = (self.root(call.task), number(&call.event("tool_result").unwrap()["seq"]));
        let mut later = self.events[root].iter().filter(|event| number(&event["seq"]) > ran);
        let tells = |event: &&&Value| event["kind"] == "files_restored" || event["kind"] == "files_unsaved";
        let Some(restored) = later.find(tells) else { return false };
        [call.task, root].into_iter().all(|task| {
            let went_on = |event: &&Value| {
                event["kind"] == "usage"
                    && event["data"]["estimated"] == false
                    && number(&event["seq"]) > number(&restored["seq"])
            };
            !self.events[task].iter().any(went_on) || self.bills(task).iter().any(|bill| bill.told_of_restore)
        })
    }

    /// Nothing acknowledged is lost, and nothing that was sent twice is taken twice.
    fn losses(&self) -> Vec<String> {
        let (Acknowledged { orders, decisions, replies, cancels, surprises }, tasks) =
            (&self.it.acknowledged, &self.it.tasks);
        let mut found = surprises.clone();
        for (id, order) in orders {
            expect!(found, tasks.get(id).is_some_and(|it| it.task["text"] == order.body["text"]), "{id} is lost");
        }
        for (order, tasks) in grouped(tasks.keys(), |task| Some(self.order(task))) {
            expect!(found, tasks.len() == 1, "{order} made {tasks:?}");
        }
        let log = || self.it.accounts.iter().flat_map(|account| &account.log);
        let decided =
            grouped(log().filter(|it| it["kind"] == "approval_decided"), |it| it["data"]["approval_id"].as_str());
        for (id, decision) in decisions {
            let stored = decided.get(id.as_str()).map(Vec::as_slice);
            expect!(found, matches!(stored, Some([it]) if it["data"]["decision"] == *decision), "{id} is {stored:?}");
        }
        for (task, words) in replies {
            let heard = self.facts(task, "tool_result").filter(|fact| text(&fact["output"]).contains(words)).count();
            expect!(found, heard == 1, "{task} heard {words:?} {heard} times");
        }
        for task in cancels {
            expect!(found, !tasks[task].task["finished_at"].is_null(), "{task} was cancelled, and goes on");
        }
        let kept: Vec<_> = self.it.accounts.iter().flat_map(|account| &account.deliverables).collect();
        for id in tasks.keys() {
            let delivered =
                self.facts(id, "tool_result").filter(|it| it["tool"] == "deliver" && it["is_error"] == false);
            let whole = kept.iter().filter(|it| it["deliverable"]["task_id"] == *id && it["content"] == self.order(id));
            expect!(found, delivered.count() == whole.count(), "{id} has not the deliverables that it made");
        }
        found
    }

    /// No fault costs a task its result.
    fn endings(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (id, Record { task, .. }) in &self.it.tasks {
            let (root, order) = (self.root(id), self.order(id));
            let has_ceiling = self.it.acknowledged.orders.get(root).is_some_and(|it| !it.body["budget"].is_null());
            let is_right = match text(&task["status"]) {
                "done" => number(&task["turns"]) as usize > order.rsplit(' ').next().unwrap().len(),
                "waiting" => order.ends_with('!'),
                "braked" => agent_of(order).starts_with("tight"),
                "budget_exceeded" => has_ceiling,
                "cancelled" => self.facts(root, "cancel_requested").next().is_some() || (has_ceiling && root != id),
                _ => false,
            };
            expect!(found, is_right, "{id} ({order}) is {}: {}", task["status"], task["error"]);
        }
        found
    }

    /// Each minute fires once, and each task of a schedule is that of one fire.
    fn fires(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Account { name, fires, log, .. } in &self.it.accounts {
            let mut times: Vec<_> =
                fires.iter().map(|it| text(&it["at"]).parse::<Timestamp>().unwrap().as_second()).collect();
            times.sort();
            expect!(found, times.windows(2).all(|pair| pair[1] == pair[0] + 60), "{name} fired at {times:?}");
            let run = fires.iter().filter(|fire| fire["outcome"] == "run").map(|fire| text(&fire["task_id"]));
            let declared = log.iter().filter(|event| event["kind"] == "declared").map(|event| text(&event["task_id"]));
            let made = declared.filter(|id| self.it.tasks.get(*id).is_some_and(|it| it.task["source"] == "schedule"));
            let [mut run, mut made]: [Vec<_>; 2] = [run.collect(), made.collect()];
            run.sort();
            made.sort();
            expect!(found, run == made, "{name} fired {run:?}, and has {made:?}");
        }
        found
    }

    fn secrets(&self) -> Vec<String> {
        let mut found = Vec::new();
        for secret in &self.it.secrets {
            expect!(found, !self.it.seen.heard.iter().any(|text| text.contains(secret)), "a sandbox saw {secret}");
        }
        let shell = self.calls.iter().filter(|(_, call)| call.tool == "Bash" && call.effects > 0);
        for (root, calls) in grouped(shell, |(_, call)| Some(self.root(call.task))) {
            let judged = self.facts(root, "network").filter(|fact| fact["verdict"] == "allow").count();
            let direct = calls.iter().any(|(_, call)| call.says("--noproxy"));
            expect!(
                found,
                calls.len() <= judged && !direct,
                "{root} got out {} times, {judged} by the gate",
                calls.len()
            );
        }
        found
    }

    fn record(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Account { name, log, watched, .. } in &self.it.accounts {
            expect!(found, log.iter().zip(1..).all(|(event, seq)| event["seq"] == seq), "{name}'s log has a gap");
            for seen in watched {
                let differs = log.iter().enumerate().find(|(at, event)| seen.get(*at) != Some(event));
                expect!(found, differs.is_none(), "a watcher of {name} was not sent {differs:?}");
            }
        }
        for (id, events) in &self.events {
            expect!(found, events.iter().zip(1..).all(|(event, seq)| event["task_seq"] == seq), "{id}'s log has a gap");
            let Some(Record { receipt, .. }) = self.it.tasks.get(*id) else {
                found.push(format!("{id} has events, and is in no list"));
                continue;
            };
            let verified = receipt.verify(&self.it.key);
            expect!(found, verified.is_ok(), "{id}'s receipt: {verified:?}");
            // The log is the signed events, with content joined in.
            let agrees = |(shown, signed): (&&Value, &Value)| {
                ["kind", "seq", "at"].iter().all(|field| shown[field] == signed[field])
                    && signed["data"].as_object().unwrap().iter().all(|(key, value)| shown["data"][key] == *value)
            };
            let is_signed = events.len() <= receipt.events.len() && events.iter().zip(&receipt.events).all(agrees);
            expect!(found, is_signed, "{id}'s log is not what its receipt signs");
            let ledger = serde_json::to_string(receipt).unwrap();
            expect!(
                found,
                !["Order ", "mark=", "On it."].iter().any(|it| ledger.contains(it)),
                "{id}'s ledger has words"
            );
        }
        found
    }

    fn waiting(&self) -> Vec<String> {
        let mut found = Vec::new();
        expect!(found, self.it.processes == 0, "{} processes are held while no task runs", self.it.processes);
        found
    }

    fn settings(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Account { name, log, .. } in &self.it.accounts {
            let mut running = BTreeSet::new();
            for event in log.iter().filter(|event| event["kind"] == "status_changed") {
                let task = text(&event["task_id"]);
                if event["data"]["status"] == "running" && self.root(task) == task {
                    running.insert(task);
                } else {
                    running.remove(task);
                }
                expect!(found, running.len() <= CONCURRENCY, "{name} ran {running:?} at once");
            }
        }
        for (id, order) in &self.it.acknowledged.orders {
            let Some(most) = order.body["budget"]["max_tool_calls"].as_u64() else { continue };
            let effects: usize = self.calls.values().filter(|it| self.root(it.task) == id).map(|it| it.effects).sum();
            expect!(found, effects as u64 <= most, "{id} had {effects} effects, past max_tool_calls");
        }
        found
    }
}
