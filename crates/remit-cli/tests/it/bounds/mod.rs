//! Every size, depth and rate has a limit, with a quick refusal past it. `docs/limits.md` lists them.
//!
//! The server runs under a cap on its memory, and the harness gives each answer a deadline.

mod clients;
mod counts;
mod fields;
mod parsers;
mod schemathesis;
mod services;
mod sizes;
mod starts;
mod times;
mod tools;

use remit_testkit::world::{Reply, Server, World};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

/// It counts threads' stacks and all that is allocated, used or not.
const MEMORY: u64 = 1 << 30;

fn capped(world: &World) -> Server {
    capped_at(world, MEMORY)
}

fn capped_at(world: &World, bytes: u64) -> Server {
    let server = world.serve();
    let maximum = getrlimit(Resource::Data).maximum;
    let cap = Rlimit { current: Some(bytes.min(maximum.unwrap_or(bytes))), maximum };
    prlimit(Pid::from_raw(server.pid() as i32), Resource::Data, cap).unwrap();
    server
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, words: &str) {
    let message = reply.json["error"]["message"].as_str().unwrap_or_default();
    assert!(reply.status == status && message.contains(words), "{words}: {} {:.500}", reply.status, reply.text());
}
