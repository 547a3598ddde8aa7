//! Telling a pull request how its task went. Each step reads before it writes, so repeating it adds nothing.

use std::sync::LazyLock;

use regex::Regex;
use remit_core::{github::Pull, id::TaskId, task::Status, transcript::clip};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::Github;
use crate::webhook::Undelivered;

/// What a task is told, so that its findings can be put on their lines.
pub const FINDINGS: &str = "Your final reply is posted to the pull request. Put each finding on a line of its own, as \
    `path:line: error: text`, with the path from the repository's root and error, warning or note as the level.";

/// Below GitHub's 65,535, with room for what is put round it.
const MAX_TEXT: usize = 64_000;
const MAX_FINDINGS: usize = 500;
const FINDINGS_PER_REQUEST: usize = 50;

pub struct Report {
    /// The trigger's.
    pub name: String,
    pub pull: Pull,
    pub task: TaskId,
    pub status: Status,
    pub result: Option<String>,
    pub link: Option<String>,
    /// A later task has the same commit, and its check must stay the one that GitHub shows.
    pub superseded: bool,
}

/// Markdown in which nothing mentions a person, embeds an image or is HTML. A zero-width space breaks each.
pub(super) fn inert(text: &str) -> String {
    static LIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"@\w|<[A-Za-z!/?]|!\[|&#|&commat").expect("a valid pattern"));
    let broken =
        LIVE.replace_all(text, |found: &regex::Captures| format!("{}\u{200b}{}", &found[0][..1], &found[0][1..]));
    // One match can hide the start of the next, as in `<![`.
    clip(&broken.replace("![", "!\u{200b}["), MAX_TEXT)
}

fn findings(result: &str) -> Vec<Value> {
    static FINDING: LazyLock<Regex> = LazyLock::new(|| {
        let place = r"(?:[-*] |\d+\. )?[`*]*(?:/workspace/|\./)?([^:`*]+):(\d{1,9})(?:-(\d{1,9}))?(?::\d+)?";
        Regex::new(&format!(r"(?i)^{place}[`*: ]+(error|warning|note)[`*]*:[`* ]+(.+)$")).expect("a valid pattern")
    });
    let finding = |line: &str| {
        let found = FINDING.captures(line.trim())?;
        let start = found[2].parse::<u32>().ok()?.max(1);
        let end = found.get(3).and_then(|end| end.as_str().parse().ok()).unwrap_or(start).max(start);
        let level = match found[4].to_ascii_lowercase().as_str() {
            "error" => "failure",
            "warning" => "warning",
            _ => "notice",
        };
        let (path, message) = (clip(&found[1], 1024), clip(&found[5], 4096));
        Some(json!({"path": path, "start_line": start, "end_line": end, "annotation_level": level, "message": message}))
    };
    result.lines().filter_map(finding).collect()
}

impl Report {
    fn check_name(&self) -> String {
        format!("remit/{}", self.name)
    }

    /// A failure's own words stay in Remit, since anyone may be able to read a pull request.
    fn text(&self) -> String {
        match &self.result {
            Some(result) if !result.trim().is_empty() => inert(result),
            _ => format!("The task ended as `{}`, with no result to show.", self.status),
        }
    }

    /// The conclusion, a title, and the findings.
    fn verdict(&self) -> (&'static str, String, Vec<Value>) {
        let findings = findings(self.result.as_deref().unwrap_or_default());
        let any = |level: &str| findings.iter().any(|finding| finding["annotation_level"] == level);
        let conclusion = match self.status {
            Status::Cancelled => "cancelled",
            Status::Done if self.result.is_none() => "neutral",
            Status::Done if any("failure") => "failure",
            Status::Done if any("warning") => "neutral",
            Status::Done => "success",
            _ => "failure",
        };
        let title = match (self.status, findings.len()) {
            (Status::Done, _) if self.result.is_none() => "The result was erased".to_owned(),
            (Status::Done, 0) => "No findings".to_owned(),
            (Status::Done, 1) => "1 finding".to_owned(),
            (Status::Done, count) if count <= MAX_FINDINGS => format!("{count} findings"),
            (Status::Done, count) => format!("{count} findings; the first {MAX_FINDINGS} are on their lines"),
            (status, _) if status.has_ended() => format!("The task ended as {status}"),
            _ => "Under way".to_owned(),
        };
        (conclusion, title, findings)
    }
}

impl Github {
    /// The id of the token's person. An installation's token has none, and writes as a bot.
    async fn person(&self) -> Result<Option<u64>, Undelivered> {
        if self.token.expose().starts_with("ghs_") {
            return Ok(None);
        }
        let url = Url::parse(&format!("{}/user", self.api)).map_err(Undelivered::new)?;
        Ok(self.send(Method::GET, &url, None).await?.0["id"].as_u64())
    }

