//! Every change to a task, and the reading of rows that several layers share. Each function is a part of one
//! transaction: nothing here waits, or touches anything but the store.

pub(crate) mod agents;
pub(crate) mod approvals;
pub(crate) mod birth;
pub(crate) mod calls;
pub(crate) mod capabilities;
pub(crate) mod children;
pub(crate) mod client;
mod decide;
pub(crate) mod files;
pub(crate) mod harness;
pub(crate) mod money;
pub(crate) mod network;
pub(crate) mod outbox;
pub(crate) mod policies;
mod released;
pub(crate) mod reply;
pub(crate) mod requests;
pub(crate) mod status;
pub(crate) mod step;
pub(crate) mod transcript;
pub(crate) mod triggers;
pub(crate) mod view;
pub(crate) mod workspace;

use std::sync::Arc;

use remit_core::{
    gate::Gate,
    id::{OrgId, TaskId},
    spec::RunSpec,
    spend::Component,
};
use remit_store::TaskKey;

use self::money::Charge;

/// What stays the same through one wake of a task.
pub(crate) struct Run {
    pub(crate) org: OrgId,
    pub(crate) task: TaskId,
    pub(crate) root: TaskId,
    /// The fencing token of this wake.
    pub(crate) lease: u64,
    pub(crate) spec: Arc<RunSpec>,
    pub(crate) gate: Gate,
    pub(crate) key: TaskKey,
}

impl Run {
    /// What `units` of something other than inference cost, at the frozen rates.
    pub(crate) fn charge(&self, component: Component, units: u64) -> Charge {
        Charge { component, units, cost: self.spec.rates.price(component, units) }
    }
}
