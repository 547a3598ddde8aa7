//! Connections, and the browser's part of OAuth.

use askama::Template;
use axum::{
    extract::Path,
    response::{IntoResponse, Redirect},
    routing::{get, post},
};
use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Error, Result,
    connection::{Auth, Authorize, Callback, Connection, ConnectionKind, Format, Standing},
    input,
    page::Page,
};
use serde_json::json;

use super::Routes;
use crate::{
    form::{self, Done, Form},
    guard::{self, Reply},
    show::{Text, Time},
    visit::{May, Visit},
};

const CALLBACK: &str = "/oauth/callback";
const TIME_TO_AGREE: SignedDuration = SignedDuration::from_mins(15);

pub(super) fn routes() -> Routes {
    Routes::new()
        .route("/connections", get(list).post(create))
        .route("/connections/{connection}", get(connection))
        .route("/connections/{connection}/authorize", post(authorize))
        .route("/connections/{connection}/token", post(replace_token))
        .route("/connections/{connection}/refresh", post(refresh))
        .route("/connections/{connection}/revoke", post(revoke))
        .route(CALLBACK, get(callback))
}

#[derive(Template)]
#[template(path = "connections.html")]
struct List {
    connections: Page<Connection>,
    callback: String,
    may: May,
}

#[derive(Template)]
#[template(path = "connection.html")]
struct ConnectionPage {
    connection: Connection,
    may_change: bool,
}

fn kind_name(kind: impl std::borrow::Borrow<ConnectionKind>) -> &'static str {
    match kind.borrow() {
        ConnectionKind::Mcp => "MCP server",
        ConnectionKind::Git => "Git host",
        ConnectionKind::Registry => "Package registry",
        ConnectionKind::Github => "GitHub",
    }
}

async fn list(visit: Visit) -> Reply {
    let connections = visit.remit.connections(&visit.who, visit.paging()?).await?;
    visit
        .page("Connections", "Connections", List { connections, callback: callback_url(&visit), may: visit.may() })
        .await
}

async fn connection(visit: Visit, Path(name): Path<String>) -> Reply {
    let connection = visit.remit.connection(&visit.who, name).await?;
    let may = if connection.member_id.is_some() { visit.may().run } else { visit.may().manage };
    let (title, may_change) = (connection.name.clone(), may && connection.status != Standing::Revoked);
    visit.page("Connections", &title, ConnectionPage { connection, may_change }).await
}

fn callback_url(visit: &Visit) -> String {
    guard::text(&visit.browser.origin) + CALLBACK
}

async fn create(visit: Visit, form: Form) -> Reply {
    let mut new = form::fields(&json!({"owner": if form.ticked("personal") { "user" } else { "organization" }}));
    for field in ["name", "kind", "url", "token", "username", "format", "webhook_secret"] {
        new.extend(form.optional(field).map(|value| (field.to_owned(), json!(value))));
    }
    if form.optional("oauth.client_id").is_some() {
        let [client_id, client_secret] = ["oauth.client_id", "oauth.client_secret"].map(|field| form.optional(field));
        let oauth =
            json!({"client_id": client_id, "client_secret": client_secret, "redirect_url": callback_url(&visit)});
        new.insert("oauth".to_owned(), oauth);
    }
    let asked_for_oauth = new.contains_key("oauth");
    let mut connection = visit.remit.create_connection(&visit.who, input::read(json!(new))?).await?;
    // The server turned out to want OAuth, and that was begun with the command line's address.
    if connection.authorization_url.is_some() && !asked_for_oauth {
        connection = begin(&visit, connection.id.to_string()).await?;
    }
    onward(&visit, connection)
}

async fn begin(visit: &Visit, name: String) -> Result<Connection> {
    visit.remit.authorize(&visit.who, name, Authorize { redirect_url: Some(callback_url(visit)) }).await
}

/// To the page at which a person agrees, with a cookie that says what for. If there is none, to the connection.
fn onward(visit: &Visit, connection: Connection) -> Reply {
    let Some(page) = connection.authorization_url else {
        let done = Done::said("Connected").then(format!("/connections/{}", connection.id));
        return Ok(done.into_response());
    };
    visit.browser.set_cookie(Done::go(page), "oauth", &connection.id.to_string(), Timestamp::now() + TIME_TO_AGREE)
}

async fn authorize(visit: Visit, Path(name): Path<String>) -> Reply {
    onward(&visit, begin(&visit, name).await?)
}

async fn callback(visit: Visit) -> Reply {
    let lost = || Error::conflict("this browser has no authorization under way. Start again from Connections");
    let name = visit.browser.cookie("oauth").ok_or_else(lost)?.to_owned();
    let back: Callback = input::read(json!({"url": format!("{}?{}", callback_url(&visit), visit.browser.query)}))?;
    let connection = visit.remit.finish_authorization(&visit.who, name, back).await?;
    let onward = Redirect::to(&format!("/connections/{}", connection.id));
    visit.browser.set_cookie(onward, "oauth", "", Timestamp::UNIX_EPOCH)
}

async fn replace_token(visit: Visit, Path(name): Path<String>, form: Form) -> Reply<Done> {
    visit.remit.replace_token(&visit.who, name, input::read(json!({"token": form.line("token")}))?).await?;
    Ok(Done::said("Token replaced"))
}

async fn refresh(visit: Visit, Path(name): Path<String>) -> Reply<Done> {
    visit.remit.refresh_connection(&visit.who, name).await?;
    Ok(Done::said("Tools refreshed"))
}

async fn revoke(visit: Visit, Path(name): Path<String>) -> Reply<Done> {
    visit.remit.revoke_connection(&visit.who, name).await?;
    Ok(Done::said("Connection revoked").then("/connections"))
}
