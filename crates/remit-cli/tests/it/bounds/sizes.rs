//! Things that are too large, each on its own.

use std::{
    fs::{self, File},
    process::Command,
};

use remit_testkit::{
    model::{MODEL, Turn},
    world::{Api, Ran, until},
};
use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::{bash, scripted, support::*, world};

#[test]
fn a_page_ends_early_and_the_next_has_the_rest() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let agent = server.agent(json!({}));
    for _ in 0..10 {
        server.send(&agent, "x".repeat(1_000_000));
    }
    let tools =
        json!([{"name": "look", "description": "Looks.", "schema": {"type": "object"}, "read_only_hint": false}]);
    let servers = json!([{"name": "desk", "command": ["true"], "tools": tools}]);
    for number in 0..21 {
        server.post("/v1/capabilities", json!({"name": format!("n{number}"), "servers": servers}));
    }
    for (path, most) in [("/v1/tasks?limit=1000", 9), ("/v1/capabilities?limit=1000", 20)] {
        let first = server.get(path);
        let rest = server.get(&format!("{path}&after={}", text(&first["next_cursor"])));
        let [first, rest] = [&first, &rest].map(|page| page["items"].as_array().unwrap());
        assert!((first.len(), rest.len()) == (most, 1) && !first.contains(&rest[0]), "{path}: {}", first.len());
    }
}

#[test]
#[ignore = "reads 50 MB of pages"]
fn full_a_page_of_agents_or_events_ends_early() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    let agents = [(); 34].map(|()| server.agent(json!({"instructions": "x".repeat(256 << 10)})));
    let task = format!("/v1/tasks/{}", server.send(&agents[0], "work"));
    for _ in 0..10 {
        server.post(&format!("{task}/steer"), json!({"text": "x".repeat(1_000_000)}));
    }
    for (path, bytes) in [("/v1/agents", 34 << 18), (&format!("{task}/events"), 10_000_000)] {
        let first = server.get(&format!("{path}?limit=1000"))["items"].as_array().unwrap().len();
        let all = server.list(path);
        assert!(first < all.len() && json!(all).to_string().len() > bytes, "{path}: {first} of {}", all.len());
    }
}

#[test]
fn a_long_result_of_a_child_is_cut_and_a_long_file_is_not_shown() {
    let world = world(|request| match (&*request.user_texts[0], request.turn) {
        ("root", 0) => Turn::call("delegate", json!({"model": MODEL, "text": "child"})),
        ("child", _) => Turn::text("x".repeat(70 << 10)),
        _ => done(),
    });
    let server = capped(&world);
    let agent = server.agent(json!({"delegate_models": [MODEL]}));
    server.wait(&server.send(&agent, "root"), "done");
    let bytes = world.mock.last().results[0].text.len();
    assert!((63 << 10..65 << 10).contains(&bytes), "{bytes}");

    let (fits, over) = ("y".repeat(64 << 10), "z".repeat((64 << 10) + 1));
    let files = json!([{"name": "fits.txt", "text": fits}, {"name": "over.txt", "text": over}]);
    server.wait(&server.send(&agent, json!({"text": "read", "files": files})), "done");
    let last = world.mock.last();
    assert!(last.mentions(&fits) && last.mentions("over.txt") && !last.mentions("zzzz"));
}

#[test]
fn a_vendors_error_is_read_only_if_it_is_short() {
    let world = world(|request| {
        let padding = "x".repeat(request.user_texts[0].parse().unwrap());
        Turn::error(400, json!({"error": {"message": "no such colour"}, "padding": padding}).to_string())
    });
    let server = capped(&world);
    let agent = server.agent(json!({}));
    for (bytes, quoted) in [(63 << 10, true), (64 << 10, false)] {
        let ended = server.wait(&server.send(&agent, format!("{bytes}")), "failed");
        let error = text(&ended["error"]);
        assert!(error.contains("400") && error.contains("no such colour") == quoted, "{error}");
    }
}

#[test]
fn an_event_or_a_whole_reply_that_is_too_long_fails_its_attempt() {
    for (kind, words) in [("text/event-stream", "longer than 16777216"), ("application/json", "over 16777216")] {
        let world = world(move |_| Turn::raw("x".repeat(20 << 20)).header("content-type", kind));
        let server = capped(&world);
        let task = server.send(&server.agent(json!({})), "work");
        let error = until("an error", || server.facts(&task, "error").pop());
        assert!(text(&error["message"]).contains(words), "{error}");
    }
}

#[test]
#[ignore = "streams 256 MiB"]
fn full_an_endless_stream_fails_its_call() {
    let world = world(|_| Turn::raw(format!(": {}\n\n", "x".repeat(1 << 20)).repeat(257)));
    let server = capped(&world);
    let ended = server.wait(&server.send(&server.agent(json!({})), "work"), "failed");
    assert!(text(&ended["error"]).contains("over 268435456 bytes") && world.mock.count() == 1, "{ended}");
}

