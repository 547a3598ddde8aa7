//! The API, from a server or from this very process. Commands go through it, so each is written once.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::{Body, BodyDataStream, to_bytes},
    http::{Method, Request, Response, header},
};
use futures_util::StreamExt;
use remit_core::{Code, Error, event::Event, page::Page};
use remit_runtime::{Config, Duty, Remit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tower::ServiceExt;

use crate::settings::{Settings, read_text, variable};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Client {
    transport: Transport,
    token: String,
}

enum Transport {
    Remote(reqwest::Client, String),
    Local(Remit, Router),
}

#[derive(Deserialize)]
struct Refusal {
    error: Error,
}

impl Client {
    /// The server at `REMIT_URL` if that is set, and otherwise the data folder.
    pub async fn open(settings: &Settings, duty: Duty, adjust: impl FnOnce(&mut Config)) -> Result<Self> {
        Self::reach(settings, duty, adjust, "REMIT_TOKEN", "token").await
    }

    async fn reach(
        settings: &Settings,
        duty: Duty,
        adjust: impl FnOnce(&mut Config),
        name: &str,
        file: &str,
    ) -> Result<Self> {
        let Some(url) = variable("REMIT_URL") else {
            let mut config = settings.config()?;
            adjust(&mut config);
            let client = Self::local(&settings.data()?, config, duty).await.map_err(|error| settings.place(error))?;
            return Ok(Self { token: variable(name).unwrap_or(client.token), ..client });
        };
        url::Url::parse(&url)
            .ok()
            .filter(|url| url.scheme().starts_with("http"))
            .ok_or_else(|| Error::invalid("REMIT_URL", "must be an http or https URL"))?;
        let missing = || {
            Error::new(
                Code::Unauthorized,
                format!("set {name}. The first one is in the file `{file}` in the server's data folder"),
            )
        };
        let token = variable(name).ok_or_else(missing)?;
        let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).build()?;
        Ok(Self { transport: Transport::Remote(http, url.trim_end_matches('/').to_owned()), token })
    }

    pub async fn local(data: &Path, config: Config, duty: Duty) -> Result<Self> {
        let given = config.owner_token.as_ref().map(|token| token.expose().to_owned());
        let remit = Remit::open(data, config, duty).await?;
        // A replica's data folder may hold none.
        let file = Some(data.join("token")).filter(|file| file.exists());
        let token = given.map(Ok).or(file.as_deref().map(read_text)).transpose()?.unwrap_or_default();
        Ok(Self { token, transport: Transport::Local(remit.clone(), remit_api::router(remit)) })
    }

    /// The same, on the admin plane.
    pub async fn admin(settings: &Settings) -> Result<Self> {
        let client = Self::reach(settings, Duty::Client, |_| {}, "REMIT_ADMIN_TOKEN", "admin-token").await?;
        if client.remit().is_none() || variable("REMIT_ADMIN_TOKEN").is_some() {
            return Ok(client);
        }
        Ok(Self { token: read_text(&settings.data()?.join("admin-token"))?, ..client })
    }

    /// The runtime, if it is in this process.
    pub fn remit(&self) -> Option<&Remit> {
        if let Transport::Local(remit, _) = &self.transport { Some(remit) } else { None }
    }

    async fn send(&self, method: Method, path: &str, accept: &str, body: Vec<u8>) -> Result<Body> {
        self.send_as("application/json", method, path, accept, body).await
    }

    pub async fn upload<T: DeserializeOwned>(&self, archive: Vec<u8>) -> Result<T> {
        read(self.send_as("application/gzip", Method::POST, "/v1/uploads", "application/json", archive).await?).await
    }

    async fn send_as(&self, kind: &str, method: Method, path: &str, accept: &str, body: Vec<u8>) -> Result<Body> {
        let origin = if let Transport::Remote(_, url) = &self.transport { url } else { "" };
        let request = Request::builder()
            .method(method)
            .uri(format!("{origin}{path}"))
            .header(header::AUTHORIZATION, format!("Bearer {}", self.token.trim()))
            .header(header::CONTENT_TYPE, kind)
            .header(header::ACCEPT, accept);
        let response: Response<Body> = match &self.transport {
            Transport::Local(_, router) => router.clone().oneshot(request.body(Body::from(body))?).await?,
            Transport::Remote(http, url) => {
                let away = |cause| {
                    Error::unavailable(format!(
                        "{url} did not answer; is `remit serve` running there? {:#}",
                        anyhow::Error::from(cause)
                    ))
                };
                Response::from(http.execute(request.body(body)?.try_into()?).await.map_err(away)?).map(Body::new)
            }
        };
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        let refusal: Refusal = read(response.into_body())
            .await
            .with_context(|| format!("{origin} answered {status}, and not as Remit does; check REMIT_URL"))?;
        Err(refusal.error.into())
    }

    pub async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: &impl Serialize) -> Result<T> {
        read(self.send(method, path, "application/json", serde_json::to_vec(body)?).await?).await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        read(self.send(Method::GET, path, "application/json", Vec::new()).await?).await
    }

    /// None where `get` would fail with "not found".
    pub async fn find<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        self.get(path)
            .await
            .map(Some)
            .or_else(|error| if has_code(&error, Code::NotFound) { Ok(None) } else { Err(error) })
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, body).await
    }

    pub async fn delete<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        read(self.send(Method::DELETE, path, "application/json", Vec::new()).await?).await
    }

    pub async fn bytes(&self, path: &str) -> Result<Vec<u8>> {
        Ok(to_bytes(self.send(Method::GET, path, "*/*", Vec::new()).await?, usize::MAX).await?.into())
    }

    /// Up to `most` items of a list, from as many pages as that takes.
    pub async fn list<T: DeserializeOwned>(&self, path: &str, most: usize) -> Result<Vec<T>> {
        let (mut items, mut after) = (Vec::new(), None);
        while items.len() < most {
            let limit = (most - items.len()).min(1000).to_string();
            let page: Page<T> = self.get(&with_query(path, &[("limit", Some(limit)), ("after", after)])).await?;
            items.extend(page.items);
            after = page.next_cursor;
            if after.is_none() {
                break;
            }
        }
        Ok(items)
    }

    /// The log at `path`, live, from past position `after`.
    pub async fn events(&self, path: &str, after: u64) -> Result<Events> {
        let body = self.send(Method::GET, &format!("{path}?after={after}"), "text/event-stream", Vec::new()).await?;
        Ok(Events { body: body.into_data_stream(), unread: Vec::new(), searched: 0 })
    }
}

