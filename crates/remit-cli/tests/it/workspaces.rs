//! A task's files, from the outside: setup, checkpoints, forks and named workspaces.

use std::{fs, path::Path, process::Command};

use remit_testkit::{
    model::{Hold, Request, Turn},
    world::{Api, World, until},
};
use serde_json::{Value, json};

use crate::{bash, world};

/// A model that runs the last thing that it was told, one line a turn, and ends with the last output.
/// The line `ask` waits for a reply.
fn obey(request: &Request) -> Turn {
    let script = request.user_texts.iter().rev().find_map(|text| text.split_once("run:\n")).unwrap().1;
    let lines: Vec<_> = script.lines().collect();
    let asked = |call: &(String, Value)| call.1["command"].as_str().unwrap_or("ask").to_owned();
    let done = request.calls.last().and_then(|call| lines.iter().position(|line| *line == asked(call)));
    match lines.get(done.map_or(0, |index| index + 1)) {
        Some(&"ask") => Turn::call("message_user", json!({"text": "Go on?"})),
        Some(line) => bash(line),
        None => Turn::text(request.results.last().unwrap().text.trim()),
    }
}

fn script(lines: &[&str]) -> String {
    format!("run:\n{}", lines.join("\n"))
}

fn result(api: &Api, task: &str) -> String {
    api.wait(task, "done")["result"].as_str().unwrap().to_owned()
}

fn local(project: &Path) -> Value {
    json!({"kind": "local_copy", "path": project})
}

fn fork(api: &Api, task: &str, turn: u64, line: &str) -> String {
    let body = json!({"turn": turn, "text": script(&[line])});
    api.post(&format!("/v1/tasks/{task}/fork"), body)["id"].as_str().unwrap().to_owned()
}

fn find(folder: &Path, arguments: &[&str]) -> String {
    String::from_utf8(Command::new("find").arg(folder).args(arguments).output().unwrap().stdout).unwrap()
}

fn lose_files(world: &World) {
    assert!(
        Command::new("chmod").arg("-R").arg("u+rwX").arg(world.data().join("workspaces")).status().unwrap().success()
    );
    fs::remove_dir_all(world.data().join("workspaces")).unwrap();
}

#[test]
fn a_fork_has_the_transcript_and_files_of_its_turn() {
    let world = world(obey);
    let (server, project) = (world.serve(), world.project("p", &[("a", "0\n"), ("b", "kept\n")]));
    let agent = server.agent(json!({"workspace": local(&project)}));
    let task = server.send(&agent, script(&["echo 1 >> a", "echo 2 >> a; rm b", "echo 3 >> a", "ask", "echo 5 >> a"]));
    server.wait(&task, "waiting");
    let path = format!("/v1/tasks/{task}/fork");
    server.request("POST", &path, json!({"turn": 4, "text": "x"})).refused(409, "conflict");
    assert_eq!(
        server.request("POST", &path, json!({"turn": 9, "text": "x"})).refused(400, "invalid_input")["details"]["field"],
        "turn"
    );
    assert_eq!(result(&server, &fork(&server, &task, 3, "cat * | xargs")), "0 1 2 3");
    let latest = || server.with_header("Idempotency-Key", "one").post(&path, json!({"text": script(&["true"])}));
    let first = server.wait(latest()["id"].as_str().unwrap(), "done");
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
    server.wait(&task, "done");
    assert_eq!(latest()["id"], first["id"]);

    fs::write(project.join("a"), "edited since\n").unwrap();
    for (turn, files) in [(0, "0 kept"), (1, "0 1 kept"), (2, "0 1 2"), (4, "0 1 2 3"), (6, "0 1 2 3 5")] {
        let fork = fork(&server, &task, turn, "cat * | xargs");
        assert_eq!((result(&server, &fork).as_str(), world.mock.last().turn as u64), (files, turn + 1));
        assert_eq!(server.get(&format!("/v1/tasks/{fork}/spec"))["forked_at"], turn);
    }
    assert_eq!(world.mock.refusals(), [""; 0]);

    let kept = fork(&server, &task, 1, "echo x >> a");
    server.wait(&kept, "done");
    server.delete(&format!("/v1/tasks/{task}/content"));
    assert_eq!(find(&world.data(), &["-path", &format!("*{task}*")]), "");
    assert!(server.request("POST", &path, json!({"text": "x"})).status >= 400);
    assert_eq!(result(&server, &fork(&server, &kept, 0, "cat * | xargs # again")), "0 1 kept");
}

