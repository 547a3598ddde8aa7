//! Remit's vocabulary and rules: ids, money, specs, policies, the gate, budgets and events.
//!
//! Nothing here does I/O, reads a clock or draws a random number. Callers pass those in.

pub mod agent;
pub mod approval;
pub mod budget;
pub mod capability;
pub mod client_tool;
pub mod connection;
pub mod deliverable;
pub mod delivery;
pub mod digest;
pub mod display;
pub mod error;
pub mod event;
pub mod gate;
pub mod github;
pub mod grant;
pub mod harness;
pub mod id;
pub mod identity;
pub mod input;
pub mod isolation;
mod keyword;
pub mod label;
pub mod limits;
pub mod mcp;
pub mod model;
pub mod money;
pub mod operation;
pub mod page;
pub mod policy;
pub mod publication;
pub mod receipt;
pub mod reserve;
pub mod schedule;
mod schema;
pub mod secret;
pub mod spec;
pub mod spend;
pub mod storage;
pub mod task;
pub mod template;
pub mod tool;
pub mod transcript;
pub mod trigger;
pub mod verdict;
pub mod window;
pub mod workspace;
pub mod yaml;

pub use error::{Code, Error, Result};
pub use money::Micros;
