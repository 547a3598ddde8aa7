//! The command line as the manual shows it, and the examples.

use std::{fs, path::Path, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use remit_testkit::{
    github::{Github, REPOSITORY, TOKEN},
    model::{MODEL, Turn},
    receiver::hmac,
    world::{Ran, Server, World, until, write},
};
use serde_json::{Value, json};

use crate::{REMIT, bash, scripted, support::*, world};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)).unwrap()
}

/// Its model adds a line to a file for each request.
fn appending() -> World {
    world(|request| if request.last_results().is_empty() { bash("echo more >> a.txt; ls") } else { done() })
}

fn connect(world: &mut World, server: &Server) {
    world.env.extend([("REMIT_URL".into(), server.url.clone()), ("REMIT_TOKEN".into(), server.token.clone())]);
}

#[test]
fn a_continued_run_applies_what_the_folder_lacks_here_or_on_a_server() {
    for remote in [false, true] {
        let mut world = appending();
        let server = remote.then(|| world.serve());
        server.iter().for_each(|server| connect(&mut world, server));
        write(&world.path("own/a.txt"), "one\n");
        write(&world.path("own/.gitignore"), "secret\n");
        write(&world.path("own/secret"), "x");
        world.run(&["run", "Add", "--workspace", "own", "--apply"]).expect(0);
        assert!(!world.mock.last().results[0].text.contains("secret"));
        world.run(&["run", "--continue", "Again"]).expect(0);
        world.run(&["run", "--continue", "Again", "--apply"]).expect(0);
        assert_eq!(fs::read_to_string(world.path("own/a.txt")).unwrap(), "one\nmore\nmore\nmore\n");
    }
}

/// The events that `remit run --json` printed, and its last line.
fn json_lines(ran: &Ran, code: i32) -> (Vec<Value>, Value) {
    let mut lines: Vec<Value> = ran.expect(code).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let last = lines.pop().unwrap();
    assert_eq!(last["kind"], "run_finished");
    (lines, last)
}

#[test]
fn a_run_for_a_script_prints_only_json_here_or_on_a_server() {
    for remote in [false, true] {
        let mut world = appending();
        let server = remote.then(|| world.serve());
        server.iter().for_each(|server| connect(&mut world, server));
        write(&world.path("own/a.txt"), "one\n");
        write(&world.path("asks.yaml"), "default: approve");
        let run = |check: &str| {
            let flags = "run Add --json --agent ada --policy asks.yaml --workspace own --apply --check";
            world.run_with_input(&flags.split(' ').chain([check]).collect::<Vec<_>>(), "y\n")
        };
        let ran = run("echo no; false");
        let (events, last) = json_lines(&ran, 1);
        assert!(ran.stderr.contains("Bash needs approval"), "{ran:?}");
        let stored: Vec<_> = events.iter().filter_map(|event| event["task_seq"].as_u64()).collect();
        assert!(stored.iter().copied().eq(1..=stored.len() as u64), "{stored:?}");
        assert_eq!(events.last().unwrap()["kind"], "task_finished");
        assert_eq!(last["task"]["spent_micro_usd"], world.mock.billed_micro_usd());
        assert!(last["check"]["passed"] == false && text(&last["check"]["output"]).contains("no"), "{last}");
        assert!(last["applied"] == false && text(&last["diff"]).ends_with(" one\n+more\n"), "{last}");

        let (_, last) = json_lines(&run("grep more a.txt"), 0);
        assert!(last["task"]["status"] == "done" && last["applied"] == true, "{last}");
        assert_eq!(fs::read_to_string(world.path("own/a.txt")).unwrap(), "one\nmore\n");
    }
}

#[test]
fn a_script_gets_the_exact_diff_and_the_cost_whatever_fails() {
    let world = appending();
    write(&world.path("own/a.txt"), b"caf\xe9\n");
    let (_, last) = json_lines(&world.run(&["run", "Add", "--json", "--workspace", "own"]), 0);
    assert!(last["diff"].is_null() && last["applied"] == false, "{last}");
    assert!(STANDARD.decode(text(&last["diff_base64"])).unwrap().ends_with(b" caf\xe9\n+more\n"));

    write(&world.path("own/a.txt"), "mine\n");
    let ran = world.run(&["run", "--continue", "Again", "--json", "--apply"]);
    assert!(json_lines(&ran, 1).1["applied"] == false && ran.stderr.contains("a.txt"), "{ran:?}");
    let (_, last) = json_lines(&world.run(&["run", "Add", "--json", "--max-usd", "0.000001"]), 3);
    assert_eq!(last["task"]["spent_micro_usd"], 0);
}

