//! Whatever leaves Remit for an address that a user chose, and whatever holds an outside credential.
//!
//! [`Addresses`] says which addresses may be dialled, and [`Http`] is the one client that dials them. On those stand
//! the sandbox's [`proxy`], the [`mcp`] client with its [`oauth`], and web [`search`].

mod address;
mod answer;
mod failure;
pub mod github;
mod http;
pub mod mcp;
pub mod oauth;
pub mod oidc;
pub mod proxy;
pub mod registry;
pub mod search;
pub mod webhook;

pub use reqwest::header::HeaderMap;

pub use crate::{
    address::{Addresses, is_private},
    failure::Failure,
    http::{Http, contains, read_body, web_url},
};
