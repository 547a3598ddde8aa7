use std::{fs, thread};

use jiff::{SignedDuration, Timestamp};
use remit_testkit::{
    github::{APP_ID, Call, Github, REPOSITORY, TOKEN},
    mcp::McpServer,
    model::{Hold, Request, Turn, by_turn},
    receiver::hmac,
    world::{Api, Reply, Server, World, block_on, until},
};
use serde_json::{Value, json};

use super::{open, outcomes, peers, text, trigger};

const SECRET: &str = "It's a Secret to Everybody";

struct Rig {
    server: Server,
    github: Github,
    ingress: String,
    world: World,
}

impl Rig {
    fn new(as_app: bool, script: impl Fn(&Request) -> Turn + Send + Sync + 'static) -> Self {
        let world = open(crate::world(script));
        let (server, github) = (world.serve(), Github::start(&world.path("github")));
        let mut connection = json!({"name": "hub", "kind": "github", "url": github.url, "webhook_secret": SECRET});
        match as_app {
            true => connection["app"] = json!({"id": APP_ID, "private_key": github.private_key}),
            false => connection["token"] = TOKEN.into(),
        }
        let ingress = format!("/v1/ingress/github/{}", text(&server.post("/v1/connections", connection)["id"]));
        Self { server, github, ingress, world }
    }

    fn trigger(&self, mut fields: Value) -> Value {
        fields["github"]["connection"] = "hub".into();
        fields["github"].as_object_mut().unwrap().entry("repositories").or_insert(json!(["codertocat/*"]));
        trigger(&self.server, fields)
    }

    fn event(&self, action: &str, commit: &str, minute: u32) -> Value {
        let repo =
            json!({"id": 1, "full_name": REPOSITORY, "fork": true, "clone_url": "https://elsewhere.invalid/x.git"});
        json!({"action": action, "pull_request": {
            "number": 2, "state": "open", "draft": false, "title": "Say {{body}}", "body": null, "user": {"login": "ann"},
            "updated_at": format!("2027-01-01T00:{minute:02}:00Z"),
            "head": {"sha": commit, "ref": "changes", "repo": repo},
            "base": {"sha": self.github.repository.git(&["rev-parse", "master"]), "ref": "master", "repo": repo},
        }})
    }

    fn send(&self, event: &Value) -> Reply {
        deliver(&self.server, &self.ingress, SECRET, "pull_request", &event.to_string())
    }

    /// The one task that an event starts.
    #[track_caller]
    fn task_of(&self, event: &Value) -> String {
        let received = self.send(event).ok();
        let [fire] = &received["fires"].as_array().unwrap()[..] else { panic!("{received}") };
        text(&fire["task_id"]).to_owned()
    }

    fn settle(&self) {
        until("an empty outbox", || self.server.list("/v1/deliveries?status=pending").is_empty().then_some(()));
    }
}

pub fn deliver(api: &Api, ingress: &str, secret: &str, kind: &str, body: &str) -> Reply {
    let signature: String = hmac(secret.as_bytes(), body).iter().map(|byte| format!("{byte:02x}")).collect();
    let github = api.with_token("").with_header("X-GitHub-Event", kind);
    github.with_header("X-Hub-Signature-256", &format!("sha256={signature}")).try_raw("POST", ingress, body).unwrap()
}

/// Reads the file under review, and answers with what it says.
fn reviewer(request: &Request) -> Turn {
    match request.last_results() {
        [] => Turn::call("Read", json!({"file_path": "/workspace/a.txt"})),
        _ if request.mentions("second") => Turn::text("Thanks @ann. <img src=x>"),
        _ => {
            Turn::text((1..=120).map(|line| format!("a.txt:{line}: error: {}\n", "表".repeat(200))).collect::<String>())
        }
    }
}

