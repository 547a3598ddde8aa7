use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, http::StatusCode, response::IntoResponse};
use remit_connect::{
    Failure,
    proxy::{Keeper, Proxy, Target},
    registry::Registry,
};
use remit_core::{connection::Format, secret::Secret};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use url::Url;

use crate::{loopback, serve};

/// Admits `allowed.test`, which stands for its site, and serves that site as the registry `corp`.
struct Gatekeeper {
    site: Url,
    record: Mutex<Vec<String>>,
}

impl Keeper for Gatekeeper {
    async fn admit(&self, target: &Target) -> Result<Vec<SocketAddr>, Failure> {
        self.record.lock().unwrap().push(format!("{}:{}", target.host, target.port));
        let allowed = target.host == "allowed.test";
        allowed.then(|| self.site.socket_addrs(|| None).unwrap()).ok_or(Failure::Refused("not allowed".to_owned()))
    }

    async fn registry(&self, name: &str, first: bool) -> Result<Registry, Failure> {
        self.record.lock().unwrap().extend(first.then(|| name.to_owned()));
        let (url, token) = (self.site.join("team/index").unwrap(), Some(Secret::new("planted-token")));
        Ok(Registry { name: name.to_owned(), url, format: Some(Format::Cargo), username: None, token })
    }
}

async fn start() -> (Proxy<Gatekeeper>, Arc<Gatekeeper>) {
    let site = serve(Router::new().fallback(async |request: Request| {
        let seen = format!("{} {} {:?}", request.method(), request.uri(), request.headers());
        let host = request.headers()["host"].to_str().unwrap();
        match request.uri().path() {
            "/team/index/config.json" => {
                format!(r#"{{"dl":"http://{host}/team/dl","auth-required":true}}"#).into_response()
            }
            "/team/page" => ([("content-type", "text/html"), ("set-cookie", "planted")], seen).into_response(),
            "/team/error" => (StatusCode::UNAUTHORIZED, seen).into_response(),
            _ => seen.into_response(),
        }
    }));
    let keeper = Arc::new(Gatekeeper { site: site.await, record: Mutex::default() });
    (Proxy::new(keeper.clone(), loopback()), keeper)
}

fn connect(proxy: &Proxy<Gatekeeper>) -> DuplexStream {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    proxy.open(theirs);
    ours
}

/// Sends the request lines on one connection, and returns all that comes back.
async fn ask(proxy: &Proxy<Gatekeeper>, lines: &[&str]) -> String {
    let mut stream = connect(proxy);
    let requests =
        lines.iter().map(|line| format!("{line} HTTP/1.1\r\nHost: other.test\r\nProxy-Authorization: x\r\n"));
    let requests = requests.collect::<Vec<_>>().join("\r\n") + "Connection: close\r\n\r\n";
    stream.write_all(requests.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

#[tokio::test]
async fn each_connection_is_admitted_under_one_spelling_of_its_host() {
    let (proxy, keeper) = start().await;
    let lines = ["GET http://Allowed.TEST./a?b", "POST http://allowed.test/c", "GET http://denied.test/"];
    let plain = ask(&proxy, &lines).await;
    assert!(plain.contains(r#"GET /a?b {"host": "allowed.test"}"#) && plain.contains("POST /c"), "{plain}");
    assert!(plain.contains("HTTP/1.1 403 Remit: not allowed"));
    assert!(ask(&proxy, &["CONNECT allowed.test:443", "GET /inside"]).await.contains("GET /inside"));
    for line in ["CONNECT 0x7f.1:22", "CONNECT allowed.test", "GET /", "GET https://allowed.test/"] {
        assert!(ask(&proxy, &[line]).await.starts_with("HTTP/1.1 403"), "{line}");
    }
    assert_eq!(
        *keeper.record.lock().unwrap(),
        ["allowed.test:80", "denied.test:80", "allowed.test:443", "127.0.0.1:22"]
    );
}

#[tokio::test]
async fn connections_are_limited_and_end_with_the_proxy() {
    let (proxy, _) = start().await;
    let mut held: Vec<_> = (0..256).map(|_| connect(&proxy)).collect();
    let mut answer = String::new();
    connect(&proxy).read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 503"));
    held[0].write_all(b"CONNECT allowed.test:443 HTTP/1.1\r\n\r\n").await.unwrap();
    assert_eq!(held[0].read_u8().await.unwrap(), b'H');
    drop(proxy);
    for stream in &mut held {
        stream.read_to_string(&mut answer).await.unwrap();
    }
}

#[tokio::test]
async fn a_registry_is_read_only_within_its_paths_and_never_shows_its_credential() {
    let (proxy, keeper) = start().await;
    let lines =
        ["CONNECT corp.registry.internal:80", "GET /team/index/config.json", "GET /team/page", "GET /team/error"];
    let answers = ask(&proxy, &lines).await;
    assert!(answers.contains(r#"{"dl":"http://corp.registry.internal/team/dl"}"#), "{answers}");
    assert!(answers.contains(r#""authorization": "[secret]""#) && answers.contains("answered 401"));
    assert!(!answers.contains("planted"));
    assert_eq!(*keeper.record.lock().unwrap(), ["corp"]);
    assert!(ask(&proxy, &["PUT http://corp.registry.internal/team/x"]).await.starts_with("HTTP/1.1 405"));
    for path in ["/admin", "/teams/x", "/team/../admin", "/team/%2e%2e/admin", "/team/..%2fadmin", "/team/..;/admin"] {
        let answer = ask(&proxy, &[&format!("GET http://corp.registry.internal{path}")]).await;
        assert!(answer.contains("outside the registry"), "{path}: {answer}");
    }
}
