//! A stretch of a task's log, folded into what a person reads: words, calls, and the time that each took.

use std::collections::HashMap;

use jiff::Timestamp;
use remit_core::{
    approval::{BUDGET_TOOL, NETWORK_TOOL},
    event::Event,
};
use serde_json::Value;

use crate::{
    chart::percent,
    diff::Diff,
    show::{self, Badge, Money, Text, micros},
};

/// How much of a call's input or output is shown.
const EXCERPT: usize = 8 << 10;

#[derive(Default)]
pub(crate) struct Timeline {
    /// Each with the position of its first event.
    pub(crate) steps: Vec<(u64, Step)>,
    pub(crate) spans: Vec<Span>,
    /// The position of the start of a turn whose reply has not arrived.
    pub(crate) open_turn: Option<u64>,
    calls: HashMap<String, usize>,
    /// The span that is under way, by call. The model's is under the empty key.
    open_spans: HashMap<String, usize>,
}

pub(crate) enum Step {
    Turn(u64),
    Said(String),
    Message { author: String, text: String },
    Call(Box<Call>),
    Note { tone: &'static str, text: String },
}

#[derive(Default)]
pub(crate) struct Call {
    pub(crate) tool: String,
    pub(crate) input: Value,
    /// The gate's verdict, or what a person made of it.
    pub(crate) verdict: String,
    pub(crate) rule: String,
    pub(crate) reason: String,
    pub(crate) decision: Option<String>,
    pub(crate) outcome: String,
    pub(crate) output: Option<String>,
    pub(crate) failed: bool,
    pub(crate) took: String,
    pub(crate) child: Option<String>,
}

pub(crate) struct Span {
    pub(crate) kind: &'static str,
    pub(crate) label: String,
    start: Timestamp,
    end: Option<Timestamp>,
}

impl Call {
    /// Asking for money or for a host runs no tool.
    fn is_only_an_approval(&self) -> bool {
        [BUDGET_TOOL, NETWORK_TOOL].contains(&self.tool.as_str())
    }

    pub(crate) fn standing(&self) -> Badge {
        match self.verdict.as_str() {
            // Most calls are allowed, so they are drawn quietly and the others stand out.
            "allow" => Badge { tone: "good routine", label: "Allowed".to_owned() },
            "deny" => "denied".badge(),
            other => other.badge(),
        }
    }

    /// What went wrong with a call that the gate let through.
    pub(crate) fn trouble(&self) -> Option<Badge> {
        match self.outcome.as_str() {
            "ran" if self.failed => Some("failed".badge()),
            "may_have_run" | "not_run" => Some(self.outcome.badge()),
            _ => None,
        }
    }

    /// A question that was put to a person, and the answer.
    pub(crate) fn exchange(&self) -> Option<(&str, &str)> {
        let is_answered = self.tool == "message_user" && self.outcome == "ran";
        is_answered.then_some((self.input["text"].as_str()?, self.output.as_deref()?))
    }

    pub(crate) fn subject(&self) -> String {
        if self.input.is_null() { String::new() } else { show::subject(&self.input) }
    }

    pub(crate) fn diff(&self) -> Option<Diff> {
        let (old, new) = match self.tool.as_str() {
            "Edit" => (self.input["old_string"].as_str()?, self.input["new_string"].as_str()?),
            "Write" => ("", self.input["content"].as_str()?),
            _ => return None,
        };
        Some(Diff::between(self.input["file_path"].text(), &old.clipped(EXCERPT), &new.clipped(EXCERPT)).unnumbered())
    }

    pub(crate) fn input(&self) -> String {
        self.input["command"].as_str().map_or_else(|| show::json(&self.input), str::to_owned).clipped(EXCERPT)
    }
}

impl Span {
    fn end(&self) -> Timestamp {
        self.end.unwrap_or_else(Timestamp::now)
    }

    pub(crate) fn took(&self) -> String {
        show::duration(self.start.duration_until(self.end()))
    }
}

impl Timeline {
    pub(crate) fn of(events: Vec<Event>) -> Self {
        let mut timeline = Self::default();
        events.into_iter().for_each(|event| timeline.add(event));
        timeline
    }

    pub(crate) fn has_said(&self, words: &str) -> bool {
        self.steps.iter().any(|(_, step)| matches!(step, Step::Said(said) if said.trim() == words.trim()))
    }

    /// Each span, with its left edge and width as percentages.
    pub(crate) fn waterfall(&self) -> impl Iterator<Item = (&Span, f64, f64)> {
        let start = self.spans.first().map_or(0, |span| span.start.as_microsecond());
        let whole = self.spans.iter().map(|span| span.end().as_microsecond() - start).max().unwrap_or(0);
        self.spans.iter().map(move |span| {
            let [left, right] = [span.start, span.end()].map(|time| percent(time.as_microsecond() - start, whole));
            (span, left.min(99.4), (right - left).max(0.6))
        })
    }

