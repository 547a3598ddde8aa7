//! GitHub: what a connection and a trigger set, and what a task remembers of its pull request.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Error, Result, id::ConnectionId, input, schedule::yes, secret::Secret, task::metadata_text};

/// The slots that a pull request fills.
pub const SLOTS: [&str; 10] = ["action", "number", "title", "body", "author", "url", "commit", "base", "diff", "event"];

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct App {
    /// The App's id or client id.
    #[serde(deserialize_with = "number_or_text")]
    pub id: String,
    /// In PEM, as GitHub hands it out.
    pub private_key: Secret,
}

fn number_or_text<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Value::deserialize(from).map(|id| metadata_text(&id))
}

/// What a `github` connection may have beside a token.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GithubSecrets {
    pub app: Option<App>,
    pub webhook_secret: Option<Secret>,
}

crate::keywords! {
    pub enum PullAction {
        Opened = "opened",
        Reopened = "reopened",
        Synchronize = "synchronize",
        ReadyForReview = "ready_for_review",
        ReviewRequested = "review_requested",
        Labeled = "labeled",
        Edited = "edited",
        Closed = "closed",
    }
}

/// The pull request events that fire a trigger, and what is sent back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PullRequests {
    /// The organisation's `github` connection.
    pub connection: String,
    /// Each is `owner/name` or `owner/*`.
    pub repositories: Vec<String>,
    #[serde(default = "new_code")]
    pub actions: Vec<PullAction>,
    #[serde(default)]
    pub drafts: bool,
    /// Their tasks run in the read-only trust tier.
    #[serde(default = "yes")]
    pub forks: bool,
    #[serde(default = "yes")]
    pub comment: bool,
    #[serde(default = "yes")]
    pub check: bool,
}

fn new_code() -> Vec<PullAction> {
    vec![PullAction::Opened, PullAction::Reopened, PullAction::Synchronize, PullAction::ReadyForReview]
}

/// Whether `text` is `owner/name`, and so is safe in a URL's path.
pub fn is_repository(text: &str) -> bool {
    let plain = |part: &str| {
        let odd = |c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c);
        part.len() <= 100 && !part.contains(odd) && !part.trim_matches('.').is_empty()
    };
    text.split_once('/').is_some_and(|(owner, name)| plain(owner) && plain(name))
}

impl PullRequests {
    pub(crate) fn check(&self) -> Result<()> {
        input::name("github.connection", &self.connection)?;
        input::in_range("github.repositories", self.repositories.len(), 1..=1000)?;
        input::in_range("github.actions", self.actions.len(), 1..=PullAction::ALL.len())?;
        let valid = |pattern: &&String| match pattern.strip_suffix("/*") {
            Some(owner) => is_repository(&format!("{owner}/any")),
            None => is_repository(pattern),
        };
        let wrong = self.repositories.iter().find(|pattern| !valid(pattern));
        wrong.map_or(Ok(()), |it| {
            Err(Error::invalid("github.repositories", format!("{it:?} is not owner/name or owner/*")))
        })
    }

    pub fn covers(&self, repository: &str) -> bool {
        let owners = format!("{}/*", repository.split('/').next().unwrap_or_default());
        self.repositories.iter().any(|it| it.eq_ignore_ascii_case(repository) || it.eq_ignore_ascii_case(&owners))
    }
}

/// A pull request, as it stood at one event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pull {
    pub connection: ConnectionId,
    /// The one that it asks to change.
    pub repository: String,
    pub number: u64,
    pub commit: String,
    pub branch: String,
    pub updated_at: Timestamp,
}
