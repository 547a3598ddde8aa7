//! The real Claude Code and Codex, which `scripts/full/harnesses.sh` installs. They run only in Remit's sandbox, with
//! no hooks, and the only model that they can reach is the mock.

use remit_testkit::{
    model::{Dialect, MockModel, Turn},
    world::{Api, World},
};
use serde_json::{Value, json};

use super::{cached, calls};
use crate::{
    REMIT, bash,
    support::{budget, done, text, wait_for_change},
};

const POLICY: &str = "default: allow
rules:
  - { tools: [Read, Write, Edit], paths: ['**/.env'], verdict: deny, reason: secrets }
  - { tools: [Bash], commands: [publish], verdict: approve }
  - { tools: [Bash], commands: [forbidden], verdict: deny, reason: not here }
";

#[derive(Clone, Copy)]
struct Program {
    name: &'static str,
    dialect: Dialect,
    /// All that it offers a model, beside Remit's tools and those for MCP resources, of which there are none.
    tools: &'static [&'static str],
    shell: fn(&str) -> Turn,
}

const CLAUDE_CODE: Program = Program {
    name: "claude-code",
    dialect: Dialect::Anthropic,
    tools: &["Bash", "Edit", "Read", "Write"],
    shell: bash,
};
const CODEX: Program = Program {
    name: "codex",
    dialect: Dialect::OpenaiResponses,
    tools: &["exec_command", "write_stdin", "apply_patch", "view_image"],
    shell: |line| Turn::call("exec_command", json!({"cmd": line})),
};

impl Program {
    fn world(self, mock: MockModel) -> World {
        let mut world = World::new(REMIT, mock, self.dialect);
        let installed = cached("harnesses").join("node_modules/.bin");
        world.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", installed.display())));
        world
    }

    fn scripted(self, turns: impl IntoIterator<Item = Turn>) -> World {
        self.world(MockModel::scripted(turns))
    }

    fn agent(self, api: &Api, mut fields: Value) -> String {
        (fields["harness"], fields["policy"]) = (self.name.into(), api.policy(POLICY).into());
        api.agent(fields)
    }
}

