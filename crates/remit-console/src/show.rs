//! How values read on a page. Templates escape whatever is not [`Markup`].

use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Micros, display,
    task::{BlockedReason, Task},
};
use serde::Serialize;
use serde_json::Value;

use crate::markdown;

/// HTML that this crate has built from escaped parts.
pub(crate) struct Markup(pub(crate) String);

impl askama::filters::HtmlSafe for Markup {}

impl Display for Markup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

pub(crate) trait Text {
    fn text(&self) -> &str;

    /// With the characters that hide or reorder text spelled out.
    fn clean(&self) -> String {
        display::clean(self.text())
    }

    fn brief(&self, width: usize) -> String {
        display::brief(self.text(), width)
    }

    /// At most `bytes` of it, and how much was left out.
    fn clipped(&self, bytes: usize) -> String {
        let (kept, rest) = self.text().split_at(self.text().floor_char_boundary(bytes));
        let kept = display::clean(kept);
        if rest.is_empty() {
            kept
        } else {
            format!("{kept}\n\n… and {} more, which the API has", size(rest.len() as u64))
        }
    }

    fn markdown(&self) -> Markup {
        Markup(markdown::render(&self.clipped(64 << 10)))
    }

    /// A keyword or a message, as the start of a sentence.
    fn capital(&self) -> String {
        let mut characters = self.text().chars();
        characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
    }

    fn initial(&self) -> String {
        self.text().chars().take(1).flat_map(char::to_uppercase).collect()
    }

    fn words(&self) -> String {
        self.text().replace('_', " ").capital()
    }

    /// A keyword in the colour of what it means.
    fn badge(&self) -> Badge {
        let tone = match self.text() {
            "done" | "allow" | "approved" | "active" | "delivered" | "run" => "good",
            "running" | "queued" => "busy",
            "waiting" | "blocked" | "braked" | "approve" | "pending" | "needs_authorization" => "warn",
            "failed" | "budget_exceeded" | "deny" | "denied" | "expired" | "may_have_run" => "bad",
            _ => "plain",
        };
        Badge { tone, label: if self.text() == "approve" { "Ask".to_owned() } else { self.words() } }
    }
}

impl Text for str {
    fn text(&self) -> &str {
        self
    }
}

impl Text for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }
}

/// Content is none once it is erased, and to those who may not read it.
impl Text for Option<String> {
    fn text(&self) -> &str {
        self.as_deref().unwrap_or("(erased or private)")
    }
}

#[derive(askama::Template)]
#[template(source = r#"<span class="badge {{ tone }}">{{ label }}</span>"#, ext = "html")]
pub(crate) struct Badge {
    pub(crate) tone: &'static str,
    pub(crate) label: String,
}

impl askama::filters::HtmlSafe for Badge {}

pub(crate) trait Standing {
    fn badge(&self) -> Badge;
}

impl Standing for Task {
    fn badge(&self) -> Badge {
        let label = match self.blocked_reason {
            _ if self.cancel_requested_at.is_some() && !self.status.has_ended() => "Cancelling",
            Some(BlockedReason::Approval) => "Needs approval",
            Some(BlockedReason::NeedsInput) => "Needs an answer",
            Some(BlockedReason::ToolResult) => "Needs a tool result",
            _ => return self.status.as_str().badge(),
        };
        Badge { tone: "warn", label: label.to_owned() }
    }
}

pub(crate) trait Money {
    fn usd(&self) -> String;
}

/// Cents from a dollar up, and below that enough digits to tell small amounts apart.
impl Money for Micros {
    fn usd(&self) -> String {
        let unit = match self.0 {
            ..100 => 1,
            100..10_000 => 100,
            10_000..1_000_000 => 1_000,
            _ => 10_000,
        };
        let exact = Micros((self.0 + unit / 2) / unit * unit).to_string();
        let (_, fraction) = exact.split_once('.').unwrap_or_default();
        format!("${}.{fraction}", count(((self.0 + unit / 2) / 1_000_000) as u64))
    }
}

pub(crate) trait Time {
    /// `3 min ago` or `in 2 h`.
    fn relative(&self) -> Markup;
    /// The script puts it in the reader's time zone.
    fn absolute(&self) -> Markup;
}

impl Time for Timestamp {
    fn relative(&self) -> Markup {
        let seconds = Timestamp::now().duration_until(*self).as_secs();
        let rounded = |unit: u64| (seconds.unsigned_abs() + unit / 2) / unit;
        let span = match seconds.unsigned_abs() {
            ..60 => "under a minute".to_owned(),
            60..3570 => format!("{} min", rounded(60)),
            3570..172_800 => format!("{} h", rounded(3600)),
            _ => format!("{} days", rounded(86_400)),
        };
        let words = match seconds {
            ..=-60 => format!("{span} ago"),
            -59..=0 => "just now".to_owned(),
            _ => format!("in {span}"),
        };
        Markup(format!(r#"<time datetime="{self:.3}">{words}</time>"#))
    }

    fn absolute(&self) -> Markup {
        Markup(format!(r#"<time datetime="{self:.3}" data-local>{}</time>"#, self.strftime("%a %-d %b %Y, %H:%M UTC")))
    }
}

pub(crate) fn duration(span: SignedDuration) -> String {
    let seconds = span.as_secs();
    match span.as_millis().max(0) {
        millis @ ..1000 => format!("{millis} ms"),
        1000..60_000 => format!("{:.1} s", span.as_secs_f64()),
        60_000..3_600_000 => format!("{} min {} s", seconds / 60, seconds % 60),
        _ => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

/// `12,345`.
pub(crate) fn count(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}

/// `1 call` or `2 calls`.
pub(crate) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

pub(crate) fn size(bytes: u64) -> String {
    match bytes {
        ..1000 => counted(bytes, "byte"),
        1000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}

pub(crate) fn encoded(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

pub(crate) fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default()
}

pub(crate) fn yaml(value: &impl Serialize) -> String {
    serde_saphyr::to_string(value).ok().filter(|yaml| yaml.trim() != "{}").unwrap_or_default()
}

/// The part of a tool's input that says most about the call.
pub(crate) fn subject(input: &Value) -> String {
    let keys = ["command", "file_path", "pattern", "query", "url", "host", "title", "text"];
    keys.iter().find_map(|key| input[key].as_str()).map_or_else(|| input.to_string(), str::to_owned).brief(160)
}

pub(crate) fn micros(value: &Value) -> Micros {
    Micros(value.as_i64().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_is_rounded_for_reading() {
        let shown = [0, 42, 1_234, 123_456, 999_999, 1_234_567_890].map(|micros| Micros(micros).usd());
        assert_eq!(shown, ["$0.00", "$0.000042", "$0.0012", "$0.123", "$1.00", "$1,234.57"]);
    }
}
