//! What a workspace takes from its source, and what its commands are given.

use std::{fs, os::unix::fs::PermissionsExt};

use remit_testkit::world::write;
use serde_json::{Value, json};

use super::{id, obedient, output, shell, with};
use crate::support::git;

#[test]
fn each_kind_of_source_has_its_own_fields_and_every_kind_has_env_and_setup() {
    let world = obedient();
    let (server, project) = (world.serve(), world.project("p", &[("word", "old"), (".gitignore", "ignored")]));
    for args in [&["init"][..], &["add", "."], &["commit", "-m", "Old"], &["tag", "old"]] {
        git(&project, args);
    }
    write(&project.join("word"), "new");
    git(&project, &["commit", "-am", "New"]);
    write(&project.join("ignored"), "also");

    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
    archive.append_path_with_name(project.join("ignored"), "word").unwrap();
    let upload = server.try_raw("POST", "/v1/uploads", archive.into_inner().unwrap().finish().unwrap()).unwrap().ok();

    let (agent, look) = (server.agent(json!({})), shell("cat word ignored made 2>/dev/null; echo $WORD"));
    let extras = json!({"env": {"WORD": "-env"}, "setup": "printf -- -setup > made"});
    for (number, (source, sees)) in [
        (json!({"kind": "scratch"}), ""),
        (json!({"kind": "local_copy", "path": project}), "new"),
        (json!({"kind": "local_copy", "path": project, "include": ["ignored"]}), "newalso"),
        (json!({"kind": "git_repository", "url": project, "ref": "old"}), "old"),
        (json!({"kind": "upload", "upload": id(&upload)}), "also"),
    ]
    .into_iter()
    .enumerate()
    {
        let (source, sees, name) = (with(&source, &extras), format!("{sees}-setup-env"), format!("desk{number}"));
        assert_eq!(output(&server, &agent, json!({"text": look, "workspace": source})), sees, "{source}");
        server.post("/v1/workspaces", json!({"name": name, "source": source}));
        assert_eq!(output(&server, &server.agent(json!({"tools": {"sandbox": name}})), &*look), sees, "named {source}");
    }
}

#[test]
fn a_diff_can_start_from_an_earlier_task() {
    let world = crate::world(|request| match request.last_results() {
        [] => crate::bash(&format!("echo 1 > {}", request.last_user_text())),
        _ => crate::support::done(),
    });
    let server = world.serve();
    let agent = server.agent(json!({}));
    let first = server.wait(&server.send(&agent, "first"), "done");
    let second = server.wait(&server.send(&agent, json!({"text": "second", "continues": id(&first)})), "done");
    let files = |query: &str| {
        let diff = server.request("GET", &format!("/v1/tasks/{}/diff{query}", id(&second)), Value::Null).text();
        ["b/first", "b/second"].map(|file| diff.contains(file))
    };
    assert_eq!([files(""), files(&format!("?since={}", id(&first)))], [[true, true], [false, true]]);
}

#[test]
fn no_variable_or_folder_that_is_set_is_quietly_replaced() {
    let world = obedient();
    let tools = world.project("tools", &[("greet", "#!/bin/sh\necho hello")]);
    fs::set_permissions(tools.join("greet"), fs::Permissions::from_mode(0o755)).unwrap();
    let shown = format!("[toolchains]\nread_only = [{tools:?}]\npath = [{tools:?}]\n");
    for (more, field) in [
        ("env = { PATH = '/bin' }".to_owned(), "toolchains.env.PATH"),
        ("env = { NO_PROXY = 'a' }".to_owned(), "toolchains.env.NO_PROXY"),
        (format!("copy_on_write = [{tools:?}]"), "toolchains.copy_on_write"),
    ] {
        world.configure(&format!("{shown}{more}"));
        assert!(world.run(&["agent", "list"]).stderr.contains(field), "{field}");
    }
    world.configure(&shown);
    let server = world.serve();
    let agent = server.agent(json!({"workspace": {"kind": "scratch", "env": {"NO_PROXY": "mine"}}}));
    assert_eq!(output(&server, &agent, shell("echo $(greet) $NO_PROXY")), "hello mine");
}