    fn add(&mut self, Event { task_seq, kind, at, data, .. }: Event) {
        let (seq, data) = (task_seq.unwrap_or(0), Value::Object(data));
        let text = |key: &str| data[key].text().to_owned();
        let usd = |key: &str| micros(&data[key]).usd();
        let note = |tone, text: String| Step::Note { tone, text };
        if matches!(kind.as_str(), "usage" | "error" | "status_changed") {
            self.open_turn = None;
            self.close("", at);
        }
        let step = match kind.as_str() {
            "tool_call" | "verdict" | "approval_requested" | "approval_decided" | "tool_result"
            | "subagent_started" => {
                return self.add_to_call(seq, &kind, at, data);
            }
            "turn_started" => {
                let turn = data["turn"].as_u64().unwrap_or(0);
                self.open_turn = Some(seq);
                self.open("", "model", format!("Turn {turn}"), at);
                Step::Turn(turn)
            }
            "text_delta" if !data["text"].text().trim().is_empty() => Step::Said(text("text")),
            "message" if data["text"].is_string() => Step::Message { author: text("author"), text: text("text") },
            "error" => note(if data["retrying"] == true { "warn" } else { "bad" }, sentence(&data)),
            "network" => {
                let (tone, verb) = match data["verdict"].text() {
                    "allow" => ("plain", "Allowed"),
                    "approve" => ("warn", "Asked about"),
                    _ => ("bad", "Refused"),
                };
                note(tone, format!("{verb} a connection to {}:{}", text("host"), data["port"]))
            }
            "budget_alert" => {
                note("warn", format!("The agent has spent {} of {}", usd("spent_micro_usd"), usd("cap_micro_usd")))
            }
            "cap_lifted" => note("plain", format!("{} raised the cap to {}", text("author"), usd("limit_micro_usd"))),
            "cancel_requested" => note("warn", format!("{} cancelled the task", text("author"))),
            "compacted" => note("plain", format!("{} earlier messages were summarised", data["entries"])),
            "connection_revoked" => note("bad", format!("{} revoked {}", text("author"), text("connection"))),
            "content_erased" => note("plain", format!("{} erased this task's content", text("author"))),
            "files_restored" => note("warn", format!("Its files went back to turn {}", data["turn"])),
            "files_unsaved" => note("warn", "It was cut off, so its last changes to files may be missing".to_owned()),
            "delivered" => note("good", format!("Delivered: {}", text("kind"))),
            "task_finished" => {
                self.open_spans.keys().cloned().collect::<Vec<_>>().iter().for_each(|key| drop(self.close(key, at)));
                let turns = show::counted(data["turns"].as_u64().unwrap_or(0), "turn");
                let (status, spent) = (data["status"].badge(), usd("spent_micro_usd"));
                note(status.tone, format!("{} after {turns}, for {spent}", status.label))
            }
            _ => return,
        };
        self.steps.push((seq, step));
    }

    /// A call may have begun before this stretch, so any of its events starts its step.
    fn add_to_call(&mut self, seq: u64, kind: &str, at: Timestamp, mut data: Value) {
        let id = data["tool_call_id"].text().to_owned();
        let index = *self.calls.entry(id.clone()).or_insert_with(|| {
            self.steps.push((seq, Step::Call(Box::default())));
            self.steps.len() - 1
        });
        let took = if kind == "subagent_started" { None } else { self.close(&id, at) };
        let Step::Call(call) = &mut self.steps[index].1 else { return };
        if call.tool.is_empty() {
            call.tool = data["name"].as_str().unwrap_or(data["tool"].text()).to_owned();
        }
        if call.input.is_null() {
            call.input = data["input"].take();
        }
        let text = |key: &str| data[key].text().to_owned();
        match kind {
            "verdict" => (call.verdict, call.rule, call.reason) = (text("verdict"), text("rule"), text("reason")),
            "approval_requested" => call.verdict = "pending".to_owned(),
            "approval_decided" => {
                let note = data["note"].as_str().map(|note| format!(": {note}")).unwrap_or_default();
                call.decision = Some(format!("{} by {}{note}", data["status"].words(), text("author")));
                call.verdict = text("status");
            }
            "subagent_started" => call.child = Some(text("child_id")),
            "tool_result" => {
                call.output = data["output"].as_str().map(|output| output.clipped(EXCERPT));
                (call.outcome, call.failed) = (text("outcome"), data["is_error"] == true);
                call.took = took.unwrap_or_default();
            }
            _ => {}
        }
        let span = match (kind, call.verdict.as_str()) {
            ("approval_requested", _) => Some(("wait", format!("Approval of {}", call.tool))),
            ("verdict", "allow") if call.tool == "message_user" => Some(("wait", "Question".to_owned())),
            ("verdict" | "approval_decided", "allow" | "approved") if !call.is_only_an_approval() => {
                Some(("tool", format!("{} {}", call.tool, call.subject())))
            }
            _ => None,
        };
        if let Some((kind, label)) = span {
            self.open(&id, kind, label, at);
        }
    }

    fn open(&mut self, key: &str, kind: &'static str, label: String, start: Timestamp) {
        self.close(key, start);
        self.open_spans.insert(key.to_owned(), self.spans.len());
        self.spans.push(Span { kind, label, start, end: None });
    }

    /// Says how long it took.
    fn close(&mut self, key: &str, at: Timestamp) -> Option<String> {
        let span = &mut self.spans[self.open_spans.remove(key)?];
        span.end = Some(at);
        Some(span.took())
    }
}

fn sentence(error: &Value) -> String {
    error["message"].as_str().map_or_else(|| error["cause"].words(), |message| message.clipped(EXCERPT).capital())
}
