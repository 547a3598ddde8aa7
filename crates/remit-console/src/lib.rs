//! The web console: pages that are rendered on the server, and one script that keeps them live.
//!
//! A page calls the same authorized operations as the API, and decides nothing. A `GET` answers with HTML. A form is
//! posted as JSON, and the answer tells the script where to go or what to show.

mod chart;
mod diff;
mod form;
mod guard;
mod markdown;
mod pages;
mod show;
mod timeline;
mod visit;

use std::sync::LazyLock;

use axum::{Router, http::header, middleware, routing::get};
use remit_core::digest::Digest;
use remit_runtime::Remit;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/assets/console.css", "text/css; charset=utf-8", include_str!("../assets/console.css")),
    ("/assets/console.js", "text/javascript; charset=utf-8", include_str!("../assets/console.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

/// Changes with the assets, so that browsers may keep them for good.
fn asset_version() -> &'static str {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| Digest::sha256(ASSETS.map(|(.., text)| text).concat()).to_string());
    &VERSION
}

pub fn router(remit: Remit) -> Router {
    let routes = ASSETS.into_iter().fold(pages::routes(), |routes, (path, media_type, text)| {
        let headers = [(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, "max-age=31536000, immutable")];
        routes.route(path, get(async move || (headers, text)))
    });
    routes.route_layer(middleware::from_fn_with_state(remit.clone(), guard::guard)).with_state(remit)
}

/// A link that signs the holder of `token` in once, and then opens the page at `path`.
pub async fn sign_in_link(remit: &Remit, token: &str, origin: &str, path: &str) -> remit_core::Result<String> {
    let code = remit.sign_in_code(&remit.caller(token).await?).await?;
    let next = if path == "/" { String::new() } else { format!("&next={}", show::encoded(path)) };
    Ok(format!("{}/sign-in?code={code}{next}", origin.trim_end_matches('/')))
}
