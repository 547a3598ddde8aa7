//! A unified diff, laid out by file and line.

use askama::Template;
use imara_diff::{Algorithm, BasicLineDiffPrinter, InternedInput, UnifiedDiffConfig};

use crate::show::Text;

#[derive(Default, Template)]
#[template(path = "parts/diff.html")]
pub(crate) struct Diff {
    files: Vec<File>,
    /// Lines past the limit.
    omitted: usize,
}

impl askama::filters::HtmlSafe for Diff {}

#[derive(Default)]
struct File {
    name: String,
    added: usize,
    removed: usize,
    lines: Vec<Line>,
}

struct Line {
    kind: &'static str,
    /// In the old text for a removed line, and otherwise in the new.
    number: Option<u64>,
    text: String,
}

impl Diff {
    /// Shows at most `limit` lines. A patch without git's headers is of the one file `name`.
    pub(crate) fn read(name: &str, patch: &str, limit: usize) -> Self {
        let mut diff = Self::default();
        let (mut in_hunk, mut old, mut new, mut shown) = (false, None, None, 0);
        for line in patch.lines() {
            let header = line.strip_prefix("diff --git ");
            if header.is_some() || diff.files.is_empty() {
                // The two halves are `a/PATH` and `b/PATH`.
                let path = header.map(|both| both[both.ceil_char_boundary(both.len() / 2)..].trim_matches([' ', '"']));
                let name = path.map_or(name, |path| path.strip_prefix("b/").unwrap_or(path));
                diff.files.push(File { name: name.to_owned(), ..File::default() });
                in_hunk = false;
            }
            let Some(file) = diff.files.last_mut() else { continue };
            let take = |next: &mut Option<u64>| std::mem::replace(next, next.map(|number| number + 1));
            let (kind, number, text) = match line.split_at_checked(1) {
                Some(("@", _)) => {
                    let start = |sign| line.split_once(sign)?.1.split([',', ' ']).next()?.parse().ok();
                    (in_hunk, old, new) = (true, start(" -"), start(" +"));
                    // An approval's diff has words where git has numbers.
                    if new.is_some() { ("hunk", None, line) } else { ("scope", None, line.trim_matches(['@', ' '])) }
                }
                _ if !in_hunk => match line.split(' ').next() {
                    Some("GIT" | "Binary") => ("hunk", None, "Binary file"),
                    Some("new" | "deleted" | "old" | "rename") if line.contains(' ') => ("hunk", None, line),
                    _ => continue,
                },
                Some(("+", text)) => ("added", take(&mut new), text),
                Some(("-", text)) => ("removed", take(&mut old), text),
                Some((" ", text)) => ("same", take(&mut old).and(take(&mut new)), text),
                _ => ("hunk", None, line),
            };
            file.added += usize::from(kind == "added");
            file.removed += usize::from(kind == "removed");
            if shown < limit {
                file.lines.push(Line { kind, number, text: text.to_owned() });
                shown += 1;
            } else {
                diff.omitted += 1;
            }
        }
        diff.files.retain(|file| !file.lines.is_empty());
        diff
    }

    pub(crate) fn between(name: &str, old: &str, new: &str) -> Self {
        let input = InternedInput::new(old, new);
        let mut diff = imara_diff::Diff::compute(Algorithm::Histogram, &input);
        diff.postprocess_lines(&input);
        let printer = BasicLineDiffPrinter(&input.interner);
        Self::read(name, &diff.unified_diff(&printer, UnifiedDiffConfig::default(), &input).to_string(), 2000)
    }

    /// For a fragment, whose place in its file is not known.
    pub(crate) fn unnumbered(mut self) -> Self {
        for file in &mut self.files {
            file.lines.retain(|line| line.kind != "hunk");
            file.lines.iter_mut().for_each(|line| line.number = None);
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::Diff;

    #[test]
    fn content_that_looks_like_a_header_is_content() {
        let patch = "diff --git a/x y b/x y\n--- a/x y\n+++ b/x y\n@@ -7,2 +7,2 @@\n--- old\n+++ new\n é\n";
        let diff = Diff::read("", patch, 3);
        let lines: Vec<_> = diff.files[0].lines.iter().map(|line| (line.kind, line.number, &*line.text)).collect();
        assert_eq!(lines[1..], [("removed", Some(7), "-- old"), ("added", Some(7), "++ new")]);
        assert_eq!((&*diff.files[0].name, diff.omitted), ("x y", 1));
    }
}
