use std::process::Command;

use remit_testkit::{
    model::Turn,
    receiver::{Post, Receiver},
    world::{Api, Ran, until},
};
use serde_json::{Value, json};

use super::{fires, open, path, peers, serve_at, text, trigger, world};

/// Waits for the task's only delivery to have this status after this many attempts.
#[track_caller]
fn delivery(api: &Api, task: &str, status: &str, attempts: usize) -> Value {
    until("a delivery", || {
        let found = api.list(&format!("/v1/deliveries?task_id={task}")).pop()?;
        (found["status"] == status && found["attempts"].as_array()?.len() == attempts).then_some(found)
    })
}

#[test]
fn people_hear_of_each_thing_that_needs_them() {
    let turns = [
        Turn::call("message_user", json!({"text": "Ping <!channel> & ```all```?"})),
        Turn::call("Bash", json!({"command": "./deploy"})),
        Turn::text("Deployed."),
    ];
    let world = open(crate::scripted(turns));
    let (server, hook, slack) = (world.serve(), Receiver::healthy(), Receiver::healthy());
    let budget =
        |cap: u64| json!({"cap_micro_usd": cap, "period": "total", "max_task_micro_usd": 9_000_000, "alert_at": 0.0});
    let chat = json!({"url": slack.url, "format": "slack", "events": ["question_asked", "approval_requested"]});
    let name = server.agent(json!({"policy": "default", "budget": budget(1)}));
    let agent = format!("/v1/agents/{name}");
    let secret = server.patch(&agent, json!({"deliver_to": [{"url": hook.url}, chat]}))["signing_secret"].clone();
    let heard = |kind: &str| {
        until(kind, || hook.posts().into_iter().find(|post| post.json["type"] == kind)).json["data"].take()
    };

    let task = server.send(&name, "Deploy.");
    assert_eq!(heard("braked")["task"]["status"], "braked");
    assert_eq!(server.patch(&agent, json!({"budget": budget(9_000_000)}))["signing_secret"], Value::Null);
    assert_eq!(heard("budget_alert")["budget"]["cap_micro_usd"], 9_000_000);
    assert_eq!(heard("question_asked")["question"], "Ping <!channel> & ```all```?");
    let message = slack.wait_for(1)[0].json["text"].take();
    assert!(
        text(&message).contains("Ping &lt;!channel&gt; &amp; ") && text(&message).matches("```").count() == 2,
        "{message}"
    );
    assert!(text(&message).ends_with(&format!("<{}/tasks/{task}|Open the task>", server.url)), "{message}");
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
    let approval = heard("approval_requested")["approval"].take();
    assert_eq!(approval["input"]["command"], "./deploy");
    server.decide(&approval, "deny");
    assert_eq!(heard("task_ended")["task"]["result"], "Deployed.");

    until("an empty outbox", || server.list("/v1/deliveries?status=pending").is_empty().then_some(()));
    assert_eq!((hook.posts().len(), slack.posts().len()), (5, 2));
    assert!(hook.posts().iter().all(|post| post.is_signed_with(text(&secret))));
    assert!(
        !json!(server.list("/v1/deliveries")).to_string().contains("private-path")
            && !world.stores_in_clear("private-path")
    );
}

#[test]
fn a_failure_is_retried_across_a_restart_and_erased_words_are_not_sent_again() {
    let world = world();
    let (server, hook) = (world.serve(), Receiver::start(|earlier| Some(if earlier == 0 { 500 } else { 200 })));
    let trigger = trigger(&server, json!({"deliver_to": {"url": hook.url}}));
    let task = server.post(&path(&trigger, "/invoke"), json!({}))["id"].take();
    let failed = until("an attempt", || Some(server.list("/v1/deliveries").pop()?["attempts"].get(0)?.clone()));
    assert_eq!(failed["status"], 500);
    drop(server);
    let server = world.serve();
    let id = until("a retry", || server.list("/v1/deliveries?status=delivered").pop())["id"].take();
    assert!(hook.posts().iter().all(|post| post.headers["webhook-id"] == id && post.body.contains("All is well.")));

    let new = server.post(&path(&trigger, "/rotate"), json!({"credential": "signing_secret"}))["signing_secret"].take();
    server.delete(&format!("/v1/tasks/{}/content", text(&task)));
    let before = hook.posts().len();
    world.run(&["delivery", "resend", text(&id)]).expect(0);
    let again = hook.wait_for(before + 1).remove(before);
    assert!(again.is_signed_with(text(&new)) && again.is_signed_with(text(&trigger["signing_secret"])));
    assert_eq!(
        [&again.json["data"]["task"]["status"], &again.json["data"]["task"]["result"]],
        [&json!("done"), &Value::Null]
    );
    assert!(world.run(&["delivery", "attempts", text(&id)]).expect(0).contains("500"));
}