#[test]
fn an_upload_cannot_write_through_a_link_or_be_cut_short() {
    let world = scripted([]);
    let (server, outside) = (world.serve(), world.project("outside", &[]));
    let archive = |second: &str| {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(0);
        header.set_mode(0o644);
        header.set_entry_type(tar::EntryType::Symlink);
        archive.append_link(&mut header, "link", &outside).unwrap();
        header.set_entry_type(tar::EntryType::Regular);
        archive.append_data(&mut header, second, &b""[..]).unwrap();
        archive.into_inner().unwrap().finish().unwrap()
    };
    let (send, whole) = (|bytes: Vec<u8>| server.try_raw("POST", "/v1/uploads", bytes).unwrap().status, archive("a"));
    assert_eq!([send(archive("link/a")), send(whole[..whole.len() - 4].to_vec()), send(whole)], [400, 400, 201]);
    assert!(!outside.join("a").exists());
}

#[test]
fn newer_prices_are_imported_and_mistakes_are_named_with_their_line() {
    let world = scripted([]);
    write(&world.path("p"), "\u{feff}# date 2099-01-01\r\n\r\nopenai/next - 99999 999 - - 1 0:7,8,1,7,7\r\n");
    world.run(&["model", "import", "p"]).expect(0);
    assert!(world.run(&["model"]).expect(0).lines().any(|it| it.contains("openai/next") && it.contains("2099-01-01")));
    assert!(world.run(&["agent", "get", "nobody"]).stderr.contains("`remit agent list`"));
    write(&world.path("remit.toml"), "\u{feff}\r\n[sandbox]\r\nbackend = 'NameSpaces'\r\n\r\nimage = 'x'\r\n");
    let ran = world.run(&["model"]);
    assert!(ran.code == Some(2) && ran.stderr.contains("line 5"), "{ran:?}");
}

#[test]
fn a_deliverable_is_fetched_and_overwrites_nothing() {
    let world = scripted([Turn::call("deliver", json!({"kind": "report", "title": "T", "text": "All well."})), done()]);
    world.run(&["run", "Report", "--agent", "ada"]).expect(0);
    let listed = world.run(&["deliverable", "list", "ada"]).stdout;
    let id = listed.lines().nth(1).unwrap().split_whitespace().next().unwrap();
    assert_eq!(world.run(&["deliverable", "download", id]).expect(0), "All well.");
    world.run(&["deliverable", "download", id, "-o", "remit.toml"]).expect(1);
}

