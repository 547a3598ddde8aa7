//! Where a task's files come from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    digest::Digest,
    id::{TaskId, WorkspaceId},
    input,
};

crate::keywords! {
    #[derive(Default)]
    pub enum WorkspaceKind {
        #[default]
        Scratch = "scratch",
        LocalCopy = "local_copy",
        GitRepository = "git_repository",
        Upload = "upload",
    }
}

/// The bytes of one upload's archive.
pub const MAX_UPLOAD: usize = 256 << 20;

/// A folder that a client has sent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upload {
    /// The archive's SHA-256.
    pub id: Digest,
}

/// A workspace as a caller asks for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Workspace {
    pub kind: WorkspaceKind,
    /// For `local_copy`: the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For `local_copy`: ignored files to take as well, as patterns in the style of `.gitignore`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub include: Vec<String>,
    /// For `git_repository`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For `git_repository`: a branch, tag, full ref or commit. The default is the repository's own.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// For `git_repository`: the `git` connection whose credential fetches it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// For `upload`: the id that `POST /v1/uploads` gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub upload: Option<Digest>,
    /// Variables for every command. The agent and the spec show them, so they are no place for secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// A container image, on a back end that runs images.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// A shell command that runs in the sandbox before the first model call.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<String>,
}

impl Workspace {
    pub fn local_copy(path: impl Into<String>) -> Self {
        Self { kind: WorkspaceKind::LocalCopy, path: Some(path.into()), ..Self::default() }
    }

    /// Whether it decides what runs in the sandbox, where no policy judges it.
    pub fn runs_code(&self) -> bool {
        self.setup.is_some() || self.image.is_some() || !self.env.is_empty()
    }

    pub fn check(&self) -> Result<()> {
        use WorkspaceKind::{GitRepository, LocalCopy};
        let upload = self.upload.map(|id| id.to_string());
        let fields = [
            ("upload", upload.as_ref(), WorkspaceKind::Upload, true),
            ("path", self.path.as_ref(), LocalCopy, true),
            ("include", self.include.first(), LocalCopy, false),
            ("url", self.url.as_ref(), GitRepository, true),
            ("ref", self.reference.as_ref(), GitRepository, false),
            ("connection", self.connection.as_ref(), GitRepository, false),
            ("image", self.image.as_ref(), self.kind, false),
        ];
        for (name, value, kind, required) in fields {
            let field = format!("workspace.{name}");
            match value {
                Some(_) if kind != self.kind => return Err(Error::invalid(&field, format!("is only for {kind}"))),
                Some(value) if value.starts_with('-') && kind != LocalCopy => {
                    return Err(Error::invalid(&field, "must not start with a dash"));
                }
                Some(value) => input::line(&field, value, 4096)?,
                None if required && kind == self.kind => {
                    return Err(Error::invalid(&field, format!("is required for {kind}")));
                }
                None => {}
            }
        }
        let authority = self.url.as_deref().and_then(|url| url.split_once("://")?.1.split('/').next());
        if authority.is_some_and(|authority| authority.contains('@')) {
            return Err(Error::invalid("workspace.url", "must not hold a user or password; name a `connection`"));
        }
        input::at_most("workspace.include", self.include.len(), 100, "patterns")?;
        self.include.iter().try_for_each(|pattern| input::line("workspace.include", pattern, 4096))?;
        input::at_most("workspace.env", self.env.len(), 100, "variables")?;
        for (name, value) in &self.env {
            let plain = name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
            if !plain || name.len() > 200 || !name.starts_with(|c: char| !c.is_ascii_digit()) || value.contains('\0') {
                return Err(Error::invalid("workspace.env", format!("{name:?} is not a variable that a shell takes")));
            }
            input::at_most(&format!("workspace.env.{name}"), value.len(), 8192, "bytes")?;
        }
        self.setup.iter().try_for_each(|setup| input::text("workspace.setup", setup, 16_384))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWorkspace {
    pub name: String,
    /// What it holds at first, and the `env`, `image` and `setup` of its tasks.
    #[serde(default)]
    pub source: Workspace,
}

impl NewWorkspace {
    pub fn check(&self) -> Result<()> {
        input::name("name", &self.name)?;
        if ["auto", "none"].contains(&&*self.name.to_lowercase()) || self.name.parse::<WorkspaceId>().is_ok() {
            return Err(Error::invalid("name", "must not be auto or none, or look like an id"));
        }
        self.source.check()
    }
}

/// Files that persist between tasks, of which one runs at a time.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NamedWorkspace {
    pub id: WorkspaceId,
    pub name: String,
    pub source: WorkspaceSpec,
    /// The task that has it until it ends. Others stay queued.
    pub held_by: Option<TaskId>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

/// A workspace as a spec freezes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WorkspaceSpec {
    #[serde(flatten)]
    pub source: Workspace,
    /// The digest of the source's files when the task was created, the same on any machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Digest>,
    /// Names the stored copy of those files and of their git history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Digest>,
    /// The commit that was fetched, or that a local copy had checked out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// How many files and links were taken.
    #[serde(default)]
    pub files: u64,
    /// The first of what was not taken. A folder stands for all that it holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<LeftOut>,
    #[serde(default)]
    pub left_out_count: u64,
    /// The named workspace whose files the task starts from and leaves behind. The source only fills it at first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Exposed::is_empty")]
    pub exposed: Exposed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct LeftOut {
    pub path: String,
    pub reason: Omission,
}

crate::keywords! {
    pub enum Omission {
        Ignored = "ignored",
        /// A pipe, socket or device.
        Special = "special_file",
        DataFolder = "data_folder",
        /// The `.git` of a submodule or nested repository. Its files are taken.
        NestedGit = "nested_git",
        Unreadable = "unreadable",
        TooDeep = "too_deep",
        TooLarge = "too_large",
    }
}

/// What a sandbox is shown of its host, beside the system.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exposed {
    pub folders: Vec<Exposure>,
    /// Toolchains' settings without their credentials, by path in the sandbox.
    pub files: BTreeMap<String, String>,
    /// Variables by which the toolchains find their folders.
    pub env: BTreeMap<String, String>,
    /// Folders put ahead of the system's on `PATH`.
    pub path: Vec<String>,
    /// Paths that lead to the workspace, for a virtual environment that holds the original folder's path.
    pub aliases: Vec<String>,
}

impl Exposed {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Exposure {
    /// On the host.
    pub path: String,
    /// In the sandbox.
    pub at: String,
    pub access: Access,
    /// Credential files in it, which are covered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden: Vec<String>,
}

crate::keywords! {
    pub enum Access { ReadOnly = "read_only", CopyOnWrite = "copy_on_write" }
}
