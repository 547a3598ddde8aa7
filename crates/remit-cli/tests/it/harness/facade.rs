//! The `/internal` plane, request by request.

use remit_testkit::{
    model::{Dialect, Finish, KEY_ENV, MockModel, Options, Turn},
    world::{Api, World},
};
use serde_json::{Value, json};

use super::{cached, calls, python};
use crate::{
    REMIT, bash, scripted,
    support::{ASKS, budget, command, done, each, idle_call, number, text},
};

/// Sends the requests from a sandbox, and returns the task.
fn send(api: &Api, mut agent: Value, threads: usize, requests: Value) -> String {
    agent["harness"] = python(include_str!("../../data/plane.py"));
    agent["harness"]["tools"] = json!(["refund"]);
    api.send(&api.agent(agent), json!({"threads": threads, "requests": requests}).to_string())
}

fn answers(api: &Api, task: &str) -> Vec<Value> {
    serde_json::from_str(text(&api.wait(task, "done")["result"])).unwrap()
}

fn hello(dialect: Dialect, extra: Value) -> Value {
    let (path, list) = match dialect {
        Dialect::Anthropic => ("v1/messages", "messages"),
        Dialect::OpenaiResponses => ("v1/responses", "input"),
        Dialect::OpenaiChat => ("v1/chat/completions", "messages"),
    };
    let mut body = json!({"model": "some-dearer-model", list: [{"role": "user", "content": "Hello"}]});
    body.as_object_mut().unwrap().extend(extra.as_object().cloned().unwrap());
    json!([path, body])
}

#[test]
fn the_facade_swaps_the_key_holds_the_model_and_limit_and_meters_every_dialect() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::start_with(Options { key: Some("dummy-key".into()), ..Options::default() }, |_| done());
        let mut world = World::new(REMIT, mock, dialect);
        world.env.push((KEY_ENV.into(), "dummy-key".into()));
        let server = world.serve();
        let extras = [json!({}), json!({"stream": true, "max_tokens": 1_000_000}), json!({"max_tokens": 50})];
        let task = send(&server, json!({}), 1, extras.map(|extra| hello(dialect, extra)).into_iter().collect());
        for answer in answers(&server, &task) {
            assert!(answer["status"] == 200 && text(&answer["text"]).contains("Done."), "{answer}");
        }
        let sent: Vec<_> = world.mock.requests().iter().map(|it| (it.model.clone(), it.max_output.unwrap())).collect();
        assert_eq!(sent, [8_192, 8_192, 50].map(|limit| ("small".to_owned(), limit)));
        assert_eq!(server.task(&task)["spent_micro_usd"], world.mock.billed_micro_usd());
        assert_eq!(each(&server.facts(&task, "usage"), "estimated"), [false; 3]);
    }
}

#[test]
fn what_cannot_be_bounded_or_judged_is_refused_before_it_is_sent() {
    let world = World::new(REMIT, MockModel::scripted([done()]), Dialect::OpenaiResponses);
    let server = world.serve();
    let content = |part: Value| json!({"input": [{"role": "user", "content": [part]}]});
    let refused = [
        (json!({"previous_response_id": "resp_1"}), "previous_response_id"),
        (json!({"background": true}), "background"),
        (json!({"service_tier": "priority"}), "service_tier"),
        (json!({"reasoning": {"mode": "pro"}}), "pro"),
        (json!({"tools": [{"type": "web_search"}]}), "web_search"),
        (json!({"tools": [{"type": "namespace", "tools": [{"type": "custom", "name": "exec"}]}]}), "script"),
        (json!({"input": [{"type": "additional_tools"}]}), "additional_tools"),
        (json!({"input": [{"type": "item_reference", "id": "x"}]}), "item_reference"),
        (content(json!({"type": "input_file", "file_id": "file_1"})), "URL or id"),
        (json!({"input": [7]}), "messages"),
    ];
    let mut requests: Vec<_> =
        refused.iter().map(|(extra, _)| hello(Dialect::OpenaiResponses, extra.clone())).collect();
    requests.extend([hello(Dialect::OpenaiChat, json!({"n": 2})), hello(Dialect::Anthropic, json!({}))]);
    requests.push(json!(["v1/responses", {"input": "Hello"}, server.token]));
    let answers = answers(&server, &send(&server, json!({}), 1, requests.into()));
    let causes =
        refused.iter().map(|(_, cause)| (400, *cause)).chain([(400, "on n:"), (400, "dialect"), (401, "token")]);
    for (answer, (status, cause)) in answers.iter().zip(causes) {
        assert!(answer["status"] == status && text(&answer["text"]).contains(cause), "{cause}: {answer}");
    }
    assert_eq!((answers.len(), world.mock.count()), (13, 0));
}

