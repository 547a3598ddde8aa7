//! Where a task's files come from.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A workspace as a caller asks for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case", deny_unknown_fields)]
pub enum Workspace {
    #[default]
    Scratch,
    LocalCopy {
        path: String,
    },
}

/// A workspace as a spec freezes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkspaceSpec {
    #[serde(flatten)]
    pub source: Workspace,
}