#[test]
fn progress_and_colour_show_only_on_a_terminal_and_the_live_cost_always() {
    let world = scripted([bash("sleep 3; echo new > file"), done()]);
    let piped = world.run(&["run", "Wait", "--policy", "sandboxed"]);
    assert!(
        piped.stderr.is_empty() && piped.stdout.contains(" so far]") && !piped.stdout.contains('\x1b'),
        "{piped:?}"
    );
    let mut terminal = Command::new("/usr/bin/python3");
    terminal.env_clear().envs(world.command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", REMIT, "run", "Wait", "--policy", "sandboxed"]);
    let ran = Ran::of(&mut terminal, "");
    assert!(ran.expect(0).contains("Running the call… ") && ran.stdout.contains("Cost: "), "{ran:?}");
    assert!(ran.stdout.contains("\x1b[32m+new\x1b[0m"), "{ran:?}");
}

#[test]
fn the_published_schemas_have_not_drifted() {
    for name in ["agent", "trigger", "policy", "config"] {
        let printed = scripted([]).run(&["schema", name]).stdout;
        assert!(printed == read(&format!("schemas/{name}.json")), "run: remit schema {name} > schemas/{name}.json");
    }
}

#[test]
fn the_getting_started_commands_work() {
    let (world, page) = (appending(), read("docs/getting-started.md"));
    let (_server, project) = (world.serve(), world.project("shop", &[("a.txt", "one\n")]));
    let blocks = |kind: &'static str| page.split(kind).skip(1).map(|rest| rest.split("```").next().unwrap());
    write(
        &project.join("ada.yaml"),
        blocks("```yaml").collect::<String>().replace("anthropic/claude-sonnet-5-5", MODEL),
    );
    let script: String = blocks("```sh").filter(|block| !block.contains("cargo install")).collect();
    let mut shell = Command::new("sh");
    shell.env_clear().envs(world.command().get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.env("PATH", format!("{}:/usr/bin:/bin", Path::new(REMIT).parent().unwrap().display()));
    Ran::of(shell.args(["-ec", &script]).current_dir(&project), "").expect(0);
    assert_eq!(fs::read_to_string(project.join("a.txt")).unwrap(), "one\nmore\nmore\n");
}

/// Applies an example, with the tests' model and GitHub in place of the real ones.
fn apply(world: &World, example: &str) -> (Server, Github, String) {
    world.configure("allow_private_hosts = ['127.0.0.1']");
    let (server, github) = (world.serve(), Github::start(&world.path("github")));
    let hub = json!({"name": "hub", "kind": "github", "url": github.url, "token": TOKEN, "webhook_secret": "a dummy secret of the tests"});
    let hub = text(&server.post("/v1/connections", hub)["id"]).to_owned();
    let yaml = read(&format!("examples/{example}/remit.yaml")).replace("anthropic/claude-sonnet-5-5", MODEL);
    write(&world.path("remit.yaml"), yaml.replace("https://github.com", &github.url).replace("acme/api", REPOSITORY));
    world.run(&["apply", "-f", "remit.yaml"]).expect(0);
    (server, github, hub)
}

#[test]
fn the_reviewer_example_comments_on_a_pull_request() {
    let world = scripted([Turn::text("a.txt:1: warning: Vague.")]);
    let (server, github, hub) = apply(&world, "reviewer");
    let repo = json!({"id": 1, "full_name": REPOSITORY});
    let event = json!({"action": "opened", "pull_request": {
        "number": 2, "state": "open", "draft": false, "title": "Add a", "user": {"login": "ann"},
        "updated_at": "2027-01-01T00:00:00Z",
        "base": {"sha": github.repository.git(&["rev-parse", "master"]), "ref": "master", "repo": repo},
        "head": {"sha": github.repository.commit("changes", &[("a.txt", "a\n")]), "ref": "changes", "repo": repo},
    }})
    .to_string();
    let signed: String = hmac(b"a dummy secret of the tests", &event).iter().map(|it| format!("{it:02x}")).collect();
    let sender = server.with_token("").with_header("X-GitHub-Event", "pull_request");
    let sender = sender.with_header("X-Hub-Signature-256", &format!("sha256={signed}"));
    sender.try_raw("POST", &format!("/v1/ingress/github/{hub}"), event).unwrap().ok();
    until("a comment", || github.state().comments.iter().any(|it| text(&it["body"]).contains("Vague")).then_some(()));
}

#[test]
fn the_updater_example_opens_a_pull_request() {
    let propose = Turn::call("open_pull_request", json!({"title": "Update", "body": "Tested.", "branch": "updates"}));
    let world = scripted([bash("echo 2 > package-lock.json"), propose, done()]);
    let (server, github, _) = apply(&world, "updater");
    server.wait(text(&server.post("/v1/triggers/nightly-updates/invoke", json!({}))["id"]), "done");
    assert_eq!(github.state().pulls.len(), 1, "{:?}", world.mock.last().results);
}

#[test]
fn the_support_example_asks_before_a_large_refund() {
    let refund = |amount: u32| Turn::call("refund", json!({"order": "7", "amount": amount}));
    let world = scripted([refund(40), refund(900), done()]);
    let (server, ..) = apply(&world, "support");
    write(&world.path("desk.py"), read("examples/support/desk.py"));
    let mut desk = Command::new("/usr/bin/python3");
    desk.env_clear().env("REMIT_URL", &server.url).env("REMIT_TOKEN", &server.token);
    desk.arg(world.path("desk.py")).args(["c42", "It broke."]);
    let desk = std::thread::spawn(move || Ran::of(&mut desk, ""));
    let approval = until("an approval", || server.list("/v1/approvals?status=pending").pop());
    assert_eq!(approval["input"]["amount"], 900);
    server.decide(&approval, "deny");
    let ran = desk.join().unwrap();
    assert!(ran.expect(0).contains("Refunded $40 to c42") && !ran.stdout.contains("$900"), "{ran:?}");
}