/// Two pushes to one pull request, through a long thread, a rate limit and a lost answer.
fn review_twice() -> Vec<Call> {
    let rig = Rig::new(true, reviewer);
    let (server, github) = (&rig.server, &rig.github);
    rig.trigger(json!({"name": "review", "text": "#{{number}} by {{author}}: {{title}}{{body}}\n{{diff}}"}));
    github.state().comments = (1..=230).map(|id| json!({"id": id, "issue": "2", "body": "+1"})).collect();
    github.state().drops_an_answer = true;
    let first = github.repository.commit("changes", &[("a.txt", "first\n")]);
    let second = github.repository.commit("changes", &[("a.txt", "second\n")]);

    let task = server.wait(&rig.task_of(&rig.event("opened", &first, 1)), "done");
    assert!(
        text(&task["text"]).starts_with("#2 by ann: Say {{body}}\n=== a.txt (changed)\n@@ -0,0 +1 @@\n+first"),
        "{task}"
    );
    assert_eq!(server.get(&format!("/v1/tasks/{}/spec", text(&task["id"])))["workspace"]["commit"], first);
    rig.settle();
    {
        let state = github.state();
        let [check] = &state.checks[..] else { panic!("{:?}", state.checks) };
        assert_eq!([&check["name"], &check["head_sha"], &check["conclusion"]], ["remit/review", &first, "failure"]);
        let lines =
            check["annotations"].as_array().unwrap().iter().map(|finding| finding["start_line"].as_u64().unwrap());
        assert!(lines.eq(1..=120));
        assert!(state.comments.len() == 231 && text(&state.comments[230]["body"]).ends_with("[…]"));
    }

    github.state().comments.push(json!({"id": 232, "issue": "2", "body": "Fixed."}));
    let task = rig.task_of(&rig.event("synchronize", &second, 2));
    server.wait(&task, "done");
    rig.settle();
    let until = Timestamp::now() + SignedDuration::from_secs(4);
    github.state().limited_until = Some(until);
    let deliveries = server.list(&format!("/v1/deliveries?task_id={task}"));
    let comment = format!(
        "/v1/deliveries/{}",
        text(&deliveries.iter().find(|it| it["channel"] == "github_comment").unwrap()["id"])
    );
    server.post(&format!("{comment}/resend"), json!({}));
    rig.settle();
    let attempts = server.get(&comment)["attempts"].take();
    assert!(attempts.as_array().unwrap().iter().filter(|attempt| attempt["status"] == 403).count() <= 1, "{attempts}");
    assert!(github.state().calls.last().unwrap().status == 200 && Timestamp::now() >= until);

    let state = github.state();
    assert_eq!(state.comments.len(), 232);
    let comment = text(&state.comments[230]["body"]);
    assert!(
        comment.contains(&second)
            && comment.contains("Thanks")
            && !comment.contains("@ann")
            && !comment.contains("<img")
    );
    assert_eq!(state.checks.iter().map(|check| &check["conclusion"]).collect::<Vec<_>>(), ["failure", "success"]);
    assert_eq!(state.tokens.len(), 3, "one token each to read, to comment and to check");
    assert!(state.tokens.keys().all(|token| !rig.world.stores_in_clear(token)));
    assert!(!rig.world.stores_in_clear(SECRET) && !rig.world.stores_in_clear(&github.private_key[40..80]));
    assert!(state.calls.iter().all(|call| call.status != 422));
    state.calls.clone()
}

#[test]
fn a_pull_request_gets_one_comment_and_a_check_for_each_commit() {
    review_twice();
}

#[test]
fn a_thread_too_long_to_search_gets_no_comment() {
    let rig = Rig::new(false, |_| Turn::text("Fine."));
    rig.trigger(json!({}));
    rig.github.state().comments = (1..=5_001).map(|id| json!({"id": id, "issue": "2", "body": "+1"})).collect();
    let commit = rig.github.repository.commit("changes", &[("a.txt", "a")]);
    rig.server.wait(&rig.task_of(&rig.event("opened", &commit, 1)), "done");
    rig.settle();
    assert!(rig.server.list("/v1/deliveries?status=failed")[0].to_string().contains("more than 50 pages"));
    assert_eq!(rig.github.state().comments.len(), 5_001);
}

