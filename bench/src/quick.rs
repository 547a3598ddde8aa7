//! A mock model that is never the limit: a thread for each connection, and no parsing of requests.
//!
//! It speaks Chat Completions. It asks for one call `steps` times, and then ends the task.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{Dialect, MockModel},
    world::World,
};
use serde_json::{Value, json};

use crate::{measure, proxies};

pub const MODEL: &str = "quick/model";
const CALL: &str = "\"call_";

pub struct Quick {
    pub address: SocketAddr,
    seen: Arc<Mutex<Vec<Seen>>>,
}

#[derive(Clone, Copy)]
pub struct Seen {
    pub turn: usize,
    pub at: Instant,
    /// From the last reply on this connection to the end of this request.
    pub gap: Duration,
    pub bytes: usize,
}

impl Seen {
    /// Adds a body of its length, in which the mock finds the same turn.
    fn add_blank(&self, out: &mut Vec<u8>) {
        let last = self.turn.checked_sub(1).map(|last| format!("{CALL}{last}\"")).unwrap_or_default();
        out.resize(out.len() + self.bytes - last.len(), b' ');
        out.extend(last.as_bytes());
    }
}

impl Quick {
    pub fn start(steps: usize, tool: &'static str, input: Value) -> Self {
        Self::calling(tool, &vec![input; steps])
    }

    /// Calls `tool` with each input in turn, and then finishes.
    pub fn calling(tool: &'static str, inputs: &[Value]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
        rustix::net::listen(&listener, 4096).expect("a longer backlog");
        let quick = Self { address: listener.local_addr().expect("an address"), seen: Arc::default() };
        let seen = quick.seen.clone();
        let calls: Arc<[_]> =
            inputs.iter().map(|input| json!({"name": tool, "arguments": input.to_string()})).collect();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (seen, calls) = (seen.clone(), calls.clone());
                thread::spawn(move || serve(stream, &calls, &seen));
            }
        });
        quick
    }

    /// A world that knows this model, on PostgreSQL if a server's URL is given.
    pub fn world(&self, postgres: Option<String>) -> World {
        let world = World::on(measure::binary(), MockModel::scripted([]), Dialect::Anthropic, postgres);
        world.configure(&format!(
            "[providers.quick]\ndialect = 'openai-chat'\nbase_url = 'http://{}'\n[models.'{MODEL}']\ncontext = 1000000\n\
             max_output = 8192\nusd_per_mtok = {{ input = '3', output = '15' }}",
            self.address
        ));
        world
    }

    /// Sends requests as long as those in `like`, and calls `then` with the turn of each reply.
    pub fn bare_loop(&self, like: &[Seen], mut then: impl FnMut(usize)) {
        let mut stream = TcpStream::connect(self.address).expect("the mock");
        stream.set_nodelay(true).expect("a socket");
        let (mut reader, mut reply) = (BufReader::new(stream.try_clone().expect("a socket")), Vec::new());
        let mut request = Vec::new();
        for seen in like {
            request.clear();
            request.extend(format!("POST / HTTP/1.1\r\ncontent-length: {}\r\n\r\n", seen.bytes).as_bytes());
            seen.add_blank(&mut request);
            stream.write_all(&request).and_then(|()| read_message(&mut reader, &mut reply)).expect("the mock");
            then(seen.turn);
        }
    }

    /// The same through Remit's HTTP library, with one look through the JSON of each reply.
    pub fn http_loop(&self, like: &[Seen], mut then: impl FnMut(usize)) {
        let (runtime, client) = proxies::http();
        let url = reqwest::Url::parse(&format!("http://{}", self.address)).expect("a URL");
        for seen in like {
            let mut body = Vec::with_capacity(seen.bytes);
            seen.add_blank(&mut body);
            let call = async { client.post(url.clone()).body(body).send().await?.bytes().await };
            proxies::look_through(&runtime.block_on(call).expect("the mock"));
            then(seen.turn);
        }
    }

    /// Waits, without troubling the server, for `count` requests, and takes them.
    pub fn take(&self, count: usize) -> Vec<Seen> {
        let deadline = Instant::now() + Duration::from_secs(600);
        while self.seen.lock().expect("no panic").len() < count {
            assert!(Instant::now() < deadline, "the requests stopped coming");
            thread::sleep(Duration::from_millis(20));
        }
        std::mem::take(&mut self.seen.lock().expect("no panic"))
    }
}

fn serve(mut stream: TcpStream, calls: &[Value], seen: &Mutex<Vec<Seen>>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let (mut reader, mut replied, mut body) = (BufReader::new(stream.try_clone()?), Instant::now(), Vec::new());
    loop {
        read_message(&mut reader, &mut body)?;
        let at = Instant::now();
        let text = str::from_utf8(&body).map_err(io::Error::other)?;
        let turn = text
            .rsplit_once(CALL)
            .and_then(|(_, id)| id.split('"').next()?.parse().ok())
            .map_or(0, |last: usize| last + 1);
        let (delta, finish) = match calls.get(turn) {
            Some(call) => (
                json!({"tool_calls": [{"index": 0, "id": format!("call_{turn}"), "type": "function", "function": call}]}),
                "tool_calls",
            ),
            None => (json!({"content": "Done."}), "stop"),
        };
        let usage = json!({"choices": [], "usage": {"prompt_tokens": body.len() / 4, "completion_tokens": 20}});
        let events = format!(
            "data: {}\n\ndata: {usage}\n\ndata: [DONE]\n\n",
            json!({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})
        );
        let reply = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: {}\r\n\r\n{events}",
            events.len()
        );
        seen.lock().expect("no panic").push(Seen { turn, at, gap: at - replied, bytes: body.len() });
        replied = Instant::now();
        stream.write_all(reply.as_bytes())?;
    }
}

/// Reads an HTTP request or response that states its length.
pub fn read_message(reader: &mut BufReader<TcpStream>, body: &mut Vec<u8>) -> io::Result<()> {
    let mut length = None;
    for line in reader.by_ref().lines() {
        match line?.to_ascii_lowercase().split_once(':') {
            Some(("content-length", value)) => length = value.trim().parse().ok(),
            None if length.is_some() => break,
            _ => {}
        }
    }
    body.resize(length.ok_or(io::ErrorKind::UnexpectedEof)?, 0);
    reader.read_exact(body)
}
