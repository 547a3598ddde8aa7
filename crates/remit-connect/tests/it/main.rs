mod address;
mod github;
mod http;
mod mcp;
mod oauth;
mod oidc;
mod proxy;
mod search;

use axum::Router;
use remit_connect::{Addresses, Http};
use url::Url;

/// Serves `app` on a loopback port until the test ends.
async fn serve(app: Router) -> Url {
    remit_testkit::site::serve(|_| app).await.parse().unwrap()
}

fn allowing(hosts: &[&str]) -> Http {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    Http::new(Addresses::new(&hosts).unwrap())
}

fn loopback() -> Http {
    allowing(&["127.0.0.1"])
}
