//! The SDKs, installed from their built packages by `scripts/install-sdks.sh`, against the real binary.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
    thread,
};

use remit_testkit::{
    model::{Request, Turn},
    world::Ran,
};
use serde_json::json;

use crate::{bash, scripted, support::*, world};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

fn script(request: &Request) -> Turn {
    match (request.user_texts[0].as_str(), request.turn) {
        ("greet", _) => Turn::chunks(["Héllo ", "🌍\u{2028}", " world"]),
        ("ask", 0) => Turn::call("message_user", json!({"text": "Which?"})),
        ("ask", 1) => Turn::call("deliver", json!({"kind": "doc", "title": "Answer", "text": request.results[0].text})),
        ("append", 0) => bash("echo more >> a.txt"),
        ("long", ..6) => idle_call(),
        ("tools", 0) => Turn::call("add", json!({"a": 2, "b": 3})).and_call("fail", json!({})),
        ("tools", _) => {
            let results = request
                .results
                .iter()
                .map(|result| format!("{}{}", if result.is_error { "error: " } else { "" }, result.text));
            Turn::text(results.collect::<Vec<_>>().join("; "))
        }
        _ => done(),
    }
}

/// Passes one request on. It loses the first answer to each idempotency key, and cuts a stream in mid-event.
fn relay(mut client: TcpStream, server: &str, keys: &Mutex<HashSet<String>>) -> io::Result<()> {
    let mut reader = BufReader::new(client.try_clone()?);
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header =
        |name: &str| head.iter().find_map(|line| Some(line.to_lowercase().strip_prefix(name)?.trim().to_owned()));
    let mut upstream = TcpStream::connect(server)?;
    let kept = head.iter().filter(|line| !line.to_lowercase().starts_with("connection:"));
    write!(upstream, "{}connection: close\r\n\r\n", kept.map(|line| format!("{line}\r\n")).collect::<String>())?;
    io::copy(&mut reader.take(header("content-length:").map_or(0, |length| length.parse().unwrap())), &mut upstream)?;
    if header("idempotency-key:").is_some_and(|key| keys.lock().unwrap().insert(key)) {
        io::copy(&mut upstream, &mut io::sink())?;
    } else {
        let streams = header("accept:").is_some_and(|accept| accept.contains("event-stream"));
        io::copy(&mut upstream.take(if streams { 5_000 } else { u64::MAX }), &mut client)?;
    }
    client.shutdown(Shutdown::Both)
}

fn passes(mut command: Command) {
    let world = world(script);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let (server, flaky) = (world.serve(), TcpListener::bind("127.0.0.1:0").unwrap());
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("PYTHONPATH", "python");
    command
        .env("REMIT_URL", &server.url)
        .env("REMIT_TOKEN", &server.token)
        .env("FLAKY_URL", format!("http://{}", flaky.local_addr().unwrap()));
    let (address, keys) = (server.url.replace("http://", ""), Arc::new(Mutex::default()));
    thread::spawn(move || {
        for client in flaky.incoming().flatten() {
            let (address, keys) = (address.clone(), keys.clone());
            thread::spawn(move || relay(client, &address, &keys));
        }
    });
    Ran::of(command.current_dir(Path::new(ROOT).join("target/sdks")), "").expect(0);
}

#[test]
#[ignore = "make test"]
fn peer_the_typescript_sdk_passes_its_tests() {
    let mut node = Command::new("node");
    node.args(["--test", "sdk.test.js"]);
    passes(node);
}

#[test]
#[ignore = "make test"]
fn peer_the_python_sdk_passes_its_tests() {
    let mut python = Command::new(fs::read_to_string(Path::new(ROOT).join("target/sdks/python-path")).unwrap().trim());
    python.args(["-m", "unittest", "test_sdk"]);
    passes(python);
}

#[test]
#[ignore = "make test"]
fn peer_the_generated_code_has_not_drifted_from_the_api() {
    let document = scripted([]).run(&["schema", "openapi"]);
    Ran::of(
        Command::new("python3").args(["scripts/generate_sdks.py", "--check"]).current_dir(ROOT),
        document.expect(0),
    )
    .expect(0);
}
