//! Personal and service tokens. No token can do more, or last longer, than the one that made it.

use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    id::{MemberId, TokenId},
    identity::{NewToken, Right, Role, Token, TokenKind},
    input,
    label::Author,
    page::{Page, Paging},
};
use remit_store::{Holder, TokenRow, Tx, mint};
use serde_json::json;

use crate::{
    Caller, Remit,
    caller::{forbidden, new_secret},
};

/// For each member, and for an organisation's services together.
const MAX_LIVE: u64 = 10_000;

impl Remit {
    pub async fn create_token(&self, caller: &Caller, new: NewToken) -> Result<Token> {
        let (holder, right, usual) = match (new.kind.unwrap_or(TokenKind::Personal), caller.member) {
            (TokenKind::Service, _) => (Holder::Service, Right::Manage, Role::Member),
            (TokenKind::Personal, Some(member)) => (Holder::Member(member), Right::Read, caller.role()),
            (TokenKind::Personal, None) => return Err(forbidden("a service cannot make a personal token")),
        };
        caller.may(right)?;
        input::line("name", &new.name, 64)?;
        let (role, expires_at) = (new.role.unwrap_or(usual), new.expires_at.or(caller.mints_until));
        caller.may_touch(role)?;
        if let Some(until) = caller.mints_until.filter(|until| expires_at > Some(*until)) {
            let reason = format!("this token expires at {until}, and cannot make one that lasts longer");
            return Err(forbidden(reason).with("field", "expires_at"));
        }
        let author = caller.author.clone();
        let create = move |tx: &mut Tx| {
            if expires_at.is_some_and(|at| at <= tx.now) {
                return Err(Error::invalid("expires_at", "must be in the future"));
            }
            if tx.count_live_tokens(holder)? >= MAX_LIVE {
                let message = format!("there are already {MAX_LIVE} such tokens, which is the limit. Revoke some");
                return Err(Error::new(Code::RateLimited, message));
            }
            let (token, secret) = (draft(tx, &author, new.name.trim(), holder, role, expires_at), new_secret());
            add(tx, &token, &secret)?;
            Ok(Token { token: Some(secret), ..view(token) })
        };
        self.write(caller, right, create).await
    }

    /// The caller's own, or everyone's for those who manage.
    pub async fn tokens(&self, caller: &Caller, paging: Paging) -> Result<Page<Token>> {
        let only = match caller.member {
            Some(member) if !caller.role().has(Right::Manage) => Some(member),
            _ => caller.may(Right::Manage).map(|_| None)?,
        };
        self.read(caller, move |tx| tx.tokens(only, &paging)?.try_map(|row| Ok(view(row)))).await
    }

    pub async fn revoke_token(&self, caller: &Caller, id: TokenId) -> Result<Token> {
        let by = caller.clone();
        let revoke = move |tx: &mut Tx| {
            let own = |token: &TokenRow| {
                token.id == by.token || by.member.is_some_and(|me| token.holder == Holder::Member(me))
            };
            let listed = |token: &TokenRow| matches!(token.holder, Holder::Member(_) | Holder::Service);
            let found = tx.token(id)?.filter(|token| listed(token) && (own(token) || by.role().has(Right::Manage)));
            let mut token = found.ok_or_else(|| Error::not_found("token", id))?;
            let member = token.holder.member().map(|member| tx.member(member)).transpose()?.flatten();
            if token.id != by.token {
                by.may_touch(member.as_ref().map_or(token.role, |member| member.role.lesser(token.role)))?;
            }
            if token.revoked_at.is_none() {
                tx.revoke_token(&mut token)?;
                // A session may have been opened with it.
                member.iter().try_for_each(|member| sign_out_everywhere(tx, member.id))?;
                tx.audit_with(&by.author, "token.revoked", id, json!({"name": token.name}))?;
            }
            Ok(view(token))
        };
        self.write(caller, Right::Read, revoke).await
    }
}

pub(crate) fn draft(
    tx: &Tx,
    author: &Author,
    name: &str,
    holder: Holder,
    role: Role,
    expires_at: Option<Timestamp>,
) -> TokenRow {
    let (name, created_by, created_at) = (name.to_owned(), author.clone(), tx.now);
    TokenRow {
        id: mint(),
        name,
        holder,
        role,
        mints_until: expires_at,
        created_by,
        created_at,
        expires_at,
        revoked_at: None,
    }
}

pub(crate) fn add(tx: &mut Tx, token: &TokenRow, secret: &str) -> Result<()> {
    if !tx.add_token(token, Digest::sha256(secret))? {
        return Ok(());
    }
    let details =
        json!({"name": token.name, "holder": token.holder, "role": token.role, "expires_at": token.expires_at});
    tx.audit_with(&token.created_by, "token.created", token.id, details)
}

pub(crate) fn revoke_all(tx: &mut Tx, holder: Holder) -> Result<()> {
    tx.live_tokens(holder)?.iter_mut().try_for_each(|token| tx.revoke_token(token))
}

pub(crate) fn sign_out_everywhere(tx: &mut Tx, member: MemberId) -> Result<()> {
    for holder in [Holder::Session(member), Holder::Link(member)] {
        revoke_all(tx, holder)?;
        tx.drop_ended_tokens(holder)?;
    }
    Ok(())
}

pub(crate) fn view(row: TokenRow) -> Token {
    let TokenRow { id, name, holder, role, created_by, created_at, expires_at, revoked_at, .. } = row;
    let kind = if holder == Holder::Service { TokenKind::Service } else { TokenKind::Personal };
    Token {
        id,
        name,
        kind,
        member_id: holder.member(),
        role,
        token: None,
        created_by,
        created_at,
        expires_at,
        revoked_at,
    }
}