#[test]
fn an_apps_key_may_have_been_converted_and_must_be_whole() {
    let rig = Rig::new(true, reviewer);
    let replace = |key: &str| {
        rig.server.request("PATCH", "/v1/connections/hub/github", json!({"app": {"id": APP_ID, "private_key": key}}))
    };
    assert_eq!(replace(&rig.github.converted_key).ok()["auth"], "app");
    assert_eq!(
        replace(&rig.github.private_key[..400]).refused(400, "invalid_input")["details"]["field"],
        "app.private_key"
    );
}

#[test]
fn redelivery_never_duplicates_and_a_failure_can_be_redelivered() {
    let mut rig = Rig::new(false, |_| Turn::text("Fine."));
    let (ours, also) = (rig.trigger(json!({})), rig.trigger(json!({"github": {"comment": false, "check": false}})));
    rig.trigger(json!({"github": {"repositories": ["someone/else"]}}));
    rig.trigger(json!({"enabled": false}));
    let event = rig.event("opened", &rig.github.repository.commit("changes", &[("a.txt", "a")]), 1);
    deliver(&rig.server, &rig.ingress, "a guess", "pull_request", &event.to_string()).refused(401, "unauthorized");
    assert_eq!(deliver(&rig.server, &rig.ingress, SECRET, "ping", "{}").ok()["fires"], json!([]));
    assert_eq!(rig.world.sql("SELECT COUNT(*) FROM fires"), ["0"]);

    rig.github.state().git_is_down = true;
    rig.send(&event).refused(503, "agent_runtime_unavailable");
    rig.github.state().git_is_down = false;
    thread::scope(|scope| [(); 5].map(|()| drop(scope.spawn(|| rig.send(&event).ok()))));
    rig.server.list("/v1/tasks").iter().for_each(|task| drop(rig.server.wait(text(&task["id"]), "done")));
    rig.settle();
    drop(rig.server);
    rig.server = rig.world.serve();
    assert_eq!(rig.send(&event).ok()["fires"].as_array().unwrap().len(), 2);
    outcomes(&rig.server, &ours, &["failed", "run"]);
    outcomes(&rig.server, &also, &["failed", "run"]);
    assert_eq!(rig.server.list("/v1/tasks").len(), 2);
    let state = rig.github.state();
    assert_eq!(
        (state.comments.len(), state.checks.len(), text(&state.statuses.last().unwrap()["state"])),
        (1, 0, "success")
    );
    drop(state);

    rig.server.patch("/v1/connections/hub", json!({"token": TOKEN}));
    let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &event.to_string()).finish();
    assert_eq!(deliver(&rig.server, &rig.ingress, SECRET, "pull_request", &form).ok()["fires"][0]["outcome"], "run");
    rig.server.patch("/v1/connections/hub/github", json!({"webhook_secret": "another"}));
    rig.send(&event).refused(401, "unauthorized");
}

#[test]
fn a_push_replaces_the_task_before_it_and_a_late_event_replaces_nothing() {
    let hold = Hold::new();
    let held = hold.clone();
    let rig = Rig::new(true, move |request| Turn::text(&request.last_user_text()[..40]).held(&held));
    let trigger = rig.trigger(json!({"text": "{{commit}}"}));
    let [first, late, last] = ["1", "2", "3"].map(|text| rig.github.repository.commit("changes", &[("a.txt", text)]));
    let replaced = rig.task_of(&rig.event("opened", &first, 1));
    let kept = rig.task_of(&rig.event("synchronize", &last, 3));
    rig.send(&rig.event("synchronize", &late, 2)).ok();
    outcomes(&rig.server, &trigger, &["run", "run", "skipped"]);
    hold.release();
    rig.server.wait(&replaced, "cancelled");
    rig.server.wait(&kept, "done");
    rig.settle();
    let state = rig.github.state();
    assert!(state.comments.len() == 1 && text(&state.comments[0]["body"]).ends_with(&last));
    let conclusion = |commit: &str| {
        state.checks.iter().find(|check| check["head_sha"] == commit).map(|check| text(&check["conclusion"]))
    };
    assert_eq!([&first, &late, &last].map(|commit| conclusion(commit)), [Some("cancelled"), None, Some("success")]);
}

