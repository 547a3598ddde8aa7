//! Real projects: fetched with git, or tested in `remit run` with the toolchains of the user's home folder.

use std::{env, fs, path::Path, process::Command};

use remit_testkit::{model::Turn, packages, world::World};
use serde_json::json;

use crate::{bash, scripted};

fn sh(folder: &Path, script: &str) -> String {
    let output = Command::new("sh").args(["-ec", script]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A model that runs the tests, fixes `file`, and runs them again.
fn fixing(tests: &str, file: &str) -> World {
    let edit = json!({"file_path": format!("/workspace/{file}"), "old_string": "a - b", "new_string": "a + b"});
    scripted([
        bash(tests),
        Turn::call("Read", json!({"file_path": edit["file_path"]})),
        Turn::call("Edit", edit),
        bash(tests),
        Turn::text("Fixed."),
    ])
}

/// Checks that the tests failed and then passed, and that only the fix is in the diff. Returns what was printed.
fn run(world: &World, project: &Path, tests: &str) -> String {
    let listing = "find . -type f -exec cksum {} + | sort | cksum";
    let before = sh(project, listing);
    let ran = world.run(&[
        "run",
        "Fix it",
        "--workspace",
        project.to_str().unwrap(),
        "--model",
        "mock/small",
        "--check",
        tests,
    ]);
    let (shown, results) = (ran.expect(0), &world.mock.last().results);
    assert!(results[0].is_error && results[0].text.contains("adds") && !results[3].is_error, "{results:#?}");
    assert_eq!(shown.matches("diff --git").count(), 1, "{shown}");
    assert_eq!(sh(project, listing), before, "the original is untouched");
    shown.to_owned()
}

#[test]
fn a_rust_project_builds_with_the_users_toolchain_and_crates() {
    let mut world = fixing("cargo test", "src/lib.rs");
    let manifest = "[package]\nname = \"sum\"\nedition = \"2021\"\n[dependencies]\nhex = \"0.4\"\n";
    let code = "pub fn add(a: u8, b: u8) -> u8 { a - b }\n#[test]\nfn adds() { assert_eq!(hex::encode([add(9, 2)]), \"0b\"); }\n";
    let project =
        world.project("sum", &[("Cargo.toml", manifest), ("src/lib.rs", code), (".gitignore", "target\nCargo.lock\n")]);
    sh(&project, "cargo generate-lockfile --offline --quiet");
    world.env.extend(env::vars().filter(|(name, _)| ["HOME", "CARGO_HOME", "RUSTUP_HOME"].contains(&&**name)));
    assert!(run(&world, &project, "cargo test").contains("/registry (copy-on-write)"));
}

/// The home folder and projects that scripts/full/toolchains.sh makes.
fn at_home(world: &mut World) -> std::path::PathBuf {
    let home = env::var("REMIT_TEST_HOME").expect("scripts/full/toolchains.sh sets it");
    world.env.extend([("PATH".into(), format!("{home}/.pyenv/shims:/usr/bin:/bin")), ("HOME".into(), home.clone())]);
    home.into()
}

#[test]
#[ignore = "make test-full"]
fn full_toolchains_node_from_nvm_with_installed_packages() {
    let mut world = fixing("npm test", "sum.js");
    let home = at_home(&mut world);
    let shown = run(&world, &home.join("node"), "npm test");
    assert!(shown.contains("/node_modules (copy-on-write)") && shown.contains("/.nvm/versions/node/"), "{shown}");
}

#[test]
#[ignore = "make test-full"]
fn full_toolchains_python_from_pyenv_with_an_editable_venv() {
    let mut world = fixing("pytest", "src/total/__init__.py");
    let home = at_home(&mut world);
    let shown = run(&world, &home.join("python"), "pytest");
    assert!(shown.contains("/.venv (copy-on-write)") && shown.contains("/.pyenv/versions/"), "{shown}");
}

#[test]
fn a_private_repository_is_fetched_with_its_connection() {
    const TOKEN: &str = "hunter2hunter2";
    let world = scripted([
        bash("cat word; git log --format=%s; echo changed > word; env; cat .git/config"),
        Turn::text("Done."),
    ]);
    let (host, runtime) = (world.project("host", &[]), tokio::runtime::Runtime::new().unwrap());
    let origin = runtime.block_on(packages::serve(&host, Some(TOKEN)));
    let source = json!({"kind": "git_repository", "url": format!("{origin}/greet.git")});
    let refusal = |server: &remit_testkit::world::Api, workspace| {
        let path = format!("/v1/agents/{}/tasks", server.agent(json!({})));
        server
            .request("POST", &path, json!({"text": "x", "workspace": workspace}))
            .refused(400, "invalid_input")
            .to_string()
    };
    assert!(refusal(&world.serve(), source.clone()).contains("allow_private_hosts"));

    world.configure("allow_private_hosts = [\"127.0.0.1\"]");
    let server = world.serve();
    for (name, url) in [("ours", origin.clone()), ("other", format!("{origin}/other"))] {
        server.post("/v1/connections", json!({"name": name, "kind": "git", "url": url, "token": TOKEN}));
    }
    let with = |connection: &str| json!({"kind": "git_repository", "url": source["url"], "connection": connection});
    assert!(refusal(&server, source.clone()).contains("needs a credential"));
    assert!(refusal(&server, with("other")).contains("only for repositories under"));

    let task = server.send(&server.agent(json!({"workspace": with("ours")})), "x");
    server.wait(&task, "done");
    let commit = &server.get(&format!("/v1/tasks/{task}/spec"))["workspace"]["commit"];
    assert_eq!(commit, sh(&host.join("source"), "git rev-parse HEAD").trim());
    assert!(world.mock.last().results[0].text.starts_with("hello from git\nGreet\n"));
    assert!(!world.mock.last().mentions(TOKEN) && !world.stores_in_clear(TOKEN));
    fs::write(host.join("patch"), server.diff(&task)).unwrap();
    assert_eq!(sh(&host.join("source"), "git apply ../patch; cat word"), "changed\n");
}

#[test]
fn a_machine_without_git_still_copies_and_applies() {
    let mut world = scripted([bash("ls -A; echo 2 > a"), Turn::text("Done.")]);
    let project = world
        .project("p", &[("a", "1\n"), (".gitignore", ".env"), (".env", ""), (".git/HEAD", "ref: refs/heads/main\n")]);
    world.env.push(("PATH".into(), world.path("nothing").display().to_string()));
    let folder = project.to_str().unwrap();
    world
        .run(&["run", "x", "--workspace", folder, "--model", "mock/small", "--policy", "sandboxed", "--apply"])
        .expect(0);
    assert_eq!(world.mock.last().results[0].text.trim(), ".gitignore\na");
    assert_eq!(fs::read_to_string(project.join("a")).unwrap(), "2\n");
}