#[test]
fn the_command_line_runs_a_fork_without_a_server() {
    let world = world(obey);
    let project = world.project("p", &[("a", "0\n")]);
    let text = script(&["echo 1 >> a", "echo 2 >> a"]);
    let ran = world.run(&[
        "run",
        &text,
        "--workspace",
        project.to_str().unwrap(),
        "--model",
        "mock/small",
        "--policy",
        "sandboxed",
    ]);
    let task = ran.expect(0).split_whitespace().find(|word| word.starts_with("tsk_")).unwrap();
    let forked = world.run(&["task", "fork", task, &script(&["echo other >> a"]), "--turn", "1"]);
    assert!(forked.expect(0).contains("\n 0\n+1\n+other\n"), "{forked:?}");
}

#[test]
fn a_task_that_loses_its_machine_goes_on_from_its_checkpoint() {
    let world = world(obey);
    let (server, project) = (world.serve(), world.project("p", &[("a", "0\n"), ("b", "")]));
    let work = "echo $((6 * 7))-unsealed >> a; rm b; ln -s /etc/passwd link; mkfifo pipe";
    let task = server.send(&server.agent(json!({"workspace": local(&project)})), script(&[work, "ask", "ls | xargs"]));
    server.wait(&task, "waiting");
    let diff = server.diff(&task);
    drop(server);
    lose_files(&world);
    assert!(!world.stores_in_clear("42-unsealed"));

    let server = world.serve();
    server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
    assert_eq!(result(&server, &task), "a link");
    assert!(
        world.mock.last().mentions("restored from its latest checkpoint") && world.mock.last().mentions("special_file")
    );
    assert_eq!(server.facts(&task, "files_restored").len(), 1);
    lose_files(&world);
    assert_eq!(server.diff(&task), diff);

    lose_files(&world);
    fs::write(project.join("a"), "edited since\n").unwrap();
    match world.database_url() {
        Some(_) => assert_eq!(server.diff(&task), diff, "several machines share their snapshots"),
        None => {
            drop(server.request("GET", &format!("/v1/tasks/{task}/diff"), Value::Null).refused(409, "conflict").clone())
        }
    }
}

#[test]
fn a_task_that_is_cut_off_and_ends_says_that_its_files_may_be_missing() {
    for cancels in [true, false] {
        let hold = Hold::new();
        let held = hold.clone();
        let world = world(move |request| match request.turn {
            0 => bash("echo 1 > a"),
            _ if request.mentions("osprey") => Turn::text("Done."),
            _ => Turn::text("Done.").held(&held),
        });
        let server = world.serve();
        let agent = server.agent(json!({}));
        let task = server.send(&agent, "work");
        hold.block_for(1);
        if cancels {
            server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
        }
        drop(server);
        hold.release();
        let server = world.serve();
        server.wait(&task, if cancels { "cancelled" } else { "done" });
        assert_eq!(server.facts(&task, "files_unsaved").len(), usize::from(cancels));
        server.wait(&server.send(&agent, json!({"text": "osprey", "continues": task})), "done");
        assert_eq!(world.mock.last().mentions("before its files were saved"), cancels);
    }
}

#[test]
fn after_a_reboot_only_files_that_lost_writes_go_back_to_their_checkpoint() {
    let world = world(obey);
    let server = world.serve();
    let agent = server.agent(json!({}));
    let [damaged, whole] = ["damaged", "whole"].map(|name| {
        let task = server
            .send(&agent, script(&[&format!("echo kept > {name}; echo home > ~/note"), "ask", "cat * ~/note | xargs"]));
        server.wait(&task, "waiting");
        task
    });
    drop(server);
    fs::write(find(&world.data(), &["-name", "damaged"]).trim(), "").unwrap();
    find(&world.data(), &["-name", "boot", "-type", "l", "-exec", "ln", "-sfn", "earlier", "{}", ";"]);

    let server = world.serve();
    for (task, restores) in [(damaged, 1), (whole, 0)] {
        server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Yes."}));
        let seen = result(&server, &task);
        assert!(seen.contains("kept") && (restores == 1 || seen == "kept home"), "{seen}");
        assert_eq!(server.facts(&task, "files_restored").len(), restores);
    }
}

#[test]
fn a_named_workspace_follows_its_tasks_where_machines_share_storage() {
    let world = world(obey);
    let (server, project) = (world.serve(), world.project("p", &[("log", "0\n"), ("gone", "")]));
    server.post("/v1/workspaces", json!({"name": "desk", "source": local(&project)}));
    fs::remove_dir_all(project).unwrap();
    let agent = server.agent(json!({"tools": {"sandbox": "desk"}}));
    lose_files(&world);
    if world.database_url().is_none() {
        server.request("POST", &format!("/v1/agents/{agent}/tasks"), json!({"text": "x"})).refused(409, "conflict");
        return;
    }
    let tasks =
        [("rm gone; echo 1", "log 0 1"), ("echo 2", "log 0 1 2"), ("echo 3", "log 0 1 2 3")].map(|(work, sees)| {
            let task = server.send(&agent, script(&[&format!("{work} >> log; echo * $(cat log)")]));
            assert_eq!(result(&server, &task), sees);
            lose_files(&world);
            task
        });
    assert!(server.diff(&tasks[1]).ends_with(" 0\n 1\n+2\n"));
    assert_eq!(result(&server, &fork(&server, &tasks[1], 1, "echo * $(cat log)")), "log 0 1 2");
}

