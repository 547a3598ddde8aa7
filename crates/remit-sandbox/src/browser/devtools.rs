//! The DevTools protocol over a pipe: JSON messages, each ended by a NUL. Chromium is no more trusted than its pages.

use std::{collections::HashSet, time::Duration};

use remit_core::{Error, Result, transcript::clip};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream},
    time::{Instant, timeout_at},
};

const MAX_MESSAGE: usize = 16 << 20;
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
        self.page("Page.enable", json!({})).await.map(drop)
    }

    pub(super) async fn browser(&mut self, method: &str, params: Value) -> Result<Value> {
        self.call(Value::Null, method, params).await
    }

    pub(super) async fn page(&mut self, method: &str, params: Value) -> Result<Value> {
        self.call(self.session.clone(), method, params).await
    }

    async fn call(&mut self, session: Value, method: &str, params: Value) -> Result<Value> {
        let id = self.send(&session, method, params).await?;
        loop {
            let mut message = self.receive().await?;
            if message["id"] == id {
                let refusal = message["error"]["message"].as_str().map(|why| Error::conflict(clip(why, 500)));
                return refusal.map_or_else(|| Ok(message["result"].take()), Err);
            }
            if message["method"] == "Target.detachedFromTarget" && message["params"]["sessionId"] == session {
                return Err(Error::conflict("the tab has closed"));
            }
            self.note(&message).await?;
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
            match timeout_at(end, self.receive()).await {
                Ok(event) if Instant::now() < end => self.note(&event?).await?,
                Ok(event) => return self.note(&event?).await,
                Err(_) => return Ok(()),
            }
            active = Instant::now();
        }
    }

    async fn note(&mut self, event: &Value) -> Result<()> {
        let (method, params, page) = (text(&event["method"]), &event["params"], &mut self.page);
        if method == "Page.javascriptDialogOpening" {
            self.dialogs.extend((self.dialogs.len() < MAX_DIALOGS).then(|| clip(text(&params["message"]), 500)));
            let answer = json!({"accept": true, "promptText": text(&params["defaultPrompt"])});
            return self.send(&event["sessionId"], "Page.handleJavaScriptDialog", answer).await.map(drop);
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
        Ok(())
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

    async fn receive(&mut self) -> Result<Value> {
        let room = MAX_MESSAGE.saturating_sub(self.partial.len()) as u64;
        (&mut self.from).take(room).read_until(0, &mut self.partial).await.map_err(|_| ended())?;
        let bytes = std::mem::take(&mut self.partial);
        match bytes.strip_suffix(&[0]) {
            Some(json) => parse(json),
            None if bytes.len() < MAX_MESSAGE => Err(ended()),
            None => Err(Error::unavailable(format!("the page's description is over {} MiB", MAX_MESSAGE >> 20))),
        }
    }
}

fn parse(json: &[u8]) -> Result<Value> {
    // A script that cuts an emoji in two leaves half a surrogate pair, which no Rust string can hold.
    let mended = || {
        let escapes = regex::Regex::new(r"\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)").expect("a valid pattern");
        let mend =
            |found: &regex::Captures| if found.get(1).is_some() { "\u{fffd}".to_owned() } else { found[0].to_owned() };
        serde_json::from_str(&escapes.replace_all(&String::from_utf8_lossy(json), mend))
    };
    let message = serde_json::from_slice(json).or_else(|_| mended()).ok().filter(Value::is_object);
    message.ok_or_else(|| Error::unavailable("Chromium sent something that is not a message"))
}

fn ended() -> Error {
    Error::unavailable("Chromium has ended")
}
