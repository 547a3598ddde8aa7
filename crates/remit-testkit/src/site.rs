//! A server on a loopback port.

use axum::Router;

/// Serves `app` until the runtime ends, and returns its URL, with no final slash. `app` is told that URL.
pub async fn serve(app: impl FnOnce(&str) -> Router) -> String {
    use axum::serve::ListenerExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free loopback port");
    let url = format!("http://{}", listener.local_addr().expect("a bound socket has an address"));
    let (listener, app) = (listener.tap_io(|stream| drop(stream.set_nodelay(true))), app(&url));
    tokio::spawn(async { axum::serve(listener, app).await });
    url
}
