//! Signing in and out.

use askama::Template;
use axum::{
    response::{Html, IntoResponse, Redirect},
    routing::{get, post},
};
use jiff::Timestamp;
use remit_core::Code;

use super::Routes;
use crate::{
    form::{Done, Form},
    guard::Reply,
    visit::{Browser, Visit},
};

pub(super) fn routes() -> Routes {
    Routes::new().route("/sign-in", get(sign_in_page).post(sign_in)).route("/sign-out", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    next: String,
    link_is_spent: bool,
}

/// Where to go afterwards. It is always a page of this console.
fn next(browser: &Browser) -> String {
    let wanted = browser.param("next").and_then(|next| browser.origin.join(&next).ok());
    let ours = wanted.filter(|url| url.origin() == browser.origin.origin() && !url.path().starts_with("//"));
    ours.map_or_else(|| "/".to_owned(), |url| url[url::Position::BeforePath..].to_owned())
}

async fn sign_in_page(browser: Browser) -> Reply {
    let (code, next) = (browser.param("code"), next(&browser));
    if let Some(code) = &code {
        match browser.remit.sign_in(code).await {
            Ok(session) => {
                return browser.set_cookie(Redirect::to(&next), "session", &session.secret, session.expires_at);
            }
            // Whoever has used the link already is still signed in.
            Err(_) if browser.caller().await.is_ok() => return Ok(Redirect::to(&next).into_response()),
            Err(error) if error.code == Code::Unauthorized => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(Html(SignIn { next, link_is_spent: code.is_some() }.render()?).into_response())
}

async fn sign_in(browser: Browser, form: Form) -> Reply {
    let session = browser.remit.sign_in(&form.line("token")).await.map_err(|error| error.with("field", "token"))?;
    browser.set_cookie(Done::go(next(&browser)), "session", &session.secret, session.expires_at)
}

async fn sign_out(visit: Visit) -> Reply {
    visit.remit.sign_out(&visit.who).await?;
    visit.browser.set_cookie(Done::go("/sign-in"), "session", "", Timestamp::UNIX_EPOCH)
}