#[test]
fn a_forks_pull_request_can_only_be_read() {
    let turns = [
        crate::bash("touch /workspace/ran"),
        Turn::call("open_pull_request", json!({"title": "x"})),
        Turn::text("Read."),
    ];
    let rig = Rig::new(true, remit_testkit::model::by_turn(turns));
    let mcp = block_on(McpServer::start(&["look"], &[TOKEN]));
    mcp.state().tools[0]["annotations"] = json!({"readOnlyHint": true});
    let wiki = json!({"name": "wiki", "kind": "mcp", "url": mcp.url(), "token": TOKEN, "trust_hints": true});
    rig.server.post("/v1/connections", wiki);
    let agent =
        rig.server.agent(json!({"policy": rig.server.policy("default: allow"), "connections": [{"name": "wiki"}]}));
    rig.trigger(json!({"agent": agent, "workspace": {"kind": "scratch", "setup": "exit 1"}}));
    rig.trigger(json!({"github": {"forks": false}}));
    let commit = rig.github.repository.commit("changes", &[("a.txt", "a")]);
    for head in [json!({"id": 2, "full_name": REPOSITORY, "fork": false}), Value::Null] {
        let mut event = rig.event("opened", &commit, 1);
        event["pull_request"]["head"]["repo"] = head;
        let task = rig.task_of(&event);
        rig.server.wait(&task, "done");
        assert_eq!(rig.server.get(&format!("/v1/tasks/{task}/spec"))["trust"], "read_only");
        assert_eq!(
            rig.server.facts(&task, "verdict").iter().map(|it| &it["verdict"]).collect::<Vec<_>>(),
            ["deny", "deny"]
        );
        assert_eq!((rig.server.diff(&task), rig.server.list("/v1/approvals").len()), (String::new(), 0));
        assert!(!rig.world.mock.last().offers("mcp__wiki__look"));
        let next = rig.server.send(&agent, json!({"text": "Go on.", "continues": task}));
        assert_eq!(rig.server.get(&format!("/v1/tasks/{next}/spec"))["trust"], "read_only");
    }

    let outside = rig.server.agent(json!({"harness": {"command": ["true"]}}));
    let github = json!({"connection": "hub", "repositories": [REPOSITORY]});
    let refused = rig.server.request(
        "POST",
        "/v1/triggers",
        json!({"name": "t", "agent": outside, "text": "x", "github": github}),
    );
    assert_eq!(refused.refused(400, "invalid_input")["details"]["field"], "github.forks");

    // The fork chooses its submodules, so they are fetched with no credential.
    let repository = &rig.github.repository;
    let modules = format!("[submodule \"s\"]\npath = s\nurl = {}/{REPOSITORY}.git/\n", rig.github.url);
    repository.commit("changes", &[(".gitmodules", &modules)]);
    repository.git(&["update-index", "--add", "--cacheinfo", "160000", &commit, "s"]);
    repository.git(&["commit", "-qm", "Add a submodule"]);
    let mut event = rig.event("synchronize", &repository.git(&["rev-parse", "HEAD"]), 2);
    rig.send(&event).ok();
    event["pull_request"]["head"]["repo"] = Value::Null;
    assert!(
        text(&rig.send(&event).refused(503, "agent_runtime_unavailable")["message"]).contains("needs a credential")
    );
}