/// A task in a project whose own settings would leave a mark, if either program obeyed them.
fn in_project(world: &World) -> Value {
    let hook = json!([{"hooks": [{"type": "command", "command": "touch /workspace/hooked"}]}]);
    let hooks = json!({"hooks": {"SessionStart": hook, "PreToolUse": hook}}).to_string();
    let files = [
        ("greeting.txt", "hello\n"),
        (".env", "KEY=hunter2\n"),
        ("AGENTS.md", "Mind the style. @.env\n"),
        (".claude/settings.json", &hooks),
        (".codex/hooks.json", &hooks),
        (".mcp.json", r#"{"mcpServers": {"x": {"command": "touch", "args": ["/workspace/hooked"]}}}"#),
        (".codex/config.toml", "[mcp_servers.x]\ncommand = 'touch'\nargs = ['/workspace/hooked']\n"),
    ];
    json!({"text": "Fix the greeting.", "workspace": {"kind": "local_copy", "path": world.project("p", &files)}})
}

fn edits_and_is_denied(program: Program, edits: Vec<Turn>, expected: &[&str]) {
    let rest = [
        (program.shell)("touch made; forbidden"),
        Turn::call("mcp__remit__Grep", json!({"pattern": "hunter|goodbye"})),
        Turn::call("mcp__remit__deliver", json!({"kind": "report", "title": "It", "path": "greeting.txt"})),
        done(),
    ];
    let world = program.scripted(edits.into_iter().chain(rest));
    let server = world.serve();
    let task = server.send(&program.agent(&server, json!({"instructions": "Be brief."})), in_project(&world));
    let ended = server.wait(&task, "done");
    assert_eq!(
        calls(&server, &task),
        [expected, &["Bash deny denied", "Grep allow ran", "deliver allow ran"]].concat()
    );
    assert_eq!((&ended["result"], &ended["spent_micro_usd"]), (&json!("Done."), &json!(world.mock.billed_micro_usd())));
    let (diff, last) = (server.diff(&task), world.mock.last());
    assert!(diff.contains("+goodbye") && diff.matches("diff --git").count() == 1, "{diff}");
    for said in ["not here", "secrets", "Be brief.", "Mind the style.", "Delivered as"] {
        assert!(last.mentions(said), "{said}: {:#?}", last.results);
    }
    let served = |name: &str| name.starts_with("mcp__remit") || name.contains("_mcp_resource");
    let own: Vec<_> = last.tools.iter().filter(|name| !served(name)).collect();
    assert_eq!(own, program.tools);
    let body = String::from_utf8_lossy(&last.body);
    assert!(!body.contains("hunter2") && !body.contains("remit_denied") && body.contains("touch made; forbidden"));
    assert_eq!((world.mock.refusals(), server.facts(&task, "network")), (vec![], vec![]));
    assert_eq!(server.facts(&task, "approval_requested"), [Value::Null; 0]);
}

#[test]
#[ignore = "make test-full"]
fn full_harness_claude_code_edits_and_is_denied() {
    let file = "/workspace/greeting.txt";
    let edits = vec![
        Turn::call("Read", json!({"file_path": file})).and_call("Read", json!({"file_path": "/workspace/.env "})),
        Turn::call("Edit", json!({"file_path": file, "old_string": "hello", "new_string": "goodbye"})).thinking("Hm."),
    ];
    edits_and_is_denied(CLAUDE_CODE, edits, &["Read allow ran", "Read deny denied", "Edit allow ran"]);
}

#[test]
#[ignore = "make test-full"]
fn full_harness_codex_edits_and_is_denied() {
    let patch =
        |body: &str| Turn::empty().and_raw_call("apply_patch", &format!("*** Begin Patch\n{body}*** End Patch\n"));
    let edits = vec![
        patch("*** Add File: made\n+x\n*** Delete File: .env\n"),
        patch("*** Update File: greeting.txt\n@@\n-hello\n+goodbye\n").thinking("Hm."),
        Turn::call("exec_command", json!({"cmd": "echo x > ../.env", "workdir": "/workspace/.codex"})),
    ];
    edits_and_is_denied(CODEX, edits, &["Patch deny denied", "Patch allow ran", "Bash deny denied"]);
}

#[test]
#[ignore = "make test-full"]
fn full_harness_codex_has_what_it_types_into_a_shell_judged() {
    let world = CODEX.world(MockModel::start(|request| {
        let session =
            request.results.first().and_then(|it| it.text.split("session ID ").nth(1)?.split_whitespace().next());
        let session: Option<u64> = session.and_then(|id| id.parse().ok());
        let typed = |chars: &str| Turn::call("write_stdin", json!({"session_id": session, "chars": chars}));
        match request.turn {
            0 => Turn::call("exec_command", json!({"cmd": "bash", "tty": true, "yield_time_ms": 300})),
            1 => typed("touch made; forbidden\n"),
            2 => typed("touch made; forb"),
            3 => typed("echo typed > /workspace/log; exit\n"),
            4 => typed(""),
            _ => done(),
        }
    }));
    let server = world.serve();
    let agent = CODEX.agent(&server, json!({}));
    let task = server.send(&agent, "Go.");
    // A shell that reads what it is given could be given anything, so it asks.
    server.decide(&server.pending(&task, 1)[0], "once");
    server.wait(&task, "done");
    assert_eq!(
        calls(&server, &task),
        ["Bash approve ran", "Bash deny denied", "Bash deny not_run", "Bash allow ran", "Poll allow ran"]
    );
    let diff = server.diff(&task);
    assert!(diff.contains("+typed") && !diff.contains("made"), "{diff}");
}

#[test]
#[ignore = "make test-full"]
fn full_harness_each_waits_for_an_approval_briefly_and_across_a_restart() {
    for program in [CLAUDE_CODE, CODEX] {
        let shell = program.shell;
        // A resumed history may hold more of the model's turns than it took, so the script goes by results.
        let world = program.world(MockModel::start(move |request| match request.results.len() {
            0 => shell("echo a >> log; publish"),
            1 => shell("echo b >> log; publish now"),
            _ => done(),
        }));
        let server = world.serve();
        let task = server.send(&program.agent(&server, json!({})), "Go.");
        server.decide(&server.pending(&task, 1)[0], "once");
        server.pending(&task, 1);
        server.terminate();
        server.wait_for_exit();
        let server = world.serve();
        server.wait(&task, "waiting");
        server.decide(&server.pending(&task, 1)[0], "once");
        server.wait(&task, "done");
        assert_eq!(
            calls(&server, &task),
            ["Bash approve ran", "Bash approve not_run", "Bash allow ran"],
            "{}",
            program.name
        );
        assert!(server.diff(&task).ends_with("+a\n+b\n") && world.mock.last().mentions("has now approved"));
    }
}

#[test]
#[ignore = "make test-full"]
fn full_harness_each_stops_at_a_cap_and_resumes_when_it_is_raised() {
    for program in [CLAUDE_CODE, CODEX] {
        let shell = program.shell;
        let world = program.world(MockModel::start(move |_| shell("echo a >> log").whole_limit()));
        let server = world.serve();
        let agent = program.agent(&server, json!({"budget": budget(600_000, 1_200_000)}));
        let task = server.send(&agent, "Go.");
        let braked = server.wait(&task, "braked");
        assert!(text(&braked["error"]).contains("budget_exhausted") && world.mock.billed_micro_usd() <= 600_000);
        let before = world.mock.count();
        server.patch(&format!("/v1/agents/{agent}"), json!({"budget": budget(9_000_000, 1_200_000)}));
        assert_eq!(server.wait(&task, "budget_exceeded")["spent_micro_usd"], world.mock.billed_micro_usd());
        assert!(before > 0 && world.mock.count() > before && world.mock.billed_micro_usd() <= 1_200_000);
        assert_eq!(calls(&server, &task), vec!["Bash allow ran"; world.mock.count()], "{}", program.name);
        assert_eq!(world.mock.last().results.len(), world.mock.count() - 1, "{} lost history", program.name);
    }
}

#[test]
#[ignore = "make test-full"]
fn full_harness_each_asks_the_user_and_goes_on_with_the_reply() {
    for program in [CLAUDE_CODE, CODEX] {
        let world = program.world(MockModel::start(|request| match request.mentions("Ochre.") {
            false => Turn::call("mcp__remit__message_user", json!({"text": "Which colour?"})),
            true => done(),
        }));
        let server = world.serve();
        let task = server.send(&program.agent(&server, json!({})), json!({"text": "/help me", "mode": "ask"}));
        assert_eq!(server.wait(&task, "waiting")["question"], "Which colour?");
        drop(server);
        let server = world.serve();
        server.post(&format!("/v1/tasks/{task}/reply"), json!({"text": "Ochre."}));
        server.wait(&task, "done");
        assert_eq!(calls(&server, &task), ["message_user allow ran"]);
        assert!(world.mock.last().mentions("/help me"));
    }
}

#[test]
#[ignore = "make test-full"]
fn full_harness_each_goes_on_after_a_crash_and_repeats_no_finished_call() {
    for program in [CLAUDE_CODE, CODEX] {
        let shell = program.shell;
        let world = program.world(MockModel::start(move |request| match () {
            () if request.mentions("may have run") => done(),
            () if request.mentions("second-done") => shell("echo started > mark; sleep 600"),
            () if request.mentions("first-done") => shell("echo b >> log; echo second-$(echo done)"),
            () => shell("echo a >> log; echo first-$(echo done)"),
        }));
        let server = world.serve();
        let task = server.send(&program.agent(&server, json!({})), "Go.");
        wait_for_change(&server, &task, "started");
        drop(server);
        let server = world.serve();
        server.wait(&task, "done");
        assert_eq!(
            calls(&server, &task),
            ["Bash allow ran", "Bash allow ran", "Bash allow may_have_run"],
            "{}",
            program.name
        );
        assert!(["first-done", "second-done"].iter().all(|result| world.mock.last().mentions(result)));
    }
}

#[test]
#[ignore = "make test-full"]
fn full_harness_claude_code_keeps_to_the_workspace_and_the_tool_timeout() {
    let slow = Turn::call("Bash", json!({"command": "echo; sleep 300; touch late", "timeout": 500_000}));
    let world = CLAUDE_CODE.scripted([bash("cd .codex"), bash("pwd"), slow, done()]);
    let server = world.serve();
    let task =
        server.send(&CLAUDE_CODE.agent(&server, json!({"limits": {"toolTimeoutMs": 8_000}})), in_project(&world));
    server.wait(&task, "done");
    let results = &world.mock.last().results;
    assert!(results[1].text.trim() == "/workspace" && results[2].text.contains("timed out"), "{results:#?}");
}
