//! What no task needs leaves blob storage and every replica's data folder, and what one needs stays.

use std::{fs, path::Path};

use remit_testkit::{
    model::by_turn,
    world::{Api, Postgres, Server, World, set_clock, until},
};
use serde_json::{Value, json};

use crate::{bash, replicas::world_on, support::*};

fn names(folder: &Path) -> Vec<String> {
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// How many parcels there are. Each has its blobs, and no other blobs are left but those of tasks with a key.
#[track_caller]
fn parcels(world: &World) -> usize {
    let (org, known) = (&world.sql("SELECT id FROM orgs")[0], world.sql("SELECT id FROM parcels ORDER BY id"));
    let (mut stored, tasks) =
        (names(&world.data().join("blobs").join(org)), world.sql("SELECT task_id FROM task_keys"));
    stored.retain(|name| !tasks.contains(name));
    stored.sort();
    assert_eq!(stored, known);
    known.len()
}

/// A replica whose clock is some days ahead, once it has collected down to this many parcels.
fn days_later(world: &World, name: &str, days: u32, left: usize) -> Server {
    let mut command = world.replica_command(name);
    set_clock(&mut command, &format!("+{days}d"));
    let server = Server::start(command, &world.data()).unwrap();
    let due = format!("SELECT holder FROM holds WHERE review_at < (EXTRACT(EPOCH FROM now()) + {days} * 86400) * 1e6");
    until("the holds to be reviewed", || {
        (world.sql(&due).is_empty() && world.sql("SELECT id FROM parcels").len() == left).then_some(())
    });
    assert_eq!(parcels(world), left);
    server
}

fn layers(world: &World, replica: &str) -> usize {
    let org = &world.sql("SELECT id FROM orgs")[0];
    names(&world.path(replica).join("workspaces").join(org).join("layers")).len()
}

/// What `a` holds in a task that is made from `task`.
fn read(world: &World, api: &Api, agent: &str, task: Value) -> (String, String) {
    let task = api.send(agent, task);
    api.wait(&task, "done");
    (task, world.mock.last().last_results()[0].text.clone())
}

fn erase(api: &Api, task: &str) {
    api.delete(&format!("/v1/tasks/{task}/content"));
}

#[test]
#[ignore = "make test"]
fn peer_a_snapshot_leaves_with_the_last_task_that_has_it() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([bash("cat a"), done()]));
    let (project, first) = (world.project("app", &[("a", "one\n")]), world.serve());
    let agent = first.agent(json!({"workspace": {"kind": "local_copy", "path": project}}));
    let [erased, kept] = [(); 2].map(|()| read(&world, &first, &agent, "work".into()).0);
    erase(&first, &erased);
    assert_eq!(parcels(&world), 1);
    drop(first);

    let second = days_later(&world, "second", 30, 1);
    let fork = second.post(&format!("/v1/tasks/{kept}/fork"), json!({"turn": 0, "text": "again"}));
    second.wait(text(&fork["id"]), "done");
    assert_eq!(world.mock.last().last_results()[0].text.trim(), "one");
    [&kept, text(&fork["id"])].into_iter().for_each(|task| erase(&second, task));
    assert_eq!(parcels(&world), 0);
    drop(second);

    // The first machine still has the layer, and shares it anew.
    let first = world.serve();
    let (again, _) = read(&world, &first, &agent, "work".into());
    assert_eq!(parcels(&world), 1);
    drop(first);
    erase(&world.replica("third"), &again);
    let _first = days_later(&world, "data", 30, 0);
    until("the first machine to drop its copy", || (layers(&world, "data") == 0).then_some(()));
}

#[test]
#[ignore = "make test"]
fn peer_an_upload_reaches_every_replica_for_a_day_or_while_a_task_has_it() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([bash("cat a"), done()]));
    let first = world.serve();
    let [used, unused] = ["used", "unused"].map(|content| {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, "a", content.as_bytes()).unwrap();
        let sent = first.try_raw("POST", "/v1/uploads", archive.into_inner().unwrap().finish().unwrap()).unwrap();
        json!({"text": "work", "workspace": {"kind": "upload", "upload": sent.ok()["id"]}})
    });
    let agent = first.agent(json!({}));
    drop(first);
    let (task, content) = read(&world, &world.replica("second"), &agent, used.clone());
    assert_eq!((content.trim(), parcels(&world)), ("used", 3));

    let third = days_later(&world, "third", 2, 2);
    third.request("POST", &format!("/v1/agents/{agent}/tasks"), unused).refused(400, "invalid_input");
    let (later, content) = read(&world, &third, &agent, used);
    assert_eq!(content.trim(), "used");
    [task, later].iter().for_each(|task| erase(&third, task));
    assert_eq!(parcels(&world), 0);
}

#[test]
#[ignore = "make test"]
fn peer_a_named_workspace_keeps_its_latest_version_until_it_is_deleted() {
    let postgres = Postgres::start();
    let world = world_on(&postgres, by_turn([bash("echo more >> a; cat a"), done()]));
    let (project, first) = (world.project("app", &[("a", "one\n")]), world.serve());
    first.post("/v1/workspaces", json!({"name": "desk", "source": {"kind": "local_copy", "path": project}}));
    let agent = first.agent(json!({"tools": {"sandbox": "desk"}}));
    (0..2).for_each(|_| erase(&first, &read(&world, &first, &agent, "work".into()).0));
    assert_eq!(parcels(&world), 3 + 3, "three layers, and a ticket for each version");
    drop(first);

    let second = days_later(&world, "second", 2, 3 + 1);
    let (task, content) = read(&world, &second, &agent, "work".into());
    assert_eq!(content.trim(), "one\nmore\nmore\nmore");
    erase(&second, &task);
    second.delete("/v1/workspaces/desk");
    drop(second);
    let _first = days_later(&world, "data", 30, 0);
    until("the first machine to drop its copy", || (layers(&world, "data") == 0).then_some(()));
}
