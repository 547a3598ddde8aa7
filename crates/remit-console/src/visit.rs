//! Who is looking, and the frame round every page.

use std::collections::HashMap;

use askama::Template;
use axum::{
    extract::FromRequestParts,
    http::{HeaderValue, header::SET_COOKIE, request::Parts},
    response::{Html, IntoResponse, Response},
};
use jiff::Timestamp;
use remit_core::{
    Error, Result,
    id::AgentId,
    identity::{Identity, Right},
    operation::Stop,
    page::Paging,
};
use remit_runtime::{Caller, Remit};
use url::{Url, form_urlencoded};

use crate::{
    guard::{Failure, Origin, Reply, header},
    show::{Text, Time},
};

/// The rows of one page of a list.
pub(crate) const ROWS: u32 = 50;
/// Every page says how many tasks wait for a person, up to this many.
const MAX_COUNTED: u32 = 999;

/// The label, path and icon of each part of the console.
const SECTIONS: [(&str, &str, &str); 7] = [
    ("Inbox", "/", "inbox"),
    ("Agents", "/agents", "agent"),
    ("Governance", "/governance", "shield"),
    ("Spend", "/spend", "chart"),
    ("Triggers", "/triggers", "bolt"),
    ("Connections", "/connections", "plug"),
    ("Members", "/members", "people"),
];

/// A request, whether or not anyone has signed in.
#[derive(Clone)]
pub(crate) struct Browser {
    pub(crate) remit: Remit,
    pub(crate) origin: Url,
    pub(crate) query: String,
    bearer: Option<String>,
    cookies: String,
}

/// A request by someone who has signed in, or who sent a bearer token.
pub(crate) struct Visit {
    pub(crate) browser: Browser,
    pub(crate) remit: Remit,
    pub(crate) who: Caller,
}

/// What to offer. The operations refuse the rest in any case.
#[derive(Clone, Copy)]
pub(crate) struct May {
    pub(crate) run: bool,
    pub(crate) decide: bool,
    pub(crate) manage: bool,
}

pub(crate) struct Names(HashMap<AgentId, String>);

#[derive(Template)]
#[template(path = "frame.html")]
struct Frame<'a> {
    title: &'a str,
    section: &'a str,
    me: Identity,
    waiting: u32,
    stop: Option<Stop>,
    body: String,
}

impl Frame<'_> {
    fn count(&self) -> String {
        if self.waiting > MAX_COUNTED { format!("{MAX_COUNTED}+") } else { self.waiting.to_string() }
    }
}

impl FromRequestParts<Remit> for Browser {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        let Origin(origin) = parts.extensions.get().cloned().ok_or_else(|| Error::internal("a page has no guard"))?;
        let credential = header(&parts.headers, "authorization").and_then(|value| value.split_once(' '));
        let bearer = credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let cookies = parts.headers.get("cookie").map(|value| String::from_utf8_lossy(value.as_bytes()));
        Ok(Self {
            remit: remit.clone(),
            origin,
            query: parts.uri.query().unwrap_or_default().to_owned(),
            bearer: bearer.map(|(_, token)| token.trim().to_owned()),
            cookies: cookies.unwrap_or_default().into_owned(),
        })
    }
}

impl FromRequestParts<Remit> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, remit: &Remit) -> Reply<Self> {
        let browser = Browser::from_request_parts(parts, remit).await?;
        Ok(Self { who: browser.caller().await?, remit: remit.clone(), browser })
    }
}

impl Browser {
    pub(crate) async fn caller(&self) -> Result<Caller> {
        match &self.bearer {
            Some(token) => self.remit.caller(token).await,
            None => self.remit.visitor(self.cookie("session").unwrap_or_default()).await,
        }
    }

    pub(crate) fn param(&self, name: &str) -> Option<String> {
        let found = form_urlencoded::parse(self.query.as_bytes()).find(|(key, _)| key == name);
        found.map(|(_, value)| value.into_owned()).filter(|value| !value.is_empty())
    }

    /// Browsers share cookies between ports, so the name keeps two servers on one machine apart.
    fn cookie_name(&self, name: &str) -> String {
        let prefix = if self.origin.scheme() == "https" { "__Host-" } else { "" };
        format!("{prefix}remit_{name}_{}", self.origin.port_or_known_default().unwrap_or_default())
    }

    pub(crate) fn cookie(&self, name: &str) -> Option<&str> {
        let name = self.cookie_name(name);
        let mut pairs = self.cookies.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub(crate) fn set_cookie(&self, to: impl IntoResponse, name: &str, value: &str, until: Timestamp) -> Reply {
        let (name, seconds) = (self.cookie_name(name), Timestamp::now().duration_until(until).as_secs().max(0));
        let secure = if self.origin.scheme() == "https" { "; Secure" } else { "" };
        let cookie = format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        let mut response = to.into_response();
        response.headers_mut().append(SET_COOKIE, HeaderValue::try_from(cookie).map_err(Error::internal)?);
        Ok(response)
    }
}

impl Visit {
    pub(crate) fn may(&self) -> May {
        let role = self.who.role();
        May { run: role.has(Right::Run), decide: role.has(Right::Decide), manage: role.has(Right::Manage) }
    }

    /// The page of a list that the address asks for.
    pub(crate) fn paging(&self) -> Result<Paging> {
        Paging::new(Some(ROWS), self.browser.param("after"))
    }

    pub(crate) async fn names(&self, agents: Vec<AgentId>) -> Result<Names> {
        self.remit.agent_names(&self.who, agents).await.map(Names)
    }

    /// `section` is the label of one of [`SECTIONS`].
    pub(crate) async fn page(&self, section: &str, title: &str, body: impl Template) -> Reply<Response> {
        let body = body.render()?;
        let (remit, who) = (&self.remit, &self.who);
        let (me, waiting, stop) =
            tokio::try_join!(remit.identity(who), remit.unattended(who, MAX_COUNTED + 1), remit.stop())?;
        Ok(Html(Frame { title, section, me, waiting, stop, body }.render()?).into_response())
    }
}

impl Names {
    pub(crate) fn of(&self, agent: impl std::borrow::Borrow<AgentId>) -> &str {
        self.0.get(agent.borrow()).map_or("", String::as_str)
    }
}

/// The first `limit` items of a list.
pub(crate) fn first(limit: u32) -> Paging {
    Paging { limit, after: None }
}
