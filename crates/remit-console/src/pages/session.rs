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
    Routes::new()
        .route("/sign-in", get(sign_in_page).post(sign_in))
        .route("/sign-in/sso", get(begin_sign_on))
        .route("/sign-in/callback", get(finish_sign_on))
        .route("/sign-out", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    next: String,
    link_is_spent: bool,
    has_sign_on: bool,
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
    Ok(Html(SignIn { next, link_is_spent: code.is_some(), has_sign_on: browser.remit.has_sign_on() }.render()?)
        .into_response())
}

async fn sign_in(browser: Browser, form: Form) -> Reply {
    let session = browser.remit.sign_in(&form.line("token")).await.map_err(|error| error.with("field", "token"))?;
    browser.set_cookie(Done::go(next(&browser)), "session", &session.secret, session.expires_at)
}

async fn begin_sign_on(browser: Browser) -> Reply {
    let (url, attempt) = browser.remit.begin_sign_on(browser.param("org")).await?;
    let until = Timestamp::now() + jiff::SignedDuration::from_mins(10);
    let leaving = browser.set_cookie(Redirect::to(&url), "sign_on", &attempt, until)?;
    browser.set_cookie(leaving, "next", &format!("next={}", crate::show::encoded(&next(&browser))), until)
}

async fn finish_sign_on(mut browser: Browser) -> Reply {
    let session = browser.remit.finish_sign_on(browser.cookie("sign_on").unwrap_or_default(), &browser.query).await?;
    browser.query = browser.cookie("next").unwrap_or_default().to_owned();
    let arriving = browser.set_cookie(Redirect::to(&next(&browser)), "sign_on", "", Timestamp::UNIX_EPOCH)?;
    browser.set_cookie(arriving, "session", &session.secret, session.expires_at)
}

async fn sign_out(visit: Visit) -> Reply {
    visit.remit.sign_out(&visit.who).await?;
    visit.browser.set_cookie(Done::go("/sign-in"), "session", "", Timestamp::UNIX_EPOCH)
}
