//! Deliveries: how those outside learn that a task has ended or needs a person.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Error, Result,
    id::{AgentId, DeliveryId, TaskId, TriggerId},
    input,
};

const MAX_RECEIVERS: usize = 8;
/// Seconds from each failed attempt to the next. They add up to more than a day.
const RETRIES: [i64; 10] = [2, 10, 60, 300, 1800, 3600, 7200, 14_400, 28_800, 36_000];

crate::keywords! {
    pub enum Occasion {
        TaskEnded = "task_ended",
        ApprovalRequested = "approval_requested",
        QuestionAsked = "question_asked",
        BudgetAlert = "budget_alert",
        Braked = "braked",
    }
}

crate::keywords! {
    #[derive(Default)]
    pub enum BodyFormat {
        #[default]
        Webhook = "webhook",
        Slack = "slack",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    pub url: String,
    #[serde(default)]
    pub format: BodyFormat,
    #[serde(default = "every_occasion")]
    pub events: Vec<Occasion>,
}

fn every_occasion() -> Vec<Occasion> {
    Occasion::ALL.to_vec()
}

/// One receiver, or a list of them.
#[derive(Clone, Debug, Default, PartialEq, ToSchema)]
#[schema(value_type = Option<OneOrMore>)]
pub struct Receivers(pub Vec<Receiver>);

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum OneOrMore {
    One(Receiver),
    More(Vec<Receiver>),
}

impl Serialize for Receivers {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match &self.0[..] {
            [] => to.serialize_none(),
            [one] => OneOrMore::One(one.clone()).serialize(to),
            more => OneOrMore::More(more.to_vec()).serialize(to),
        }
    }
}

impl<'de> Deserialize<'de> for Receivers {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // An untagged enum would hide what is wrong.
        let receivers = match Value::deserialize(from)? {
            Value::Null => Ok(Vec::new()),
            list @ Value::Array(_) => input::read(list),
            one => input::read(one).map(|one| vec![one]),
        };
        receivers.map(Self).map_err(D::Error::custom)
    }
}

impl Receivers {
    pub(crate) fn check(&self) -> Result<()> {
        input::at_most("deliver_to", self.0.len(), MAX_RECEIVERS, "receivers")?;
        for (at, receiver) in self.0.iter().enumerate() {
            if receiver.events.is_empty() {
                return Err(Error::invalid("deliver_to.events", "is empty; leave it out to have every event"));
            }
            input::at_most("deliver_to.events", receiver.events.len(), 64, "events")?;
            if self.0[..at].iter().any(|earlier| earlier.url == receiver.url) {
                return Err(Error::invalid("deliver_to.url", "is listed twice"));
            }
        }
        Ok(())
    }
}

/// How long to wait after this many failures in a row. None after the last.
pub fn retry_after(failures: u32) -> Option<SignedDuration> {
    RETRIES.get(failures.checked_sub(1)? as usize).copied().map(SignedDuration::from_secs)
}

crate::keywords! {
    pub enum DeliveryStatus {
        Pending = "pending",
        Delivered = "delivered",
        Failed = "failed",
        /// Its receiver was taken away, or a later task reports in its place.
        Cancelled = "cancelled",
    }
}

crate::keywords! {
    pub enum Channel {
        Webhook = "webhook",
        Slack = "slack",
        GithubComment = "github_comment",
        GithubCheck = "github_check",
    }
}

impl Channel {
    pub fn is_github(self) -> bool {
        matches!(self, Self::GithubComment | Self::GithubCheck)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// Also the `webhook-id` of each attempt.
    pub id: DeliveryId,
    pub agent_id: AgentId,
    /// Null where the agent's own `deliver_to` asked for it.
    pub trigger_id: Option<TriggerId>,
    pub task_id: TaskId,
    /// Null for a check that says that the task is under way.
    pub event: Option<Occasion>,
    pub channel: Channel,
    /// A pull request, or a URL's origin. The rest of a URL may be secret.
    pub receiver: String,
    pub status: DeliveryStatus,
    /// The latest 50, oldest first.
    pub attempts: Vec<DeliveryAttempt>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub next_attempt_at: Option<Timestamp>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct DeliveryAttempt {
    #[schema(value_type = String, format = DateTime)]
    pub at: Timestamp,
    pub duration_ms: u64,
    /// The receiver's HTTP status, if it answered.
    pub status: Option<u16>,
    pub error: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_retry_is_within_ten_seconds_and_the_last_after_a_day() {
        let waits: Vec<_> = (1..).map_while(retry_after).map(|wait| wait.as_secs()).collect();
        assert!(waits[0] < 10 && waits.is_sorted() && waits.iter().sum::<i64>() > 86_400);
    }
}
