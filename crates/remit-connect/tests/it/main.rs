mod address;
mod http;

use axum::Router;
use remit_connect::{Addresses, Http};
use url::Url;

/// Serves `app` on a loopback port until the test ends.
async fn serve(app: Router) -> Url {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}

fn allowing(hosts: &[&str]) -> Http {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    Http::new(Addresses::new(&hosts).unwrap()).unwrap()
}

fn loopback() -> Http {
    allowing(&["127.0.0.1"])
}
