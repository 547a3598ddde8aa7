//! Members, tokens and the audit trail.

use askama::Template;
use axum::{
    extract::Path,
    routing::{get, post},
};
use futures_util::future::try_join_all;
use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error,
    identity::{AuditEntry, Member, MemberChange, NewMember, NewToken, Role, Token},
    page::Page,
};

use super::Routes;
use crate::{
    form::{Done, Form},
    guard::Reply,
    show::{Text, Time},
    visit::{May, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/members", get(list).post(add))
        .route("/members/{member}/role", post(change_role))
        .route("/members/{member}/remove", post(remove))
        .route("/tokens", post(create_token))
        .route("/tokens/{token}/revoke", post(revoke_token))
}

#[derive(Template)]
#[template(path = "members.html")]
struct Members {
    tab_name: String,
    tab: Tab,
    /// The roles that the reader may give.
    roles: Vec<Role>,
    may: May,
}

enum Tab {
    Members(Page<Member>),
    /// Each with the member that it speaks for.
    Tokens(Page<(Token, Option<Member>)>),
    Audit(Page<AuditEntry>),
}

fn standing(token: &Token) -> &'static str {
    match (token.revoked_at, token.expires_at) {
        (Some(_), _) => "revoked",
        (_, Some(end)) if end <= Timestamp::now() => "expired",
        _ => "active",
    }
}

async fn list(visit: Visit) -> Reply {
    let (remit, who, paging) = (&visit.remit, &visit.who, visit.paging()?);
    let tab_name = visit.browser.param("tab").unwrap_or_else(|| "members".to_owned());
    let tab = match tab_name.as_str() {
        "members" => Tab::Members(remit.members(who, paging).await?),
        "tokens" => {
            let Page { items, next_cursor } = remit.tokens(who, paging).await?;
            let with_holder = async |token: Token| match token.member_id {
                // A revoked token's member may have been removed.
                Some(member) => match remit.member(who, member.to_string()).await {
                    Err(error) if error.code == Code::NotFound => Ok((token, None)),
                    member => member.map(|member| (token, Some(member))),
                },
                None => Ok((token, None)),
            };
            let items: Vec<_> = items.into_iter().map(with_holder).collect();
            Tab::Tokens(Page { items: try_join_all(items).await?, next_cursor })
        }
        "audit" => Tab::Audit(remit.audit_trail(who, paging).await?),
        other => return Err(Error::not_found("tab", other).into()),
    };
    let roles = Role::ALL.iter().copied().filter(|role| who.role().covers(*role)).collect();
    visit.page("Members", "Members", Members { tab_name, tab, roles, may: visit.may() }).await
}

async fn add(visit: Visit, form: Form) -> Reply<Done> {
    let new = NewMember { name: form.line("name"), role: Some(form.parse("role")?), email: form.optional("email") };
    let member = visit.remit.add_member(&visit.who, new).await?;
    Done::said("Member added")
        .revealing([(format!("Token for {} to sign in with", member.name).as_str(), member.token)])
}

async fn change_role(visit: Visit, Path(member): Path<String>, form: Form) -> Reply<Done> {
    let member = visit.remit.change_member(&visit.who, member, MemberChange { role: form.parse("role")? }).await?;
    Ok(Done::said(format!("{} now has the role {}", member.name, member.role)))
}

async fn remove(visit: Visit, Path(member): Path<String>) -> Reply<Done> {
    Ok(Done::said(format!("{} was removed", visit.remit.remove_member(&visit.who, member).await?.name)))
}

async fn create_token(visit: Visit, form: Form) -> Reply<Done> {
    let days = form.parse_optional::<u16>("expires_at")?;
    let expires_at = days.map(|days| Timestamp::now() + SignedDuration::from_hours(24 * i64::from(days)));
    let (kind, role) = (form.parse_optional("kind")?, Some(form.parse("role")?));
    let token =
        visit.remit.create_token(&visit.who, NewToken { name: form.line("name"), kind, role, expires_at }).await?;
    Done::default().revealing([("Token", token.token)])
}

async fn revoke_token(visit: Visit, Path(token): Path<String>) -> Reply<Done> {
    visit.remit.revoke_token(&visit.who, token.parse()?).await?;
    Ok(Done::said("Token revoked"))
}
