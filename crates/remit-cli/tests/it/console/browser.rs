//! Chromium, driven by the scripts beside this file. A script asks for what only this side can do, a line at a time.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    process::{Command, Stdio},
};

use remit_testkit::{
    mcp::McpServer,
    model::{Hold, Request, Turn},
    receiver::Receiver,
    world::{Server, World, block_on},
};
use serde_json::{Value, json};

use crate::{bash, world};

const LOOPBACK: &str = "allow_private_hosts = [\"127.0.0.1\"]";
const SHOP: [(&str, &str); 2] = [
    ("price.sh", "# The price of an order, in cents.\ntotal() {\n    echo $(( $1 + $2 ))\n}\n"),
    ("test.sh", ". ./price.sh\n[ \"$(total 250 4)\" = 1000 ] && echo PASS || { echo 'FAIL: 4 at 250'; exit 1; }\n"),
];
const POLICY: &str = "default: approve
rules:
  - { tools: [Read], paths: ['**/.env'], verdict: deny, reason: secrets stay unread }
  - { tools: [Edit], paths: ['**/price.sh'], verdict: approve, reason: it handles money }
  - { tools: [Bash], commands: [git push], verdict: approve, reason: it leaves the sandbox }
  - { tools: [Bash], commands: [sh test.sh, git commit], verdict: allow }
  - { tools: [Read, Glob, Grep, message_user, deliver, delegate], verdict: allow }
";

fn drive(world: &World, script: &str, given: Value, mut serve: impl FnMut(&str)) {
    let mut node = Command::new("node");
    node.env_clear().env("PATH", env::var("PATH").unwrap()).env("HOME", world.path("home"));
    node.envs(env::var("REMIT_SCREENSHOTS").map(|folder| ("REMIT_SCREENSHOTS", folder)));
    node.arg(format!("{}/tests/it/console/{script}", env!("CARGO_MANIFEST_DIR"))).arg(given.to_string());
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("node; run scripts/install.sh");
    for wish in BufReader::new(node.stdout.take().unwrap()).lines() {
        serve(&wish.unwrap());
        writeln!(node.stdin.as_mut().unwrap()).unwrap();
    }
    assert!(node.wait().unwrap().success(), "{script} failed");
}

#[test]
#[ignore = "make test"]
fn peer_a_person_does_the_whole_job_through_a_restart() {
    let hold = Hold::new();
    let words = Turn::chunks(["Releasing ", "**version 2** ", "to staging."]).held_after(2, &hold);
    let mut world = crate::scripted([
        Turn::call("message_user", json!({"text": "Which version?"})),
        words.and_call("Bash", json!({"command": "ls && touch released"})),
        Turn::call("message_user", json!({"text": "Anything else?"})),
        Turn::text("All done."),
    ]);
    world.configure(LOOPBACK);
    let (mcp, mut server) = (block_on(McpServer::start(&["refund"], &[])), Some(world.serve()));
    let Server { link, admin, .. } = server.as_ref().unwrap();
    let given = json!({"url": admin.url, "link": link, "mcp": mcp.url()});
    world.env.push(("REMIT_LISTEN".to_owned(), admin.url.replace("http://", "")));
    drive(&world, "journey.cjs", given, |wish| match wish {
        "kill" => server = None,
        "start" => server = Some(world.serve()),
        "release" => hold.release(),
        other => panic!("the script asked for {other:?}"),
    });
    assert!(world.mock.requests().iter().any(|request| request.mentions("Keep it short")));
}

