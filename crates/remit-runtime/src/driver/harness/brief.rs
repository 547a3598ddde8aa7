//! What a harness is told as it starts: all of the transcript that its own history lacks, as text.

use remit_core::transcript::{Entry, clip};

use crate::state::transcript::Entries;

/// An approved call must be repeated exactly, so its input is given whole unless it is very large.
const MAX_INPUT: usize = 256 << 10;
const MAX_RESULT: usize = 64 << 10;
const MAX_BRIEF: usize = 4 << 20;
const GO_ON: &str =
    "The task was paused, which ended any commands that were running. Your files are kept. Go on with it.";

/// With `resumed`, the harness has its history up to the first of the entries.
pub(super) fn brief(entries: Entries, resumed: bool) -> String {
    let (mut parts, mut calls, mut ends_with_user) = (Vec::new(), Vec::new(), false);
    for entry in entries.into_iter().filter_map(|(_, entry)| entry) {
        ends_with_user = matches!(entry, Entry::User { .. });
        match entry {
            Entry::User { .. } => parts.push(entry.text()),
            Entry::Assistant(reply) => {
                parts.extend((!resumed && !reply.text.is_empty()).then(|| format!("You said: {}", reply.text)));
                calls.extend(reply.calls);
            }
            Entry::Tool(result) => {
                let Some(call) = calls.iter().rfind(|call| call.id == Some(result.tool_call_id)) else { continue };
                let (input, output) = (clip(&call.arguments, MAX_INPUT), clip(&result.output.text(), MAX_RESULT));
                parts.push(format!("You made the call {} {input}\nIts result: {output}", call.name));
            }
        }
    }
    parts.extend((!ends_with_user).then(|| GO_ON.to_owned()));
    let brief = parts.join("\n\n");
    match brief.len().checked_sub(MAX_BRIEF / 2).filter(|_| brief.len() > MAX_BRIEF) {
        Some(tail) => clip(&brief, MAX_BRIEF / 2) + &brief[brief.ceil_char_boundary(tail)..],
        None => brief,
    }
}
