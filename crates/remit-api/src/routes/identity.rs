//! Members, tokens and the audit trail.

use axum::{Json, extract::State, http::StatusCode};
use remit_core::{
    id::TokenId,
    identity::{AuditEntry, Identity, Member, MemberChange, NewMember, NewToken, Token},
    page::Page,
};
use remit_runtime::Remit;

use super::Routes;
use crate::{
    extract::{Body, Id, Listing, Named, PageQuery, Who},
    failure::Reply,
};

pub(super) fn routes() -> Routes {
    routes!(
        get_identity,
        add_member,
        list_members,
        get_member,
        change_member,
        remove_member,
        create_token,
        list_tokens,
        revoke_token,
        list_audit
    )
}

/// Whom this token speaks for
#[utoipa::path(get, path = "/v1/me", tag = "members", responses((status = 200, body = Identity)))]
async fn get_identity(State(remit): State<Remit>, Who(who): Who) -> Reply<Json<Identity>> {
    Ok(Json(remit.identity(&who).await?))
}

/// Add a member
#[utoipa::path(post, path = "/v1/members", tag = "members", request_body = NewMember, responses((status = 201, body = Member)))]
async fn add_member(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(new): Body<NewMember>,
) -> Reply<(StatusCode, Json<Member>)> {
    Ok((StatusCode::CREATED, Json(remit.add_member(&who, new).await?)))
}

/// List members
#[utoipa::path(get, path = "/v1/members", tag = "members", params(PageQuery), responses((status = 200, body = Page<Member>)))]
async fn list_members(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Member>>> {
    Ok(Json(remit.members(&who, paging).await?))
}

/// Read a member
#[utoipa::path(get, path = "/v1/members/{member}", tag = "members", params(("member" = String, Path)),
    responses((status = 200, body = Member)))]
async fn get_member(State(remit): State<Remit>, Who(who): Who, Named(member): Named) -> Reply<Json<Member>> {
    Ok(Json(remit.member(&who, member).await?))
}

/// Change a member's role
#[utoipa::path(patch, path = "/v1/members/{member}", tag = "members", params(("member" = String, Path)),
    request_body = MemberChange, responses((status = 200, body = Member)))]
async fn change_member(
    State(remit): State<Remit>,
    Who(who): Who,
    Named(member): Named,
    Body(change): Body<MemberChange>,
) -> Reply<Json<Member>> {
    Ok(Json(remit.change_member(&who, member, change).await?))
}

/// Remove a member, and revoke their tokens
#[utoipa::path(delete, path = "/v1/members/{member}", tag = "members", params(("member" = String, Path)),
    responses((status = 200, body = Member)))]
async fn remove_member(State(remit): State<Remit>, Who(who): Who, Named(member): Named) -> Reply<Json<Member>> {
    Ok(Json(remit.remove_member(&who, member).await?))
}

/// Make a personal or a service token
#[utoipa::path(post, path = "/v1/tokens", tag = "tokens", request_body = NewToken, responses((status = 201, body = Token)))]
async fn create_token(
    State(remit): State<Remit>,
    Who(who): Who,
    Body(new): Body<NewToken>,
) -> Reply<(StatusCode, Json<Token>)> {
    Ok((StatusCode::CREATED, Json(remit.create_token(&who, new).await?)))
}

/// List the caller's tokens, or everyone's for an owner or admin
#[utoipa::path(get, path = "/v1/tokens", tag = "tokens", params(PageQuery), responses((status = 200, body = Page<Token>)))]
async fn list_tokens(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<Token>>> {
    Ok(Json(remit.tokens(&who, paging).await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/v1/tokens/{token}", tag = "tokens", params(("token" = String, Path)),
    responses((status = 200, body = Token)))]
async fn revoke_token(State(remit): State<Remit>, Who(who): Who, Id(token): Id<TokenId>) -> Reply<Json<Token>> {
    Ok(Json(remit.revoke_token(&who, token).await?))
}

/// List changes to policies, members, tokens and connections, newest first
#[utoipa::path(get, path = "/v1/audit", tag = "members", params(PageQuery), responses((status = 200, body = Page<AuditEntry>)))]
async fn list_audit(
    State(remit): State<Remit>,
    Who(who): Who,
    Listing(paging, _): Listing,
) -> Reply<Json<Page<AuditEntry>>> {
    Ok(Json(remit.audit_trail(&who, paging).await?))
}
