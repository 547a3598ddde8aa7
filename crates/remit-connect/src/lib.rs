//! Whatever leaves Remit for an address that a user chose, and whatever holds an outside credential.
//!
//! [`Addresses`] says which addresses may be dialled, and [`Http`] is the one client that dials them.

mod address;
mod http;

pub use crate::{
    address::{Addresses, is_private},
    http::{Failure, Http, read_body, web_url},
};
