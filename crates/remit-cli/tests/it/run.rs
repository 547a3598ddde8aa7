//! `remit run`.

use std::{
    fs,
    process::{Child, Stdio},
};

use remit_testkit::{
    model::{Dialect, Hold, MODEL, MockModel, Options, Turn, by_turn},
    world::{Ran, World, until, write},
};
use serde_json::{Value, json};

use crate::{REMIT, bash, scripted, support::*, world};

fn run(world: &World, args: &[&str], input: &str) -> Ran {
    world.run_with_input(&[&["run", "Do it", "--model", MODEL], args].concat(), input)
}

fn start(world: &World, args: &[&str]) -> Child {
    let mut command = world.command();
    command
        .args(["run", "Do it", "--model", MODEL])
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().unwrap()
}

fn listed(world: &World, noun: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(world.run(&[noun, "list", "--json"]).expect(0)).unwrap()["items"]
        .as_array()
        .unwrap()
        .clone()
}

fn fixes_a_large_project(dialect: Dialect) {
    let edit = json!({"file_path": "shop/part_17/module_42.py", "old_string": "n - 1742", "new_string": "n + 1742"});
    let mock = MockModel::scripted([
        bash("python3 -m unittest -q").thinking("Run the tests first."),
        Turn::call("Grep", json!({"pattern": "return n - "}))
            .and_call("Glob", json!({"pattern": "**/part_17/module_42.py"})),
        Turn::call("Read", json!({"file_path": "shop/part_17/module_42.py"})).thinking("That one subtracts."),
        Turn::call("Edit", edit).and_call("Write", json!({"file_path": "NOTES.md", "content": "Fixed a sign.\n"})),
        bash("python3 -m unittest -q"),
        Turn::chunks(["The tests ", "pass now."]),
    ]);
    let world = World::new(REMIT, mock, dialect);
    let test = "import importlib, unittest\n\nclass All(unittest.TestCase):\n    def test_adds(self):\n        for part in (3, 17):\n            \
        for n in range(100):\n                self.assertEqual(importlib.import_module(f'shop.part_{part}.module_{n}').add(0), part * 100 + n)\n";
    let project = world.project(
        "shop",
        &[("test_shop.py", test), ("AGENTS.md", "Tabs are banned here."), (".gitignore", "__pycache__/\n")],
    );
    for n in 0..3000 {
        let sign = if n == 1742 { '-' } else { '+' };
        write(
            &project.join(format!("shop/part_{}/module_{}.py", n / 100, n % 100)),
            format!("def add(n):\n    return n {sign} {n}\n"),
        );
    }
    git(&project, &["init"]);
    git(&project, &["add", "."]);
    git(&project, &["commit", "-m", "Start"]);

    let ran = run(
        &world,
        &["--workspace", project.to_str().unwrap(), "--max-usd", "2", "--check", "python3 -m unittest -q", "--apply"],
        "",
    );
    let (shown, last) = (ran.expect(0), world.mock.last());
    assert_eq!(world.mock.refusals(), [""; 0]);
    assert!(last.results[0].text.contains("FAILED") && last.results[6].text.contains("OK"), "{:?}", last.results);
    assert!(last.results[1].text.contains("module_42.py") && last.results[2].text.contains("module_42.py"));
    assert!(last.mentions("Tabs are banned here."));
    assert_eq!(shown.matches("The tests pass now.").count(), 1);
    assert!(shown.contains("+    return n + 1742") && !shown.contains("__pycache__"), "{shown}");
    assert!(shown.contains(&format!("Cost: $0.{:06} of $2.00", world.mock.billed_micro_usd())), "{shown}");
    assert_eq!(
        fs::read_to_string(project.join("shop/part_17/module_42.py")).unwrap(),
        "def add(n):\n    return n + 1742\n"
    );
    assert!(project.join("NOTES.md").exists() && !project.join("__pycache__").exists());
}

#[test]
fn anthropic_messages_fixes_a_large_project() {
    fixes_a_large_project(Dialect::Anthropic);
}

#[test]
fn openai_responses_fixes_a_large_project() {
    fixes_a_large_project(Dialect::OpenaiResponses);
}

#[test]
fn openai_chat_fixes_a_large_project() {
    fixes_a_large_project(Dialect::OpenaiChat);
}

