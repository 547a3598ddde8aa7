use jiff::Timestamp;
use remit_testkit::{
    model::PLAIN_MODEL,
    world::{Server, World, until},
};
use serde_json::{Value, json};

use super::{at, fires, outcomes, path, serve_at, text, trigger, world};

/// It never comes due by itself while a test runs.
const RARELY: &str = "0 0 29 2 1#5";

/// Makes the trigger's next fire due now. Saving the trigger has the servers look.
fn make_due(world: &World, server: &Server, trigger: &Value) {
    let now = Timestamp::now().as_microsecond();
    world.sql(&format!(
        "UPDATE clocks SET next_at = {now}, due_at = {now} WHERE trigger_id = '{}'",
        text(&trigger["id"])
    ));
    super::trigger(server, json!({"schedule": {"cron": RARELY}}));
}

#[test]
fn preview_follows_vixie_cron_across_clock_changes() {
    let world = world();
    let server = world.serve();
    let york = "America/New_York";
    for (cron, tz, after, times) in [
        ("0 17 * * 5", "UTC", "01-02", &["01-08T17:00", "01-15T17:00"][..]),
        ("0 9 * * 7", "utc", "01-02", &["01-03T09:00", "01-10T09:00"]),
        (" 0 9\t* * sun\r\n", "UTC", "01-02", &["01-03T09:00"]),
        ("0 0 13 * 5", "UTC", "01-02", &["01-08T00:00", "01-13T00:00", "01-15T00:00"]),
        ("0 0 */2 * 5", "UTC", "01-02", &["01-15T00:00", "01-29T00:00"]),
        ("30 2 * * *", york, "03-13", &["03-13T07:30", "03-14T07:00", "03-15T06:30"]),
        ("30 1 * * *", york, "11-06", &["11-06T05:30", "11-07T05:30", "11-08T06:30"]),
        ("30 1,13 * * *", york, "11-07", &["11-07T05:30", "11-07T18:30"]),
        (
            "0 * * * *",
            york,
            "11-07",
            &["11-07T01:00", "11-07T02:00", "11-07T03:00", "11-07T04:00", "11-07T05:00", "11-07T06:00", "11-07T07:00"],
        ),
    ] {
        let asked = json!({"cron": cron, "tz": tz, "after": format!("2027-{after}T00:00:00Z"), "count": times.len()});
        let wanted: Vec<_> = times.iter().map(|time| format!("2027-{time}:00Z")).collect();
        assert_eq!(server.post("/v1/schedules/preview", asked)["items"], json!(wanted), "{cron}");
    }
    assert!(world.run(&["trigger", "preview", "0 6 * * 1", "--tz", "Asia/Tokyo"]).expect(0).contains(" 06:00 JST"));
}

#[test]
fn a_schedule_that_cannot_work_is_refused() {
    let world = world();
    let server = world.serve();
    let agent = format!("/v1/agents/{}", server.agent(json!({})));
    for (entry, field) in [
        (json!({"cron": "0 0 6 * * *", "text": "x"}), "cron"),
        (json!({"cron": "61 * * * *", "text": "x"}), "cron"),
        (json!({"cron": "0 0 30 2 *", "text": "x"}), "cron"),
        (json!({"cron": "0 6 * * *", "tz": "Mars/Olympus", "text": "x"}), "tz"),
        (json!({"cron": "0 6 * * *", "text": " "}), "text"),
        (json!({"cron": "0 6 * * *"}), "text"),
    ] {
        let reply = server.request("PATCH", &agent, json!({"schedule": [entry]}));
        assert_eq!(reply.refused(400, "invalid_input")["details"]["field"], format!("schedule[0].{field}"));
    }
    let unfilled =
        json!({"name": "t", "agent": server.agent(json!({})), "text": "{{who}}", "schedule": {"cron": RARELY}});
    assert_eq!(
        server.request("POST", "/v1/triggers", unfilled).refused(400, "invalid_input")["details"]["field"],
        "text"
    );
}

