//! What Glob and Grep found, before the policy has had its say on each file.

use remit_core::transcript::Output;
use serde::{Deserialize, Serialize};

use crate::mounts::WORKSPACE;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Found {
    /// Absolute paths, each with the lines to print after it. A bare listing has none.
    pub(crate) files: Vec<(String, Vec<String>)>,
    /// The search gave up before it had seen every file.
    pub(crate) stopped: bool,
    #[serde(skip)]
    pub(crate) max_bytes: usize,
}

impl Found {
    /// Files that may not be read are dropped before anything is counted or cut.
    pub fn render(self, may_read: impl Fn(&str) -> bool) -> Output {
        let mut text = String::new();
        let mut left_out = 0;
        for (path, lines) in self.files.iter().filter(|(path, _)| may_read(path)) {
            let name = path.strip_prefix(WORKSPACE).and_then(|rest| rest.strip_prefix('/')).unwrap_or(path);
            for line in lines.iter().map(String::as_str).chain(lines.is_empty().then_some("")) {
                if left_out > 0 || text.len() + name.len() + line.len() >= self.max_bytes {
                    left_out += 1;
                } else {
                    text.extend([name, line, "\n"]);
                }
            }
        }
        if self.stopped {
            text.push_str("[The search stopped early. Narrow the pattern or the path.]");
        } else if left_out > 0 {
            text.push_str(&format!("[{left_out} more lines. Narrow the pattern or the path.]"));
        } else if text.is_empty() {
            text.push_str("No matches.");
        }
        Output::ok(text)
    }
}