#[test]
fn only_those_who_may_change_a_receiver_see_its_url() {
    let world = world();
    let server = world.serve();
    let receiver = json!({"url": "http://127.0.0.1:8/services/private-path?key=private-query", "format": "slack"});
    let agent = server.agent(json!({"deliver_to": receiver}));
    let trigger = path(&trigger(&server, json!({"agent": agent, "deliver_to": receiver})), "");
    let agent = format!("/v1/agents/{agent}");
    let readers = ["viewer", "approver", "member"].map(|role| server.as_member(role, role));
    for route in ["/v1/agents", &agent, &format!("{agent}/revisions"), "/v1/triggers", &trigger] {
        for shown in readers.iter().map(|reader| reader.get(route).to_string()) {
            assert!(shown.contains("http://127.0.0.1:8/…") && !shown.contains("private-"), "{route}: {shown}");
        }
        assert!(server.get(route).to_string().contains(text(&receiver["url"])), "{route}");
    }
}

#[test]
fn a_dead_receiver_holds_up_nobody_else() {
    let world = world();
    let (server, dead, alive) = (world.serve(), Receiver::start(|_| None), Receiver::healthy());
    let agent = server.agent(json!({"deliver_to": [{"url": dead.url}, {"url": alive.url}]}));
    let tasks: Vec<_> = (0..20).map(|_| server.send(&agent, "go")).collect();
    assert!(tasks.iter().all(|task| server.wait(task, "done")["result"] == "All is well."));
    assert_eq!(alive.wait_for(20).len(), 20);
    // Each post to the dead one is still open, or has timed out and is on record.
    let hung = dead.wait_for(8).len();
    let timed_out = server
        .list("/v1/deliveries?status=pending")
        .iter()
        .map(|it| it["attempts"].as_array().unwrap().len())
        .sum::<usize>();
    assert!(hung <= 8 + timed_out, "{hung} posts");
}

#[test]
fn retries_stop_for_a_receiver_that_is_gone_or_taken_away() {
    let world = world();
    let (server, gone, sick) = (world.serve(), Receiver::start(|_| Some(410)), Receiver::start(|_| Some(503)));
    let quiet = server.send(&server.agent(json!({})), "go");
    server.wait(&quiet, "done");
    assert_eq!(server.list("/v1/deliveries"), [] as [Value; 0]);
    delivery(&server, &server.send(&server.agent(json!({"deliver_to": {"url": gone.url}})), "go"), "failed", 1);

    let agent = server.agent(json!({"deliver_to": {"url": sick.url}}));
    server.send(&agent, "go");
    sick.wait_for(1);
    server.patch(&format!("/v1/agents/{agent}"), json!({"deliver_to": null}));
    until("a cancelled delivery", || server.list("/v1/deliveries?status=cancelled").pop());
}

#[test]
fn a_private_receiver_needs_the_operators_word() {
    let world = crate::scripted([Turn::text("Done.")]);
    let (server, hook) = (world.serve(), Receiver::healthy());
    let agent = server.agent(json!({"deliver_to": {"url": hook.url.replace("127.0.0.1", "localhost")}}));
    let failed = delivery(&server, &server.send(&agent, "go"), "failed", 1);
    assert!(text(&failed["attempts"][0]["error"]).contains("allow_private_hosts") && hook.posts().is_empty());
    server
        .request("PATCH", &format!("/v1/agents/{agent}"), json!({"deliver_to": {"url": hook.url}}))
        .refused(400, "invalid_input");
}

#[test]
#[ignore = "make test"]
fn peer_retries_go_on_for_more_than_a_day() {
    let world = world();
    let (server, hook) = (serve_at(&world, "2027-03-01 00:00:00"), Receiver::start(|_| Some(500)));
    let task = server.send(&server.agent(json!({"tools": {"sandbox": "none"}, "deliver_to": {"url": hook.url}})), "go");
    let mut latest = delivery(&server, &task, "pending", 2);
    drop(server);
    while let Some(next) = latest["next_attempt_at"].as_str() {
        let (before, server) = (
            latest["attempts"].as_array().unwrap().len(),
            serve_at(&world, &format!("{} {}.999", &next[..10], &next[11..19])),
        );
        latest = until("an attempt", || {
            server.list("/v1/deliveries").pop().filter(|found| found["attempts"].get(before).is_some())
        });
    }
    assert_eq!(latest["status"], "failed");
    assert!(text(&latest["attempts"][10]["at"]) > "2027-03-02T00:10", "{latest}");
}