#[test]
fn an_agents_schedule_fires_and_ends_with_it() {
    let world = world();
    let server = world.serve();
    let entry = json!({"cron": RARELY, "text": "Report {{literally}}.", "window": "flex"});
    let off = json!({"cron": "* * * * *", "text": "never", "enabled": false});
    let name = server.agent(json!({"memory": "shared", "schedule": [entry, off]}));
    let (agent, listed) = (format!("/v1/agents/{name}"), format!("/v1/triggers?agent={name}"));
    let trigger = server.list(&listed).pop().unwrap();
    assert!(trigger["next_fire_at"].is_string());
    assert_eq!(server.get(&agent)["next_wake_at"], trigger["next_fire_at"]);
    server.request("DELETE", &path(&trigger, ""), Value::Null).refused(409, "conflict");

    server.wait(&server.send(&name, "Remember the word heron."), "done");
    make_due(&world, &server, &trigger);
    let task = server.wait(text(&outcomes(&server, &trigger, &["run"])[0]["task_id"]), "done");
    assert_eq!(
        [&task["source"], &task["text"], &task["missed_fires"]],
        [&json!("schedule"), &entry["text"], &json!(0)]
    );
    assert!(world.mock.last().mentions("heron"));
    assert_eq!((text(&task["window"]), world.mock.last().service_tier.as_deref()), ("flex", Some("flex")));
    server.request("PATCH", &agent, json!({"model": PLAIN_MODEL})).refused(400, "window_unavailable");

    server.patch(&agent, json!({"schedule": [{"cron": RARELY, "text": "Other words."}]}));
    assert_eq!(server.list(&listed).iter().map(|found| &found["id"]).collect::<Vec<_>>(), [&trigger["id"]]);
    assert_eq!(server.delete(&agent)["next_wake_at"], Value::Null);
    assert!(server.get(&path(&trigger, ""))["deleted_at"].is_string());
    assert_eq!(
        world.sql(&format!("SELECT COUNT(*) FROM clocks WHERE agent_id = '{}'", text(&task["agent_id"]))),
        ["0"]
    );
}

#[test]
fn a_schedule_with_no_window_has_its_agents() {
    let world = world();
    let server = world.serve();
    let agent = server.agent(json!({"completion_window": "flex", "schedule": [{"cron": RARELY, "text": "Report."}]}));
    let trigger = server.list(&format!("/v1/triggers?agent={agent}")).pop().unwrap();
    make_due(&world, &server, &trigger);
    let task = server.wait(text(&outcomes(&server, &trigger, &["run"])[0]["task_id"]), "done");
    assert_eq!((text(&task["window"]), world.mock.last().service_tier.as_deref()), ("flex", Some("flex")));
}

#[test]
fn fires_behind_an_unfinished_task_collapse_into_one() {
    let world = world();
    let server = world.serve();
    let trigger = trigger(&server, json!({"text": "ask", "schedule": {"cron": RARELY}}));
    make_due(&world, &server, &trigger);
    let first = outcomes(&server, &trigger, &["run"])[0]["task_id"].clone();
    server.wait(text(&first), "waiting");
    for waiting in [&["run", "waiting"][..], &["run", "waiting", "waiting"], &["run", "waiting", "waiting", "waiting"]]
    {
        make_due(&world, &server, &trigger);
        outcomes(&server, &trigger, waiting);
    }
    server.post(&format!("/v1/tasks/{}/reply", text(&first)), json!({"text": "That one."}));
    let fires = outcomes(&server, &trigger, &["run", "collapsed", "collapsed", "run"]);
    assert!(fires[1..].iter().all(|fire| fire["task_id"] == fires[3]["task_id"]));
    let task = server.task(text(&fires[3]["task_id"]));
    assert_eq!(task["missed_fires"], 3);
    assert!(text(&task["text"]).contains("due 3 times"), "{task}");

    server.patch(&path(&trigger, ""), json!({"overlap": "skip"}));
    make_due(&world, &server, &trigger);
    outcomes(&server, &trigger, &["run", "collapsed", "collapsed", "run", "skipped"]);
    server.patch(&path(&trigger, ""), json!({"overlap": "replace"}));
    make_due(&world, &server, &trigger);
    outcomes(&server, &trigger, &["run", "collapsed", "collapsed", "run", "skipped", "run"]);
    server.wait(text(&task["id"]), "cancelled");
}