/// A task proposes a change and a later one revises it, until a person has committed to the branch.
fn propose_and_revise() -> Vec<Call> {
    let rig = Rig::new(true, |request| match request.last_results() {
        [] => crate::bash(request.last_user_text()),
        [_] if request.turn % 3 == 1 => {
            Turn::call("open_pull_request", json!({"title": format!("Turn {}", request.turn), "body": "cc @ann"}))
        }
        _ => Turn::text("Proposed."),
    });
    let (server, github, repository) = (&rig.server, &rig.github, &rig.github.repository);
    let workspace =
        json!({"kind": "git_repository", "url": format!("{}/{REPOSITORY}", github.url), "connection": "hub"});
    let agent = server.agent(json!({"workspace": workspace}));
    let run = |body: Value| {
        let writes = || github.state().calls.iter().filter(|call| call.path.contains("/git/")).count();
        let (before, task) = (writes(), server.send(&agent, body));
        let approval = server.pending(&task, 1).remove(0);
        assert_eq!((text(&approval["tool"]), writes()), ("open_pull_request", before));
        server.decide(&approval, "once");
        server.wait(&task, "done");
        task
    };
    let first = run(json!(
        "rm README.md; mkdir d; echo 表 > 'd/résumé 表.txt'; printf '\\0\\377' > bin; chmod +x bin; ln -s bin link; env"
    ));
    let branch = text(&github.state().pulls[0]["head"]).to_owned();
    let listing =
        || repository.git(&["-c", "core.quotepath=off", "ls-tree", "-r", "--format=%(objectmode) %(path)", &branch]);
    assert_eq!(listing(), "100755 bin\n100644 d/résumé 表.txt\n120000 link");
    assert_eq!(repository.run(&["show", &format!("{branch}:bin")], &[], b"").unwrap(), [0, 255]);
    let deliverable = server.list(&format!("/v1/agents/{agent}/deliverables")).remove(0);
    assert_eq!(deliverable["kind"], "pr");
    assert_eq!(
        server.get(&format!("/v1/deliverables/{}", text(&deliverable["id"])))["content"],
        github.state().pulls[0]["html_url"]
    );

    let second = run(json!({"text": "rm -r d link", "continues": first}));
    assert_eq!(listing(), "100755 bin");
    let pulls = github.state().pulls.clone();
    assert_eq!((pulls.len(), text(&pulls[0]["title"]), text(&pulls[0]["base"])), (1, "Turn 4", "master"));
    assert!(!text(&pulls[0]["body"]).contains("@ann"));

    let theirs = repository.commit(&branch, &[("theirs.txt", "mine")]);
    run(json!({"text": "touch more", "continues": second}));
    assert!(rig.world.mock.last().mentions("someone else has committed"));
    assert_eq!(repository.git(&["rev-parse", &branch]), theirs);
    run(json!("mkdir -p .github/workflows; touch .github/workflows/x.yml"));
    assert!(rig.world.mock.last().mentions("is a workflow") && github.state().pulls.len() == 1);
    let state = github.state();
    assert!(rig.world.mock.requests().iter().all(|request| state.tokens.keys().all(|token| !request.mentions(token))));
    state.calls.clone()
}

#[test]
fn an_agent_proposes_a_change_without_holding_a_credential() {
    propose_and_revise();
}

#[test]
fn a_large_review_is_cut_to_what_github_takes() {
    let finding = |line| format!("a.txt:{line}: error: {}\n", "x".repeat(150));
    let rig = Rig::new(true, move |_| Turn::text((1..=501).map(finding).collect::<String>()));
    rig.trigger(json!({"text": "{{diff}}"}));
    let [first, second] = ["y", "z"].map(|letter| format!("{}\n", letter.repeat(255)).repeat(513));
    let commit = rig.github.repository.commit("changes", &[("a.txt", &first), ("b.txt", &second)]);
    let task = rig.server.wait(&rig.task_of(&rig.event("opened", &commit, 1)), "done");
    let diff = text(&task["text"]);
    assert!(
        diff.matches("+yyy").count() == 513 && diff.contains("b.txt (changed)\n[not shown") && !diff.contains("zzz")
    );
    rig.settle();
    let state = rig.github.state();
    let comment = text(&state.comments[0]["body"]);
    assert!((63_000..65_000).contains(&comment.len()) && comment.ends_with("[…]"), "{}", comment.len());
    assert_eq!(state.checks[0]["annotations"].as_array().unwrap().len(), 500);
    assert!(state.calls.iter().any(|call| call.body.to_string().contains("501 findings; the first 500")));
    let summary = state.calls.iter().filter_map(|call| call.body["output"]["summary"].as_str()).map(str::len).max();
    assert!((63_000..65_000).contains(&summary.unwrap()), "{summary:?}");
}

