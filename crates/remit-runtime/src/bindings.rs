//! From what a revision needs to the connections that one task gets. All of it happens before any spend.

use std::collections::HashSet;

use remit_connect::{
    contains,
    github::{Access, repository_of},
    web_url,
};
use remit_core::{
    Code, Error, Result,
    agent::AgentConfig,
    connection::{Binding, Connection, ConnectionKind, MAX_BOUND_TOOLS, Owner, Requirement, Standing},
    grant::Grantable,
    id::{ConnectionId, MemberId, OrgId},
    input,
    secret::{Secret, basic},
    tool::{Runner, Tool},
};
use remit_store::Tx;

use crate::{
    Remit,
    credentials::{Credential, needs_authorization},
};

#[derive(Default)]
pub(crate) struct Bound {
    pub(crate) bindings: Vec<Binding>,
    pub(crate) tools: Vec<Tool>,
}

fn unmet(problem: String) -> Error {
    Error::invalid("connections", problem)
}

/// `member` is whoever sends the task, if a member does.
pub(crate) fn bind(tx: &mut Tx, agent: &AgentConfig, member: Option<MemberId>) -> Result<Bound> {
    let mut bound = Bound::default();
    for requirement in agent.connections.iter().filter(|_| agent.tools.connections) {
        check_granted(tx)?;
        let Connection { id, kind, url, format, member_id, trust_hints, .. } = find(tx, requirement, member)?;
        let (name, snapshot) = (&requirement.name, tx.connection_tools(id)?);
        if ![ConnectionKind::Mcp, ConnectionKind::Registry].contains(&kind) {
            return Err(unmet(format!("{name} is of kind {kind}, which goes in workspace.connection")));
        }
        let wanted = requirement.tools.as_deref();
        if let Some(missing) =
            wanted.unwrap_or_default().iter().find(|want| !snapshot.iter().any(|it| it.name == **want))
        {
            return Err(unmet(format!(
                "{name} has no tool {missing:?}; if it is new: remit connection refresh {name}"
            )));
        }
        let chosen = snapshot.iter().filter(|tool| wanted.is_none_or(|wanted| wanted.contains(&tool.name)));
        bound.tools.extend(chosen.map(|tool| tool.freeze(name, trust_hints).run_by(Runner::Connection)));
        bound.bindings.push(Binding { name: name.clone(), connection_id: id, kind, url, format, member_id });
    }
    input::at_most("connections", bound.tools.len(), MAX_BOUND_TOOLS, "tools; list the ones that the agent needs")?;
    let mut offered = HashSet::new();
    if let Some(tool) = bound.tools.iter().find(|tool| !offered.insert(tool.offered_name())) {
        return Err(unmet(format!("two tools would be offered as {}; leave one out", tool.offered_name())));
    }
    Ok(bound)
}

fn find(tx: &mut Tx, Requirement { name, owner, .. }: &Requirement, member: Option<MemberId>) -> Result<Connection> {
    let (scope, missing) = match (owner, member) {
        (Owner::Organization, _) => (None, "the organisation has no connection"),
        (Owner::User, Some(member)) => (Some(member), "you have no personal connection"),
        (Owner::User, None) => return Err(unmet(format!("{name} is personal, so only a member can send this task"))),
    };
    let connection = tx.connection_named(scope, name)?.ok_or_else(|| unmet(format!("{missing} {name:?}")))?;
    if connection.status == Standing::Active { Ok(connection) } else { Err(unmet(needs_authorization(name).message)) }
}

/// The connection that a workspace names: the organisation's, or else `member`'s own.
pub(crate) fn of_workspace(tx: &mut Tx, member: Option<MemberId>, name: &str) -> Result<Option<Connection>> {
    Ok(tx.connection_named(None, name)?.or(tx.connection_named(member, name)?))
}

pub(crate) fn check_granted(tx: &mut Tx) -> Result<()> {
    let withheld = tx.org()?.withheld.contains(&Grantable::Connections);
    if withheld { Err(Grantable::Connections.forbidden("connections")) } else { Ok(()) }
}

/// Words put to a task steer its calls, so a task with someone's personal connections listens to nobody else.
pub(crate) fn check_owner(owner: Option<MemberId>, member: Option<MemberId>) -> Result<()> {
    if owner.is_none() || owner == member {
        return Ok(());
    }
    let reason = "only the owner of a personal connection can use it or approve a call on it";
    Err(Error::new(Code::Forbidden, reason).with("reason", reason))
}

impl Remit {
    /// The organisation's connection of this name, or else `member`'s own, and its `Authorization` header for fetching
    /// `repository`. The credential goes to no repository outside the connection's URL.
    pub(crate) async fn git_authorization(
        &self,
        org: OrgId,
        member: Option<MemberId>,
        name: &str,
        repository: &str,
    ) -> Result<(ConnectionId, Secret)> {
        let unfit = |problem: String| Error::invalid("workspace.connection", problem);
        let wanted = name.to_owned();
        let find = move |tx: &mut Tx| of_workspace(tx, member, &wanted);
        let found =
            self.store.read(org, find).await?.ok_or_else(|| unfit(format!("there is no connection {name:?}")))?;
        let Credential { connection, token } = self.connection_credential(org, found.id, None).await?.usable()?;
        if ![ConnectionKind::Git, ConnectionKind::Github].contains(&connection.kind) {
            return Err(unfit(format!("{name} is of kind {}, and not git or github", connection.kind)));
        }
        let plain = |url: &str| web_url("workspace.url", url.trim_end_matches('/').trim_end_matches(".git"));
        let repository = plain(repository)?;
        if !contains(&plain(&connection.url)?, &repository) || repository.path().to_ascii_lowercase().contains("%2f") {
            return Err(unfit(format!("{name} is only for repositories under {}", connection.url)));
        }
        let token = match token {
            Some(token) => token,
            None => {
                let minted = self.github_token(org, found.id, repository_of(&repository)?, Access::Read).await;
                minted.map_err(|failure| unfit(failure.message))?.1
            }
        };
        Ok((found.id, basic(connection.username.as_deref().unwrap_or("x-access-token"), token.expose())))
    }
}
