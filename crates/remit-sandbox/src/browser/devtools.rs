//! The DevTools protocol over a pipe: JSON messages, each ended by a NUL. Chromium is no more trusted than its pages.

use std::{collections::HashSet, time::Duration};

use remit_core::{Error, Result, transcript::clip};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream},
    time::{Instant, timeout_at},
};

const MAX_MESSAGE: usize = 16 << 20;
const MAX_TREE: usize = 64 << 20;
const MAX_TRACKED: usize = 1000;
const MAX_DIALOGS: usize = 10;
/// A page has settled once it has loaded nothing for this long.
const QUIET: Duration = Duration::from_millis(300);
/// Some pages always have a request open, and some never finish loading.
const LONGEST_FETCH: Duration = Duration::from_secs(5);
const LONGEST_LOAD: Duration = Duration::from_secs(20);

/// `Error::conflict` is a command that Chromium refused. `Error::unavailable` means that it is of no more use.
pub(super) struct DevTools {
    to: DuplexStream,
    from: BufReader<DuplexStream>,
    /// The start of a message, so that a wait can be given up at any moment.
    partial: Vec<u8>,
    sent: u64,
    /// The session of the page in use.
    session: Value,
    pub(super) page: Page,
    /// What dialogs have said since they were last taken.
    pub(super) dialogs: Vec<String>,
}

/// What events have told of the page in use.
#[derive(Default)]
pub(super) struct Page {
    /// It shows another document than it did.
    pub(super) replaced: bool,
    /// Of the main frame's latest response.
    pub(super) status: Option<u64>,
    main_frame: String,
    loading: bool,
    fetching: HashSet<String>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl DevTools {
    pub(super) fn new(to: DuplexStream, from: DuplexStream) -> Self {
        let (partial, session, page, dialogs) = Default::default();
        Self { to, from: BufReader::new(from), sent: 0, partial, session, page, dialogs }
    }

    /// Makes a tab the page in use.
    pub(super) async fn attach(&mut self, target: &str) -> Result<()> {
        self.session =
            self.browser("Target.attachToTarget", json!({"targetId": target, "flatten": true})).await?["sessionId"]
                .take();
        self.page = Page { replaced: true, main_frame: target.to_owned(), ..Page::default() };
        // The bodies of responses are never read, so none is kept.
        self.page("Network.enable", json!({"maxTotalBufferSize": 0, "maxResourceBufferSize": 0})).await?;
        self.page("Page.enable", json!({})).await?;
        // A tab that a page has opened began to load before anyone listened.
        let state = self.page("Runtime.evaluate", json!({"expression": "document.readyState"})).await?;
        self.page.loading |= state["result"]["value"] != "complete";
        Ok(())
    }

    pub(super) async fn browser(&mut self, method: &str, params: Value) -> Result<Value> {
        self.call(Value::Null, method, params).await
    }

    pub(super) async fn page(&mut self, method: &str, params: Value) -> Result<Value> {
        self.call(self.session.clone(), method, params).await
    }

    /// The accessibility tree of a frame. It is by far the largest reply, so only what `T` needs is kept.
    pub(super) async fn tree<T: DeserializeOwned + Send + 'static>(&mut self, frame: &Value) -> Result<T> {
        let (session, params) = (self.session.clone(), json!({"frameId": frame}));
        let reply = self.exchange(session, "Accessibility.getFullAXTree", params, MAX_TREE).await?;
        tokio::task::spawn_blocking(move || parse::<Reply<T>>(&reply)?.outcome()).await.map_err(Error::unavailable)?
    }

    async fn call(&mut self, session: Value, method: &str, params: Value) -> Result<Value> {
        parse::<Reply<Value>>(&self.exchange(session, method, params, MAX_MESSAGE).await?)?.outcome()
    }

    /// Sends a command, and takes note of events until its reply comes.
    async fn exchange(&mut self, session: Value, method: &str, params: Value, max: usize) -> Result<Vec<u8>> {
        let start = format!("{{\"id\":{},", self.send(&session, method, params).await?);
        loop {
            let message = self.receive(max).await?;
            if message.starts_with(start.as_bytes()) {
                return Ok(message);
            }
            let event = self.note(&message).await?;
            if event["method"] == "Target.detachedFromTarget" && event["params"]["sessionId"] == session {
                return Err(Error::conflict("The tab has closed."));
            }
        }
    }

