//! Stand-ins for Remit's tests and benchmarks.

pub mod github;
pub mod mcp;
pub mod model;
pub mod packages;
pub mod receiver;
pub mod site;
pub mod world;