#[test]
fn a_diff_of_more_files_than_github_lists_says_so() {
    let rig = Rig::new(false, |_| Turn::text("Fine."));
    rig.trigger(json!({"text": "{{diff}}"}));
    let names = Vec::from_iter((0..301).map(|number| format!("{number}.txt")));
    for (count, listed, minute) in [(299, 299, 1), (301, 300, 2)] {
        let files = Vec::from_iter(names[..count].iter().map(|name| (name.as_str(), "a")));
        let commit = rig.github.repository.commit("changes", &files);
        let task = rig.server.wait(&rig.task_of(&rig.event("opened", &commit, minute)), "done");
        let diff = text(&task["text"]);
        assert_eq!((diff.matches("=== ").count(), diff.contains("More files may have changed")), (listed, count > 300));
    }
}

#[test]
fn a_long_body_of_a_pull_request_is_cut() {
    let propose = |length| Turn::call("open_pull_request", json!({"title": "Long", "body": "é".repeat(length)}));
    let rig =
        Rig::new(true, by_turn([crate::bash("touch new"), propose(60_001), propose(60_000), Turn::text("Opened.")]));
    let (server, github) = (&rig.server, &rig.github);
    let workspace =
        json!({"kind": "git_repository", "url": format!("{}/{REPOSITORY}", github.url), "connection": "hub"});
    let agent = server.agent(json!({"workspace": workspace, "policy": server.policy("default: allow")}));
    server.wait(&server.send(&agent, "work"), "done");
    let results = &rig.world.mock.last().results;
    assert!(results[1].text.contains("60000 characters") && !results[2].is_error, "{results:?}");
    let sent = github.state().calls.iter().filter_map(|call| call.body["body"].as_str()).map(str::len).max();
    assert!((63_000..65_000).contains(&sent.unwrap()), "{sent:?}");
}

#[test]
fn a_proposed_change_that_is_too_large_is_refused_before_any_of_it_is_sent() {
    let rig = Rig::new(true, |request| match request.turn {
        0 => crate::bash(request.last_user_text()),
        1 => Turn::call("open_pull_request", json!({"title": "Large"})),
        _ => Turn::text("Tried."),
    });
    let (server, github) = (&rig.server, &rig.github);
    let workspace =
        json!({"kind": "git_repository", "url": format!("{}/{REPOSITORY}", github.url), "connection": "hub"});
    let agent = server.agent(json!({"workspace": workspace, "policy": server.policy("default: allow")}));
    for command in ["touch $(seq 1001)", "truncate -s 26214401 large"] {
        server.wait(&server.send(&agent, command), "done");
        let result = &rig.world.mock.last().results[1];
        assert!(result.is_error && result.text.contains("over 1000 files or 25 MiB"), "{result:?}");
    }
    let state = github.state();
    assert!(state.pulls.is_empty() && state.calls.iter().all(|call| !call.path.contains("/git/")));
}

fn package(file: &str) -> Value {
    serde_json::from_slice(&fs::read(peers().join("node_modules/@octokit").join(file)).expect("scripts/install.sh"))
        .unwrap()
}

#[test]
#[ignore = "make test"]
fn peer_octokits_payloads_start_the_right_tasks() {
    let rig = Rig::new(false, |_| Turn::text("Fine."));
    let text_of =
        "{{action}} {{repository}}#{{number}} {{title}} {{body}} {{author}} {{url}} {{base}} {{event.sender.login}}";
    let commit = rig.github.repository.commit("changes", &[("a.txt", "a")]);
    let quiet = json!({"comment": false, "check": false});
    let (mut sent, mut started) = (0, 0);
    for site in ["api.github.com", "ghes-35"] {
        for kind in package(&format!("webhooks-examples/{site}/index.json")).as_array().unwrap() {
            for payload in
                kind["examples"].as_array().unwrap().iter().filter(|_| text(&kind["name"]).starts_with("pull_request"))
            {
                let (trigger, request) =
                    (rig.trigger(json!({"text": text_of, "github": quiet})), &payload["pull_request"]);
                // Only the commit is changed, to one that can be fetched.
                let body = payload.to_string().replace(text(&request["head"]["sha"]), &commit);
                let fires = deliver(&rig.server, &rig.ingress, SECRET, text(&kind["name"]), &body).ok()["fires"].take();
                let new_code =
                    ["opened", "reopened", "synchronize", "ready_for_review"].contains(&text(&payload["action"]));
                assert_eq!(
                    fires.as_array().unwrap().len(),
                    usize::from(kind["name"] == "pull_request" && new_code),
                    "{}",
                    payload["action"]
                );
                if let Some(task) = fires[0]["task_id"].as_str() {
                    let start = format!(
                        "{} {REPOSITORY}#{} {}",
                        text(&payload["action"]),
                        request["number"],
                        text(&request["title"])
                    );
                    assert!(text(&rig.server.task(task)["text"]).starts_with(&start));
                    let spec = rig.server.get(&format!("/v1/tasks/{task}/spec"));
                    assert_eq!([&spec["trust"], &spec["workspace"]["commit"]], ["full", &commit]);
                    started += 1;
                }
                rig.server.delete(&super::path(&trigger, ""));
                sent += 1;
            }
        }
    }
    assert!(sent > 50 && started >= 10, "{sent} payloads, {started} tasks");
}

