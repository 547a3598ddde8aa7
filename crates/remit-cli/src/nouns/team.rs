//! `remit member`, `remit token` and `remit audit`.

use anyhow::Result;
use axum::http::Method;
use jiff::{SignedDuration, Timestamp};
use remit_core::{
    id::TokenId,
    identity::{MemberChange, NewMember, NewToken, Role, TokenKind},
};
use serde_json::Value;

use super::output::{Limit, Output};
use crate::client::{Client, segment};

#[derive(clap::Subcommand)]
pub enum MemberVerb {
    /// List members
    List(Limit),
    /// Add a member, and show their first token
    Add {
        name: String,
        /// owner, admin, member, approver or viewer
        #[arg(long, default_value = "member")]
        role: Role,
        /// The address by which single sign-on knows them
        #[arg(long)]
        email: Option<String>,
    },
    /// Change a member's role
    Role { member: String, role: Role },
    /// Remove a member, and revoke their tokens
    Remove { member: String },
    /// Show whom your token speaks for
    Me,
}

#[derive(clap::Subcommand)]
pub enum TokenVerb {
    /// List your tokens, or everyone's if you are an owner or admin
    List(Limit),
    /// Make a token. It is shown only this once
    Create {
        /// What it is for
        name: String,
        /// For a program, in place of you
        #[arg(long)]
        service: bool,
        /// The most that it can do [default: your role, or member for a service]
        #[arg(long)]
        role: Option<Role>,
        /// Days until it expires [default: as long as your own token]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i64).range(1..=36_500))]
        days: Option<i64>,
    },
    /// Revoke a token
    Revoke { token: TokenId },
}

pub async fn member(client: &Client, out: Output, verb: MemberVerb) -> Result<()> {
    let path = |member: &str| format!("/v1/members/{}", segment(member));
    let answer: Value = match verb {
        MemberVerb::List(limit) => {
            let columns = [("name", "/name"), ("role", "/role"), ("email", "/email"), ("id", "/id")];
            return out.list(client, "/v1/members", limit.limit, &columns).await;
        }
        MemberVerb::Add { name, role, email } => {
            client.post("/v1/members", &NewMember { name, role: Some(role), email }).await?
        }
        MemberVerb::Role { member, role } => client.call(Method::PATCH, &path(&member), &MemberChange { role }).await?,
        MemberVerb::Remove { member } => client.delete(&path(&member)).await?,
        MemberVerb::Me => client.get("/v1/me").await?,
    };
    out.object(&answer);
    Ok(())
}

pub async fn token(client: &Client, out: Output, verb: TokenVerb) -> Result<()> {
    let answer: Value = match verb {
        TokenVerb::List(limit) => {
            let columns = [
                ("id", "/id"),
                ("name", "/name"),
                ("kind", "/kind"),
                ("role", "/role"),
                ("by", "/created_by"),
                ("expires", "/expires_at"),
                ("revoked", "/revoked_at"),
            ];
            return out.list(client, "/v1/tokens", limit.limit, &columns).await;
        }
        TokenVerb::Create { name, service, role, days } => {
            let expires_at = days.map(|days| Timestamp::now() + SignedDuration::from_hours(24 * days));
            client
                .post("/v1/tokens", &NewToken { name, kind: service.then_some(TokenKind::Service), role, expires_at })
                .await?
        }
        TokenVerb::Revoke { token } => client.delete(&format!("/v1/tokens/{token}")).await?,
    };
    out.object(&answer);
    Ok(())
}

pub async fn audit(client: &Client, out: Output, limit: Limit) -> Result<()> {
    let columns =
        [("at", "/at"), ("author", "/author"), ("action", "/action"), ("subject", "/subject"), ("details", "/details")];
    out.list(client, "/v1/audit", limit.limit, &columns).await
}