    /// Writes our comment that starts with `tag`, or a new one if there is none.
    pub async fn comment(&self, tag: &str, report: &Report) -> Result<(), Undelivered> {
        let (marker, Pull { number, commit, .. }) = (format!("<!-- remit {tag} -->"), &report.pull);
        let link = report.link.as_ref().map(|link| format!(" · [task]({link})")).unwrap_or_default();
        let body = json!({"body": format!("{marker}\n`{}` at {commit}{link}\n\n{}", report.name, report.text())});
        let comments = format!("/issues/{number}/comments");
        // Anyone can copy the marker. GitHub would let us edit their comment, and them rewrite it afterwards.
        let person = self.person().await?;
        let ours = |comment: &Value| {
            person.map_or(comment["user"]["type"] == "Bot", |id| comment["user"]["id"] == id)
                && comment["body"].as_str().is_some_and(|body| body.starts_with(&marker))
        };
        match self.find(self.url(&comments, &[])?, "", ours).await? {
            Some(found) => self.write(Method::PATCH, &format!("/issues/comments/{}", found["id"]), body).await,
            None => self.write(Method::POST, &comments, body).await,
        }
        .map(drop)
    }

    /// Brings the task's check run up to date. Only an App can.
    pub async fn check(&self, report: &Report) -> Result<(), Undelivered> {
        let (name, commit, task) = (report.check_name(), &report.pull.commit, report.task.to_string());
        let runs = self.url(&format!("/commits/{commit}/check-runs"), &[("check_name", &name), ("filter", "all")])?;
        let run = match self.find(runs, "/check_runs", |run| run["external_id"] == task).await? {
            Some(run) => run,
            None if report.superseded => return Ok(()),
            None => {
                let mut run = json!({"name": name, "head_sha": commit, "external_id": task, "status": "in_progress"});
                if let Some(link) = &report.link {
                    run["details_url"] = json!(link);
                }
                self.write(Method::POST, "/check-runs", run).await?
            }
        };
        if !report.status.has_ended() {
            return Ok(());
        }
        let (path, summary) = (format!("/check-runs/{}", run["id"]), report.text());
        let (conclusion, title, findings) = report.verdict();
        // GitHub appends annotations, so those that an earlier attempt left are not sent again.
        let sent = run["output"]["annotations_count"].as_u64().unwrap_or_default() as usize;
        let unsent = findings.get(sent..findings.len().min(MAX_FINDINGS)).unwrap_or_default();
        for annotations in unsent.chunks(FINDINGS_PER_REQUEST) {
            let output = json!({"title": title, "summary": summary, "annotations": annotations});
            self.write(Method::PATCH, &path, json!({"output": output})).await?;
        }
        let end =
            json!({"status": "completed", "conclusion": conclusion, "output": {"title": title, "summary": summary}});
        self.write(Method::PATCH, &path, end).await.map(drop)
    }

    /// A commit status, which is the nearest thing to a check that a token can write.
    pub async fn status(&self, report: &Report) -> Result<(), Undelivered> {
        if report.superseded {
            return Ok(());
        }
        let (conclusion, title, _) = report.verdict();
        let state = match conclusion {
            _ if !report.status.has_ended() => "pending",
            "success" | "neutral" => "success",
            "failure" if report.status == Status::Done => "failure",
            _ => "error",
        };
        let status =
            json!({"state": state, "context": report.check_name(), "description": title, "target_url": report.link});
        self.write(Method::POST, &format!("/statuses/{}", report.pull.commit), status).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn findings_are_read_as_models_write_them() {
        let result = "Fine at 10:30: really.\r\n- `src/a b.rs:3`: **Error**: off by one\r\n2. ./b.py:7-9: note: long\n\
            `/workspace/c.js:0:4: warning: unused`";
        let found: Vec<_> = findings(result)
            .iter()
            .map(|it| format!("{} {}-{} {}", it["path"], it["start_line"], it["end_line"], it["annotation_level"]))
            .collect();
        assert_eq!(found, [r#""src/a b.rs" 3-3 "failure""#, r#""b.py" 7-9 "notice""#, r#""c.js" 1-1 "warning""#]);
    }

    #[test]
    fn a_models_words_stay_words() {
        let shown = inert("@ann <img src=x> ![a](b) <![c](d) &#64;bob a < b");
        assert_eq!(shown.replace('\u{200b}', "_"), "@_ann <_img src=x> !_[a](b) <_!_[c](d) &_#64;bob a < b");
    }
}
