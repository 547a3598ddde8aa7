//! Bodies that are too large, and clients that are too slow.

use std::{
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    os::unix::fs::symlink,
    thread,
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use remit_testkit::{
    model::Hold,
    world::{Api, until},
};
use serde_json::json;

use super::{assert_refused, capped, capped_at};
use crate::{scripted, support::*};

const MIB: usize = 1 << 20;

fn connect(api: &Api) -> TcpStream {
    let stream = TcpStream::connect(api.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(300))).unwrap();
    stream
}

/// Announces a body of `length` bytes, and sends `sent` of them, or as many as the server takes.
fn begin(api: &Api, path: &str, length: usize, sent: usize) -> TcpStream {
    let (mut stream, token) = (connect(api), &api.token);
    let headers = format!("Host: localhost\r\nAuthorization: Bearer {token}\r\nConnection: close");
    write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n").unwrap();
    let spaces = vec![b' '; MIB];
    let _ = (0..sent).step_by(MIB).try_for_each(|at| stream.write_all(&spaces[..MIB.min(sent - at)]));
    stream
}

/// All that the server sends before it closes the connection.
fn rest(mut stream: TcpStream) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_eq!(error.kind(), io::ErrorKind::ConnectionReset);
    }
    String::from_utf8_lossy_owned(bytes)
}

#[test]
fn a_body_is_read_no_further_than_its_routes_limit() {
    let world = scripted([]);
    let server = capped(&world);
    for (path, mib) in [
        ("/v1/agents", 2),
        ("/v1/ingress/triggers/a", 2),
        ("/v1/ingress/github/a", 25),
        ("/v1/agents/a/tasks", 32),
        ("/v1/uploads", 256),
    ] {
        let answer = rest(begin(&server, path, 1 << 40, mib * MIB + 1));
        assert!(answer.starts_with("HTTP/1.1 413") && answer.contains(&format!(" {mib} MiB")), "{path}: {answer}");
    }
    let form = rest(begin(&server.with_token("a\r\nContent-Type: application/json"), "/sign-in", 1 << 40, 4 * MIB + 1));
    assert!(form.contains("4 MiB"), "{form}");
    let long = rest(begin(&server, &format!("/{}", "a".repeat(65_535)), 0, 0));
    let wide = rest(begin(&server.with_token(&format!("a{}", "\r\nA: a".repeat(100))), "/v1/agents", 0, 0));
    assert!(long.starts_with("HTTP/1.1 414") && wide.starts_with("HTTP/1.1 431"), "{long:.100} {wide:.100}");
}

#[test]
fn small_values_cannot_fill_the_memory() {
    let world = scripted([]);
    let server = capped(&world);
    let send = |count: usize| {
        let body = format!(r#"{{"text": "x", "output_schema": [{}0]}}"#, r#"{"":{"":0}},"#.repeat(count));
        server.try_raw("POST", "/v1/agents/a/tasks", body).expect("the server to live")
    };
    assert_refused(&send(2_500_000), 413, "500000 keys and values");
    assert_refused(&send(99_000), 400, "the limit is 65536");
}

#[test]
fn an_error_quotes_only_the_ends_of_a_large_value() {
    let world = scripted([]);
    let reply = capped(&world).request("POST", "/v1/members", json!({"é".repeat(500_000): 1}));
    assert_refused(&reply, 400, "expected one of `name`");
    assert!(reply.bytes.len() < 33 << 10);
}

#[test]
fn an_upload_is_refused_by_what_it_would_unpack_to() {
    let world = scripted([]);
    let server = capped(&world);
    let send = |entries: &mut dyn Iterator<Item = (String, u64)>| {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, size) in entries {
            let mut header = tar::Header::new_gnu();
            header.set_size(size);
            header.set_mode(0o755);
            header.set_entry_type(if size == 0 { tar::EntryType::XGlobalHeader } else { tar::EntryType::Regular });
            archive.append_data(&mut header, path, io::empty()).unwrap();
        }
        server.try_raw("POST", "/v1/uploads", archive.into_inner().unwrap().finish().unwrap()).unwrap()
    };
    let one = |path: String, size| send(&mut [(path, size)].into_iter());
    assert_refused(&one("a".into(), (2 << 30) + 1), 413, "2 GiB");
    assert_refused(&one("a/".repeat(100) + "a", 1), 400, "too deep");
    assert_refused(&one("a".repeat(33 << 10), 1), 400, "headers are too long");
    // These count as names, and write nothing.
    let names = |n| (format!("{}{}", n % 2, "/a".repeat(49)), 0);
    assert_refused(&send(&mut (0..4_001).map(names)), 413, "200000 files");
}

