//! The pages, by noun. Each file has the routes of its noun, and `templates/` has the HTML.

mod agent_form;
mod agents;
mod connections;
mod governance;
mod inbox;
mod members;
mod session;
mod spend;
mod task;
mod triggers;

use axum::{
    Router,
    http::header,
    response::{IntoResponse, Response},
};
use remit_runtime::Remit;

type Routes = Router<Remit>;

pub(crate) fn routes() -> Routes {
    let nouns = [
        agent_form::routes(),
        agents::routes(),
        connections::routes(),
        governance::routes(),
        inbox::routes(),
        members::routes(),
        session::routes(),
        spend::routes(),
        task::routes(),
        triggers::routes(),
    ];
    nouns.into_iter().fold(Routes::new(), Routes::merge)
}

/// A file that the browser saves and never shows. `name` is the console's own.
fn download(name: &str, bytes: Vec<u8>) -> Response {
    ([(header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\""))], bytes).into_response()
}
