//! The stored form of each noun, with its queries.

mod agent;
mod approval;
mod audit;
mod capability;
mod connection;
mod content;
mod deliverable;
mod delivery;
mod event;
mod identity;
mod memory;
mod org;
mod parcel;
mod policy;
mod quota;
mod request;
mod spend;
mod storage;
mod task;
mod task_queries;
mod trigger;
mod workspace;

pub use self::{
    agent::*, approval::*, content::*, delivery::*, event::*, identity::*, org::*, parcel::*, policy::*, quota::*,
    request::*, spend::*, storage::*, task::*, task_queries::*, trigger::*, workspace::*,
};