#[test]
fn a_vendors_key_alone_is_enough_and_never_enters_the_sandbox() {
    for (vendor, suffix, slug) in [("ANTHROPIC", "", "anthropic/"), ("OPENAI", "/v1", "openai/")] {
        let options = Options { key: Some("dummy-key-1234".into()), max_output: 128_000, ..Options::default() };
        let mock = MockModel::start_with(options, by_turn([bash("env; cat /proc/*/environ"), done()]));
        let mut world = World::new(REMIT, mock, Dialect::Anthropic);
        write(&world.path("remit.toml"), "");
        assert!(world.run(&["run", "Look"]).stderr.contains("ANTHROPIC_API_KEY"));
        world.env = vec![
            (format!("{vendor}_API_KEY"), "dummy-key-1234".into()),
            (format!("{vendor}_BASE_URL"), world.mock.url() + suffix),
        ];
        let ran = world.run(&["run", "Look", "--policy", "sandboxed"]);
        assert!(
            ran.expect(0).contains(&format!("model     {slug}")) && ran.stdout.contains("cap       $2.00"),
            "{ran:?}"
        );
        let seen = &world.mock.last().results[0].text;
        assert!(seen.contains("PATH=") && !seen.contains("dummy-key") && !seen.contains("REMIT_DATA"), "{seen}");
        assert!(!world.stores_in_clear("dummy-key-1234"));
    }
}

#[test]
fn the_folder_is_untouched_until_the_diff_is_applied_and_then_it_is_all_or_nothing() {
    let world = scripted([bash("echo new > a.txt; echo new > b.txt"), done()]);
    let project = world.project("p", &[("a.txt", "old\n"), ("b.txt", "old\n")]);
    let read = || ["a.txt", "b.txt"].map(|name| fs::read_to_string(project.join(name)).unwrap());
    assert!(run(&world, &["--workspace", "projects/p"], "y\n").expect(0).contains("remit task apply tsk_"));
    assert_eq!(read(), ["old\n", "old\n"]);

    let task = text(&listed(&world, "task")[0]["id"]).to_owned();
    write(&project.join("b.txt"), "mine\n");
    let refused = world.run(&["task", "apply", &task]);
    assert!(refused.code != Some(0) && refused.stderr.contains("b.txt"), "{refused:?}");
    assert_eq!(read(), ["old\n", "mine\n"]);
    write(&project.join("b.txt"), "old\n");
    world.run(&["task", "apply", &task]).expect(0);
    assert_eq!(read(), ["new\n", "new\n"]);
}

#[test]
fn a_failing_check_fails_the_run_applies_nothing_and_leaves_the_diff_alone() {
    let world = scripted([bash("echo new > a.txt"), done()]);
    let project = world.project("p", &[("a.txt", "old\n")]);
    let ran = run(
        &world,
        &[
            "--workspace",
            "projects/p",
            "--apply",
            "--check",
            "touch litter; grep right a.txt || { cat a.txt; exit 1; }",
        ],
        "",
    );
    assert!(ran.expect(1).contains("The check failed"));
    assert_eq!(fs::read_to_string(project.join("a.txt")).unwrap(), "old\n");
    let diff = world.run(&["task", "diff", text(&listed(&world, "task")[0]["id"])]);
    assert!(diff.expect(0).contains("+new") && !diff.stdout.contains("litter"));
}

#[test]
fn the_prompt_shows_the_whole_input_and_takes_each_answer() {
    let long = format!("publish {} the-very-end", "x".repeat(5000));
    let world =
        scripted([bash(&long), bash("publish b"), bash("publish b"), bash("publish c"), bash("publish d"), done()]);
    write(&world.path("asks.yaml"), format!("\u{feff}{}", ASKS.replace('\n', "\r\n")));
    let ran = run(&world, &["--policy", "asks.yaml"], "what?\ny\nt\nno use staging\n");
    assert!(ran.expect(0).contains(&long));
    let results: Vec<_> = world.mock.last().results.iter().map(|result| result.text.clone()).collect();
    assert!(results[..3].iter().all(|result| result.contains("not found")), "{results:?}");
    assert!(results[3].contains("use staging") && results[4].contains("Nobody is there"), "{results:?}");
}

#[test]
fn a_question_is_answered_at_the_prompt() {
    let world = scripted([Turn::call("message_user", json!({"text": "Which database?"})), done()]);
    assert!(run(&world, &[], "staging\n").expect(0).contains("Which database?"));
    assert_eq!(world.mock.last().results[0].text, "staging");
}

#[test]
fn an_autonomous_run_never_asks() {
    let world = scripted([bash("git push"), done()]);
    assert!(!run(&world, &["--autonomous"], "y\n").expect(0).contains("Allow it?"));
    assert!(world.mock.last().results[0].text.starts_with("Denied"));
}

#[test]
fn exit_codes_tell_the_outcomes_apart() {
    let world = scripted([Turn::error(400, "no such thing")]);
    let poor = run(&world, &["--max-usd", "0.000001"], "");
    assert!(poor.expect(3).contains("budget_exceeded") && world.mock.count() == 0);
    let failed = run(&world, &[], "");
    assert!(failed.expect(1).contains("failed") && failed.stderr.contains("no such thing"));
    world.run(&["run", "Do it", "--model", "mock/unpriced"]).expect(2);
    run(&world, &["--workspace", "missing"], "").expect(2);
    run(&world, &["--policy", "missing"], "").expect(2);
    run(&world, &["--max-usd", "two"], "").expect(2);
    run(&world, &["--check", ""], "").expect(2);
}