#[test]
fn a_kill_during_a_checkpoint_leaves_nothing_behind() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |request| if request.turn == 1 { obey(request).held(&held) } else { obey(request) });
    let server = world.serve();
    let task = server.send(
        &server.agent(json!({})),
        script(&["head -c 13000000 /dev/urandom > big", "echo 1 > small", "ls | xargs"]),
    );
    let blobs = world.data().join("blobs");
    until("the checkpoint to begin", || Some(()).filter(|()| !find(&blobs, &["-name", "0.0"]).is_empty()));
    drop(server);
    hold.release();
    let folder = find(&blobs, &["-name", "checkpoints"]);
    fs::write(Path::new(folder.trim()).join("0.99#1"), "half of a blob").unwrap();

    assert_eq!(result(&world.serve(), &task), "big small");
    let stored: u64 =
        find(&blobs, &["-type", "f", "-printf", "%s\n"]).lines().map(|size| size.parse::<u64>().unwrap()).sum();
    assert!((13_000_000..13_010_000).contains(&stored), "{stored}");
    assert_eq!(find(&blobs, &["-name", "*#*"]), "");
}

#[test]
fn setup_runs_once_for_a_lockfile_and_before_any_model_call() {
    let world = world(obey);
    let (server, project) = (world.serve(), world.project("p", &[("uv.lock", "1"), ("code", "1")]));
    let mut workspace = local(&project);
    workspace["env"] = json!({"WORD": "hello"});
    workspace["setup"] =
        json!("[ $(cat uv.lock) != bad ] || { echo no such package; exit 1; }; cp uv.lock deps; echo $WORD > ~/word");
    let agent = server.agent(json!({"workspace": workspace}));
    for (file, cached, sees) in
        [("other", false, "1 1 hello"), ("code", true, "1 2 hello"), ("uv.lock", false, "2 2 hello")]
    {
        fs::write(project.join(file), "2").unwrap();
        let task = server.send(&agent, script(&["echo $(cat deps) $(cat code) $(cat ~/word)"]));
        assert_eq!(result(&server, &task), sees);
        assert_eq!(
            (server.facts(&task, "workspace_set_up"), server.diff(&task)),
            (vec![json!({"cached": cached})], String::new())
        );
    }

    fs::write(project.join("uv.lock"), "bad").unwrap();
    let (calls, task) = (world.mock.count(), server.send(&agent, script(&["true"])));
    let failed = server.wait(&task, "failed");
    assert!(failed["error"].as_str().unwrap().contains("no such package"), "{failed}");
    assert_eq!((world.mock.count(), &failed["spent_micro_usd"]), (calls, &json!(0)));

    let member = server.post("/v1/tokens", json!({"name": "app", "role": "member"}));
    let body = json!({"text": "x", "workspace": {"kind": "scratch", "setup": "true"}});
    let member = server.with_token(member["token"].as_str().unwrap());
    member.request("POST", &format!("/v1/agents/{agent}/tasks"), body).refused(403, "forbidden");
    let image = json!({"text": "x", "workspace": {"kind": "scratch", "image": "debian"}});
    server.request("POST", &format!("/v1/agents/{agent}/tasks"), image).refused(400, "invalid_input");
}

#[test]
fn a_forced_cancel_ends_a_setup() {
    let world = world(obey);
    let server = world.serve();
    let task =
        server.send(&server.agent(json!({"workspace": {"kind": "scratch", "setup": "touch begun; sleep 600"}})), "x");
    until("the setup to begin", || Some(()).filter(|()| !find(&world.data(), &["-name", "begun"]).is_empty()));
    server.post(&format!("/v1/tasks/{task}/cancel"), json!({"force": true}));
    server.wait(&task, "cancelled");
    assert_eq!((world.mock.count(), server.diff(&task)), (0, String::new()));
}

