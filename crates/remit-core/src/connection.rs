//! A connection: an outside service, and a credential for it that no agent ever holds.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    github::App,
    id::{ConnectionId, MemberId},
    input,
    label::{Author, Label},
    mcp::{McpTool, check_server_name},
    secret::Secret,
};

const MAX_REQUIREMENTS: usize = 32;
/// MCP tools in one task. Each is in every prompt.
pub const MAX_BOUND_TOOLS: usize = 256;

crate::keywords! {
    pub enum ConnectionKind {
        Mcp = "mcp",
        Git = "git",
        Registry = "registry",
        Github = "github",
    }
}

crate::keywords! {
    #[derive(Default)]
    pub enum Owner {
        #[default]
        Organization = "organization",
        /// The member who makes the connection, or who sends the task.
        User = "user",
    }
}

crate::keywords! {
    /// The kind of package that a registry serves.
    pub enum Format {
        Pypi = "pypi",
        Npm = "npm",
        Cargo = "cargo",
    }
}

crate::keywords! {
    /// What a connection signs in with.
    pub enum Auth {
        None = "none",
        Token = "token",
        Oauth = "oauth",
        /// As a GitHub App.
        App = "app",
    }
}

crate::keywords! {
    pub enum Standing {
        Active = "active",
        NeedsAuthorization = "needs_authorization",
        Revoked = "revoked",
    }
}

