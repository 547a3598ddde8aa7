//! What a model, a command or a harness can ask for or send back.

use remit_testkit::{
    mcp::{McpServer, tool},
    model::{Dialect, Hold, MockModel, Options, Turn, by_turn},
    world::{World, block_on, until, write},
};
use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::{REMIT, bash, scripted, support::*};

#[test]
fn a_call_past_a_limit_is_answered_and_its_task_goes_on() {
    let call = |tool, input| Turn::call(tool, input);
    let read = |path: &str| call("Read", json!({"file_path": format!("/tmp/{path}")}));
    let prepare = r"cd /tmp; truncate -s 65M large; truncate -s 26M file; head -c 3000 /dev/zero | tr '\0' x > line; seq 3000 > lines; seq 30000 > long
        printf '\211PNG\r\n\032\n' > a.png; truncate -s 3750001 a.png; echo %PDF-1.4 > a.pdf; truncate -s 10000001 a.pdf";
    let job = json!({"command": "sleep 600", "background": true});
    let jobs = (1..32).fold(call("Bash", job.clone()), |turn, _| turn.and_call("Bash", job.clone()));
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    // A call, words of its result, and the most bytes that the result may have.
    let cases = [
        (bash(prepare), "", 100),
        (bash("yes | head -c 100M"), "y\ny\n", 41_000),
        (bash(&"x".repeat((128 << 10) + 1)), "128 KiB", 500),
        (read(&"x".repeat(4_097)), "4,096", 500),
        (call("Read", json!({"file_path": deep})), "100 deep", 500),
        (call("Edit", json!({"file_path": "/tmp/large", "old_string": "a", "new_string": "b"})), "67108864", 500),
        (read("a.png"), "3750000", 500),
        (read("a.pdf"), "10000000", 500),
        (read("line"), "xxx", 2_200),
        (read("lines"), "2000\t2000\n", 25_000),
        (call("Grep", json!({"pattern": "x", "path": "/tmp/line"})), "xxx", 600),
        (call("storage", json!({"action": "put", "key": "x".repeat(256), "text": "x"})), "the limit is 255", 500),
        (call("storage", json!({"action": "put", "key": "a", "path": "/tmp/file"})), "26214400", 500),
        (call("storage", json!({"action": "put", "key": "a", "path": "/tmp/long"})), "Stored", 500),
        (call("storage", json!({"action": "get", "key": "a"})), "offset", 66_000),
        (call("schedule_task", json!({"text": "x", "delay_seconds": 366 * 86_400 + 1})), "31622400", 500),
        (jobs, "", 500),
        (call("Bash", job), "32", 500),
    ];
    let world = scripted(cases.iter().map(|(turn, ..)| turn.clone()).chain([done().held(&Hold::new())]));
    let server = capped(&world);
    let fields = json!({"policy": server.policy("default: allow"), "tools": {"storage": true}, "limits": {"maxToolCallsPerTurn": 32}});
    let task = server.send(&server.agent(fields), "work");
    for turn in 0..=cases.len() {
        until(&format!("turn {turn}"), || {
            let task = server.task(&task);
            assert!(task["finished_at"].is_null(), "{task:#}");
            (world.mock.count() > turn).then_some(())
        });
    }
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
fn arguments_of_too_many_values_are_not_read() {
    let turns = by_turn([Turn::call("Read", json!({"file_path": vec![0; 500_000]})), done()]);
    let roomy = MockModel::start_with(Options { context: 2_000_000, ..Options::default() }, turns);
    let world = World::new(REMIT, roomy, Dialect::Anthropic);
    let server = capped(&world);
    server.wait(&server.send(&server.agent(json!({})), "work"), "done");
    let result = &world.mock.last().results[0];
    assert!(result.is_error && result.text.contains("500000 keys and values"), "{:.300}", result.text);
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
    assert_refused(&long, 400, "the limit is 128000");
}

#[test]
fn an_mcp_server_is_held_to_its_tools_and_its_result_is_cut() {
    // The stand-in answers with what it is sent.
    let world = scripted([Turn::call("mcp__shop__echo", json!({"text": "x".repeat(200 << 10)})), done()]);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let (server, mcp) = (capped(&world), block_on(McpServer::start(&["echo"], &["dummy-token"])));
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": "dummy-token"}));
    let agent = server.agent(json!({"connections": [{"name": "shop"}], "policy": server.policy("default: allow")}));
    server.wait(&server.send(&agent, "work"), "done");
    assert!((127 << 10..129 << 10).contains(&world.mock.last().results[0].text.len()));

    for (count, bytes, limit) in [(1_001, 1, 1_000), (1, 256 << 10, 256 << 10), (21, 200 << 10, 4 << 20)] {
        let described = |number| {
            let mut tool = tool(&format!("n{number}"));
            tool["description"] = json!("x".repeat(bytes));
            tool
        };
        mcp.state().tools = (0..count).map(described).collect();
        let reply = server.request("POST", "/v1/connections/shop/refresh", Value::Null);
        assert_refused(&reply, 400, &format!("the limit is {limit}"));
    }
}

#[test]
fn an_mcp_result_is_held_to_its_images_and_its_size() {
    let world = scripted([Turn::call("mcp__shop__show", json!({})), done()]);
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let (server, mcp) = (capped(&world), block_on(McpServer::start(&["show"], &["dummy-token"])));
    server.post("/v1/connections", json!({"name": "shop", "kind": "mcp", "url": mcp.url(), "token": "dummy-token"}));
    let agent = server.agent(json!({"connections": [{"name": "shop"}], "policy": server.policy("default: allow")}));
    // The start of a PNG of 9 by 9 pixels, and then zeros.
    let image = |bytes: usize| {
        let data = "iVBORw0KGgoAAAANSUhEUgAAAAkAAAAJ".to_owned() + &"A".repeat(bytes - 32);
        json!({"type": "image", "mimeType": "image/png", "data": data})
    };
    let words = |bytes| json!({"type": "text", "text": "x".repeat(bytes)});
    // A result, the images that the model sees, and words that it reads.
    for (content, images, said) in [
        (vec![image(400); 9], 8, "left out"),
        (vec![image(5_000_000), image(5_000_004)], 1, "left out"),
        (vec![words((16 << 20) - 200)], 0, "xxx"),
        (vec![words(16 << 20)], 0, "16777216"),
    ] {
        mcp.state().shown = content;
        server.wait(&server.send(&agent, "work"), "done");
        let last = world.mock.last();
        let result = &last.results[0];
        assert!(last.media.len() == images && result.text.contains(said), "{:?} {:.300}", last.media, result.text);
        assert_eq!(result.is_error, said == "16777216");
    }
}

#[test]
fn the_first_hundred_folders_that_are_too_deep_are_named() {
    let world = scripted([done()]);
    let project = world.project("deep", &[]);
    let deepest = project.join("a/".repeat(99));
    write(&deepest.join("taken"), "");
    (0..101).for_each(|number| write(&deepest.join(format!("{number:03}/file")), ""));
    let server = capped(&world);
    let task = json!({"text": "work", "workspace": {"kind": "local_copy", "path": project}});
    let task = server.send(&server.agent(json!({})), task);
    let taken = &server.get(&format!("/v1/tasks/{task}/spec"))["workspace"];
    let named = (0..100).map(|n| json!({"path": format!("{}{n:03}", "a/".repeat(99)), "reason": "too_deep"}));
    assert_eq!(taken["left_out"], Value::from_iter(named));
    assert_eq!([&taken["files"], &taken["left_out_count"]], [1, 101]);
}

#[test]
fn a_diff_is_refused_for_a_folder_that_is_too_deep() {
    let world = scripted([bash(&format!("mkdir -p {0}; echo > {0}file", "a/".repeat(101))), done()]);
    let server = capped(&world);
    let task = server.send(&server.agent(json!({})), "work");
    server.ended(&task);
    let reply = server.request("GET", &format!("/v1/tasks/{task}/diff"), Value::Null);
    assert!(reply.status / 100 == 4 && reply.text().contains("deep"), "{} {}", reply.status, reply.text());
}
