//! The facade's floors. Each serves one client at a time through a door, and commits before each call.

use std::{
    io::{Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use axum::{
    Router,
    body::{Body, Bytes},
    serve::ListenerExt,
};
use futures_util::TryStreamExt;
use serde_json::value::RawValue;

/// It passes bytes on and reads none, so it could neither bound a call's cost nor hold back a tool call. Gives its URL.
pub fn blind(upstream: &str, commit: impl Fn() + Send + Sync + 'static) -> String {
    relay(&relay(upstream, commit), || ())
}

/// It speaks HTTP with Remit's libraries, and looks once through the JSON of the request and of each event. It does all
/// on one thread, with no budget. Gives its URL.
pub fn reading(upstream: &str, commit: impl Fn() + Send + Sync + 'static) -> String {
    let (runtime, client) = http();
    let (target, commit) = (format!("{upstream}/v1/chat/completions"), Arc::new(commit));
    let call = move |headers: axum::http::HeaderMap, body: Bytes| {
        assert!(is_json(&body));
        commit();
        let sent = client.post(&target).headers(headers).body(body).send();
        async move {
            Body::from_stream(sent.await.expect("the mock").bytes_stream().inspect_ok(|bytes| look_through(bytes)))
        }
    };
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).expect("a socket"));
    thread::spawn(move || runtime.block_on(async { axum::serve(listener, Router::new().fallback(call)).await }));
    relay(&url, || ())
}

/// A client, and a runtime for it on one thread.
pub fn http() -> (tokio::runtime::Runtime, reqwest::Client) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    (runtime, reqwest::Client::builder().no_proxy().tls_certs_only([]).build().expect("a client"))
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok()
}

/// Checks the JSON of each event in part of a stream, and keeps none of it.
pub fn look_through(stream: &[u8]) {
    let events = str::from_utf8(stream).expect("text").lines().filter_map(|line| line.strip_prefix("data: "));
    std::hint::black_box(events.filter(|data| is_json(data.as_bytes())).count());
}

/// Passes bytes both ways, and calls `before` ahead of each request. Gives its URL.
fn relay(upstream: &str, before: impl Fn() + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let (upstream, before) = (upstream.trim_start_matches("http://").to_owned(), Arc::new(before));
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let ends = [client, TcpStream::connect(&upstream).expect("our own server")].map(Arc::new);
            for [from, to] in [ends.clone(), [ends[1].clone(), ends[0].clone()]] {
                let (before, mut chunk) = (before.clone(), vec![0; 1 << 16]);
                to.set_nodelay(true).expect("a socket");
                thread::spawn(move || {
                    while let Ok(length @ 1..) = (&*from).read(&mut chunk) {
                        if chunk[..length].starts_with(b"POST ") {
                            before();
                        }
                        (&*to).write_all(&chunk[..length])?;
                    }
                    to.shutdown(Shutdown::Write)
                });
            }
        }
    });
    url
}