#[test]
fn a_token_cannot_read_a_clocks_task_which_has_the_shared_memory() {
    let world = world();
    let server = world.serve();
    let agent = server.agent(json!({"memory": "shared"}));
    server.wait(&server.send(&agent, "The word is heron."), "done");
    let trigger = trigger(&server, json!({"agent": agent, "schedule": {"cron": RARELY}}));
    make_due(&world, &server, &trigger);
    let task = outcomes(&server, &trigger, &["run"])[0]["task_id"].take();
    server.wait(text(&task), "done");
    assert!(world.mock.last().mentions("heron"));
    let holder = server.with_token(text(&trigger["token"]));
    for rest in ["", "/events", "/diff"] {
        holder
            .request("GET", &format!("/v1/tasks/{}{rest}", text(&task)), Value::Null)
            .refused(404, "resource_not_found");
    }
    holder.wait(text(&holder.post(&path(&trigger, "/invoke"), json!({}))["id"]), "done");
}

#[test]
fn a_fire_waits_until_its_task_can_be_made() {
    let world = world();
    let (server, folder) = (world.serve(), world.path("projects/later"));
    let trigger =
        trigger(&server, json!({"schedule": {"cron": RARELY}, "workspace": {"kind": "local_copy", "path": folder}}));
    make_due(&world, &server, &trigger);
    let reason = until("a reason", || fires(&server, &trigger).first()?["reason"].as_str().map(str::to_owned));
    assert!(reason.contains("workspace.path"), "{reason}");
    world.project("later", &[("a.txt", "a")]);
    server.wait(text(&outcomes(&server, &trigger, &["run"])[0]["task_id"]), "done");
}

#[test]
fn two_servers_fire_each_schedule_once() {
    let world = world();
    let servers = [world.serve(), world.serve()];
    let agent = servers[0].agent(json!({}));
    let triggers: Vec<_> =
        (0..30).map(|_| trigger(&servers[0], json!({"agent": agent, "schedule": {"cron": RARELY}}))).collect();
    world.sql(&format!("UPDATE clocks SET next_at = {0}, due_at = {0}", Timestamp::now().as_microsecond()));
    trigger(&servers[1], json!({"schedule": {"cron": RARELY}}));
    for trigger in &triggers {
        servers[1].wait(text(&outcomes(&servers[1], trigger, &["run"])[0]["task_id"]), "done");
    }
    assert_eq!(servers[0].list("/v1/tasks").len(), triggers.len());
}

#[test]
#[ignore = "make test"]
fn peer_a_server_killed_as_it_fires_catches_up_once() {
    for point in 1.. {
        let world = world();
        let server = serve_at(&world, "2027-03-01 08:30:00");
        server.agent(json!({"tools": {"sandbox": "none"}, "schedule": [{"cron": "0 * * * *", "text": "Hourly."}]}));
        let trigger = server.list("/v1/triggers").remove(0);
        drop(server);

        let mut command = at(&world, "2027-03-01 09:00:00");
        command.env("REMIT_TEST_CRASH_AT", point.to_string());
        if let Some(mut server) = Server::start(command, &world.data()) {
            until("a crash or a task", || {
                (server.has_exited() || !world.sql("SELECT id FROM tasks").is_empty()).then_some(())
            });
        }
        let ran_at_nine = !world.sql("SELECT id FROM tasks").is_empty();

        let server = serve_at(&world, "2027-03-01 12:10:00");
        let first = if ran_at_nine { "run" } else { "collapsed" };
        let fires = outcomes(&server, &trigger, &[first, "collapsed", "collapsed", "run"]);
        let hours: Vec<_> = fires.iter().map(|fire| &text(&fire["at"])[11..16]).collect();
        assert_eq!(hours, ["09:00", "10:00", "11:00", "12:00"]);
        let task = server.wait(text(&fires[3]["task_id"]), "done");
        assert_eq!(task["missed_fires"], if ran_at_nine { 3 } else { 4 });
        assert_eq!(server.list("/v1/tasks").len(), 1 + usize::from(ran_at_nine));
        if ran_at_nine {
            drop(server);
            // A clock that is set back fires nothing a second time.
            let server = serve_at(&world, "2027-03-01 11:00:00");
            assert_eq!(server.get(&path(&trigger, ""))["next_fire_at"], "2027-03-01T13:00:00Z");
            assert!(point > 2, "no crash came between recording the fire and making its task");
            return;
        }
    }
}