#[test]
fn only_a_named_agent_remembers() {
    let world = scripted([Turn::text("The code is 4711.")]);
    let remembers = |args: &[&str]| {
        run(&world, args, "").expect(0);
        world.mock.last().mentions("4711")
    };
    assert_eq!([&[][..], &[], &["--agent", "ada"], &["--agent", "ada"]].map(remembers), [false, false, false, true]);
    let clash = run(&world, &["--agent", "ada", "--policy", "read-only"], "");
    assert!(clash.code == Some(2) && clash.stderr.contains("--policy"), "{clash:?}");
}

#[test]
fn what_a_model_or_a_tool_says_cannot_drive_the_terminal() {
    let world =
        scripted([bash("printf '\\033[2Jtool' | tee out.txt; publish \u{1b}[1A"), Turn::text("\u{1b}]0;title\u{7}")]);
    write(&world.path("asks.yaml"), ASKS);
    let ran = run(&world, &["--policy", "asks.yaml"], "y\n");
    assert!(ran.expect(0).contains("\\u{1b}]0;title") && !ran.stdout.contains(['\u{1b}', '\u{7}']), "{ran:?}");
}

#[test]
fn a_run_keeps_its_task_beside_a_server_which_can_decide_for_it() {
    let world = scripted([bash("git push"), done()]);
    let server = world.serve();
    let child = start(&world, &[]);
    let approval = until("an approval", || server.list("/v1/approvals?status=pending").pop());
    let task = text(&approval["task_id"]);
    server.wait(task, "waiting");
    let owner = world.sql("SELECT owner FROM tasks");
    assert!(owner[0].starts_with("prc_"));
    let watcher = server.stream("GET", &format!("/v1/tasks/{task}/events"), Value::Null);
    server.decide(&approval, "once");
    assert_eq!(watcher.last().unwrap().1["data"]["status"], "done");
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("Done."));
}

#[test]
fn two_runs_at_once_each_do_their_own_task_once() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = world(move |_| done().held(&held));
    let runs = [start(&world, &[]), start(&world, &[])];
    hold.block_for(2);
    let server = world.serve();
    assert_eq!(world.sql("SELECT DISTINCT owner FROM tasks").len(), 2);
    hold.release();
    assert!(runs.map(|run| run.wait_with_output().unwrap().status.success()) == [true; 2]);
    assert_eq!((world.mock.count(), each(&server.list("/v1/tasks"), "wakes")), (2, vec![json!(1); 2]));
}

#[test]
fn a_server_takes_over_the_task_of_a_run_that_was_killed() {
    let world = scripted([bash("git push"), done()]);
    let server = world.serve();
    let mut child = start(&world, &[]);
    let approval = until("an approval", || server.list("/v1/approvals?status=pending").pop());
    child.kill().and_then(|()| child.wait()).unwrap();
    server.decide(&approval, "deny");
    server.wait(text(&approval["task_id"]), "done");
}

#[test]
fn an_interrupt_cancels_the_task() {
    let world = scripted([bash("git push"), done()]);
    let mut child = start(&world, &[]);
    until("an approval", || listed(&world, "approval").pop());
    assert!(std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap().success());
    assert_eq!(until("the run to end", || child.try_wait().unwrap()).code(), Some(130));
    assert_eq!(
        (listed(&world, "task")[0]["status"].clone(), listed(&world, "approval").len()),
        (json!("cancelled"), 0)
    );
}

#[test]
fn the_doctor_finds_a_working_machine_well() {
    let ran = scripted([]).run(&["doctor"]);
    assert!(ran.expect(0).contains("ok   sandbox  namespaces"), "{ran:?}");
}

#[test]
fn a_call_whose_arguments_are_too_deep_to_show_is_denied() {
    let arguments = format!(r#"{{"command": "ls", "more": {}{}}}"#, "[".repeat(126), "]".repeat(126));
    let mock = MockModel::scripted([Turn::empty().and_raw_call("Bash", &arguments), done()]);
    let world = World::new(REMIT, mock, Dialect::OpenaiChat);
    assert!(run(&world, &[], "").expect(0).contains("nested more than"));
}

#[test]
fn a_run_ends_even_if_retention_removes_its_last_events_first() {
    let hold = Hold::new();
    let world = scripted([Turn::chunks(["word ".repeat(20_000), "end".to_owned()]).held_after(1, &hold)]);
    world.configure("keep_events = 0");
    // Nobody reads its output yet, so the run falls behind its task.
    let child = start(&world, &[]);
    hold.block_for(1);
    hold.release();
    until("the events to go", || (world.sql("SELECT COUNT(*) FROM events") == ["0"]).then_some(()));
    assert!(child.wait_with_output().unwrap().status.success());
}