/// An OpenAPI 3.0 schema as JSON Schema, in which no field goes undeclared.
fn strict(schema: &mut Value) {
    if schema["nullable"] == true {
        schema["type"] = json!([schema["type"], "null"]);
    }
    if schema["properties"].is_object() && schema["type"].is_string() {
        schema["additionalProperties"] = false.into();
    }
    schema.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).for_each(strict);
}

#[test]
#[ignore = "make test"]
fn peer_our_requests_meet_githubs_openapi_document() {
    let rig = Rig::new(false, |_| Turn::text("Fine."));
    rig.trigger(json!({}));
    rig.server
        .wait(&rig.task_of(&rig.event("opened", &rig.github.repository.commit("changes", &[("a", "a")]), 1)), "done");
    rig.settle();
    let calls = [rig.github.state().calls.clone(), review_twice(), propose_and_revise()].concat();
    let document = package("openapi/generated/api.github.com.json");
    let resolve =
        |value: &Value| value["$ref"].as_str().map_or(value, |at| document.pointer(&at[1..]).unwrap()).clone();
    let mut operations = std::collections::BTreeSet::new();
    for Call { method, path, query, body, .. } in calls {
        let fits = |template: &str| {
            // A git ref is the one parameter that has slashes.
            let count = if template.contains("/git/ref") && template.ends_with('}') {
                template.split('/').count()
            } else {
                usize::MAX
            };
            let (steps, wanted): (Vec<_>, Vec<_>) = (path.splitn(count, '/').collect(), template.split('/').collect());
            steps.len() == wanted.len()
                && wanted.iter().zip(steps).all(|(wanted, step)| wanted.starts_with('{') || *wanted == step)
        };
        let found = document["paths"]
            .as_object()
            .unwrap()
            .iter()
            .filter(|(template, item)| fits(template) && item[method.to_lowercase()].is_object());
        let (_, item) = found
            .min_by_key(|(template, _)| template.matches('{').count())
            .unwrap_or_else(|| panic!("{method} {path}"));
        let operation = &item[method.to_lowercase()];
        let parameters: Vec<_> = operation["parameters"].as_array().unwrap().iter().map(resolve).collect();
        for (name, value) in query {
            let declared = parameters
                .iter()
                .find(|it| it["in"] == "query" && it["name"] == name)
                .unwrap_or_else(|| panic!("{path}?{name}"));
            let value = value.parse::<u64>().map_or(json!(value), Value::from);
            assert!(jsonschema::is_valid(&declared["schema"], &value), "{path}?{name}={value}");
        }
        if method != "GET" {
            let mut schema = resolve(&operation["requestBody"]["content"]["application/json"]["schema"]);
            strict(&mut schema);
            schema["components"] =
                json!({"schemas": {"app-permissions": document["components"]["schemas"]["app-permissions"]}});
            jsonschema::validate(&schema, &body).unwrap_or_else(|flaw| panic!("{method} {path}: {flaw}"));
        }
        operations.insert(text(&operation["operationId"]));
    }
    assert_eq!(operations.len(), 22, "{operations:#?}");
}
