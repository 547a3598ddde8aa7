//! GitHub's webhooks.

use hmac::Mac;
use remit_core::{
    Error, Result,
    github::{Pull, PullAction, PullRequests, is_repository},
    id::ConnectionId,
    input,
    secret::Secret,
    transcript::clip,
};
use reqwest::header::HeaderMap;
use serde_json::{Map, Value, json};

use super::Github;
use crate::webhook::{Undelivered, header, mac};

const MAX_DIFF: usize = 256 << 10;
/// The most files that GitHub lists in a comparison.
const FILES_LISTED: usize = 300;

pub fn is_signed(secret: &Secret, headers: &HeaderMap, body: &[u8]) -> bool {
    let offered = header(headers, "x-hub-signature-256").and_then(|it| hex::decode(it.strip_prefix("sha256=")?).ok());
    offered.is_some_and(|offered| mac(secret.expose().as_bytes()).chain_update(body).verify_slice(&offered).is_ok())
}

pub struct PullEvent {
    pub pull: Pull,
    pub is_fork: bool,
    action: PullAction,
    base_commit: String,
    payload: Value,
}

impl PullEvent {
    /// None for an event that no trigger can ask for.
    pub fn read(connection: ConnectionId, headers: &HeaderMap, body: &[u8]) -> Result<Option<Self>> {
        if header(headers, "x-github-event") != Some("pull_request") {
            return Ok(None);
        }
        // A repository's webhook sends a form unless it is told to send JSON.
        let form = body.starts_with(b"payload=").then(|| url::form_urlencoded::parse(body).next()).flatten();
        let payload: Value = input::from_json(form.as_ref().map_or(body, |(_, json)| json.as_bytes()))?;
        let Some(action) = payload["action"].as_str().and_then(|action| action.parse().ok()) else { return Ok(None) };
        let request = &payload["pull_request"];
        let odd = |path: &str| {
            Error::invalid(&format!("pull_request{}", path.replace('/', ".")), "is not as GitHub sends it")
        };
        let field = |path: &str, valid: fn(&str) -> bool| {
            request
                .pointer(path)
                .and_then(Value::as_str)
                .filter(|it| valid(it))
                .map(str::to_owned)
                .ok_or_else(|| odd(path))
        };
        let is_commit = |text: &str| text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let pull = Pull {
            connection,
            repository: field("/base/repo/full_name", is_repository)?,
            number: request["number"].as_u64().ok_or_else(|| odd("/number"))?,
            commit: field("/head/sha", is_commit)?,
            branch: field("/head/ref", |branch| branch.len() <= 1024)?,
            updated_at: field("/updated_at", |_| true)?.parse().map_err(|_| odd("/updated_at"))?,
        };
        // The `fork` flag is also true within a fork, and a fork that was deleted has no repository at all.
        let head = request["head"]["repo"]["id"].as_u64();
        let is_fork = head.is_none() || head != request["base"]["repo"]["id"].as_u64();
        Ok(Some(Self { pull, is_fork, action, base_commit: field("/base/sha", is_commit)?, payload }))
    }

    pub fn is_for(&self, wanted: &PullRequests) -> bool {
        let request = &self.payload["pull_request"];
        wanted.covers(&self.pull.repository)
            && wanted.actions.contains(&self.action)
            && (request["state"] == "open" || self.action == PullAction::Closed)
            && (wanted.drafts || request["draft"] != true)
            && (wanted.forks || !self.is_fork)
    }

    /// The values of its slots.
    pub fn context(&self, diff: Option<String>) -> Map<String, Value> {
        let request = &self.payload["pull_request"];
        let slots = [
            ("action", json!(self.action)),
            ("repository", json!(self.pull.repository)),
            ("number", json!(self.pull.number)),
            ("title", request["title"].clone()),
            ("body", request["body"].clone()),
            ("author", request["user"]["login"].clone()),
            ("url", request["html_url"].clone()),
            ("commit", json!(self.pull.commit)),
            ("base", request["base"]["ref"].clone()),
            ("diff", json!(diff)),
            ("event", self.payload.clone()),
        ];
        slots.into_iter().map(|(slot, value)| (slot.to_owned(), value)).collect()
    }

    /// What the pull request changes, at this very commit. It says so where it is not whole.
    pub async fn diff(&self, github: &Github) -> Result<String, Undelivered> {
        let path = format!("/compare/{}...{}", self.base_commit, self.pull.commit);
        let compared = github.get(&path, &[("per_page", "1")]).await?;
        let files = compared["files"].as_array().map_or(&[][..], Vec::as_slice);
        let mut diff = String::new();
        for file in files {
            let patch = file["patch"].as_str().filter(|patch| diff.len() + patch.len() <= MAX_DIFF);
            let [status, name] = ["status", "filename"].map(|field| file[field].as_str().unwrap_or_default());
            diff +=
                &format!("=== {} ({status})\n{}\n", clip(name, 1024), patch.unwrap_or("[not shown: read the file]"));
        }
        if files.len() >= FILES_LISTED {
            diff += "[More files may have changed than GitHub lists.]\n";
        }
        Ok(diff)
    }
}
