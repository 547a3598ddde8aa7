//! Which pull requests fire a trigger, and what is sent back.

use remit_testkit::{
    github::{APP_ID, Github, REPOSITORY, TOKEN},
    receiver::hmac,
    world::until,
};
use serde_json::{Value, json};

use super::{id, obedient, refused_field, with};
use crate::support::{each, text};

const SECRET: &str = "a dummy secret of the tests";

#[test]
fn each_field_chooses_the_events_or_the_reports() {
    let world = obedient();
    let (server, github) = (world.serve(), Github::start(&world.path("github")));
    let connection = json!({"kind": "github", "url": github.url, "token": TOKEN, "webhook_secret": SECRET});
    let [hub, _] =
        ["hub", "other"].map(|name| server.post("/v1/connections", with(&connection, &json!({"name": name}))));
    let agent = server.agent(json!({}));
    server.post("/v1/triggers", json!({"name": "review", "agent": agent, "text": "work"}));

    let (base, commit) =
        (github.repository.git(&["rev-parse", "master"]), github.repository.commit("changes", &[("a", "a")]));
    let mut numbers = 1..;
    // The channels on which an event is answered, or none if it starts no task.
    let mut reports = |settings: Value, action: &str, draft: bool| {
        let wanted = with(&json!({"connection": "hub", "repositories": [REPOSITORY]}), &settings);
        server.patch("/v1/triggers/review", json!({"github": wanted}));
        let repo = json!({"id": 1, "full_name": REPOSITORY});
        let event = json!({"action": action, "pull_request": {
            "number": numbers.next(), "state": "open", "draft": draft, "updated_at": "2027-01-01T00:00:00Z",
            "base": {"sha": base, "ref": "master", "repo": repo},
            "head": {"sha": commit, "ref": "changes", "repo": repo},
        }})
        .to_string();
        let signature: String = hmac(SECRET.as_bytes(), &event).iter().map(|byte| format!("{byte:02x}")).collect();
        let sender = server.with_token("").with_header("X-GitHub-Event", "pull_request");
        let sender = sender.with_header("X-Hub-Signature-256", &format!("sha256={signature}"));
        let received = sender.try_raw("POST", &format!("/v1/ingress/github/{}", id(&hub)), event).unwrap().ok();
        let task = received["fires"][0]["task_id"].as_str()?;
        server.wait(task, "done");
        until("an empty outbox", || server.list("/v1/deliveries?status=pending").is_empty().then_some(()));
        let channels = each(&server.list(&format!("/v1/deliveries?status=delivered&task_id={task}")), "channel");
        Some(["github_comment", "github_check"].map(|channel| channels.iter().any(|it| it == channel)))
    };
    for (settings, action, draft, expected) in [
        (json!({}), "labeled", false, None),
        (json!({"actions": ["labeled"]}), "labeled", false, Some([true, true])),
        (json!({"actions": ["labeled"]}), "opened", false, None),
        (json!({}), "opened", true, None),
        (json!({"drafts": true}), "opened", true, Some([true, true])),
        (json!({"comment": false}), "opened", false, Some([false, true])),
        (json!({"check": false}), "opened", false, Some([true, false])),
        (json!({"connection": "other"}), "opened", false, None),
        (json!({"repositories": ["someone/*"]}), "opened", false, None),
    ] {
        assert_eq!(reports(settings.clone(), action, draft), expected, "{settings} {action}");
    }

    // Only an App can make a check run.
    assert_eq!(github.state().checks.len(), 0);
    server.patch("/v1/connections/hub/github", json!({"app": {"id": APP_ID, "private_key": github.private_key}}));
    reports(json!({}), "opened", false);
    assert_eq!(text(&github.state().checks[0]["head_sha"]), commit);

    // No event would ever be verified with these.
    let rotation = json!({"credential": "ingress_secret"});
    assert_eq!(refused_field(&server, "POST", "/v1/triggers/review/rotate", rotation), "credential");
    let mut own = with(&connection, &json!({"name": "own", "owner": "user"}));
    assert_eq!(refused_field(&server, "POST", "/v1/connections", own.clone()), "webhook_secret");
    own["webhook_secret"] = Value::Null;
    server.post("/v1/connections", own);
    let secret = json!({"webhook_secret": SECRET});
    assert_eq!(refused_field(&server, "PATCH", "/v1/connections/own/github", secret), "webhook_secret");
}