crate::keywords! {
    #[derive(Default)]
    pub enum GrantType {
        /// A person agrees in a browser.
        #[default]
        AuthorizationCode = "authorization_code",
        ClientCredentials = "client_credentials",
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewConnection {
    pub name: String,
    pub kind: ConnectionKind,
    /// The MCP endpoint, the registry's index, or what the URLs of git repositories start with.
    pub url: Option<String>,
    pub token: Option<Secret>,
    #[serde(default)]
    pub owner: Owner,
    /// For `git` and `registry`: the token is this user's password.
    pub username: Option<String>,
    /// For `registry`: which package manager to point at it.
    pub format: Option<Format>,
    /// For `mcp`: believe the server when it says that a tool only reads.
    #[serde(default)]
    pub trust_hints: bool,
    /// For `mcp`. A server that refuses a connection without a token gets OAuth even if this is left out.
    pub oauth: Option<OauthSettings>,
    /// For `github`, in place of a token.
    pub app: Option<App>,
    /// For `github`: verifies its events.
    pub webhook_secret: Option<Secret>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OauthSettings {
    /// A client registered beforehand, or the URL of a client metadata document. Without one, Remit registers itself.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    /// Beside those that the server asks for.
    pub scopes: Vec<String>,
    pub grant_type: GrantType,
    /// Where the browser is sent afterwards. By default, a loopback address at which `remit connection` listens.
    pub redirect_url: Option<String>,
}

impl NewConnection {
    pub fn check(&self) -> Result<()> {
        use ConnectionKind::{Git, Github, Mcp, Registry};
        check_server_name("name", &self.name)?;
        if self.name.parse::<ConnectionId>().is_ok() {
            return Err(Error::invalid("name", "must not look like an id"));
        }
        for (field, given, kinds) in [
            ("username", self.username.is_some(), &[Git, Registry][..]),
            ("format", self.format.is_some(), &[Registry]),
            ("trust_hints", self.trust_hints, &[Mcp]),
            ("oauth", self.oauth.is_some(), &[Mcp]),
            ("app", self.app.is_some(), &[Github]),
            ("webhook_secret", self.webhook_secret.is_some(), &[Github]),
        ] {
            if given && !kinds.contains(&self.kind) {
                return Err(Error::invalid(field, format!("means nothing for a connection of kind {}", self.kind)));
            }
        }
        if self.webhook_secret.is_some() && self.owner == Owner::User {
            return Err(personal_webhook());
        }
        match &self.token {
            Some(_) if self.oauth.is_some() => return Err(Error::invalid("token", "give it or `oauth`, and not both")),
            Some(_) if self.app.is_some() => return Err(Error::invalid("token", "give it or `app`, and not both")),
            None if self.app.is_some() => {}
            Some(token) => token.check("token")?,
            None if self.username.is_some() || ![Mcp, Registry].contains(&self.kind) => {
                return Err(Error::invalid("token", "is required"));
            }
            None => {}
        }
        if self.username.as_ref().is_some_and(|name| name.contains(':')) {
            return Err(Error::invalid("username", "must not hold a colon"));
        }
        self.username.iter().try_for_each(|name| input::line("username", name, 255))?;
        self.oauth.iter().try_for_each(OauthSettings::check)
    }
}

pub fn personal_webhook() -> Error {
    Error::invalid("webhook_secret", "means nothing for a personal connection, since triggers use the organisation's")
}

impl OauthSettings {
    fn check(&self) -> Result<()> {
        if self.client_id.is_none() && self.client_secret.is_some() {
            return Err(Error::invalid("oauth.client_id", "is required with a secret"));
        }
        if self.grant_type == GrantType::ClientCredentials && self.redirect_url.is_some() {
            return Err(Error::invalid("oauth.redirect_url", "means nothing for client_credentials"));
        }
        self.client_id.iter().try_for_each(|id| input::line("oauth.client_id", id, 2048))?;
        self.client_secret.iter().try_for_each(|secret| secret.check("oauth.client_secret"))?;
        input::at_most("oauth.scopes", self.scopes.len(), 64, "scopes")?;
        self.scopes.iter().try_for_each(|scope| input::line("oauth.scopes", scope, 255))
    }
}

/// Never holds a secret.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Connection {
    pub id: ConnectionId,
    pub name: String,
    pub kind: ConnectionKind,
    pub url: String,
    pub owner: Owner,
    /// Whose it is, if it is personal.
    pub member_id: Option<MemberId>,
    pub username: Option<String>,
    pub format: Option<Format>,
    pub trust_hints: bool,
    pub auth: Auth,
    pub status: Standing,
    /// The snapshot that new tasks freeze their tools from. Lists leave it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<McpTool>>,
    /// The page at which a person agrees. Only the reply that starts an authorization has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authorization_url: Option<String>,
    pub created_by: Author,
    pub revoked_by: Option<Author>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub tools_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCredential {
    /// Unfinished tasks use it from their next call.
    pub token: Secret,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Authorize {
    /// By default, the one that was used before.
    pub redirect_url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Callback {
    /// The whole address that the browser was sent back to.
    pub url: Secret,
}

/// What a revision needs. It never says whose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub name: String,
    /// By the server's own names. Without it, all that the snapshot holds.
    pub tools: Option<Vec<String>>,
    #[serde(default)]
    pub owner: Owner,
}

pub fn check_requirements(requirements: &[Requirement]) -> Result<()> {
    input::at_most("connections", requirements.len(), MAX_REQUIREMENTS, "connections")?;
    for (at, Requirement { name, tools, .. }) in requirements.iter().enumerate() {
        check_server_name("connections.name", name)?;
        if requirements[..at].iter().any(|earlier| earlier.name.eq_ignore_ascii_case(name)) {
            return Err(Error::invalid("connections", format!("names {name:?} twice")));
        }
        let Some(tools) = tools else { continue };
        if tools.is_empty() {
            return Err(Error::invalid("connections.tools", "is empty; leave it out to have every tool"));
        }
        input::at_most("connections.tools", tools.len(), MAX_BOUND_TOOLS, "tools")?;
        tools.iter().try_for_each(|tool| input::line("connections.tools", tool, 128))?;
    }
    Ok(())
}

/// A requirement as one task has it resolved. The connection's standing and credential are read at each use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Binding {
    pub name: String,
    pub connection_id: ConnectionId,
    pub kind: ConnectionKind,
    pub url: String,
    pub format: Option<Format>,
    /// Whose it is, if it is personal.
    pub member_id: Option<MemberId>,
}

impl Binding {
    pub fn label(&self) -> Label {
        Label::configured(&self.name)
    }
}
