//! What the facade adds to a streamed 8 KB call of 20 chunks, and how many it carries, beside LiteLLM's proxy.
//!
//! One client program calls the mock directly, through LiteLLM, and as a task's harness from inside its sandbox. Remit
//! commits a reserve before each call and its usage after. LiteLLM has no database here, so it records nothing.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use remit_testkit::{
    model::{Dialect, MockModel, Options, Turn},
    world::{Api, World, until},
};
use serde_json::{Value, json};

use crate::{
    floor::{Floor, Stores},
    measure::{binary, median, own_path, python, row},
    proxies,
};

/// The argument that makes this program the client.
pub const CLIENT: &str = "--facade-client";
const CLIENTS: usize = 32;
const ROUNDS: usize = 15;
const KEY: &str = "sk-dummy-key-for-the-benchmark-on-loopback";

/// Makes as many calls as its task says, one after another, and prints their median time in microseconds.
pub fn client() {
    let [url, key, calls] =
        ["OPENAI_BASE_URL", "OPENAI_API_KEY", "REMIT_TASK"].map(|name| std::env::var(name).expect(name));
    let (host, path) = url.trim_start_matches("http://").split_once('/').expect("a URL with a path");
    let mut stream = BufReader::new(TcpStream::connect(host).expect("the server"));
    stream.get_ref().set_nodelay(true).expect("a socket");
    let times = (0..calls.parse().expect("a count")).map(|call: usize| {
        let message = json!({"role": "user", "content": format!("{call} {}", "word ".repeat(1_620))});
        let body = json!({"model": "small", "stream": true, "max_tokens": 256, "messages": [message]}).to_string();
        let request = format!(
            "POST /{path}/chat/completions HTTP/1.1\r\nhost: {host}\r\nauthorization: Bearer {key}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let started = Instant::now();
        stream.get_mut().write_all(request.as_bytes()).expect("the server");
        let reply = String::from_utf8(read_body(&mut stream)).expect("text");
        assert!(reply.matches("piece").count() == 20 && reply.contains("[DONE]"), "{reply}");
        started.elapsed()
    });
    println!("{}", median(times.collect()).as_micros());
}

fn read_body(stream: &mut BufReader<TcpStream>) -> Vec<u8> {
    let line =
        |stream: &mut BufReader<TcpStream>| stream.lines().next().expect("a reply").expect("a line").to_lowercase();
    let head: Vec<_> = std::iter::repeat_with(|| line(stream)).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = Vec::new();
    loop {
        let size = length.unwrap_or_else(|| u64::from_str_radix(&line(stream), 16).expect("a chunk"));
        stream.take(size).read_to_end(&mut body).expect("a body");
        if length.is_some() || (line(stream).is_empty() && size == 0) {
            return body;
        }
    }
}

/// Starts this many clients, each for this many calls, and gives each one's median.
type Clients<'a> = &'a (dyn Fn(usize, usize) -> Vec<Duration> + Sync);

pub fn run() {
    let chunk = |choices: Value, usage: Value| {
        let chunk = json!({"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "small",
            "choices": choices, "usage": usage});
        format!("data: {chunk}\n\n")
    };
    let reply = chunk(json!([{"index": 0, "delta": {"content": "piece "}}]), Value::Null).repeat(20)
        + &chunk(json!([{"index": 0, "delta": {}, "finish_reason": "stop"}]), Value::Null)
        + &chunk(json!([]), json!({"prompt_tokens": 2_000, "completion_tokens": 20, "total_tokens": 2_020}))
        + "data: [DONE]\n\n";
    let mock = MockModel::start_with(Options { record: false, ..Options::default() }, move |_| Turn::raw(&reply));
    let (world, me) = (World::on(binary(), mock, Dialect::OpenaiChat, None), own_path());
    world.configure(&format!("[toolchains]\nread_only = [{me:?}]"));
    let micros = |text: &str| Duration::from_micros(text.trim().parse().expect("a time"));
    let on_host = |url: &str, clients: usize, calls: usize| -> Vec<Duration> {
        let mut command = Command::new(&me);
        command.arg(CLIENT).env_clear().env("OPENAI_BASE_URL", format!("{url}/v1")).env("OPENAI_API_KEY", KEY);
        command.env("REMIT_TASK", calls.to_string()).stdout(Stdio::piped());
        let children: Vec<_> = (0..clients).map(|_| command.spawn().expect("the client")).collect();
        let outputs = children.into_iter().map(|child| child.wait_with_output().expect("the client").stdout);
        outputs.map(|output| micros(&String::from_utf8_lossy(&output))).collect()
    };
    let scale = if cfg!(debug_assertions) { 10 } else { 1 };
    let rate = |clients: Clients, calls: usize| {
        // The middle three fifths of the calls, so that starting and stopping clients is left out.
        let (before, total) = (world.mock.count(), CLIENTS * calls / scale / 2);
        let elapsed = thread::scope(|scope| {
            scope.spawn(|| clients(CLIENTS, total / CLIENTS));
            world.mock.block_for(before + total / 5);
            let started = Instant::now();
            world.mock.block_for(before + total * 4 / 5);
            started.elapsed()
        });
        (total * 3 / 5) as f64 / elapsed.as_secs_f64()
    };

    let server = world.serve();
    let limits = json!({"maxTurnsPerTask": 100_000, "maxTurnsPerSlice": 100_000, "maxSubrequestsPerSlice": 100_000});
    let agent = server.agent(json!({"harness": {"command": [me, CLIENT]}, "concurrency": CLIENTS, "limits": limits}));
    let as_tasks = |clients: usize, calls: usize| -> Vec<Duration> {
        let tasks: Vec<_> = (0..clients).map(|_| server.send(&agent, calls.to_string())).collect();
        let ended: Vec<_> = tasks.iter().map(|task| server.wait(task, "done")).collect();
        assert!(ended.iter().all(|task| task["spent_micro_usd"] == calls * 6_300), "a call was not metered");
        ended.iter().map(|task| micros(task["result"].as_str().expect("a result"))).collect()
    };
    let mock = world.mock.url();
    let floors = Stores::ALL.map(|stores| {
        let commit = Floor::new(&world.path(""), stores, Duration::ZERO).committer();
        let proxy = if let Stores::Sealed = stores { proxies::reading } else { proxies::blind };
        (stores.name(), proxy(&mock, commit))
    });
    // They take turns, since a shared machine's speed changes within seconds.
    let (mut times, calls) = (<[Vec<Duration>; 5]>::default(), 300 / scale);
    for _ in 0..ROUNDS {
        times[0].extend(on_host(&mock, 1, calls));
        times[1].extend(as_tasks(1, calls));
        times[2..].iter_mut().zip(&floors).for_each(|(times, (_, url))| times.extend(on_host(url, 1, calls)));
    }
    let [direct, remit, least @ ..] = times.map(median);
    let adds = |latency: Duration| format!("adds {:.2?}", latency.saturating_sub(direct));
    let most = rate(&|clients, calls| on_host(&mock, clients, calls), 1_000);
    row("the mock itself", format!("{direct:.2?}; {most:.0} a second"));
    row("Remit (targets 0.8 ms and 2,700)", format!("{}; {:.0} a second", adds(remit), rate(&as_tasks, 1_000)));
    drop(server);
    floors.iter().zip(least).for_each(|((name, _), latency)| row(name, adds(latency)));

    let (_proxy, url) = litellm(&world);
    let latency = median((0..3).flat_map(|_| on_host(&url, 1, 100 / scale)).collect());
    let most = rate(&|clients, calls| on_host(&url, clients, calls), 100);
    row("LiteLLM 1.108.22, two workers", format!("{}; {most:.0} a second", adds(latency)));
}

/// It is asked to end, so that it takes its workers with it.
struct Proxy(Child);

impl Drop for Proxy {
    fn drop(&mut self) {
        let _ = Command::new("kill").arg(self.0.id().to_string()).status().and_then(|_| self.0.wait());
    }
}

fn litellm(world: &World) -> (Proxy, String) {
    let program = python("litellm", &["litellm[proxy]==1.108.22"]).with_file_name("litellm");
    let params = json!({"model": "openai/small", "api_base": format!("{}/v1", world.mock.url()), "api_key": KEY});
    let config = json!({"model_list": [{"model_name": "small", "litellm_params": params}]});
    fs::write(world.path("litellm.yaml"), config.to_string()).expect("our own folder");
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port").port();
    let mut command = Command::new(program);
    command.args([
        "--host",
        "127.0.0.1",
        "--port",
        &port.to_string(),
        "--num_workers",
        "2",
        "--config",
        "litellm.yaml",
    ]);
    command.args(["--timeout_worker_healthcheck", "600"]);
    // It would otherwise fetch its price list and other files as it starts.
    let local = ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES"]
        .map(|it| (format!("LITELLM_LOCAL_{it}"), "True"));
    command
        .env_clear()
        .envs(local)
        .env("LITELLM_MASTER_KEY", KEY)
        .env("LITELLM_LOG", "ERROR")
        .env("HOME", world.path("home"));
    command.env("https_proxy", world.mock.url());
    let mut proxy = Proxy(
        command.current_dir(world.path("")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("litellm"),
    );
    let url = format!("http://127.0.0.1:{port}");
    until("LiteLLM to start", || {
        assert!(proxy.0.try_wait().expect("our child").is_none(), "LiteLLM ended");
        Api::new(&url, KEY).try_raw("GET", "/health/liveliness", "")
    });
    (proxy, url)
}