#[test]
#[ignore = "make test"]
fn peer_old_fires_and_deliveries_are_removed_and_keys_still_hold() {
    let (world, hook, down) = (world(), Receiver::healthy(), Receiver::start(|_| Some(500)));
    let server = serve_at(&world, "2027-01-01 00:00:00");
    let trigger =
        trigger(&server, json!({"text": "{{word}}", "deliver_to": {"url": hook.url, "events": ["task_ended"]}}));
    let invoke = |api: &Api, word: &str, key: Option<&str>| {
        let body = json!({"context": {"word": word}, "idempotency_key": key});
        text(&api.post(&path(&trigger, "/invoke"), body)["id"]).to_owned()
    };
    let [old, keyed] = [None, Some("k")].map(|key| invoke(&server, "go", key));
    let unfinished = invoke(&server, "ask", None);
    let owed = server.send(&server.agent(json!({"deliver_to": {"url": down.url}})), "go");
    [&old, &keyed].into_iter().for_each(|task| drop(delivery(&server, task, "delivered", 1)));
    down.wait_for(1);
    drop(server);

    let server = serve_at(&world, "2027-03-01 00:00:00");
    let recent = invoke(&server, "go", None);
    delivery(&server, &recent, "delivered", 1);
    drop(server);

    let tasks = |items: Vec<Value>| Vec::from_iter(items.iter().map(|item| text(&item["task_id"]).to_owned()));
    let keeps = |wanted_fires: &[&str], wanted_deliveries: &[&str]| {
        let server = serve_at(&world, "2027-04-15 00:00:00");
        until("the removal", || (tasks(server.list("/v1/deliveries")) == wanted_deliveries).then_some(()));
        assert_eq!(tasks(fires(&server, &trigger)), wanted_fires);
        assert_eq!((invoke(&server, "go", Some("k")), &server.task(&old)["status"]), (keyed.clone(), &json!("done")));
    };
    keeps(&[&keyed, &unfinished, &recent], &[&recent, &owed]);
    world.configure("allow_private_hosts = ['127.0.0.1']\nkeep_history_days = 30");
    keeps(&[&keyed, &unfinished], &[&owed]);
}

#[test]
#[ignore = "make test"]
fn peer_standardwebhooks_verifies_us_and_we_verify_it() {
    let world = world();
    let (server, hook) = (world.serve(), Receiver::healthy());
    let trigger = trigger(&server, json!({"text": "{{word}}", "deliver_to": {"url": hook.url}}));
    let node = |script: &str, input: Value| {
        let script =
            format!("const {{Webhook}} = require('standardwebhooks'), it = JSON.parse(fs.readFileSync(0)); {script}");
        Ran::of(Command::new("node").current_dir(peers()).args(["-e", &script]), &input.to_string())
    };
    let (body, now) = (r#"{"word": "résumé 表"}"#, jiff::Timestamp::now().as_second());
    let sign = "console.log(new Webhook(it.secret).sign('m1', new Date(it.now * 1000), it.body))";
    let signed = node(sign, json!({"secret": trigger["ingress_secret"], "now": now, "body": body}));
    let sender = server.with_header("webhook-id", "m1").with_header("webhook-timestamp", &now.to_string());
    let ingress = format!("/v1/ingress/triggers/{}", text(&trigger["id"]));
    sender.with_header("webhook-signature", signed.expect(0).trim()).try_raw("POST", &ingress, body).unwrap().ok();

    let Post { headers, body, .. } = hook.wait_for(1).remove(0);
    let verify = |body: &str| {
        let input = json!({"secret": trigger["signing_secret"], "body": body, "headers": headers});
        node("console.log(new Webhook(it.secret).verify(it.body, it.headers).data.task.text)", input)
    };
    assert_eq!(verify(&body).expect(0).trim(), "résumé 表");
    assert!(verify(&body.replace("done", "dune")).stderr.contains("No matching signature"));
}
