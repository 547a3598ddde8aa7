//! What a model, a command or a harness can ask for or send back.

use remit_testkit::model::{Hold, Turn};
use serde_json::{Value, json};

use super::capped;
use crate::{bash, scripted, support::*};

#[test]
fn a_call_past_a_limit_is_answered_and_its_task_goes_on() {
    let call = |tool, input| Turn::call(tool, input);
    let read = |path: &str| call("Read", json!({"file_path": path}));
    let prepare = r"truncate -s 65M large; truncate -s 26M file; head -c 3000 /dev/zero | tr '\0' x > line; seq 3000 > lines
        printf '\211PNG\r\n\032\n' > a.png; truncate -s 3750001 a.png; echo %PDF-1.4 > a.pdf; truncate -s 10000001 a.pdf";
    let job = json!({"command": "sleep 600", "background": true});
    let jobs = (1..32).fold(call("Bash", job.clone()), |turn, _| turn.and_call("Bash", job.clone()));
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    // A call, words of its result, and the most bytes that the result may have.
    let cases = [
        (bash(prepare), "", 100),
        (bash("yes | head -c 1500M"), "y\ny\n", 41_000),
        (bash(&"x".repeat((128 << 10) + 1)), "128 KiB", 500),
        (read(&"x".repeat(4_097)), "4,096", 500),
        (call("Read", json!({"file_path": deep})), "100 deep", 500),
        (call("Edit", json!({"file_path": "large", "old_string": "a", "new_string": "b"})), "67108864", 500),
        (read("a.png"), "3750000", 500),
        (read("a.pdf"), "10000000", 500),
        (read("line"), "xxx", 2_200),
        (read("lines"), "2000\t2000\n", 25_000),
        (call("Grep", json!({"pattern": "x", "path": "line"})), "xxx", 600),
        (call("storage", json!({"action": "put", "key": "x".repeat(256), "text": "x"})), "the limit is 255", 500),
        (call("storage", json!({"action": "put", "key": "a", "path": "file"})), "26214400", 500),
        (call("schedule_task", json!({"text": "x", "delay_seconds": 366 * 86_400 + 1})), "31622400", 500),
        (jobs, "", 500),
        (call("Bash", job), "32", 500),
    ];
    let world = scripted(cases.iter().map(|(turn, ..)| turn.clone()).chain([done().held(&Hold::new())]));
    let server = capped(&world);
    let fields = json!({"policy": server.policy("default: allow"), "tools": {"storage": true}, "limits": {"maxToolCallsPerTurn": 32}});
    let task = server.send(&server.agent(fields), "work");
    world.mock.block_for(cases.len() + 1);
    let last = world.mock.last();
    let wrong = cases.iter().enumerate().filter_map(|(turn, (_, words, most))| {
        let result = &last.results.iter().find(|result| result.turn == turn).unwrap().text;
        (!result.contains(words) || result.len() > *most)
            .then(|| format!("{turn}, {} bytes: {result:.300}", result.len()))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true}));
    server.wait(&task, "cancelled");
}

#[test]
fn a_harness_is_refused_what_is_too_large() {
    const HARNESS: &str = r#"
import json, os, urllib.error, urllib.request

def post(path, body):
    headers = {"Authorization": "Bearer " + os.environ["REMIT_INTERNAL_TOKEN"]}
    try:
        urllib.request.urlopen(urllib.request.Request(os.environ["REMIT_INTERNAL_URL"] + "/" + path, body.encode(), headers))
    except urllib.error.HTTPError as error:
        return error.read().decode()

values = '{"tool": "Bash", "input": [' + '{"":{"":0}},' * 2_500_000 + "0]}"
answers = [
    post("permission", values),
    post("v1/messages", values),
    post("events", " " * ((32 << 20) + 1)),
    post("events", json.dumps({"text": "x" * ((16 << 10) + 1)})),
    post("result", json.dumps({"text": "x" * ((1 << 20) + 1)})),
]
post("result", json.dumps({"text": json.dumps(answers)}))
"#;
    let world = scripted([]);
    let server = capped(&world);
    let agent = server.agent(json!({"harness": {"command": ["python3", "-c", HARNESS]}}));
    let answers: Vec<Value> =
        serde_json::from_str(text(&server.wait(&server.send(&agent, "work"), "done")["result"])).unwrap();
    let limits = ["500000", "500000", "33554432", "16384", "1048576"];
    assert!(answers.iter().zip(limits).all(|(answer, limit)| text(answer).contains(limit)), "{answers:?}");
    let long = server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "x".repeat(128_001)}));
    super::assert_refused(&long, 400, "the limit is 128000");
}
