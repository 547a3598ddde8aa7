//! The console: its guards over plain HTTP, and `browser` for what people do with it.

mod browser;

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use remit_testkit::{
    model::Turn,
    world::{Api, Reply},
};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{bash, scripted};

fn page(api: &Api, path: &str) -> Reply {
    api.request("GET", path, Value::Null)
}

fn form(api: &Api, path: &str, fields: Value) -> Reply {
    api.with_header("content-type", "application/json").request("POST", path, fields)
}

#[test]
fn a_page_needs_a_credential_and_a_host_that_is_ours() {
    let world = scripted([]);
    world.configure("public_url = \"https://remit.example.com\"");
    let server = world.serve();
    assert!(server.link.as_ref().unwrap().starts_with("https://remit.example.com/sign-in?code="));
    let inbox = page(&server, "/");
    assert!(inbox.text().contains("Start with an agent"));
    let policy = inbox.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");

    let code = server.link.as_ref().unwrap().split_once("code=").unwrap().1;
    for token in ["wrong", &server.admin.token, code] {
        assert_eq!(page(&server.with_token(token), "/").status, 401);
    }
    for (host, status) in [("localhost:1", 200), ("remit.example.com", 200), ("other.example.com", 403)] {
        assert_eq!(page(&server.with_header("host", host), "/").status, status, "{host}");
    }
    let signed_in = form(&server.with_header("host", "remit.example.com"), "/sign-in", json!({"token": code}));
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap();
    assert!(cookie.starts_with("__Host-") && cookie.contains("HttpOnly") && cookie.ends_with("Secure"), "{cookie}");
    form(&server, "/sign-in", json!({"token": code})).refused(401, "unauthorized");
    let session = cookie.split(['=', ';']).nth(1).unwrap();
    page(&server.with_token(session), "/v1/agents").refused(401, "unauthorized");
}

#[test]
fn a_form_is_taken_only_from_the_console_and_only_within_the_role() {
    let world = scripted([Turn::text("Done.")]);
    let server = world.serve();
    let (path, fields) = (format!("/agents/{}/tasks", server.agent(json!({}))), json!({"text": "Go."}));
    server.with_header("content-type", "text/plain").request("POST", &path, fields.clone()).refused(403, "forbidden");
    form(&server.with_header("origin", "http://127.0.0.1:1"), &path, fields.clone()).refused(403, "forbidden");
    let viewer = server.as_member("vic", "viewer");
    form(&viewer, &path, fields.clone()).refused(403, "forbidden");
    assert!(!page(&viewer, path.trim_end_matches("/tasks")).text().contains("Send task"));
    assert_eq!(world.mock.count(), 0);

    let sent = form(&server.with_header("origin", &server.url), &path, fields).ok();
    let stranger = server.admin.post("/v1/admin/orgs", json!({"name": "other"}));
    let task = sent["go"].as_str().unwrap();
    assert_eq!(page(&viewer, task).status, 200);
    assert_eq!(page(&server.with_token(stranger["token"].as_str().unwrap()), task).status, 404);
}

#[test]
fn the_pages_of_the_cost_chart_have_each_turn_once() {
    let world = scripted((0..79).map(|_| bash("true")).chain([Turn::text("Done.")]));
    let server = world.serve();
    let task = server.send(&server.agent(json!({})), "work");
    server.wait(&task, "done");
    let last = page(&server, &format!("/tasks/{task}?tab=cost")).text();
    let link = last.split_once("\">Earlier events").unwrap().0.rsplit('"').next().unwrap().replace("&amp;", "&");
    let both = page(&server, &format!("/tasks/{task}{link}")).text() + &last;
    let turns = both.split("<title>Turn ").skip(1).map(|rest| rest.split_once(':').unwrap().0.parse().unwrap());
    assert_eq!(turns.collect::<Vec<u32>>(), Vec::from_iter(1..=80));
}

