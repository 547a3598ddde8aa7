//! Members, their roles, and the audit trail.

use remit_core::{
    Error, Result,
    identity::{AuditEntry, Identity, Member, MemberChange, NewMember, Right, Role},
    input,
    label::Author,
    page::{Page, Paging},
};
use remit_store::{Holder, MemberRow, Quota, Tx, mint};
use serde_json::json;

use super::tokens;
use crate::{Caller, Remit, caller::new_secret};

const FIRST_MEMBER: &str = "owner";
/// The record names these as authors.
const RESERVED: [&str; 2] = ["remit", "operator"];

impl Remit {
    pub async fn identity(&self, caller: &Caller) -> Result<Identity> {
        let (org_id, org) = self.read(caller, |tx| Ok((tx.org_id, tx.org()?.name.clone()))).await?;
        let name = caller.author.clone();
        Ok(Identity { org_id, org, name, role: caller.role(), member_id: caller.member, token_id: caller.token })
    }

    pub async fn add_member(&self, caller: &Caller, new: NewMember) -> Result<Member> {
        caller.may(Right::Manage)?;
        let role = new.role.unwrap_or(Role::Member);
        caller.may_touch(role)?;
        check_name(&new.name)?;
        let email = new.email.as_deref().map(read_email).transpose()?;
        let (by, signs_on) = (caller.clone(), self.config.oidc.is_some() && email.is_some());
        let add = move |tx: &mut Tx| {
            let member = add(tx, &by.author, &new.name, role, email)?;
            if signs_on {
                return Ok(view(member));
            }
            let secret = new_secret();
            let token = tokens::draft(tx, &by.author, "first", Holder::Member(member.id), by.role(), by.mints_until);
            tokens::add(tx, &token, &secret)?;
            Ok(Member { token: Some(secret), ..view(member) })
        };
        self.write(caller, Right::Manage, add).await
    }

    pub async fn members(&self, caller: &Caller, paging: Paging) -> Result<Page<Member>> {
        self.read(caller, move |tx| tx.members(&paging)?.try_map(|row| Ok(view(row)))).await
    }

    pub async fn member(&self, caller: &Caller, id_or_name: String) -> Result<Member> {
        self.read(caller, move |tx| find(tx, &id_or_name).map(view)).await
    }

    pub async fn change_member(&self, caller: &Caller, id_or_name: String, change: MemberChange) -> Result<Member> {
        let by = caller.clone();
        let update = move |tx: &mut Tx| {
            let mut member = find(tx, &id_or_name)?;
            by.may_touch(member.role).and(by.may_touch(change.role))?;
            if member.role != change.role {
                keep_an_owner(tx, &member)?;
                let details = json!({"from": member.role, "to": change.role});
                tx.audit_with(&by.author, "member.role_changed", &member.name, details)?;
                member.role = change.role;
                tx.save_member(&member)?;
            }
            Ok(view(member))
        };
        self.write(caller, Right::Manage, update).await
    }

    pub async fn remove_member(&self, caller: &Caller, id_or_name: String) -> Result<Member> {
        let by = caller.clone();
        let remove = move |tx: &mut Tx| {
            let member = find(tx, &id_or_name)?;
            by.may_touch(member.role)?;
            keep_an_owner(tx, &member)?;
            tokens::revoke_all(tx, Holder::Member(member.id))?;
            tokens::sign_out_everywhere(tx, member.id)?;
            super::connections::revoke_personal(tx, member.id, &by.author)?;
            tx.remove_member(member.id)?;
            tx.audit_with(&by.author, "member.removed", &member.name, json!({"id": member.id}))?;
            Ok(view(member))
        };
        self.write(caller, Right::Manage, remove).await
    }

    pub async fn audit_trail(&self, caller: &Caller, paging: Paging) -> Result<Page<AuditEntry>> {
        self.store.read(caller.may(Right::Manage)?, move |tx| tx.audit_trail(&paging)).await
    }
}

/// Gives the organisation's oldest owner, who is made if it has none, a token.
pub(crate) fn admit_owner(tx: &mut Tx, author: &Author, secret: &str) -> Result<()> {
    let owner = match tx.owners()?.into_iter().next() {
        Some(owner) => owner,
        None => add(tx, author, FIRST_MEMBER, Role::Owner, None)?,
    };
    let token = tokens::draft(tx, author, FIRST_MEMBER, Holder::Member(owner.id), Role::Owner, None);
    tokens::add(tx, &token, secret)
}

fn add(tx: &mut Tx, author: &Author, name: &str, role: Role, email: Option<String>) -> Result<MemberRow> {
    if tx.member_named(name)?.is_some() {
        return Err(Error::conflict(format!("there is already a member {name:?}")).with("field", "name"));
    }
    if let Some(other) = email.as_deref().map(|email| tx.member_with_email(email)).transpose()?.flatten() {
        return Err(Error::conflict(format!("{} already has this address", other.name)).with("field", "email"));
    }
    tx.use_quota(Quota::Members)?;
    let member = MemberRow { id: mint(), name: name.to_owned(), role, email, subject: None, created_at: tx.now };
    tx.save_member(&member)?;
    tx.audit_with(author, "member.added", name, json!({"id": member.id, "role": role, "email": member.email}))?;
    Ok(member)
}

pub(crate) fn find(tx: &mut Tx, id_or_name: &str) -> Result<MemberRow> {
    let found = match id_or_name.parse() {
        Ok(id) => tx.member(id)?,
        Err(_) => tx.member_named(id_or_name)?,
    };
    found.ok_or_else(|| Error::not_found("member", id_or_name))
}

fn keep_an_owner(tx: &mut Tx, leaving: &MemberRow) -> Result<()> {
    if tx.owners()?.iter().all(|owner| owner.id == leaving.id) {
        return Err(Error::conflict(format!("{} is the last owner. Make someone else an owner first", leaving.name)));
    }
    Ok(())
}

/// A name may be an email address.
fn check_name(name: &str) -> Result<()> {
    input::name("name", &name.replace(['@', '+'], "-"))?;
    let like_an_id = name.split_once('_').is_some_and(|(_, rest)| rest.len() == 32 && hex::decode(rest).is_ok());
    if like_an_id || RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
        return Err(Error::invalid("name", "is reserved, since the record uses it for another kind of author"));
    }
    Ok(())
}

fn read_email(email: &str) -> Result<String> {
    let email = email.trim();
    let halves = email.split_once('@').is_some_and(|(local, domain)| !local.is_empty() && !domain.is_empty());
    if halves && email.len() <= 254 && email.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Ok(email.to_ascii_lowercase());
    }
    Err(Error::invalid("email", "must be one address in ASCII, such as ann@example.com"))
}

fn view(MemberRow { id, name, role, email, created_at, .. }: MemberRow) -> Member {
    Member { id, name, role, email, token: None, created_at }
}
