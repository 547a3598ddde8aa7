//! GitHub's REST API: signing in as an App, reading its events, reporting on a pull request and proposing one.

mod app;
mod event;
mod propose;
mod report;

use jiff::{SignedDuration, Timestamp};
use remit_core::{Error, Result, github::is_repository, input, secret::Secret, transcript::clip};
use reqwest::{
    Method, StatusCode,
    header::{ACCEPT, HeaderMap},
};
use serde_json::Value;
use url::Url;

pub use self::{
    app::{Access, Tokens, check_app},
    event::{PullEvent, is_signed},
    propose::{Change, Proposal},
    report::{FINDINGS, Report},
};
use crate::{
    Http, read_body,
    webhook::{Undelivered, header, retry_after},
};

const MAX_ANSWER: usize = 32 << 20;
const MAX_PAGES: usize = 50;

/// The site of which `url` is the API, or `url` itself. People give either.
pub fn site_of(mut url: Url) -> Url {
    let host = url.host_str().and_then(|host| host.strip_prefix("api.")).map(str::to_owned);
    if let Some(host) = host.filter(|host| is_hosted(host)) {
        let _ = url.set_host(Some(&host));
    } else if url.path().trim_end_matches('/') == "/api/v3" {
        url.set_path("/");
    }
    url
}

/// GitHub's own hosts have their API on another host, and an Enterprise Server has it below `/api/v3`.
fn is_hosted(host: &str) -> bool {
    host == "github.com" || host.ends_with(".ghe.com")
}

fn api_of(site: &Url) -> String {
    match site.host_str().filter(|host| is_hosted(host)) {
        Some(host) => format!("https://api.{host}"),
        None => format!("{}/api/v3", site.origin().ascii_serialization()),
    }
}

/// The `owner/name` in a repository's URL.
pub fn repository_of(url: &Url) -> Result<&str> {
    let name = Some(url.path().trim_matches('/').trim_end_matches(".git")).filter(|name| is_repository(name));
    name.ok_or_else(|| Error::invalid("workspace.url", "must end in a repository's owner and name"))
}

/// One repository, with a token for it.
pub struct Github {
    http: Http,
    api: String,
    repository: String,
    token: Secret,
}

impl Github {
    pub fn new(http: &Http, site: &Url, repository: &str, token: Secret) -> Self {
        Self { http: http.clone(), api: api_of(site), repository: repository.to_owned(), token }
    }

    /// `path` is below the repository.
    fn url(&self, path: &str, query: &[(&str, &str)]) -> Result<Url, Undelivered> {
        let url = format!("{}/repos/{}{path}", self.api, self.repository);
        if query.is_empty() { Url::parse(&url) } else { Url::parse_with_params(&url, query) }.map_err(Undelivered::new)
    }

    async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Undelivered> {
        Ok(self.send(Method::GET, &self.url(path, query)?, None).await?.0)
    }

    async fn write(&self, method: Method, path: &str, body: Value) -> Result<Value, Undelivered> {
        Ok(self.send(method, &self.url(path, &[])?, Some(body)).await?.0)
    }

    /// The first `wanted` item of a list, which stands at the JSON pointer `list` of each page.
    async fn find(&self, url: Url, list: &str, wanted: impl Fn(&Value) -> bool) -> Result<Option<Value>, Undelivered> {
        let mut url = url;
        url.query_pairs_mut().append_pair("per_page", "100");
        for _ in 0..MAX_PAGES {
            let (page, headers) = self.send(Method::GET, &url, None).await?;
            let found =
                page.pointer(list).and_then(Value::as_array).and_then(|items| items.iter().find(|it| wanted(it)));
            let links = header(&headers, "link").unwrap_or_default().split(',');
            let next =
                links.filter(|link| link.contains(r#"rel="next""#)).find_map(|link| link.split(['<', '>']).nth(1));
            match next.and_then(|next| Url::parse(next).ok()).filter(|_| found.is_none()) {
                Some(next) if next.origin() == url.origin() => url = next,
                Some(_) => return Err(Undelivered::new("GitHub's next page is on another host")),
                None => return Ok(found.cloned()),
            }
        }
        Err(Undelivered { is_final: true, ..Undelivered::new(format!("the list has more than {MAX_PAGES} pages")) })
    }

    async fn send(&self, method: Method, url: &Url, body: Option<Value>) -> Result<(Value, HeaderMap), Undelivered> {
        let request = self.http.request(method, url)?.bearer_auth(self.token.expose());
        let request =
            request.header(ACCEPT, "application/vnd.github+json").header("x-github-api-version", "2022-11-28");
        let response = self.http.send(body.iter().fold(request, |request, body| request.json(body))).await?;
        let (status, headers) = (response.status(), response.headers().clone());
        let answer = input::from_json::<Value>(&read_body(response, MAX_ANSWER).await?);
        if status.is_success() {
            return Ok((answer.map_err(|_| Undelivered::new("GitHub's answer is not JSON"))?, headers));
        }
        let answer = answer.unwrap_or_default();
        let said = [&answer["message"], &answer["errors"][0]["message"], &answer["errors"][0]["field"]];
        let said =
            clip(&self.token.scrub(&said.map(Value::as_str).into_iter().flatten().collect::<Vec<_>>().join(": ")), 300);
        let limited = status == StatusCode::TOO_MANY_REQUESTS || said.contains("rate limit");
        let reset =
            header(&headers, "x-ratelimit-reset").filter(|_| header(&headers, "x-ratelimit-remaining") == Some("0"));
        let reset = reset.and_then(|at| Timestamp::from_second(at.parse().ok()?).ok());
        let wait = retry_after(&headers).or(reset.map(|at| at.duration_since(Timestamp::now())));
        Err(Undelivered {
            status: Some(status.as_u16()),
            message: format!("GitHub answered {status}: {said}"),
            wait: wait.or(limited.then_some(SignedDuration::from_mins(1))),
            is_final: false,
        })
    }
}

fn text<'a>(answer: &'a Value, pointer: &str) -> Result<&'a str, Undelivered> {
    answer
        .pointer(pointer)
        .and_then(Value::as_str)
        .ok_or_else(|| Undelivered::new(format!("GitHub's answer lacks {pointer}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_site_has_its_api() {
        for (given, site, api) in [
            ("https://github.com/acme", "https://github.com/acme", "https://api.github.com"),
            ("https://api.github.com", "https://github.com/", "https://api.github.com"),
            ("https://api.acme.ghe.com", "https://acme.ghe.com/", "https://api.acme.ghe.com"),
            ("https://api.acme.test:8443/api/v3/", "https://api.acme.test:8443/", "https://api.acme.test:8443/api/v3"),
        ] {
            let found = site_of(Url::parse(given).unwrap());
            assert_eq!((found.as_str(), api_of(&found).as_str()), (site, api));
        }
    }
}
