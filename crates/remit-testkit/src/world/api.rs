//! A blocking client of the API. The plain methods panic on a refusal; `request` returns it.

use std::{sync::LazyLock, time::Duration};

use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use super::{PATIENCE, RUNTIME, until};
use crate::model::MODEL;

static HTTP: LazyLock<reqwest::Client> = LazyLock::new(|| {
    let plain = reqwest::Client::builder().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
    plain.pool_idle_timeout(Duration::from_secs(5)).read_timeout(PATIENCE).build().expect("a client")
});

#[derive(Clone)]
pub struct Api {
    pub url: String,
    pub token: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    /// Null if the body is not JSON.
    pub json: Value,
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// The error, if the request was refused with this status and code.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> &Value {
        assert_eq!((self.status, self.json["error"]["code"].as_str()), (status, Some(code)), "{}", self.text());
        &self.json["error"]
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.status < 300, "{}: {}", self.status, self.text());
        self.json
    }
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        Self { url: url.to_owned(), token: token.to_owned(), headers: Vec::new() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self::new(&self.url, token)
    }

    /// Adds a member, and returns a client with their token.
    #[track_caller]
    pub fn as_member(&self, name: &str, role: &str) -> Self {
        self.with_token(
            self.post("/v1/members", json!({"name": name, "role": role}))["token"].as_str().expect("a token"),
        )
    }

    /// Makes a service token, and returns a client with it.
    #[track_caller]
    pub fn as_service(&self, name: &str, role: &str) -> Self {
        let made = self.post("/v1/tokens", json!({"name": name, "kind": "service", "role": role}));
        self.with_token(made["token"].as_str().expect("a token"))
    }

    pub fn with_header(&self, name: &str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.push((name.to_owned(), value.to_owned()));
        api
    }

    async fn start(&self, method: &str, path: &str, body: Vec<u8>) -> reqwest::Result<reqwest::Response> {
        let url = if path.starts_with('/') { format!("{}{path}", self.url) } else { path.to_owned() };
        let request = HTTP.request(method.parse().expect("a method"), url).bearer_auth(&self.token).body(body);
        self.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send().await
    }

    /// None if the server did not answer.
    pub fn try_raw(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> Option<Reply> {
        RUNTIME.block_on(async {
            let response = self.start(method, path, body.into()).await.ok()?;
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            let bytes = response.bytes().await.ok()?.to_vec();
            Some(Reply { status, headers, json: serde_json::from_slice(&bytes).unwrap_or_default(), bytes })
        })
    }

    /// A null body is none.
    pub fn try_request(&self, method: &str, path: &str, body: Value) -> Option<Reply> {
        self.try_raw(method, path, if body.is_null() { String::new() } else { body.to_string() })
    }

    #[track_caller]
    pub fn request(&self, method: &str, path: &str, body: Value) -> Reply {
        self.try_request(method, path, body).expect("the server to answer")
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request("GET", path, Value::Null).ok()
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.request("POST", path, body).ok()
    }

    #[track_caller]
    pub fn patch(&self, path: &str, body: Value) -> Value {
        self.request("PATCH", path, body).ok()
    }

    #[track_caller]
    pub fn delete(&self, path: &str) -> Value {
        self.request("DELETE", path, Value::Null).ok()
    }

    /// The items of every page.
    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        let path = format!("{path}{}limit=1000", if path.contains('?') { '&' } else { '?' });
        let (mut items, mut page) = (Vec::new(), self.get(&path));
        loop {
            items.append(page["items"].as_array_mut().expect("a list"));
            let Some(after) = page["next_cursor"].as_str() else { return items };
            page = self.get(&format!("{path}&after={after}"));
        }
    }

    #[track_caller]
    pub fn stream(&self, method: &str, path: &str, body: Value) -> Stream {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        let response = RUNTIME
            .block_on(self.with_header("Accept", "text/event-stream").start(method, path, body))
            .expect("the server to answer");
        assert_eq!(response.status(), 200);
        Stream { response, unread: Vec::new() }
    }

    /// Creates an agent on the mock model, with ample money, no memory and the policy `sandboxed`, unless `fields` say
    /// otherwise. Returns its name.
    #[track_caller]
    pub fn agent(&self, fields: Value) -> String {
        let mut agent = json!({
            "name": format!("agent-{:08x}", fastrand::u32(..)),
            "model": MODEL,
            "policy": "sandboxed",
            "memory": "fresh",
            "budget": {"cap_micro_usd": 10_000_000_000_u64, "period": "total", "max_task_micro_usd": 1_000_000_000},
        });
        agent.as_object_mut().expect("an object").extend(fields.as_object().cloned().expect("an object"));
        self.post("/v1/agents", agent)["name"].as_str().expect("a name").to_owned()
    }

    /// Publishes a policy, and returns its name.
    #[track_caller]
    pub fn policy(&self, yaml: &str) -> String {
        let name = format!("policy-{:08x}", fastrand::u32(..));
        self.post("/v1/policies", json!({"name": name, "yaml": yaml, "summary": "for a test"}));
        name
    }

    /// Sends a task, given as its text or its whole body, and returns its id.
    #[track_caller]
    pub fn send(&self, agent: &str, task: impl Into<Value>) -> String {
        let task = task.into();
        let body = if task.is_string() { json!({"text": task}) } else { task };
        self.post(&format!("/v1/agents/{agent}/tasks"), body)["id"].as_str().expect("an id").to_owned()
    }

    #[track_caller]
    pub fn task(&self, task: &str) -> Value {
        self.get(&format!("/v1/tasks/{task}"))
    }

    /// Waits for the task to have `status`. Panics at once if it ends otherwise.
    #[track_caller]
    pub fn wait(&self, task: &str, status: &str) -> Value {
        let found = until(status, || {
            Some(self.task(task)).filter(|task| task["status"] == status || !task["finished_at"].is_null())
        });
        assert_eq!(found["status"], status, "{found:#}");
        found
    }

    #[track_caller]
    pub fn ended(&self, task: &str) -> Value {
        until("a task to end", || Some(self.task(task)).filter(|task| !task["finished_at"].is_null()))
    }

    #[track_caller]
    pub fn events(&self, task: &str) -> Vec<Value> {
        self.list(&format!("/v1/tasks/{task}/events"))
    }

    /// The `data` of the task's events of one kind.
    #[track_caller]
    pub fn facts(&self, task: &str, kind: &str) -> Vec<Value> {
        self.events(task)
            .into_iter()
            .filter(|event| event["kind"] == kind)
            .map(|mut event| event["data"].take())
            .collect()
    }

    /// Waits until the task and its children have `count` pending approvals, and returns them oldest first.
    #[track_caller]
    pub fn pending(&self, task: &str, count: usize) -> Vec<Value> {
        let path = format!("/v1/approvals?status=pending&task_id={task}");
        until("approvals", || Some(self.list(&path)).filter(|pending| pending.len() == count))
            .into_iter()
            .rev()
            .collect()
    }

    #[track_caller]
    pub fn decide(&self, approval: &Value, decision: &str) -> Value {
        self.post(
            &format!("/v1/approvals/{}/decision", approval["id"].as_str().expect("an approval")),
            json!({"decision": decision}),
        )
    }

    #[track_caller]
    pub fn diff(&self, task: &str) -> String {
        let reply = self.request("GET", &format!("/v1/tasks/{task}/diff"), Value::Null);
        assert_eq!(reply.status, 200, "{}", reply.text());
        reply.text()
    }
}

/// Server-sent events, each as its `id`, if it has one, and its data.
pub struct Stream {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Stream {
    pub fn header(&self, name: &str) -> &str {
        self.response.headers()[name].to_str().expect("a plain header")
    }
}

impl Iterator for Stream {
    type Item = (Option<u64>, Value);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some(end) = self.unread.windows(2).position(|pair| pair == b"\n\n") else {
                let chunk = RUNTIME.block_on(self.response.chunk());
                assert!(!chunk.as_ref().is_err_and(reqwest::Error::is_timeout), "the stream fell silent");
                self.unread.extend(chunk.ok()??);
                continue;
            };
            let frame = String::from_utf8(self.unread.drain(..end + 2).collect()).expect("UTF-8");
            let field = |name: &str| frame.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
            if let Some(data) = field("data:") {
                return Some((
                    field("id:").map(|id| id.parse().expect("a position")),
                    serde_json::from_str(data).expect("JSON"),
                ));
            }
        }
    }
}