#[test]
fn a_search_stops_and_its_context_is_shortened() {
    let world = scripted([
        bash("seq 1000 > lines; mkdir many; yes $(seq -s x 100) | head -c 3M | split -b 30K - many/"),
        Turn::call("Grep", json!({"pattern": "x", "path": "many"}))
            .and_call("Grep", json!({"pattern": "^500$", "path": "lines", "context": 101})),
        done(),
    ]);
    let server = capped(&world);
    server.wait(&server.send(&server.agent(json!({})), "work"), "done");
    let last = world.mock.last();
    let [many, context] = last.last_results() else { panic!("{:?}", last.results) };
    assert!(many.text.contains("stopped early") && many.text.len() < 41_000, "{:.300}", many.text);
    let shown = [399, 400, 600, 601].map(|line| context.text.contains(&format!("-{line}-")));
    assert_eq!(shown, [false, true, true, false], "{}", context.text);
}

#[test]
fn a_triggers_filled_text_is_held_to_a_tasks_limit() {
    let world = scripted([]);
    let server = capped(&world);
    server.admin.post("/v1/admin/stop", json!({}));
    server
        .post("/v1/triggers", json!({"name": "echo", "agent": server.agent(json!({})), "text": "{{a}}".repeat(1024)}));
    let invoke =
        |bytes| server.request("POST", "/v1/triggers/echo/invoke", json!({"context": {"a": "x".repeat(bytes)}}));
    assert_eq!(text(&invoke(1024).ok()["text"]).len(), 1 << 20);
    assert_refused(&invoke(1025), 400, "1048576");
}

const TOO_LARGE: &str = "over the limit of 1000000 files and 20 GiB";

#[track_caller]
fn assert_source_refused(api: &Api, workspace: Value) {
    let path = format!("/v1/agents/{}/tasks", api.agent(json!({"workspace": workspace})));
    assert_refused(&api.request("POST", &path, json!({"text": "work"})), 400, TOO_LARGE);
}

#[test]
fn too_many_bytes_in_a_folder_are_refused() {
    let world = scripted([]);
    let project = world.project("sparse", &[]);
    File::create(project.join("huge")).unwrap().set_len((20 << 30) + 1).unwrap();
    assert_source_refused(&capped(&world), json!({"kind": "local_copy", "path": project}));
}

#[test]
fn too_many_bytes_written_fail_the_task() {
    // A file of over 4 GiB would only be skipped.
    let world = scripted([bash("truncate -s 3500M a b c d e f"), done()]);
    let server = capped(&world);
    let ended = server.wait(&server.send(&server.agent(json!({})), "work"), "failed");
    assert!(text(&ended["error"]).contains(TOO_LARGE), "{ended}");
}

#[test]
#[ignore = "makes a million files"]
fn full_too_many_files_in_a_folder_are_refused() {
    let world = scripted([]);
    let project = world.project("many", &[]);
    // Links are quicker to make than files. Each folder counts as one too.
    for folder in (0..1_000).map(|number| project.join(number.to_string())) {
        fs::create_dir(&folder).and_then(|()| File::create(folder.join("0"))).unwrap();
        (1..999).for_each(|number| fs::hard_link(folder.join("0"), folder.join(number.to_string())).unwrap());
    }
    File::create(project.join("one more")).unwrap();
    assert_source_refused(&capped(&world), json!({"kind": "local_copy", "path": project}));
}

#[test]
#[ignore = "makes a million files"]
fn full_too_many_files_written_fail_the_task() {
    const MAKE: &str = r#"
import os
for folder in range(1001):
    os.mkdir(str(folder))
    open(f"{folder}/0", "w").close()
    for file in range(1, 1000):
        os.link(f"{folder}/0", f"{folder}/{file}")
"#;
    let world = scripted([bash(&format!("python3 -c '{MAKE}'")), done()]);
    let server = capped(&world);
    let agent = server.agent(json!({"policy": server.policy("default: allow")}));
    let task = server.send(&agent, "work");
    let ended = server.wait(&task, "failed");
    assert!(text(&ended["error"]).contains(TOO_LARGE), "{ended}");
}

#[test]
#[ignore = "lists a million files"]
fn full_a_repository_of_too_many_files_or_bytes_is_refused() {
    // Git stores equal files and folders once, so each repository is small until it is checked out.
    const MAKE: &str = r#"git init -q -b main
        file=$(head -c "$1" /dev/zero | git hash-object -w --stdin)
        folder=$(printf "100644 blob $file\t%s\n" $(seq "$2") | git mktree)
        root=$(printf "040000 tree $folder\t%s\n" $(seq "$3") | git mktree)
        git update-ref HEAD "$(git -c user.name=Test -c user.email=test@example.com commit-tree -m Work "$root")""#;
    let world = scripted([]);
    let server = capped(&world);
    for (name, sizes) in [("bytes", ["1M", "1024", "21"]), ("files", ["0", "1000", "1001"])] {
        let project = world.project(name, &[]);
        let mut make = Command::new("bash");
        make.env_clear().args(["-ec", MAKE, "make"]).args(sizes).current_dir(&project);
        Ran::of(&mut make, "").expect(0);
        assert_source_refused(
            &server,
            json!({"kind": "git_repository", "url": format!("file://{}", project.display())}),
        );
    }
}
