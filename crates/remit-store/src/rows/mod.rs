//! The stored form of each noun, with its queries.

mod agent;
mod approval;
mod audit;
mod connection;
mod content;
mod deliverable;
mod delivery;
mod event;
mod identity;
mod memory;
mod org;
mod policy;
mod request;
mod spend;
mod task;
mod task_queries;
mod trigger;
mod workspace;

pub use self::{
    agent::*, approval::*, content::*, delivery::*, event::*, identity::*, org::*, policy::*, request::*, spend::*,
    task::*, task_queries::*, trigger::*, workspace::*,
};
