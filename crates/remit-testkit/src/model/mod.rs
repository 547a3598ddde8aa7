//! A scripted model provider on loopback. It speaks all three dialects and refuses what their vendors refuse.
//!
//! ```
//! use remit_testkit::model::{Dialect, MockModel, Turn};
//!
//! let mock = MockModel::scripted([Turn::call("Bash", serde_json::json!({ "command": "ls" })), Turn::text("Done.")]);
//! // Text for remit.toml, which declares the models `mock/small` and `mock/plain`.
//! assert!(mock.toml(Dialect::Anthropic).contains(&mock.url()));
//! ```

mod read;
mod request;
mod rules;
mod server;
mod turn;
mod write;

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    thread::JoinHandle,
    time::Duration,
};

pub use remit_core::model::{Dialect, Usage};
pub use request::{Request, ToolResult};
use tokio::sync::{oneshot, watch};
pub use turn::{Finish, Hold, Turn};

/// A model with the windows `standard`, at three quarters of the price, and `flex`, at half.
pub const MODEL: &str = "mock/small";
/// A model with the same prices and no windows.
pub const PLAIN_MODEL: &str = "mock/plain";
/// The variable that [`MockModel::toml`] names, if the mock wants a key.
pub const KEY_ENV: &str = "MOCK_API_KEY";
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Options {
    /// The key that every request must carry.
    pub key: Option<String>,
    /// A longer prompt is refused. A token is four bytes of text.
    pub context: u32,
    pub max_output: u32,
    /// Off, only the last request is kept, for long runs.
    pub record: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { key: None, context: 200_000, max_output: 8_192, record: true }
    }
}

/// The server runs on a thread of its own until this is dropped.
pub struct MockModel {
    address: SocketAddr,
    state: Arc<State>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct State {
    options: Options,
    script: Box<dyn Fn(&Request) -> Turn + Send + Sync>,
    log: Mutex<Log>,
    count: watch::Sender<usize>,
}

#[derive(Default)]
struct Log {
    requests: Vec<Arc<Request>>,
    refusals: Vec<String>,
    connections: usize,
    billed_micro_usd: i64,
}

impl MockModel {
    /// Answers each valid request with what `script` returns for it. The script must not block: use a [`Hold`].
    pub fn start(script: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        Self::start_with(Options::default(), script)
    }

    /// Answers by the number of assistant messages in a request, so it works for any number of tasks and restarts.
    pub fn scripted(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::start(by_turn(turns))
    }

    pub fn start_with(options: Options, script: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
        let address = listener.local_addr().expect("a bound address");
        let state = State { options, script: Box::new(script), log: Mutex::default(), count: watch::Sender::new(0) };
        let (state, (stop, stopped)) = (Arc::new(state), oneshot::channel());
        let shared = state.clone();
        let thread = std::thread::spawn(move || server::run(listener, shared, stopped));
        Self { address, state, running: Some((stop, thread)) }
    }

    /// `http://127.0.0.1:PORT`, which is what `ANTHROPIC_BASE_URL` takes. `OPENAI_BASE_URL` takes it with `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Tables for `remit.toml` that declare [`MODEL`] and [`PLAIN_MODEL`]. Top-level keys must come before them.
    pub fn toml(&self, dialect: Dialect) -> String {
        let Options { key, context, max_output, .. } = &self.state.options;
        let url = self.url() + if dialect == Dialect::Anthropic { "" } else { "/v1" };
        let key = if key.is_some() { format!("api_key_env = \"{KEY_ENV}\"\n") } else { String::new() };
        let model = |slug: &str| {
            format!(
                "\n[models.\"{slug}\"]\ncontext = {context}\nmax_output = {max_output}\nusd_per_mtok = {{ input = \"3\", \
                 output = \"15\", cache_read = \"0.3\", cache_write = \"3.75\", cache_write_long = \"6\" }}\n"
            )
        };
        format!(
            "[providers.mock]\ndialect = \"{dialect}\"\nbase_url = \"{url}\"\n{key}{}{}\
             windows.standard = {{ rate = \"0.75\", request = {{ service_tier = \"standard\" }} }}\n\
             windows.flex = {{ rate = \"0.5\", request = {{ service_tier = \"flex\" }} }}\n",
            model(PLAIN_MODEL),
            model(MODEL)
        )
    }

    /// Every request so far, refused ones included, in order of arrival.
    pub fn requests(&self) -> Vec<Arc<Request>> {
        self.state.log().requests.clone()
    }

    pub fn last(&self) -> Arc<Request> {
        self.state.log().requests.last().cloned().expect("the mock model got no request")
    }

    pub fn count(&self) -> usize {
        *self.state.count.borrow()
    }

    /// Why requests were refused as invalid. Most tests expect none.
    pub fn refusals(&self) -> Vec<String> {
        self.state.log().refusals.clone()
    }

    pub fn connections(&self) -> usize {
        self.state.log().connections
    }

    /// The provider's own total, in micro-dollars.
    pub fn billed_micro_usd(&self) -> i64 {
        self.state.log().billed_micro_usd
    }

    /// Waits until `count` requests have arrived. Panics after a minute.
    pub async fn wait_for(&self, count: usize) {
        until(&self.state.count, |arrived| *arrived >= count, "requests to the mock model").await;
    }

    /// [`Self::wait_for`], for a test that is not async.
    pub fn block_for(&self, count: usize) {
        block_on(self.wait_for(count));
    }
}

/// A script that answers turn `n` with the `n`th of `turns`, and any later one with an error.
pub fn by_turn(turns: impl IntoIterator<Item = Turn>) -> impl Fn(&Request) -> Turn + Send + Sync + 'static {
    let turns: Vec<_> = turns.into_iter().collect();
    move |request| {
        let missing = || Turn::error(400, format!("the script has no turn {}", request.turn));
        turns.get(request.turn).cloned().unwrap_or_else(missing)
    }
}

impl State {
    fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().expect("nothing panics under the lock")
    }
}

impl Drop for MockModel {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn until<T>(value: &watch::Sender<T>, holds: impl FnMut(&T) -> bool, what: &str) {
    let mut changes = value.subscribe();
    assert!(tokio::time::timeout(PATIENCE, changes.wait_for(holds)).await.is_ok(), "timed out waiting for {what}");
}

fn block_on(future: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime").block_on(future);
}
