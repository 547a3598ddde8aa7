use std::collections::HashMap;

use axum::{Router, http::StatusCode};
use remit_connect::{
    Failure,
    mcp::{CallError, Session},
    oauth::{Client, Pending, Wish},
};
use remit_testkit::mcp::McpServer;
use serde_json::json;
use url::Url;

use crate::{loopback, serve};

async fn begin(server: &McpServer, client: Option<&Client>) -> Result<(Pending, Url), Failure> {
    let mcp = server.url().parse().unwrap();
    let Err(CallError::Unauthorized { challenge }) = Session::over_http(&loopback(), &mcp, None).await else {
        panic!("the server wants a token")
    };
    let wish = Wish { mcp: &mcp, challenge: &challenge, client, scopes: &[] };
    wish.begin(&loopback(), &mcp.join("/back").unwrap(), "state").await
}

#[tokio::test]
async fn a_grant_is_obtained_used_and_refreshed() {
    let (server, http) = (McpServer::start(&["pay"], &[]).await, loopback());
    let (pending, page) = begin(&server, None).await.unwrap();
    let back = http.send(http.request(reqwest::Method::GET, &page).unwrap()).await.unwrap();
    let back: HashMap<_, _> = back.url().query_pairs().into_owned().collect();
    for issuer in [None, Some("https://other.test")] {
        std::assert_matches!(pending.finish(&http, &back["code"], issuer).await, Err(Failure::Refused(_)));
    }
    let first = pending.finish(&http, &back["code"], Some(&back["iss"])).await.unwrap();
    let second = first.renew(&http).await.unwrap();
    assert!(second.renew_at.is_some() && second.access != first.access && !format!("{second:?}").contains("planted"));
    let session = Session::over_http(&http, &server.url().parse().unwrap(), Some(&second.access)).await.unwrap();
    assert_eq!(session.tools().await.unwrap().len(), 1);
    std::assert_matches!(first.renew(&http).await, Err(Failure::Refused(why)) if why.ends_with("invalid_grant"));
}

#[tokio::test]
async fn unsafe_metadata_is_refused() {
    let server = McpServer::start(&[], &[]).await;
    for (field, value, word) in [
        ("code_challenge_methods_supported", json!(["plain"]), "PKCE"),
        ("issuer", json!("https://other.test"), "another issuer"),
        ("authorization_endpoint", json!("javascript:void(0)"), "scheme"),
        ("registration_endpoint", json!(null), "oauth.client_id"),
    ] {
        server.state().authority.metadata = [(field.to_owned(), value)].into_iter().collect();
        assert!(begin(&server, None).await.unwrap_err().to_string().contains(word), "{field}");
    }
    let client = Client { id: "client".into(), secret: None, issuer: Some("https://other.test".into()) };
    assert!(begin(&server, Some(&client)).await.unwrap_err().to_string().contains("another authorization server"));
}

#[tokio::test]
async fn a_tenant_cannot_pass_for_its_host_or_for_another_tenant() {
    let server = McpServer::start(&[], &[]).await;
    server.state().authority.tenant = "/one";
    for (path, is_taken) in [("/one", true), ("/one/", true), ("", false), ("/two", false), ("/one/more", false)] {
        server.state().authority.metadata.insert("issuer".to_owned(), json!(server.url().replace("/mcp", path)));
        let refusal = begin(&server, None).await.err().map(|why| why.to_string());
        assert_eq!(refusal.map(|why| why.contains("another issuer")), (!is_taken).then_some(true), "{path}");
    }
}

#[tokio::test]
async fn an_outage_is_not_taken_for_missing_metadata() {
    for (status, words) in [(503, "503"), (429, "429"), (404, "offers no OAuth metadata")] {
        let mcp = serve(Router::new().fallback(async move || StatusCode::from_u16(status).unwrap())).await;
        let wish = Wish { mcp: &mcp, challenge: "Bearer", client: None, scopes: &[] };
        let failure = wish.begin(&loopback(), &mcp, "state").await.unwrap_err();
        assert!(failure.to_string().contains(words), "{failure}");
        assert_eq!(matches!(failure, Failure::Refused(_)), status == 404);
    }
}