#[test]
fn uploads_that_no_task_has_are_counted() {
    for (others, bytes, words) in [(9_998, 1, "10000 uploads"), (1, (100_u64 << 30) - 2, "100 GiB of uploads")] {
        let world = scripted([done()]);
        let server = capped(&world);
        let upload = |name: &str| {
            let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
            let mut header = tar::Header::new_gnu();
            header.set_size(1);
            header.set_mode(0o644);
            archive.append_data(&mut header, name, &b"x"[..]).unwrap();
            server.try_raw("POST", "/v1/uploads", archive.into_inner().unwrap().finish().unwrap()).unwrap()
        };
        let source = |name| json!({"kind": "upload", "upload": upload(name).ok()["id"]});
        let first = source("first");
        let shelf = world.data().join("workspaces").join(&world.sql("SELECT id FROM orgs")[0]);
        (0..others).for_each(|n| symlink(bytes.to_string(), shelf.join(format!("unclaimed/{n}"))).unwrap());

        // Of those that race for the last place, one gets it.
        let names = ["a", "b", "c", "d"];
        let replies =
            thread::scope(|scope| names.map(|name| scope.spawn(move || upload(name))).map(|it| it.join().unwrap()));
        let (taken, refused): (Vec<_>, Vec<_>) = names.iter().zip(&replies).partition(|(_, reply)| reply.status == 201);
        refused.iter().for_each(|(_, reply)| assert_refused(reply, 429, words));
        assert_eq!((taken.len(), fs::read_dir(shelf.join("layers")).unwrap().count()), (1, 2));

        // The same archive again takes no room, and a task or a named workspace frees some.
        server.post("/v1/workspaces", json!({"name": "kept", "source": source(taken[0].0)}));
        upload("second").ok();
        server.send(&server.agent(json!({})), json!({"text": "work", "workspace": first}));
        upload("third").ok();
        assert_refused(&upload("fourth"), 429, "Send a task with one of them, or wait");
    }
}

#[test]
#[ignore = "holds a gibibyte"]
fn full_large_bodies_share_a_gibibyte_and_hold_up_no_small_one() {
    let world = scripted([]);
    let server = capped_at(&world, 3 << 30);
    let held = [(); 4].map(|()| begin(&server, "/v1/uploads", 256 * MIB, 256 * MIB - 1));
    let another = || rest(begin(&server, "/v1/uploads", 64 * MIB, 64 * MIB));
    assert!(another().starts_with("HTTP/1.1 429"));
    server.agent(json!({}));
    drop(held);
    until("room", || another().starts_with("HTTP/1.1 400").then_some(()));
}

#[test]
#[ignore = "takes over two minutes"]
fn full_a_slow_client_is_closed_and_one_that_waits_for_the_server_is_not() {
    let hold = Hold::new();
    let world = scripted([done()]);
    let (server, held) = (capped(&world), scripted([done().held(&hold)]));
    let other = capped(&held);
    let task = other.send(&other.agent(json!({})), "work");
    let watcher = other.stream("GET", &format!("/v1/tasks/{task}/events"), json!(null));
    let watcher = thread::spawn(move || watcher.last().unwrap().1);

    let ended = server.send(&server.agent(json!({})), "work");
    server.wait(&ended, "done");
    let check = json!({"command": "sleep 135"}).to_string();
    let mut patient = begin(&server, &format!("/v1/tasks/{ended}/check"), check.len(), 0);
    patient.write_all(check.as_bytes()).unwrap();

    let dribble = |mut stream: TcpStream| {
        thread::spawn(move || {
            (0..300).find(|_| {
                thread::sleep(Duration::from_secs(1));
                stream.write_all(b"a").is_err()
            })
        })
    };
    let dribblers = [dribble(connect(&server)), dribble(begin(&server, "/v1/agents", MIB, 0))];
    let (silent, stalled) = (connect(&server), begin(&server, "/v1/agents", 2, 1));
    let mut deaf = connect(&server);
    deaf.write_all("GET /openapi.json HTTP/1.1\r\n\r\n".repeat(500).as_bytes()).unwrap();

    assert_eq!(rest(silent), "");
    assert!(rest(stalled).contains("came too slowly"));
    assert!(dribblers.map(|thread| thread.join().unwrap()).iter().all(Option::is_some));
    assert!(rest(patient).contains(r#""passed":true"#));
    assert!(rest(deaf).matches("HTTP/1.1 200").count() < 500);
    hold.release();
    assert!(watcher.join().unwrap().to_string().contains("done"));
}
