//! Memory, `continues` and compaction.

use std::sync::atomic::{AtomicUsize, Ordering};

use remit_testkit::{
    model::{Dialect, MockModel, Options, Request, Turn},
    world::World,
};
use serde_json::{Value, json};

use crate::{REMIT, bash, support::*, world};

fn summarises(request: &Request) -> bool {
    request.tools.is_empty()
}

#[test]
fn memory_is_shared_by_scope_and_erased_by_key() {
    let world = world(|request| Turn::text(format!("Noted {}.", request.last_user_text())));
    let server = world.serve();
    let (agent, fresh) = (server.agent(json!({"memory": "shared"})), server.agent(json!({"memory": "fresh"})));
    let remembered = |agent: &str, word: &str, key: Value| {
        server.wait(&server.send(agent, json!({"text": word, "memory_key": key})), "done");
        let last = world.mock.last();
        ["apple", "birch", "cedar"]
            .into_iter()
            .filter(|word| last.mentions(&format!("Noted {word}.")))
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(remembered(&agent, "apple", Value::Null), "");
    assert_eq!(remembered(&agent, "birch", json!("ann")), "");
    assert_eq!(remembered(&agent, "cedar", json!("shared")), "");
    assert_eq!(
        [Value::Null, json!("ann"), json!("shared")].map(|key| remembered(&agent, "again", key)),
        ["apple", "birch", "cedar"]
    );
    assert_eq!([(); 2].map(|()| remembered(&fresh, "apple", Value::Null)), ["", ""]);
    assert_eq!(server.delete(&format!("/v1/agents/{agent}/memory?key=ann"))["erased"].as_array().unwrap().len(), 2);
    assert_eq!([Value::Null, json!("ann")].map(|key| remembered(&agent, "again", key)), ["apple", ""]);
}

#[test]
fn memory_is_bounded() {
    let world = world(|_| Turn::text("r".repeat(20_000)));
    let server = world.serve();
    let agent = server.agent(json!({"memory": "shared"}));
    (0..14)
        .for_each(|n| drop(server.wait(&server.send(&agent, format!("request {n}. {}", "q".repeat(20_000))), "done")));
    let memory = &world.mock.last().user_texts[0];
    assert!(memory.len() < 20_000 && memory.contains("request 3.") && !memory.contains("request 2."));
    let [asked, answered] = ['q', 'r'].map(|letter| memory.matches(letter).count() / 10);
    assert!((500..=610).contains(&asked) && (1_100..=1_220).contains(&answered), "{asked} {answered}");
}

#[test]
fn continues_carries_over_the_transcript_and_the_files() {
    let world = world(|request| match request.turn {
        0 => bash("echo first > one.txt").thinking("Signed."),
        2 | 4 => bash("cat one.txt; echo second >> two.txt").thinking("Signed too."),
        _ => done(),
    });
    let server = world.serve();
    let agent = server.agent(json!({"memory": "shared"}));
    let first = server.send(&agent, "begin");
    server.wait(&first, "done");
    let second = server.send(&agent, json!({"text": "go on", "continues": first}));
    assert_eq!(server.wait(&second, "done")["text"], "go on");
    let last = world.mock.last();
    assert!(
        last.user_texts == ["begin", "go on"] && last.results[1].text.contains("first") && last.thinking.len() == 2
    );
    assert!(
        server.diff(&second).contains("one.txt")
            && server.diff(&second).contains("two.txt")
            && !server.diff(&first).contains("two.txt")
    );

    // Thinking is signed against the system prompt, so it cannot follow a change of that.
    server.patch(&format!("/v1/agents/{agent}"), json!({"instructions": "Be brief."}));
    server.wait(&server.send(&agent, json!({"text": "and on", "continues": second})), "done");
    assert_eq!((world.mock.refusals().len(), world.mock.last().thinking.len()), (0, 1));
    assert_eq!(server.delete(&format!("/v1/tasks/{first}/content"))["built_on"], json!([second]));
    let stranger = format!("/v1/agents/{}/tasks", server.agent(json!({})));
    server.request("POST", &stranger, json!({"text": "t", "continues": second})).refused(400, "invalid_input");
}

#[test]
fn a_full_context_is_compacted_between_exchanges_and_paid_for() {
    for dialect in [Dialect::Anthropic, Dialect::OpenaiResponses, Dialect::OpenaiChat] {
        let turns = AtomicUsize::new(0);
        let mock = MockModel::start_with(
            Options { context: 16_000, max_output: 2_048, ..Options::default() },
            move |request| {
                if summarises(request) {
                    return Turn::text("All went well so far.");
                }
                // The sizes and counts vary, so the cut falls at many places.
                match turns.fetch_add(1, Ordering::Relaxed) {
                    30 => Turn::call("message_user", json!({"text": "Go on?"})).thinking("Asking."),
                    turn @ ..60 => (0..=turn % 4).fold(
                        Turn::text("x".repeat(turn * 397 % 3000)).thinking("Hmm."),
                        |reply, call| {
                            reply.and_call("nothing", json!({"padding": "y".repeat((turn + call) * 211 % 1200)}))
                        },
                    ),
                    _ => done(),
                }
            },
        );
        let world = World::new(REMIT, mock, dialect);
        let server = world.serve();
        let task = server.send(&server.agent(json!({})), "the original request");
        server.wait(&task, "waiting");
        server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
        assert_eq!(server.wait(&task, "done")["spent_micro_usd"], world.mock.billed_micro_usd());
        assert_eq!(world.mock.refusals(), [""; 0], "{dialect}");
        let summaries = world.mock.requests().iter().filter(|request| summarises(request)).count();
        assert!((3..15).contains(&summaries) && server.facts(&task, "compacted").len() == summaries, "{summaries}");
        assert!(
            world.mock.last().mentions("the original request") && world.mock.last().mentions("All went well so far.")
        );
    }
}

#[test]
fn a_provider_that_says_the_context_is_full_gets_a_compacted_one() {
    let overloads = AtomicUsize::new(0);
    let world = world(move |request| match request.turn {
        _ if summarises(request) => Turn::text("In short."),
        _ if request.mentions("In short.") => done(),
        ..3 => idle_call(),
        _ if overloads.fetch_add(1, Ordering::Relaxed) == 0 => Turn::error(529, "overloaded"),
        _ => Turn::error(400, "prompt is too long: 250000 tokens > 200000 maximum"),
    });
    let server = world.serve();
    server.wait(&server.send(&server.agent(json!({})), "work"), "done");
}

#[test]
fn the_repositorys_guidance_and_the_output_schema_outlast_a_compaction() {
    let world = world(|request| match request.turn {
        _ if summarises(request) => Turn::text("In short."),
        _ if request.mentions("In short.") => Turn::text(r#"{"answer": 1}"#),
        ..3 => idle_call(),
        _ => Turn::error(400, "prompt is too long: 250000 tokens > 200000 maximum"),
    });
    let project = world.project("guided", &[("AGENTS.md", "Never touch vendor.")]);
    let server = world.serve();
    let workspace = json!({"kind": "local_copy", "path": project});
    let task = json!({"text": "work", "workspace": workspace, "output_schema": {"title": "Tally"}});
    server.wait(&server.send(&server.agent(json!({})), task), "done");
    assert!(["In short.", "Never touch vendor.", "Tally"].iter().all(|words| world.mock.last().mentions(words)));
}

#[test]
fn a_thousand_turns_take_linear_storage() {
    let turns = AtomicUsize::new(0);
    let options = Options { context: 12_000, max_output: 2_048, record: false, ..Options::default() };
    let mock = MockModel::start_with(options, move |request| match request.last_user_text() {
        _ if summarises(request) => Turn::text("So far, so good."),
        text if turns.fetch_add(1, Ordering::Relaxed) < if text.contains("brief") { 100 } else { 1_101 } => idle_call(),
        _ => done(),
    });
    let world = World::new(REMIT, mock, Dialect::Anthropic);
    let server = world.serve();
    let agent = server.agent(json!({"limits": {"maxTurnsPerTask": 2_000}}));
    let [short, long] = ["brief", "lengthy"].map(|text| {
        let task = server.send(&agent, text);
        server.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null).for_each(drop);
        let bytes = |sql: &str| {
            world.sql(&format!("SELECT SUM(LENGTH({sql} WHERE task_id = '{task}'"))[0].parse::<i64>().unwrap()
        };
        (number(&server.wait(&task, "done")["turns"]), bytes("sealed)) FROM contents") + bytes("doc)) FROM events"))
    });
    assert!(long.0 > 1_000 && long.1 / long.0 <= short.1 / short.0 * 11 / 10, "{short:?} {long:?}");
}
