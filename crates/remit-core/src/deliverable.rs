//! The output of work, with a manifest.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    digest::Digest,
    id::{AgentId, DeliverableId, TaskId},
};

pub const MAX_PER_TASK: u32 = 20;
pub const MAX_BYTES: u64 = 25 << 20;

crate::keywords! {
    pub enum DeliverableKind {
        Report = "report",
        Doc = "doc",
        Code = "code",
        Dataset = "dataset",
        Image = "image",
        Video = "video",
        Pr = "pr",
        Deploy = "deploy",
        Other = "other",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Deliverable {
    pub id: DeliverableId,
    pub agent_id: AgentId,
    pub task_id: TaskId,
    pub kind: DeliverableKind,
    pub title: String,
    #[serde(rename = "final")]
    pub is_final: bool,
    /// This and the next two are null when there is no artifact.
    pub file_name: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<Digest>,
    pub no_artifact_reason: Option<String>,
    pub harness_sha256: Digest,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delivered {
    pub deliverable: Deliverable,
    /// The artifact, if it is text of up to 1 MiB.
    pub content: Option<String>,
    /// Minted on each read. It needs no credential, and expires in an hour.
    pub download_url: Option<String>,
}