#[test]
fn a_full_inbox_shows_the_oldest_approvals() {
    let world = scripted([bash("publish")]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": "default"}));
    let ask = |_| server.pending(&server.send(&agent, "work"), 1).remove(0);
    let asked: Vec<_> = (0..51).map(ask).collect();
    let inbox = page(&server, "/").text();
    let [first, last, hidden] = [0, 49, 50].map(|n| inbox.find(asked[n]["id"].as_str().unwrap()));
    assert!(first.is_some() && first < last && hidden.is_none());
}

#[test]
fn text_from_people_models_and_tools_stays_text() {
    const MARKUP: &str = "<img src=x>";
    let said = Turn::text(format!("{MARKUP} ![chart](http://127.0.0.1:1/chart.png)"));
    let first = said.and_call("Write", json!({"file_path": "<img src=x>.txt", "content": MARKUP}));
    let world = scripted([first, bash(&format!("ls && deploy '{MARKUP}\u{202e}'"))]);
    let server = world.serve();
    let agent = server.agent(json!({"policy": "default", "instructions": format!("</textarea>{MARKUP}")}));
    let task = server.send(&agent, json!({"text": MARKUP, "metadata": {MARKUP: MARKUP}}));
    server.pending(&task, 1);
    let tabs = ["timeline", "cost", "changes", "spec"].map(|tab| format!("/tasks/{task}?tab={tab}"));
    let agent_pages = ["", "/edit", "?tab=revisions"].map(|rest| format!("/agents/{agent}{rest}"));
    for path in tabs.iter().chain(&agent_pages).map(String::as_str).chain(["/"]) {
        let html = page(&server, path).text();
        assert!(html.contains("img src=x") && !html.contains("<img") && !html.contains('\u{202e}'), "{path}:\n{html}");
    }
    assert!(page(&server, "/").text().contains("ls &#38;&#38; <mark>deploy "));
}

#[test]
fn saving_an_agent_keeps_what_the_form_has_no_field_for() {
    let world = scripted([]);
    let server = world.serve();
    let budget = json!({"cap_micro_usd": 1_500_001, "period": "day", "max_task_micro_usd": 9, "max_tool_calls": 7});
    let rest = json!({"limits": {"maxDepth": 3}, "workspace": {"kind": "scratch", "setup": "true"}, "budget": budget});
    let agent = server.agent(rest);
    let html = page(&server, &format!("/agents/{agent}/edit")).text();
    let more = html.rsplit_once("</textarea>").unwrap().0.rsplit_once("\">\n").unwrap().1.replace("&#34;", "\"");
    let mut fields = json!({
        "revision": "1", "name": agent, "model": "mock/small", "policy": "sandboxed", "more": more,
        "budget.cap_micro_usd": "1.500001", "budget.period": "day", "budget.max_task_micro_usd": "0.000009",
    });
    let save = |fields: &Value| form(&server, &format!("/agents/{agent}/edit"), fields.clone());
    assert_eq!(save(&fields).ok()["said"], "Nothing changed");
    fields["more"] = json!("");
    assert_eq!(save(&fields).ok()["said"], "Saved as revision 2");
    assert_eq!(server.get(&format!("/v1/agents/{agent}"))["limits"]["maxDepth"], 1);
    assert!(save(&fields).json["error"]["message"].as_str().unwrap().contains("saved revision 2 after you began"));
}

#[test]
fn spend_is_the_same_from_the_totals_as_from_each_task() {
    let world = scripted([Turn::call("message_user", json!({"text": "Go on?"})), Turn::text("Done.")]);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let tasks = ["one", "two", "three"].map(|text| server.send(&agent, text));
    tasks.iter().for_each(|task| drop(server.wait(task, "waiting")));
    server.post(&format!("/v1/tasks/{}/reply", tasks[0]), json!({"text": "Yes."}));
    server.post(&format!("/v1/tasks/{}/cancel", tasks[1]), json!({}));
    tasks[..2].iter().for_each(|task| drop(server.ended(task)));
    for by in ["task", "day", "agent", "model", "component"] {
        let report = server.get(&format!("/v1/spend?by={by}"));
        let amount = |of: &Value| of["spent_micro_usd"].as_str().unwrap().parse::<i64>().unwrap();
        let sum = report["groups"].as_array().unwrap().iter().map(amount).sum();
        assert_eq!([amount(&report), sum], [world.mock.billed_micro_usd(); 2], "by {by}");
    }
}

#[test]
fn the_demo_opens_its_task_in_the_console() {
    let world = scripted([]);
    let mut demo = world.command().args(["demo", "--yes", "--console"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines().map_while(Result::ok);
    let link = lines.find(|line| line.contains("/sign-in?code="));
    let shown = link.map(|link| {
        let (origin, next) = (link.trim().split("/sign-in").next().unwrap(), link.rsplit("next=").next().unwrap());
        let token = std::fs::read_to_string(world.data().join("token")).unwrap();
        Api::new(origin, token.trim()).try_request("GET", &next.replace("%2F", "/"), Value::Null)
    });
    kill_process(Pid::from_child(&demo), Signal::INT).unwrap();
    assert!(demo.wait().unwrap().success());
    assert!(shown.flatten().unwrap().text().contains("Fix the failing test"));
}
