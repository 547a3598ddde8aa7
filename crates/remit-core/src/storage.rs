//! The files that an agent keeps from one task to the next.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    digest::Digest,
    id::{CallId, TaskId},
};

/// So that any of them can be delivered.
pub const MAX_BYTES: u64 = crate::deliverable::MAX_BYTES;
pub const MAX_KEY: usize = 255;
pub const MAX_FILES: u64 = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredFile {
    pub key: String,
    pub bytes: u64,
    pub sha256: Digest,
    /// The task that wrote it. Erasing that task erases the file.
    pub task_id: TaskId,
    pub tool_call_id: CallId,
    #[schema(value_type = String, format = DateTime)]
    pub stored_at: Timestamp,
}
