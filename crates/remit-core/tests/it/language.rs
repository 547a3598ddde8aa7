use std::{collections::BTreeMap, time::Duration};

use remit_core::{
    Code, Micros,
    policy::{Autonomy, Facts, OnExpiry, Policy},
    verdict::Verdict::{self, Allow, Approve, Deny},
    yaml,
};
use serde_json::{Value, json};

use crate::{check, policy};

fn verdict(policy: &Policy, tool: &str, input: Value) -> Verdict {
    policy.judge(tool, &input, &Facts::default()).verdict
}

const FILES: &str = "
rules:
  - { tools: [Read, Write], paths: [.env, secrets/, ~/.ssh], verdict: deny, reason: secrets }
  - { tools: [Read, Write, Grep], paths: /workspace/**, verdict: allow }
  - { tools: Edit, paths: '*.md', verdict: allow }
  - { tools: deliver, verdict: allow }
";

#[test]
fn the_manual_s_policies_compile() {
    let blocks: Vec<_> = include_str!("../../../../docs/policies.md").split("```yaml\n").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        policy(block.split("```").next().unwrap());
    }
}

#[test]
fn settings_are_read_however_the_file_was_saved() {
    let clean = "default: deny\nbudget: { max_task_micro_usd: 5 }\napprovals: { expires_after: 7d, on_expiry: stop }\n\
        autonomous: refuse\nrules:\n  - tools: Bash\n    commands: true\n    verdict: allow\n";
    let shouted = clean.replace("deny", "DENY").replace("Bash", "bash").replace("stop", "Stop").replace("7d", "168H");
    for text in [clean.to_owned(), format!("\u{feff}---\r\n{}\r\n", clean.replace('\n', "\r\n")), shouted] {
        let policy = policy(&text);
        assert_eq!(policy.budget.max_task_micro_usd, Some(Micros(5)));
        assert_eq!(policy.approvals.expires_after, Duration::from_secs(7 * 86_400));
        assert_eq!((policy.approvals.on_expiry, policy.autonomous), (OnExpiry::Stop, Autonomy::Refuse));
        check(&policy, "allow true\ndeny false");
    }
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    let rule = |fields: &str| format!("rules:\n  - verdict: allow\n    {}", fields.replace("; ", "\n    "));
    let when = |source: &str| rule(&format!("tools: x; when: '{source}'"));
    let cases = [
        ("default: allow\nrulez: []".to_owned(), (2, 1), "rulez"),
        ("default:\u{a0}allow".to_owned(), (1, 1), "no-break space"),
        ("default: permit".to_owned(), (1, 10), "allow, approve, deny"),
        ("default: allow\ndefault: deny".to_owned(), (2, 1), "duplicate"),
        ("approvals: { on_expiry: allow }".to_owned(), (1, 25), "deny, stop"),
        ("approvals: { expires_after: 24 }".to_owned(), (1, 29), "unit"),
        ("budget: { max_tokens: 0 }".to_owned(), (1, 9), "max_tokens"),
        ("network: { allow: [a.com, 'https://b.com'] }".to_owned(), (1, 27), "must be a host"),
        ("examples:\n  - { tool: x, verdict: allow }".to_owned(), (2, 5), "expects allow, but gets approve"),
        (rule("tools: Bash; command: ls"), (4, 5), "command"),
        (rule("tools: Bash; commands: [ls, a && b]"), (4, 20), "one command"),
        (rule("tools: Bash; commands: []"), (4, 15), "empty"),
        (rule("tools: Bash; commands: "), (4, 5), "a value or a list"),
        (rule("tools: Read, Write"), (3, 12), "one tool"),
        (rule("tools: Read; commands: ls"), (2, 5), "only Bash"),
        (rule("tools: web_search; paths: a"), (2, 5), "no `paths`"),
        (rule("tools: Bash; paths: a"), (2, 5), "also name"),
        (rule("tools: Read; paths: 'a[b'"), (4, 12), "unclosed"),
        (rule("tools: Read; paths: ../a"), (4, 12), "cannot match"),
        (when("input.a <"), (4, 11), "not valid CEL"),
        (when("amount < 1"), (4, 11), "`amount`"),
        (when("tool.startswith(\"a\")"), (4, 11), "`startswith`"),
        (when(&format!("{}true{}", "(".repeat(100), ")".repeat(100))), (4, 11), "not valid CEL"),
        (when(&format!("{}1 > 0", "1+".repeat(500))), (4, 11), "limit"),
        (when(&format!("input{}", ".a".repeat(40))), (4, 11), "limit"),
        (when(&format!("[tool]{} == []", ".map(a, a + a)".repeat(14))), (4, 11), "too large"),
        (when("input.xs.map(x, input.s + input.s) == []"), (4, 11), "too large"),
        (when("input.xs.all(x, x.ys.map(y, true, x) == [])"), (4, 11), "too large"),
        (when(&format!("input.xs.map(x, \"{}\").map(x, x + x) == []", "a".repeat(600))), (4, 11), "too large"),
        (when("input.xs.all(int, input.ys.map(y, int) == [])"), (4, 11), "name of a type"),
    ];
    let wrong = cases.iter().filter_map(|(text, (line, column), why)| {
        let error = Policy::parse(text).expect_err(text);
        let placed = error.details["line"] == *line && error.details["column"] == *column;
        let said = error.message.starts_with(&format!("line {line}, column {column}: ")) && error.message.contains(why);
        (!placed || !said).then_some((text, error.message))
    });
    assert_eq!(wrong.collect::<Vec<_>>(), []);
}

#[test]
fn a_file_with_no_policy_in_it_is_refused() {
    for text in ["", "# nothing\n", "default: allow\n---\ndefault: deny\n"] {
        assert_eq!(Policy::parse(text).expect_err(text).code, Code::InvalidInput);
    }
}

#[test]
fn yaml_is_strict_and_has_limits() {
    assert_eq!(yaml::from_yaml::<Value>("\u{feff}a: 1\r\nb: no\r\n").unwrap(), json!({"a": 1, "b": "no"}));
    assert_eq!(yaml::from_yaml::<BTreeMap<String, u8>>("a: 1\nb: x").unwrap_err().details["line"], 2);
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    for text in [format!("a0: &a0 x\n{doubling}"), format!("{}{}", "[".repeat(33), "]".repeat(33)), " ".repeat(2 << 20)]
    {
        assert!(yaml::from_yaml::<Value>(&text).is_err());
    }
}

#[test]
fn paths_are_normalised_and_strict_patterns_reach_further() {
    let policy = policy(FILES);
    for (tool, path, expected) in [
        ("Read", "src//./a.rs", Allow),
        ("Read", "/workspace/../etc/passwd", Approve),
        ("Read", "/workspace2/a", Approve),
        ("Read", "a/b/../.env/", Deny),
        ("Read", "a/secrets/b/c", Deny),
        ("Read", "/home/someone/.ssh/id", Deny),
        ("Read", "~/.ssh/id", Deny),
        ("Read", "~/a", Approve),
        ("Read", "line\nbreak/.env", Deny),
        ("Edit", "a.md", Allow),
        ("Edit", "docs/a.md", Approve),
    ] {
        assert_eq!(verdict(&policy, tool, json!({ "file_path": path })), expected, "{path}");
    }
    assert_eq!(verdict(&policy, "Grep", json!({ "pattern": "a" })), Allow);
    assert_eq!(verdict(&policy, "Grep", json!({ "pattern": "a", "path": ".." })), Approve);
    assert_eq!(verdict(&policy, "Read", json!({})), Deny);
    assert_eq!(verdict(&policy, "deliver", json!({ "text": "a" })), Allow);
    assert_eq!(verdict(&policy, "deliver", json!({ "path": ".env" })), Deny);
    assert_eq!(
        ["a.rs", ".env", "/etc/passwd"].map(|path| policy.may_read(path, &BTreeMap::new())),
        [true, false, false]
    );
}

#[test]
fn a_link_does_not_get_round_a_rule() {
    let policy = policy(&format!("{FILES}  - {{ tools: Bash, verdict: allow }}"));
    for (tool, input, link, real, expected) in [
        ("Write", json!({ "file_path": "x" }), "/workspace/x", "/workspace/.env", Deny),
        ("Read", json!({ "file_path": "x" }), "/workspace/x", "/etc/passwd", Approve),
        ("Bash", json!({ "command": "echo > x" }), "/workspace/x", "/workspace/.env", Deny),
        ("Bash", json!({ "command": "echo > x/../a" }), "/workspace/x", "/workspace/secrets/sub", Deny),
    ] {
        let first = policy.judge(tool, &input, &Facts::default());
        assert!(first.verdict == Allow && first.paths.contains(&link.to_owned()), "{first:?}");
        let links = [(link.to_owned(), real.to_owned())];
        assert_eq!(policy.judge(tool, &input, &Facts { links: &links, ..Facts::default() }).verdict, expected);
    }
}

#[test]
fn conditions_see_input_tool_and_metadata_and_deny_on_failure() {
    let policy = policy(
        "rules:
          - { tools: 'mcp__billing__*', when: 'tool.endsWith(\"refund\") && input.amount + 0 * 1 <= 100', verdict: allow }
          - { tools: price, when: 'input.amount <= 100', verdict: allow }
          - { tools: team, when: 'has(metadata.team) && metadata.team.matches(\"^ops\")', verdict: allow }
          - { tools: loop, when: 'input.a.all(x, input.a.all(y, x == y)) && size(input.a) > int(\"0\")', verdict: allow }
          - { tools: vague, when: input.a, verdict: allow }",
    );
    let refund = |amount| verdict(&policy, "mcp__billing__refund", json!({ "amount": amount }));
    assert_eq!([json!(100), json!(101), json!("5"), json!(null)].map(refund), [Allow, Approve, Deny, Deny]);
    assert_eq!([99.5, 100.5].map(|amount| verdict(&policy, "price", json!({ "amount": amount }))), [Allow, Approve]);
    assert_eq!(verdict(&policy, "mcp__billing__charge", json!({})), Approve);
    assert_eq!([10, 200].map(|n| verdict(&policy, "loop", json!({ "a": vec![0; n] }))), [Allow, Deny]);
    assert_eq!(verdict(&policy, "vague", json!({ "a": 1 })), Deny);

    let metadata = BTreeMap::from([("team".to_owned(), json!("ops"))]);
    assert_eq!(
        policy.judge("team", &json!({}), &Facts { metadata: Some(&metadata), ..Facts::default() }).verdict,
        Allow
    );
    assert_eq!(verdict(&policy, "team", json!({})), Approve);

    let failed = policy.judge("price", &json!({}), &Facts::default());
    assert!(failed.explanation.contains("amount") && !failed.reason.as_str().contains("amount"), "{failed:?}");
}

#[test]
fn a_deep_condition_can_be_evaluated() {
    let policy = policy(&format!("rules: {{ tools: x, when: '{}1 == 30', verdict: allow }}", "1+".repeat(29)));
    assert_eq!(verdict(&policy, "x", json!({})), Allow);
}

#[test]
fn a_condition_allows_one_command_at_a_time() {
    let policy = policy(
        r#"rules:
          - { tools: Bash, when: 'input.command.contains("| tee")', verdict: deny }
          - { tools: Bash, when: 'input.command.startsWith("ls")', verdict: allow }"#,
    );
    check(&policy, "allow ls -l\napprove ls && rm x\napprove PATH=. ls\napprove ls$x\ndeny ls | tee x");
}

#[test]
fn hosts_match_by_name_and_port() {
    let listed =
        policy("network: { allow: [API.example.com, '*.cdn.net', 'db.local:5432', '[::1]:80'], otherwise: approve }");
    for (host, port, expected) in [
        ("api.EXAMPLE.com.", 443, Allow),
        ("api.example.com", 22, Approve),
        ("x.api.example.com", 443, Approve),
        ("a.b.cdn.net", 80, Allow),
        ("cdn.net", 80, Approve),
        ("notcdn.net", 80, Approve),
        ("db.local", 5432, Allow),
        ("db.local", 443, Approve),
        ("0:0::1", 80, Allow),
    ] {
        assert_eq!(listed.host(host, port), expected, "{host}:{port}");
    }
    assert_eq!(policy("default: allow").host("example.com", 443), Deny);
}
