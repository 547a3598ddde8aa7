//! Who is asking. A caller comes only from a token, and gives up its organisation only for a right that it has.

use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    id::{MemberId, OrgId, TaskId, TokenId, TriggerId},
    identity::{Right, Role},
    label::Author,
    task::Source,
};
use remit_store::{Credential, Holder, Tx, random};

use crate::Remit;

/// Someone on the `/v1` plane.
#[derive(Clone, Debug)]
pub struct Caller {
    org: OrgId,
    role: Role,
    /// Set for a trigger's token, which has no right at all.
    trigger: Option<TriggerId>,
    pub(crate) token: TokenId,
    /// None for a service.
    pub(crate) member: Option<MemberId>,
    pub(crate) author: Author,
    /// The latest that a token which it makes may expire.
    pub(crate) mints_until: Option<Timestamp>,
}

/// Whose content a caller may read. A task with a member's personal connections can repeat what only that member was
/// shown, so its content is theirs and the admins'. Its ledger is everyone's.
#[derive(Clone, Copy)]
pub(crate) struct Reader {
    member: Option<MemberId>,
    is_admin: bool,
}

impl Reader {
    pub(crate) fn sees(self, tx: &mut Tx, task: TaskId) -> Result<bool> {
        Ok(self.is_admin || self.may_read(tx.task(task)?.personal_to))
    }

    pub(crate) fn may_read(self, personal_to: Option<MemberId>) -> bool {
        self.is_admin || personal_to.is_none() || personal_to == self.member
    }

    pub(crate) fn check(self, tx: &mut Tx, task: TaskId) -> Result<()> {
        let reason = "this task has a member's personal connections, so only they and admins may read its content";
        if self.sees(tx, task)? { Ok(()) } else { Err(forbidden(reason)) }
    }
}

/// Someone on the admin plane.
#[derive(Clone, Debug)]
pub struct Operator {
    pub(crate) author: Author,
}

impl Caller {
    pub(crate) fn of(Credential { org, token, member }: Credential) -> Self {
        let role = member.as_ref().map_or(token.role, |member| member.role.lesser(token.role));
        // No member's name has a colon, so a service cannot sign as a person.
        let author = Author(member.map_or_else(|| format!("service:{}", token.name), |member| member.name));
        Self {
            org: org.id,
            role,
            trigger: if let Holder::Trigger(trigger) = token.holder { Some(trigger) } else { None },
            token: token.id,
            member: token.holder.member(),
            author,
            mints_until: token.mints_until,
        }
    }

    pub fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn reader(&self) -> Reader {
        Reader { member: self.member, is_admin: self.trigger.is_none() && self.role.has(Right::Manage) }
    }

    /// Fails once its token has ended or its member has been demoted, for whatever outlasts a request.
    pub(crate) fn check_standing(&self, tx: &mut Tx) -> Result<()> {
        let live = tx.token(self.token)?.is_some_and(|token| token.ends_at() > tx.now);
        let member = self.member.map(|id| tx.member(id)).transpose()?;
        let has_role = member.is_none_or(|member| member.is_some_and(|member| member.role.covers(self.role)));
        if live && has_role { Ok(()) } else { Err(unauthorized()) }
    }

    pub(crate) fn may(&self, right: Right) -> Result<OrgId> {
        if self.trigger.is_some() {
            Err(forbidden("a trigger's token may only invoke that trigger and read the tasks that it made"))
        } else if self.role.has(right) {
            Ok(self.org)
        } else {
            Err(forbidden(format!("the role {} may not {right}", self.role)))
        }
    }

    /// Also lets a trigger's token in, and says which trigger it is held to.
    pub(crate) fn may_or_trigger(&self, right: Right) -> Result<(OrgId, Option<TriggerId>)> {
        Ok((if self.trigger.is_some() { self.org } else { self.may(right)? }, self.trigger))
    }

    /// Nobody gives, changes or takes away a role above their own.
    pub(crate) fn may_touch(&self, role: Role) -> Result<()> {
        if self.role.covers(role) {
            return Ok(());
        }
        Err(forbidden(format!("the role {} may not give or take away the role {role}", self.role)))
    }
}

impl Remit {
    pub async fn caller(&self, token: &str) -> Result<Caller> {
        let credential = self.credential(token).await?;
        match credential.token.holder {
            Holder::Member(_) | Holder::Service | Holder::Trigger(_) => {
                self.allowances.spend(&credential.org).map(|()| Caller::of(credential))
            }
            _ => Err(unauthorized()),
        }
    }

    /// The caller as one who may read a task's content.
    pub(crate) async fn reader_of(&self, caller: &Caller, task: TaskId) -> Result<Caller> {
        let (watcher, reader) = (self.watcher_of(caller, task).await?, caller.reader());
        self.store.read(watcher.may(Right::Read)?, move |tx| reader.check(tx, task)).await.map(|()| watcher)
    }

    /// The caller as one who may follow a task. A trigger's token becomes one only for a task that the trigger made.
    pub(crate) async fn watcher_of(&self, caller: &Caller, task: TaskId) -> Result<Caller> {
        if let Some(trigger) = caller.trigger {
            let made = move |tx: &mut Tx| {
                let root = tx.root_of(task)?;
                // A clock's task can repeat the agent's shared memory, which holds what members asked and were told.
                Ok(root.source != Source::Schedule && root.fired.as_ref().is_some_and(|by| by.trigger == trigger))
            };
            if !self.store.read(caller.org, made).await? {
                return Err(Error::not_found("task", task));
            }
        }
        Ok(Caller { trigger: None, ..caller.clone() })
    }

    pub async fn operator(&self, token: &str) -> Result<Operator> {
        let token = self.credential(token).await?.token;
        if token.holder == Holder::Operator { Ok(Operator { author: Author(token.name) }) } else { Err(unauthorized()) }
    }

    /// A token of any plane that has not ended, and whose member, if it has one, has not been removed.
    pub(crate) async fn credential(&self, token: &str) -> Result<Credential> {
        let hash = Digest::sha256(token);
        let found = self.store.survey(move |survey| survey.token(hash)).await?.ok_or_else(unauthorized)?;
        let orphaned = found.token.holder.member().is_some() && found.member.is_none();
        if orphaned || found.token.ends_at() <= Timestamp::now() {
            let how = if orphaned || found.token.revoked_at.is_some() { "was revoked" } else { "has expired" };
            return Err(Error::new(Code::Unauthorized, format!("this token {how}")));
        }
        Ok(found)
    }
}

pub(crate) fn new_secret() -> String {
    format!("remit_{}", hex::encode(random::<32>()))
}

pub(crate) fn forbidden(reason: impl Into<String>) -> Error {
    let reason = reason.into();
    Error::new(Code::Forbidden, &reason).with("reason", reason)
}

pub(crate) fn unauthorized() -> Error {
    Error::new(Code::Unauthorized, "send a valid token for this plane as `Authorization: Bearer TOKEN`")
}