/// Remit writes each event as one `data:` line.
pub struct Events {
    body: BodyDataStream,
    unread: Vec<u8>,
    searched: usize,
}

impl Events {
    /// None once the stream has ended or broken. It is safe to drop before it answers.
    pub async fn next(&mut self) -> Option<Event> {
        loop {
            let Some(end) = self.unread[self.searched..].iter().position(|byte| *byte == b'\n') else {
                self.searched = self.unread.len();
                self.unread.extend(self.body.next().await?.ok()?);
                continue;
            };
            let line: Vec<_> = self.unread.drain(..=std::mem::take(&mut self.searched) + end).collect();
            if let Some(data) = line.strip_prefix(b"data:") {
                return serde_json::from_slice(data).ok();
            }
        }
    }
}

async fn read<T: DeserializeOwned>(body: Body) -> Result<T> {
    Ok(serde_json::from_slice(&to_bytes(body, usize::MAX).await?)?)
}

pub fn has_code(error: &anyhow::Error, code: Code) -> bool {
    error.downcast_ref::<Error>().is_some_and(|error| error.code == code)
}

/// A name or an id as one segment of a path.
pub fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// `path`, with those of `pairs` that have a value added to its query.
pub fn with_query(path: &str, pairs: &[(&str, Option<String>)]) -> String {
    pairs.iter().fold(path.to_owned(), |path, (key, value)| match value {
        Some(value) => {
            format!("{path}{}{}={}", if path.contains('?') { '&' } else { '?' }, segment(key), segment(value))
        }
        None => path,
    })
}