#[test]
fn calls_side_by_side_never_cross_a_ceiling() {
    let world = scripted([done().whole_limit()]);
    let server = world.serve();
    let requests = vec![hello(Dialect::Anthropic, json!({})); 16];
    let task = send(&server, json!({"budget": budget(10_000_000, 400_000)}), 16, requests.into());
    let ended = server.wait(&task, "budget_exceeded");
    assert!(text(&ended["error"]).contains("budget_exhausted"));
    assert_eq!(ended["spent_micro_usd"], world.mock.billed_micro_usd());
    assert!((360_000..=400_000).contains(&world.mock.billed_micro_usd()), "{ended}");
}

#[test]
fn what_the_provider_has_counted_is_not_reserved_for_by_the_byte_again() {
    let world = scripted([done().usage(8_000, 1)]);
    let server = world.serve();
    let long = |text: &str| hello(Dialect::Anthropic, json!({"max_tokens": 1, "system": text.repeat(30_000)}));
    let task = send(&server, json!({}), 1, json!([long("a"), long("a"), long("b")]));
    server.wait(&task, "done");
    let tokens = each(&server.facts(&task, "budget"), "reserveMicroUsd").into_iter().map(|it| number(&it) * 100 / 375);
    assert_eq!(tokens.map(|tokens| tokens / 1_000).collect::<Vec<_>>(), [30, 8, 30]);
}

#[test]
fn text_that_moves_into_the_prompt_from_a_field_that_is_not_counted_is_reserved_for() {
    let world = World::new(REMIT, MockModel::scripted([done().usage(10, 1)]), Dialect::OpenaiResponses);
    let server = world.serve();
    let long =
        |field: &str| hello(Dialect::OpenaiResponses, json!({"max_output_tokens": 16, field: "a".repeat(30_000)}));
    let task = send(&server, json!({}), 1, json!([long("user"), long("instructions")]));
    assert_eq!(each(&answers(&server, &task), "status"), [200, 200]);
    let reserves = each(&server.facts(&task, "budget"), "reserveMicroUsd");
    assert!(number(&reserves[1]) > number(&reserves[0]) * 9 / 10, "{reserves:?}");
}

#[test]
fn reasoning_that_an_edit_may_bring_back_is_reserved_for() {
    let world = World::new(REMIT, MockModel::start(|_| done().usage(10, 1)), Dialect::OpenaiChat);
    let server = world.serve();
    let ending = |last: &str| {
        let thought = json!({"role": "assistant", "content": "Yes.", "reasoning_content": "a".repeat(30_000)});
        let messages = json!([{"role": "user", "content": "Hello"}, thought, {"role": "user", "content": last}]);
        hello(Dialect::OpenaiChat, json!({"max_completion_tokens": 16, "messages": messages}))
    };
    let task = send(&server, json!({}), 1, json!([ending("One"), ending("One"), ending("Two")]));
    assert_eq!(each(&answers(&server, &task), "status"), [200; 3]);
    let reserves: Vec<_> = each(&server.facts(&task, "budget"), "reserveMicroUsd").iter().map(number).collect();
    assert!(reserves[1] < reserves[0] / 2 && reserves[2] > reserves[0] * 9 / 10, "{reserves:?}");
}

#[test]
fn calls_that_no_model_made_cannot_fill_the_store() {
    let world = scripted([done()]);
    let server = world.serve();
    let program = r#"
import http.client, os, urllib.parse
url = urllib.parse.urlsplit(os.environ["REMIT_INTERNAL_URL"])
call = b'{"tool": "nothing", "input": {}}'
for body in [b"?" * (32 << 20), b"?" * ((32 << 20) - 1024), call, call]:
    plane = http.client.HTTPConnection(url.netloc)
    plane.request("POST", url.path + "/permission", body, {"x-api-key": os.environ["REMIT_INTERNAL_TOKEN"]})
    answer = plane.getresponse().read()
print(answer.decode())
"#;
    let task = server.send(&server.agent(json!({"harness": python(program)})), "go");
    let result = server.wait(&task, "done")["result"].take();
    assert!(text(&result).contains("bytes of calls from one process"), "{result}");
    assert_eq!(server.facts(&task, "verdict").len(), 1);
}

