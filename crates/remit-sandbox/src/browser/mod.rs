//! The `browser` tool: headless Chromium inside the sandbox, whose only way out is the sandbox's proxy.

mod controls;
mod devtools;
mod outline;

use std::time::Duration;

use base64::prelude::*;
use remit_core::{
    Code, Error, Result, input,
    tool::{Effect, Runner, Tool},
    transcript::{Output, Part, clip, media_type},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::Url;

use self::{
    devtools::{DevTools, text},
    outline::{Refs, Tree, outline},
};
use crate::{Door, Exit, Process, Sandbox, last_words, wire::MediaType};

/// Chromium's own sandbox cannot start inside ours, which holds it in its place. With all frames in one process, one
/// session reaches them.
const FLAGS: &str = "--headless --remote-debugging-pipe --no-sandbox --no-zygote --disable-gpu --disable-quic \
    --no-first-run --no-startup-window --disable-background-networking --disable-component-update --disable-sync \
    --disable-extensions --disable-breakpad --disable-dev-shm-usage --password-store=basic --mute-audio \
    --disable-site-isolation-trials --disable-back-forward-cache --disable-features=AutofillServerCommunication,\
    OptimizationHints,Translate,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,PasswordLeakDetection";
/// As in the proxy variables: these mean the sandbox, and all else goes to the proxy.
const LOCAL: &str = "<-loopback>,localhost,127.0.0.1,[::1]";
const NOT_FOUND: i32 = 127;
const MAX_SHOWN: usize = 16_000;
const MAX_FRAMES: usize = 10;
const VIEWPORT: (u32, u32) = (1280, 800);

pub fn tool() -> Tool {
    let description = "A web browser with one page. Each action but screenshot returns the page as text, with controls \
        shown as [ref role \"name\"]. Click an option to choose it. type replaces a field's text. localhost is your \
        sandbox, and other hosts are subject to the network policy. It closes whenever the task waits for someone.";
    let actions = ["open", "read", "click", "type", "back", "screenshot"];
    let properties = json!({
        "action": {"type": "string", "enum": actions},
        "url": {"type": "string", "description": "open: an http or https URL"},
        "ref": {"type": "integer", "minimum": 1, "description": "click, type: a control. screenshot: one to scroll to"},
        "text": {"type": "string", "description": "type: what to type. click: the exact words of something with no ref"},
        "submit": {"type": "boolean", "description": "type: then press Enter"},
        "offset": {"type": "integer", "minimum": 0, "description": "read: where to go on from"},
    });
    let schema =
        json!({"type": "object", "properties": properties, "required": ["action"], "additionalProperties": false});
    Tool::new("browser", Effect::Write, description, schema).run_by(Runner::Browser)
}

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    Open { url: String },
    Read { offset: Option<usize> },
    Click { r#ref: Option<u64>, text: Option<String> },
    Type { r#ref: u64, text: String, submit: Option<bool> },
    Back {},
    Screenshot { r#ref: Option<u64> },
}

impl Action {
    pub fn checked(self) -> Result<Self> {
        let Self::Open { url } = self else { return Ok(self) };
        input::at_most("url", url.len(), 16 << 10, "bytes")?;
        // A `file:` URL would read what the policy keeps from `Read`.
        let web = Url::parse(&url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url =
            web.ok_or_else(|| Error::invalid("url", "must be a whole URL that starts with http:// or https://"))?;
        Ok(Self::Open { url: url.into() })
    }
}

/// Dropping it kills Chromium.
pub struct Browser {
    devtools: DevTools,
    context: Value,
    /// Oldest first. The last is in use.
    tabs: Vec<String>,
    refs: Refs,
    _exit: Exit,
}

impl Browser {
    /// `program` is Chromium's name or path in the sandbox. Without it, the usual names are tried.
    pub async fn start(sandbox: &Sandbox, program: Option<&str>, patience: Duration) -> Result<Self> {
        let argv = ["sh", "-c", include_str!("launch.sh"), "browser", program.unwrap_or_default()];
        let argv: Vec<_> = argv.into_iter().chain(FLAGS.split(' ')).map(str::to_owned).collect();
        let Process { stdin, stdout, stderr, exit } = sandbox.spawn(&argv, &[]).await?;
        let (said, mut devtools) = (tokio::spawn(last_words(Some(stderr))), DevTools::new(stdin, stdout));
        let proxy = json!({"proxyServer": Door::Proxy.url(), "proxyBypassList": LOCAL});
        let greet = async {
            let context = devtools.browser("Target.createBrowserContext", proxy).await?["browserContextId"].take();
            devtools
                .browser("Browser.setDownloadBehavior", json!({"behavior": "deny", "browserContextId": context}))
                .await?;
            Ok::<_, Error>(context)
        };
        let problem = match timeout(patience, greet).await {
            Ok(Ok(context)) => {
                return Ok(Self { devtools, context, tabs: Vec::new(), refs: Refs::default(), _exit: exit });
            }
            Ok(Err(error)) => error.message,
            Err(_) => format!("it did not answer within {} ms", patience.as_millis()),
        };
        let moment = Duration::from_secs(5);
        if let Ok(Ok(NOT_FOUND)) = timeout(moment, exit.wait()).await {
            return Err(Error::conflict(
                "the sandbox has no Chromium. The operator can install it (on Debian: apt install chromium), add it to \
                 the sandbox's image, or set `chromium` in remit.toml to its path in the sandbox.",
            ));
        }
        let said = timeout(moment, said).await.ok().and_then(Result::ok).unwrap_or_default();
        Err(Error::unavailable(format!("Chromium did not start: {problem}\n{said}")))
    }

    /// An error means that the browser is of no more use.
    pub async fn act(&mut self, action: Action) -> Result<Output> {
        match self.attempt(action).await {
            Err(error) if error.code != Code::Unavailable => Ok(Output::error(error.message)),
            outcome => outcome,
        }
    }

    async fn attempt(&mut self, action: Action) -> Result<Output> {
        self.follow_tabs().await?;
        match action {
            Action::Read { offset } => return self.read(offset.unwrap_or(0)).await,
            Action::Screenshot { r#ref } => return self.screenshot(r#ref).await,
            Action::Open { url } => self.open(&url).await?,
            Action::Click { r#ref: Some(number), .. } => self.click(self.element(number)?).await?,
            Action::Click { text, .. } => self.click(self.wording(&text.unwrap_or_default())?).await?,
            Action::Type { r#ref, text, submit } => self.fill(r#ref, &text, submit == Some(true)).await?,
            Action::Back {} => self.back().await?,
        }
        self.devtools.settle().await?;
        if self.follow_tabs().await? {
            self.devtools.settle().await?;
        }
        self.read(0).await
    }

    /// Goes to a tab that a page has opened, or back from one that has closed. Says whether it did.
    async fn follow_tabs(&mut self) -> Result<bool> {
        let (targets, before) =
            (self.devtools.browser("Target.getTargets", json!({})).await?, self.tabs.last().cloned());
        let ours = |target: &&Value| target["type"] == "page" && target["browserContextId"] == self.context;
        let open = targets["targetInfos"].as_array().into_iter().flatten().filter(ours);
        let open: Vec<_> = open.map(|target| text(&target["targetId"]).to_owned()).take(100).collect();
        self.tabs.retain(|tab| open.contains(tab));
        let new: Vec<_> = open.into_iter().filter(|tab| !self.tabs.contains(tab)).collect();
        self.tabs.extend(new);
        if self.tabs.is_empty() {
            let blank = json!({"url": "about:blank", "browserContextId": self.context});
            self.tabs.push(text(&self.devtools.browser("Target.createTarget", blank).await?["targetId"]).to_owned());
        }
        let Some(tab) = self.tabs.last().filter(|tab| Some(*tab) != before.as_ref()) else { return Ok(false) };
        self.devtools.attach(tab).await?;
        let size = json!({"width": VIEWPORT.0, "height": VIEWPORT.1, "deviceScaleFactor": 1, "mobile": false});
        self.devtools.page("Emulation.setDeviceMetricsOverride", size).await?;
        self.devtools.page("Page.bringToFront", json!({})).await.map(|_| true)
    }

    async fn open(&mut self, url: &str) -> Result<()> {
        let opened = self.devtools.page("Page.navigate", json!({"url": url})).await?;
        let problem = match text(&opened["errorText"]) {
            // The page that comes with an error status may say more.
            "" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE" => return Ok(()),
            "net::ERR_TUNNEL_CONNECTION_FAILED" => "the network policy did not allow the host, or it did not answer",
            _ if opened["isDownload"] == true => "it is a download, and the browser saves no files",
            other => other,
        };
        self.devtools.settle().await?;
        Err(Error::conflict(format!("Could not open {url}: {}.", clip(problem, 200))))
    }

    async fn back(&mut self) -> Result<()> {
        let history = self.devtools.page("Page.getNavigationHistory", json!({})).await?;
        match history["currentIndex"].as_u64().and_then(|at| history["entries"].get(at.checked_sub(1)? as usize)) {
            Some(entry) => self.devtools.page("Page.navigateToHistoryEntry", json!({"entryId": entry["id"]})).await,
            None if self.tabs.len() > 1 => {
                self.devtools.browser("Target.closeTarget", json!({"targetId": self.tabs.last()})).await
            }
            None => Err(Error::conflict("There is no earlier page.")),
        }
        .map(drop)
    }

    async fn read(&mut self, offset: usize) -> Result<Output> {
        self.refs.texts.clear();
        let mut tree = self.devtools.page("Page.getFrameTree", json!({})).await?;
        let (mut frames, mut parts) = (vec![tree["frameTree"].take()], Vec::new());
        while let Some(frame) = frames.pop().filter(|_| parts.len() < MAX_FRAMES) {
            frames.extend(frame["childFrames"].as_array().into_iter().flatten().rev().cloned());
            let url = clip(text(&frame["frame"]["url"]), 2000);
            let tree = match self.devtools.tree::<Tree>(&frame["frame"]["id"]).await {
                // An inner frame may have gone meanwhile.
                Err(error) if error.code != Code::Unavailable && !parts.is_empty() => continue,
                tree => tree?,
            };
            if std::mem::take(&mut self.devtools.page.replaced) {
                self.refs.forget();
            }
            let heading = if parts.is_empty() { "Page" } else { "Frame" };
            let title = clip(tree.title(), 200);
            parts.push(format!("{heading} {title:?} at {url}\n{}", outline(&tree, &mut self.refs)));
        }
        let page = parts.join("\n\n");
        let [start, end] = [offset, offset.saturating_add(MAX_SHOWN)].map(|at| page.floor_char_boundary(at));
        let failed = self.devtools.page.status.filter(|status| *status >= 400);
        let mut lines: Vec<_> =
            self.devtools.dialogs.drain(..).map(|said| format!("A dialog was accepted: {said:?}")).collect();
        lines.extend(failed.map(|status| format!("HTTP status {status}.")));
        lines.push(if start < end {
            page[start..end].to_owned()
        } else {
            format!("[The page has {} bytes.]", page.len())
        });
        lines.extend(
            (end < page.len()).then(|| format!("[The page has {} bytes. Read on with offset {end}.]", page.len())),
        );
        Ok(Output::ok(lines.join("\n")))
    }

    async fn screenshot(&mut self, at: Option<u64>) -> Result<Output> {
        if let Some(number) = at {
            self.devtools.page("DOM.scrollIntoViewIfNeeded", self.element(number)?).await?;
        }
        let shot = self.devtools.page("Page.captureScreenshot", json!({"format": "jpeg", "quality": 80})).await?;
        let bytes = BASE64_STANDARD.decode(text(&shot["data"])).unwrap_or_default();
        let kind = media_type(&bytes).filter(|_| bytes.len() as u64 <= MediaType::Jpeg.max_bytes());
        let media_type = kind.ok_or_else(|| Error::conflict("Chromium gave no picture."))?.to_owned();
        let picture = Part::Media { name: "screenshot".to_owned(), media_type, data: BASE64_STANDARD.encode(bytes) };
        Ok(Output { parts: vec![picture], is_error: false })
    }
}
