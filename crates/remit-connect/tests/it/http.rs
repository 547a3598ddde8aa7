use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::RawQuery,
    http::{HeaderMap, Method},
    response::Redirect,
    routing::any,
};
use remit_connect::{Failure, Http, read_body, web_url};
use url::Url;

use crate::{allowing, loopback, serve};

/// `/headers` shows what arrived and counts its visits; `/302?URL` and `/307?URL` redirect.
async fn site() -> (Url, Arc<AtomicUsize>) {
    let visits = Arc::new(AtomicUsize::new(0));
    let count = visits.clone();
    let show = async move |headers: HeaderMap| format!("{} {headers:?}", count.fetch_add(1, SeqCst));
    let app = Router::new()
        .route("/headers", any(show))
        .route("/302", any(async |RawQuery(to): RawQuery| Redirect::to(&to.unwrap())))
        .route("/307", any(async |RawQuery(to): RawQuery| Redirect::temporary(&to.unwrap())))
        .route("/circle", any(async || Redirect::to("/circle")))
        .route("/silent", any(std::future::pending::<()>))
        .route(
            "/json",
            any(async |RawQuery(bytes): RawQuery| " ".repeat(bytes.unwrap().parse::<usize>().unwrap() - 1) + "1"),
        )
        .route("/large", any(async || "x".repeat(1 << 20)));
    (serve(app).await, visits)
}

async fn fetch(http: &Http, method: Method, url: &str) -> Result<(u16, String), Failure> {
    let request = http.request(method, &url.parse().unwrap())?.bearer_auth("planted").header("x-key", "planted");
    let response = http.send(request.timeout(Duration::from_secs(20))).await?;
    Ok((response.status().as_u16(), String::from_utf8(read_body(response, 4096).await?).unwrap()))
}

#[tokio::test]
async fn a_private_address_is_refused_by_number_by_name_and_by_redirect() {
    let (url, visits) = site().await;
    let by_name = url.as_str().replace("127.0.0.1", "localhost");
    for (http, url) in [
        (allowing(&[]), format!("{url}headers")),
        (allowing(&[]), format!("{by_name}headers")),
        (allowing(&["localhost"]), format!("{by_name}302?{url}headers")),
        (allowing(&["localhost"]), format!("{by_name}307?{url}headers")),
    ] {
        let failure = fetch(&http, Method::GET, &url).await.unwrap_err();
        std::assert_matches!(&failure, Failure::Refused(why) if why.contains("allow_private_hosts"), "{url}: {failure}");
    }
    assert_eq!(visits.load(SeqCst), 0);
}

#[tokio::test]
async fn credentials_follow_a_redirect_only_within_their_origin() {
    let ((home, _), (away, visits), http) = (site().await, site().await, loopback());
    for code in [302, 307] {
        let get = async |to: &str| fetch(&http, Method::GET, &format!("{home}{code}?{to}")).await.unwrap().1;
        assert!(get("/headers").await.contains("planted"));
        for to in [format!("{away}headers"), format!("{away}307?/headers"), format!("{away}302?{home}headers")] {
            let seen = get(&to).await;
            assert!(seen.contains("user-agent") && !seen.contains("planted"), "{seen}");
        }
    }
    let before = visits.load(SeqCst);
    assert_eq!(fetch(&http, Method::POST, &format!("{home}307?{away}headers")).await.unwrap().0, 307);
    assert_eq!(fetch(&http, Method::POST, &format!("{home}302?/headers")).await.unwrap().0, 303);
    assert_eq!(fetch(&http, Method::POST, &format!("{home}307?/headers")).await.unwrap().0, 200);
    assert_eq!(visits.load(SeqCst), before);
}

#[tokio::test]
async fn time_size_and_redirects_are_bounded() {
    let ((url, _), http) = (site().await, loopback());
    let get = async |path: &str| fetch(&http, Method::GET, &format!("{url}{path}")).await.unwrap_err().to_string();
    assert!(get("large").await.contains("limit of 4096 bytes"));
    assert!(get("circle").await.contains("more than 5 times"));
    assert!(get("302?ftp://localhost/").await.contains("not http or https"));
    let json = async |bytes: usize| {
        http.json::<u8>(http.request(Method::GET, &url.join(&format!("json?{bytes}")).unwrap()).unwrap()).await
    };
    assert_eq!(json(4 << 20).await.unwrap().1, Some(1));
    assert!(json((4 << 20) + 1).await.unwrap_err().to_string().contains("limit of 4194304 bytes"));
    let silent = http.request(Method::GET, &url.join("silent?key=planted").unwrap()).unwrap();
    let failure = http.send(silent.timeout(Duration::from_millis(200))).await.unwrap_err();
    assert_eq!(failure, Failure::Unknown("127.0.0.1 did not answer in time".to_owned()));
}

#[tokio::test]
async fn a_closed_port_means_not_sent() {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    std::assert_matches!(fetch(&loopback(), Method::POST, &url).await, Err(Failure::NotSent(_)));
}

#[test]
fn a_url_is_http_and_holds_no_credential() {
    assert_eq!(web_url("url", " HTTPS://Example.test/mcp\n").unwrap().as_str(), "https://example.test/mcp");
    for text in ["example.test/mcp", "file:///etc", "https://me:planted@example.test/"] {
        assert!(!web_url("url", text).unwrap_err().message.contains("planted"));
    }
}

#[tokio::test]
#[ignore = "takes half a minute"]
async fn full_a_silent_host_has_ten_seconds_to_be_dialled_and_thirty_to_answer() {
    // The handshake of TLS is part of dialling.
    let (listener, http) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), loopback());
    let fail = async |scheme: &str, seconds: u64| {
        let url = format!("{scheme}://{}", listener.local_addr().unwrap()).parse().unwrap();
        let (request, began) = (http.request(Method::GET, &url).unwrap(), Instant::now());
        // One timer wheel orders both deadlines, however late it turns.
        let sent = tokio::time::timeout(Duration::from_secs(seconds + 5), http.send(request)).await;
        assert!(began.elapsed().as_secs() >= seconds);
        sent.unwrap().unwrap_err()
    };
    let failures = tokio::join!(fail("https", 10), fail("http", 30));
    assert!(matches!(failures, (Failure::NotSent(_), Failure::Unknown(_))), "{failures:?}");
}
