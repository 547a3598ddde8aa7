//! Writing to a terminal that models and tools must not be able to drive, and reading a person's answers.

use std::{
    io::{self, BufRead, IsTerminal, Write},
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

pub use remit_core::display::{brief, clean};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use crate::settings::variable;

static STDOUT_IS_JSON: AtomicBool = AtomicBool::new(false);

/// From now on, whatever is said to a person goes to standard error.
pub fn keep_stdout_for_json() {
    STDOUT_IS_JSON.store(true, Ordering::Relaxed);
}

pub fn stdout_is_json() -> bool {
    STDOUT_IS_JSON.load(Ordering::Relaxed)
}

/// Where a person reads.
pub fn screen() -> Box<dyn Write> {
    if stdout_is_json() { Box::new(io::stderr()) } else { Box::new(io::stdout()) }
}

/// Like `println!`, but a reader that has gone away is no reason to abandon a task.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!($crate::terminal::screen(), $($text)*);
    }};
}

/// The same, on standard error.
macro_rules! note {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}
pub(crate) use {note, say};

#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Dim = 2,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

/// `text` must already be clean.
pub fn paint(colour: Colour, text: impl std::fmt::Display) -> String {
    static COLOURED: LazyLock<bool> = LazyLock::new(|| {
        let is_terminal = if stdout_is_json() { io::stderr().is_terminal() } else { io::stdout().is_terminal() };
        is_terminal && variable("NO_COLOR").is_none() && variable("TERM").as_deref() != Some("dumb")
    });
    if *COLOURED { format!("\x1b[{}m{text}\x1b[0m", colour as u8) } else { text.to_string() }
}

pub fn print_diff(diff: &str, indent: &str) {
    for line in clean(diff).lines() {
        let painted = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'd', b'i', b'f', b'f', ..] => paint(Colour::Bold, line),
            [b'+', ..] => paint(Colour::Green, line),
            [b'-', ..] => paint(Colour::Red, line),
            [b'@', ..] => paint(Colour::Cyan, line),
            _ => line.to_owned(),
        };
        say!("{indent}{painted}");
    }
}

pub fn print_now(text: &str) {
    let mut out = screen();
    let _ = out.write_all(text.as_bytes()).and_then(|()| out.flush());
}

pub fn print_json(value: &Value) {
    print_line(&format!("{value:#}"));
}

pub fn print_line(json: &str) {
    let mut out = io::stdout();
    let _ = if out.is_terminal() { writeln!(out, "{}", escaped(json)) } else { writeln!(out, "{json}") };
}

/// The same JSON, with escapes for what it allows in a string and a terminal would act on.
fn escaped(json: &str) -> String {
    let escape = |character: char| match character.to_string() {
        text if clean(&text) == text => text,
        text => text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    json.chars().map(escape).collect()
}

/// Exact bytes for a pipe or a file, and harmless ones for a terminal.
pub fn print_bytes(bytes: &[u8]) -> anyhow::Result<()> {
    if io::stdout().is_terminal() {
        print_now(&clean(&String::from_utf8_lossy(bytes)));
        return Ok(());
    }
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Shows `prompt` and reads a line. None once standard input has ended. It is safe to drop before an answer.
pub async fn ask(prompt: &str) -> Option<String> {
    static LINES: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            io::stdin().lock().lines().map_while(Result::ok).try_for_each(|line| sender.blocking_send(line))
        });
        Mutex::new(lines)
    });
    let typed = io::stdin().is_terminal();
    if typed {
        // What was typed before the question was shown is no answer to it.
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
    }
    let mut lines = LINES.lock().await;
    while typed && lines.try_recv().is_ok() {}
    print_now(&paint(Colour::Bold, prompt));
    let answer = lines.recv().await;
    if !typed || answer.is_none() {
        say!("{}", clean(answer.as_deref().unwrap_or_default()));
    }
    answer.map(|line| line.trim().to_owned())
}

pub async fn confirm(question: &str) -> bool {
    ask(&format!("{question} [y/N] "))
        .await
        .is_some_and(|answer| ["y", "yes"].contains(&answer.to_lowercase().as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_on_a_terminal_is_harmless_and_still_json() {
        let value = json!({"text": "é\x1b\u{9b}\u{202e}\u{e0041}"});
        let shown = escaped(&format!("{value:#}"));
        assert_eq!(clean(&shown), shown);
        assert_eq!(serde_json::from_str::<Value>(&shown).unwrap(), value);
    }
}