#[test]
fn a_call_of_a_reply_that_breaks_off_or_is_cut_never_arrives_runnable() {
    for &dialect in Dialect::ALL {
        let mock = MockModel::start(|request| match request.max_output {
            Some(20) => bash("echo runnable").cut_after(9),
            Some(30) => Turn::text("Half").fail_after(1, "the vendor's own words"),
            _ => bash("echo runnable").finish(Finish::Length),
        });
        let world = World::new(REMIT, mock, dialect);
        let server = world.serve();
        let requests = [20, 30, 40].map(|limit| hello(dialect, json!({"stream": true, "max_tokens": limit})));
        let answers = each(&answers(&server, &send(&server, json!({}), 1, json!(requests))), "text");
        let [broken, failed, cut] = [0, 1, 2].map(|index| text(&answers[index]));
        assert!(!broken.contains("Bash") && broken.contains("api_error"), "{broken}");
        assert!(failed.contains("Half") && failed.contains("own words") && !failed.contains("api_error"), "{failed}");
        assert!(cut.contains("remit_denied") && !cut.contains(r#""name":"Bash""#), "{cut}");
    }
}

#[test]
fn a_failing_provider_is_passed_on_and_cannot_be_tried_without_end() {
    let world = crate::world(|request| match request.max_output {
        Some(1) => done().cut_after(1),
        _ => Turn::error(529, "busy"),
    });
    let server = world.serve();
    let (cut, busy) = (json!({"stream": true, "max_tokens": 1}), hello(Dialect::Anthropic, json!({})));
    let task = send(&server, json!({}), 1, json!([hello(Dialect::Anthropic, cut), busy]));
    let answers = answers(&server, &task);
    assert!(text(&answers[0]["text"]).contains("event: error") && answers[1]["status"] == 529, "{answers:?}");
    assert_eq!(each(&server.facts(&task, "usage"), "estimated"), [true]);
    let task = send(&server, json!({}), 1, vec![busy; 20].into());
    assert!(text(&server.wait(&task, "failed")["error"]).contains("busy"));
    assert_eq!(world.mock.count(), 2 + 7);
}

#[test]
fn a_verdict_from_the_wire_is_used_once_and_any_other_call_is_judged_anew() {
    let world = scripted([bash("publish").and_call("deliver", json!({"kind": "report", "title": "t", "text": "x"}))]);
    let server = world.serve();
    let policy = format!("{ASKS}  - {{ tools: [refund], when: 'input.amount > 100', verdict: deny }}\n");
    let permission = |tool: &str, input: Value| json!(["permission", {"tool": tool, "input": input}]);
    let mcp = |name: &str, input: Value| json!(["mcp", {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": input}}]);
    let requests = json!([
        hello(Dialect::Anthropic, json!({})),
        permission("Bash", command("publish")),
        permission("Bash", command("publish")),
        permission("refund", json!({"amount": 5})),
        permission("refund", json!({"amount": 500})),
        mcp("deliver", json!({"title": "t", "text": "x", "kind": "report"})),
        mcp("Bash", command("forbidden")),
        ["events", {"text": "half way"}],
        ["heartbeat", {}],
    ]);
    let task = send(&server, json!({"policy": server.policy(&policy)}), 1, requests);
    let first = server.pending(&task, 1).remove(0);
    assert_eq!(server.task(&task)["status"], "running");
    server.decide(&first, "once");
    server.decide(&server.pending(&task, 1)[0], "deny");
    let expected =
        ["tool_use", text(&first["tool_call_id"]), "deny", "allow", "deny", "Delivered", "not here", "{}", "false"];
    for (answer, expected) in answers(&server, &task).iter().zip(expected) {
        assert!(text(&answer["text"]).contains(expected), "{expected}: {answer}");
    }
    let expected = [
        "Bash approve may_have_run",
        "deliver allow ran",
        "Bash approve denied",
        "refund allow may_have_run",
        "refund deny denied",
        "Bash deny denied",
    ];
    assert_eq!(calls(&server, &task), expected);
    assert_eq!(each(&server.facts(&task, "harness_event"), "text"), ["half way"]);
    assert!(!world.stores_in_clear("half way"));

    let task = send(&server, json!({}), 1, json!([["result", {"text": "posted"}]]));
    assert_eq!(server.wait(&task, "done")["result"], "posted");
}

#[test]
#[ignore = "make test"]
fn peer_the_vendors_python_sdks_work_through_the_facade_and_its_gate() {
    let venv = cached("vendor-sdks");
    let interpreter = venv.join("bin/python").canonicalize().unwrap();
    let shown: Vec<_> =
        [&*venv, interpreter.ancestors().nth(2).unwrap()].into_iter().filter(|it| !it.starts_with("/usr")).collect();
    for &dialect in Dialect::ALL {
        let first = Turn::text("Looking.")
            .and_call("Bash", command("echo ran"))
            .and_call("Bash", command("touch made; forbidden"));
        let world = World::new(
            REMIT,
            MockModel::scripted([first.thinking("Hm."), idle_call().thinking("So."), done()]),
            dialect,
        );
        world.configure(&format!("[toolchains]\nread_only = {shown:?}"));
        let server = world.serve();
        let harness = json!({"command": [venv.join("bin/python"), "-c", include_str!("../../data/vendor_sdks.py")]});
        let task = server.send(&server.agent(json!({"harness": harness, "policy": server.policy(ASKS)})), "Go.");
        let ended = server.wait(&task, "done");
        assert_eq!(ended["result"], "Done.\nDone.", "{dialect}");
        assert_eq!(calls(&server, &task), ["Bash allow ran", "Bash deny denied", "unknown deny denied"].repeat(2));
        assert_eq!((server.diff(&task), world.mock.refusals()), (String::new(), vec![]));
        assert_eq!(ended["spent_micro_usd"], world.mock.billed_micro_usd());
        for request in world.mock.requests().iter().filter(|request| request.turn == 2) {
            assert_eq!(request.calls[1], ("Bash".to_owned(), command("touch made; forbidden")));
            assert!(request.results[0].text == "ran" && request.results[1].text.contains("not here"));
        }
    }
}