fn colleague(request: &Request, hold: &Hold) -> Turn {
    let edit = json!({"file_path": "price.sh", "old_string": "total() {\n    echo $(( $1 + $2 ))\n}", "new_string": "total() {\n    echo $(( $1 * $2 ))\n}"});
    let report = json!({"kind": "report", "title": "Why order totals were wrong", "text": "It added.", "final": true});
    let turn = match (request.user_texts[0].split(' ').next().unwrap(), request.turn) {
        ("Fix", 0) => Turn::text("I will run the tests first, to see what fails.")
            .and_call("Bash", json!({"command": "sh test.sh"})),
        ("Fix", 1) => {
            Turn::call("Read", json!({"file_path": "price.sh"})).and_call("Read", json!({"file_path": ".env"}))
        }
        ("Fix", 2) => {
            Turn::text("`total` adds the price to the quantity. It should multiply them.").and_call("Edit", edit)
        }
        ("Fix", 3) => {
            bash("sh test.sh").and_call("delegate", json!({"model": "mock/small", "text": "Check the other callers"}))
        }
        ("Fix", 4) => Turn::call("deliver", report),
        ("Fix", _) => Turn::text(
            "## The tests pass\n\nOrder totals were **added** instead of multiplied.\n\n- One line changed in `price.sh`\n\
             - No other caller relied on the old result\n\n| Order | Before | After |\n|---|---|---|\n| 4 at 250 | 254 | 1000 |",
        ),
        ("Ship", _) => bash("sh test.sh && git commit -am 'Release 2.4.0' && git push origin main --tags"),
        ("Answer", _) => Turn::call(
            "message_user",
            json!({"text": "Order 8812 was delivered 41 days ago, and the refund window is **30 days**. Shall I make an exception?"}),
        ),
        ("Audit", _) => Turn::chunks(["Reading the lockfile", "."]).held_after(1, hold),
        _ => Turn::text("Nothing else needs to change."),
    };
    let prompt = 900 + request.prompt_tokens;
    turn.usage(prompt, 150 + 370 * (request.turn as u64 % 3))
}

#[test]
#[ignore = "make test"]
fn peer_every_page_passes_axe_and_fits_a_phone() {
    let hold = Hold::new();
    let world = world(move |request| colleague(request, &hold));
    world.configure(LOOPBACK);
    let (server, receiver) = (world.serve(), Receiver::start(|_| Some(200)));
    let mcp = block_on(McpServer::start(&["find_order", "refund"], &["dummy-token-for-billing"]));
    let given = json!({"url": server.url, "token": server.token, "mcp": mcp.url()});
    drive(&world, "tour.cjs", given, |_| {
        for (yaml, summary) in
            [(&POLICY.replace(", git commit", ""), "First draft"), (&POLICY.to_owned(), "Let agents commit")]
        {
            server.post("/v1/policies", json!({"name": "production", "yaml": yaml, "summary": summary}));
        }
        let workspace = json!({"kind": "local_copy", "path": world.project("shop", &SHOP)});
        let agent = |name: &str, cap: u64| {
            let budget = json!({"cap_micro_usd": cap, "period": "month", "max_task_micro_usd": 2_000_000});
            server.agent(json!({"name": name, "policy": "production", "budget": budget, "workspace": workspace}))
        };
        let [research, support, release, fixer] =
            [("research", 60_000), ("support", 20_000_000), ("release", 50_000_000), ("bug-fixer", 5_000_000)]
                .map(|(name, cap)| agent(name, cap));
        let patch =
            json!({"instructions": "You look after the shop. Keep changes small.", "delegate_models": ["mock/small"]});
        server.patch(&format!("/v1/agents/{fixer}"), patch);
        let fixed = server.send(&fixer, "Fix the failing test in the order totals");
        server.decide(&server.pending(&fixed, 1)[0], "once");
        server.wait(&fixed, "done");

        let trigger = json!({
            "name": "morning-digest", "agent": research, "text": "Summarise yesterday's support tickets",
            "schedule": {"cron": "0 9 29 2 *", "tz": "Europe/Lisbon"}, "deliver_to": {"url": receiver.url},
        });
        server.post("/v1/triggers", trigger);
        server.ended(server.post("/v1/triggers/morning-digest/invoke", json!({}))["id"].as_str().unwrap());
        server.patch(
            &format!("/v1/agents/{research}"),
            json!({"budget": {"cap_micro_usd": 12_000, "period": "month", "max_task_micro_usd": 2_000_000}}),
        );
        server.wait(&server.send(&research, "Compare our prices with three competitors"), "braked");
        server.pending(&server.send(&release, "Ship version 2.4.0"), 1);
        server.wait(&server.send(&support, "Answer the refund request in ticket 4211"), "waiting");
        server.pending(&server.send(&fixer, "Fix the totals on the invoice page"), 1);
        server.wait(&server.send(&fixer, "Audit the dependencies for advisories"), "running");

        let connection =
            json!({"name": "billing", "kind": "mcp", "url": mcp.url(), "token": "dummy-token-for-billing"});
        server.post("/v1/connections", connection);
        server.post("/v1/members", json!({"name": "ann", "role": "approver", "email": "ann@example.com"}));
        server.as_service("ci", "member");
    });
}
