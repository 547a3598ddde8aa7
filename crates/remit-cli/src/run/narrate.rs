//! A task's events as a person reads them.

use std::collections::HashMap;

use remit_core::{Micros, approval::Approval, event::Event};
use serde_json::Value;

use crate::terminal::{Colour, brief, clean, paint, print_diff, print_now, say};

const WIDTH: usize = 120;
/// Lines of a tool's output that are shown.
const OUTPUT_LINES: usize = 4;

#[derive(Default)]
pub struct Narrator {
    /// Characters of the current reply that have been shown.
    shown: usize,
    mid_line: bool,
    /// Each call as one line, until it has its result.
    calls: HashMap<String, String>,
    /// The call whose line was shown last.
    latest: String,
    spent: Micros,
    waiting_for: Option<&'static str>,
}

impl Narrator {
    /// What a silence would now be for. Empty in the middle of a line, and None before the task has started.
    pub fn waiting_for(&self) -> Option<&'static str> {
        if self.mid_line { Some("") } else { self.waiting_for }
    }

    pub fn tell(&mut self, event: &Event) {
        self.waiting_for = match event.kind.as_str() {
            "status_changed" => match event.data.get("status").and_then(Value::as_str) {
                Some("running") => Some("Preparing the workspace"),
                Some("queued") => None,
                _ => Some(""),
            },
            "task_started" => Some("Preparing the workspace"),
            "turn_started" | "tool_result" => Some("Waiting for the model"),
            "verdict" => Some("Running the call"),
            _ => self.waiting_for,
        };
        let data = Value::Object(event.data.clone());
        let text = |key: &str| data[key].as_str().unwrap_or_default();
        let id = text("tool_call_id").to_owned();
        match event.kind.as_str() {
            "text_delta" => self.text(data["offset"].as_u64().unwrap_or(0) as usize, text("text")),
            "turn_started" => self.shown = 0,
            "usage" | "charged" => {
                self.spent += Micros(data["cost_micro_usd"].as_i64().unwrap_or(0));
                self.end_line();
            }
            "subagent_finished" => self.spent += Micros(data["spent_micro_usd"].as_i64().unwrap_or(0)),
            "tool_call" => drop(self.calls.insert(id, summary(text("name"), &data["input"]))),
            "verdict" => {
                let (word, colour) = match text("verdict") {
                    "allow" => ("allowed", Colour::Green),
                    "deny" => ("denied ", Colour::Red),
                    _ => ("asks   ", Colour::Yellow),
                };
                let call = self.calls.get(&id).map_or("", String::as_str);
                say!("  {} {call} {}", paint(colour, word), paint(Colour::Dim, format!("[{} so far]", self.spent)));
                self.latest = id;
            }
            "tool_result" => {
                if let Some(call) = self.calls.remove(&id).filter(|_| std::mem::take(&mut self.latest) != id) {
                    say!("  {}", paint(Colour::Dim, format!("result  {call}")));
                }
                excerpt(text("output"), data["is_error"] == true);
            }
            "error" if data["retrying"] == true && text("cause") == "model_call" => {
                self.aside(&format!("{}; trying again", text("message")))
            }
            "message" if text("author") == "remit" => self.aside(text("text")),
            "network" if text("verdict") != "allow" => {
                self.aside(&format!("{}:{} is closed: {}", text("host"), data["port"], text("reason")))
            }
            "compacted" => self.aside("The context was full, so its earlier part was summarised."),
            "files_restored" => self.aside(&format!("Its files went back to turn {}.", data["turn"])),
            "files_unsaved" => self.aside("It was cut off, so its last changes to files may be missing."),
            "budget_alert" => self.aside("The agent's spend has reached its alert level."),
            _ => {}
        }
    }

    /// Live pieces come first and the whole reply later, so only what is new is shown.
    fn text(&mut self, offset: usize, text: &str) {
        let Some(seen) = self.shown.checked_sub(offset) else { return };
        let new: String = text.chars().skip(seen).collect();
        if !new.is_empty() {
            self.shown += new.chars().count();
            self.mid_line = !new.ends_with('\n');
            print_now(&clean(&new));
        }
    }

    fn end_line(&mut self) {
        if std::mem::take(&mut self.mid_line) {
            say!();
        }
    }

    fn aside(&mut self, text: &str) {
        self.end_line();
        say!("  {}", paint(Colour::Dim, brief(text, 4 * WIDTH)));
    }
}

fn summary(tool: &str, input: &Value) -> String {
    let main = ["command", "pattern", "file_path", "title", "text"].iter().find_map(|key| input[key].as_str());
    format!("{} {}", brief(tool, 64), brief(&main.map_or_else(|| input.to_string(), str::to_owned), WIDTH))
}

/// The end of an output, which is where a command says how it went.
fn excerpt(output: &str, is_error: bool) {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let hidden = lines.len().saturating_sub(OUTPUT_LINES);
    if hidden > 0 {
        say!("          {}", paint(Colour::Dim, format!("… {hidden} more lines")));
    }
    for line in &lines[hidden..] {
        say!("          {}", paint(if is_error { Colour::Red } else { Colour::Dim }, brief(line, WIDTH)));
    }
}

/// The whole input, never an excerpt: a person is about to vouch for it.
pub fn show_approval(approval: &Approval) {
    let rule = approval.rule.as_ref().map(|rule| format!("{rule}: ")).unwrap_or_default();
    say!(
        "\n{} {}",
        paint(Colour::Yellow, clean(&format!("{} needs approval", approval.tool))),
        clean(&format!("({rule}{})", approval.reason))
    );
    let input = approval.input.clone().unwrap_or_default();
    match (&approval.diff, input.as_object()) {
        (Some(diff), _) => print_diff(diff, "  │ "),
        (None, Some(fields)) => {
            for (key, value) in fields {
                let value = value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned);
                clean(&format!("{key}: {value}")).lines().for_each(|line| say!("  │ {line}"));
            }
        }
        (None, None) => say!("  │ {}", clean(&input.to_string())),
    }
    for asked in &approval.asks {
        say!("  {}", paint(Colour::Dim, format!("asks: {}", brief(&asked.subject, 4 * WIDTH))));
    }
}