#[test]
fn a_named_workspace_persists_and_has_one_task_at_a_time() {
    let hold = Hold::new();
    let held = hold.clone();
    let world =
        world(move |request| if request.mentions("# held") { obey(request).held(&held) } else { obey(request) });
    let (server, project) = (world.serve(), world.project("p", &[("log", "0\n"), ("AGENTS.md", "Be brief.")]));
    let desk = server.post("/v1/workspaces", json!({"name": "desk", "source": local(&project)}));
    server.request("POST", "/v1/workspaces", json!({"name": "desk"})).refused(409, "conflict");
    let agents = [json!("desk"), desk["id"].clone()].map(|name| server.agent(json!({"tools": {"sandbox": name}})));
    let missing =
        server.request("PATCH", &format!("/v1/agents/{}", agents[0]), json!({"tools": {"sandbox": "nowhere"}}));
    assert_eq!(missing.refused(400, "invalid_input")["details"]["field"], "tools.sandbox");

    let parked = server.send(&agents[0], script(&["echo 1 >> log", "ask"]));
    server.wait(&parked, "waiting");
    assert!(world.mock.last().mentions("Be brief."));
    let lines = ["echo 2 >> log # held", "echo dropped >> log", "echo 3 >> log; xargs < log"];
    let waiting: Vec<_> =
        (1..).zip(lines).map(|(number, line)| server.send(&agents[number % 2], script(&[line]))).collect();
    until("all to be in line", || Some(()).filter(|()| world.sql("SELECT task_id FROM workspace_line").len() == 3));
    drop(server);

    let server = world.serve();
    assert_eq!(server.get("/v1/workspaces/desk")["held_by"], parked);
    server.request("DELETE", "/v1/workspaces/desk", Value::Null).refused(409, "conflict");
    for task in [&waiting[1], &parked] {
        server.post(&format!("/v1/tasks/{task}/cancel"), json!({}));
    }
    hold.block_for(1);
    assert_eq!(server.task(&waiting[2])["status"], "queued");
    hold.release();
    assert_eq!(result(&server, &waiting[2]), "0 1 2 3");
    assert!(server.diff(&waiting[0]).ends_with(" 0\n 1\n+2\n"));

    let check = server.post(&format!("/v1/tasks/{}/check", waiting[0]), json!({"command": "xargs < log"}));
    assert_eq!(check["output"].as_str().unwrap().trim(), "0 1 2");
    assert_eq!(result(&server, &fork(&server, &waiting[0], 1, "echo fork >> log; xargs < log")), "0 1 2 fork");
    server.delete(&format!("/v1/tasks/{}/content", waiting[2]));
    assert_eq!(result(&server, &server.send(&agents[1], script(&["xargs < log"]))), "0 1 2 3");
    assert_eq!(fs::read_to_string(project.join("log")).unwrap(), "0\n");
    server.delete("/v1/workspaces/desk");
    assert_eq!(server.list("/v1/workspaces").len(), 0);
}

#[test]
fn old_tasks_give_up_their_files_and_keep_their_diffs() {
    let world = world(obey);
    let (server, project) = (world.serve(), world.project("p", &[("a", "0\n"), (".gitignore", "build")]));
    let agent = server.agent(json!({"workspace": local(&project)}));
    let [ended, parked] = [&[][..], &["ask"]]
        .map(|rest| server.send(&agent, script(&[&["echo 1 > a; truncate -s 100M build"], rest].concat())));
    server.wait(&ended, "done");
    server.wait(&parked, "waiting");
    let diff = server.diff(&ended);
    drop(server);
    let workspaces = world.data().join("workspaces");
    find(&workspaces, &["-maxdepth", "4", "-type", "f", "-exec", "touch", "-d", "8 days ago", "{}", "+"]);

    let server = world.serve();
    until("collection", || Some(()).filter(|()| find(&workspaces, &["-path", "*/sources/*"]).is_empty()));
    let builds = find(&workspaces, &["-name", "build"]);
    assert!(builds.contains(&parked) && !builds.contains(&ended), "{builds}");
    assert_eq!(server.diff(&ended), diff);
}

#[test]
fn a_server_shows_only_what_the_operator_lists() {
    let world = world(obey);
    let tools = world.project("tools", &[("word", "shown "), (".npmrc", "hunter2")]);
    let cache = world.project("cache", &[("entry", "old ")]);
    world.configure(&format!(
        "[toolchains]\nread_only = [{tools:?}]\ncopy_on_write = [{cache:?}]\nenv = {{ T = {tools:?}, C = {cache:?} }}"
    ));
    let (server, project) =
        (world.serve(), world.project("p", &[(".gitignore", "node_modules"), ("node_modules/x", "")]));
    let line = "echo new >> $C/entry; touch $T/x 2>/dev/null || cat $T/word $T/.npmrc $C/entry; ls";
    assert_eq!(
        result(&server, &server.send(&server.agent(json!({"workspace": local(&project)})), script(&[line]))),
        "shown old new"
    );
    assert_eq!(fs::read_to_string(cache.join("entry")).unwrap(), "old ");
}