    /// Waits until the page has settled, or has had long enough.
    pub(super) async fn settle(&mut self) -> Result<()> {
        let (start, mut active) = (Instant::now(), Instant::now());
        loop {
            let end = match &self.page {
                Page { loading: true, .. } => start + LONGEST_LOAD,
                Page { fetching, .. } if !fetching.is_empty() => start + LONGEST_FETCH,
                _ => (active + QUIET).min(start + LONGEST_FETCH),
            };
            let Ok(message) = timeout_at(end, self.receive(MAX_MESSAGE)).await else { return Ok(()) };
            self.note(&message?).await?;
            active = Instant::now();
            if active >= start + LONGEST_LOAD {
                return Ok(());
            }
        }
    }

    async fn note(&mut self, message: &[u8]) -> Result<Value> {
        let event: Value = if message.len() <= MAX_MESSAGE { parse(message)? } else { Err(too_large(MAX_MESSAGE))? };
        let (method, params, page) = (text(&event["method"]), &event["params"], &mut self.page);
        if method == "Page.javascriptDialogOpening" {
            self.dialogs.extend((self.dialogs.len() < MAX_DIALOGS).then(|| clip(text(&params["message"]), 500)));
            let answer = json!({"accept": true, "promptText": text(&params["defaultPrompt"])});
            self.send(&event["sessionId"], "Page.handleJavaScriptDialog", answer).await?;
            return Ok(event);
        }
        let in_main_frame = params["frameId"] == page.main_frame;
        match method {
            "Target.detachedFromTarget" if params["sessionId"] == self.session => *page = Page::default(),
            _ if event["sessionId"] != self.session => {}
            "Inspector.targetCrashed" => return Err(Error::unavailable("the page crashed")),
            "Page.frameNavigated" if params["frame"]["id"] == page.main_frame => {
                page.replaced = true;
                page.fetching.clear();
            }
            "Page.frameStartedLoading" if in_main_frame => (page.loading, page.status) = (true, None),
            "Page.frameStoppedLoading" if in_main_frame => page.loading = false,
            "Network.responseReceived" if in_main_frame && params["type"] == "Document" => {
                page.status = params["response"]["status"].as_u64();
            }
            "Network.requestWillBeSent" if page.fetching.len() < MAX_TRACKED => {
                page.fetching.insert(clip(text(&params["requestId"]), 100));
            }
            "Network.loadingFinished" | "Network.loadingFailed" => _ = page.fetching.remove(text(&params["requestId"])),
            _ => {}
        }
        Ok(event)
    }

    async fn send(&mut self, session: &Value, method: &str, params: Value) -> Result<u64> {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method, "params": params});
        if !session.is_null() {
            message["sessionId"] = session.clone();
        }
        self.to.write_all(format!("{message}\0").as_bytes()).await.map_err(|_| ended())?;
        Ok(self.sent)
    }

    async fn receive(&mut self, max: usize) -> Result<Vec<u8>> {
        let room = max.saturating_sub(self.partial.len()) as u64;
        (&mut self.from).take(room).read_until(0, &mut self.partial).await.map_err(|_| ended())?;
        let mut message = std::mem::take(&mut self.partial);
        match message.pop_if(|last| *last == 0) {
            Some(_) => Ok(message),
            None if message.len() < max => Err(ended()),
            None => Err(too_large(max)),
        }
    }
}

#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<Refusal>,
}

#[derive(Deserialize)]
struct Refusal {
    message: String,
}

impl<T> Reply<T> {
    fn outcome(self) -> Result<T> {
        self.result
            .ok_or_else(|| Error::conflict(clip(self.error.as_ref().map_or("No result.", |it| &it.message), 500)))
    }
}

fn too_large(max: usize) -> Error {
    Error::unavailable(format!("the page's description is over {} MiB", max >> 20))
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    // A script that cuts an emoji in two leaves half a surrogate pair, which no Rust string can hold.
    let mended = || {
        let escapes = regex::Regex::new(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("a valid pattern");
        let mend =
            |found: &regex::Captures| if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() };
        serde_json::from_str(&escapes.replace_all(&String::from_utf8_lossy(json), mend))
    };
    let message = serde_json::from_slice(json).or_else(|_| mended()).ok();
    message.ok_or_else(|| Error::unavailable("Chromium sent something that is not a message"))
}

fn ended() -> Error {
    Error::unavailable("Chromium has ended")
}
