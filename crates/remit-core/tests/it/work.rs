//! The limit on the work of judging.

use remit_core::{
    policy::{BUILT_IN, Facts, Policy},
    verdict::{
        Judgement,
        Verdict::{Allow, Deny},
    },
};
use serde_json::{Value, json};

use crate::{bash, lines, policy};

fn is_excess(judgement: &Judgement) -> bool {
    judgement.verdict == Deny && judgement.explanation.contains("too large to judge")
}

fn rules(count: usize, rule: impl Fn(usize) -> String) -> String {
    format!("default: allow\nrules:\n{}", (0..count).map(|n| format!("- {{ {} }}\n", rule(n))).collect::<String>())
}

fn when(source: &str, input: &Value) -> Judgement {
    let policy = policy(&format!("rules: {{ tools: x, when: '{source}', verdict: allow }}"));
    policy.judge("x", input, &Facts::default())
}

#[test]
fn built_in_policies_judge_the_largest_lines() {
    let largest = [
        format!("git {}", "a=bcdefghijk ".repeat(9_999)),
        format!("cd a; cd b; cd c; rm {}", "abcdefghijkl ".repeat(9_990)),
        format!("{} a b c d;", "p".repeat(55)).repeat(2_000),
        "git a bcdefghijklmnopqrstuvwxyz c d;".repeat(2_000),
        "./a b c d e;".repeat(2_000),
        "cp a b > c;".repeat(1_000),
        "a".repeat(128 << 10),
    ];
    for (name, yaml) in BUILT_IN {
        let policy = policy(yaml);
        for line in &largest {
            let judgement = bash(&policy, line);
            assert!(judgement.rule.is_some(), "{name}, {}: {}", &line[..20], judgement.explanation);
        }
    }
}

#[test]
fn a_thousand_rules_judge_ordinary_lines() {
    let policy = policy(&rules(1_000, |n| match n % 4 {
        0 => format!("tools: Bash, commands: ['git task{n} --force', 'tool{n}* run'], verdict: deny"),
        1 => format!("tools: [Bash, Read, Write], paths: [/srv/secret{n}], verdict: deny"),
        2 => format!("tools: Bash, when: 'input.command.contains(\"word{n}\")', verdict: deny"),
        _ => format!("tools: Bash, commands: ['make|npm target{n}'], verdict: allow"),
    }));
    for line in lines(include_str!("../data/whole-jobs.txt")) {
        assert!(!is_excess(&bash(&policy, &line)), "{line}");
    }
}

#[test]
fn a_call_that_is_too_much_work_is_denied() {
    let wide = policy(&rules(1_000, |n| format!("tools: Bash, commands: git push{n}, verdict: deny")));
    assert!(is_excess(&bash(&wide, &format!("git {}", "a ".repeat(9_000)))));

    let patch = json!({"patch": "*** Add File: a\n".repeat(20_000)});
    assert!(is_excess(&wide.judge("Patch", &patch, &Facts::default())));

    let input = json!({"xs": vec![0; 9_000], "s": "a".repeat(1 << 20), "most": 1});
    assert!(is_excess(&when("input.xs.all(x, input.s + input.s != \"\") || true", &input)));
    assert!(is_excess(&when("input.xs.all(x, !\"\".matches(\"a{999}\"))", &input)));
    for ordinary in [
        "input.xs.all(x, x < input.most)",
        "size(input.xs.filter(x, x < input.most)) > 0",
        "size(input.xs.map(x, x + 1)) > 0",
        "[\"b\", \"a\"].exists(start, input.s.startsWith(start))",
    ] {
        assert_eq!(when(ordinary, &input).verdict, Allow, "{ordinary}");
    }
}

#[test]
fn examples_share_a_limit() {
    let wide = rules(1_000, |n| format!("tools: Bash, commands: git push{n}, verdict: deny"));
    let example = format!("- {{ tool: Bash, input: {{ command: git {} }}, verdict: allow }}\n", "a ".repeat(2_000));
    assert!(Policy::parse(&format!("{wide}examples:\n{example}")).is_ok());
    let error = Policy::parse(&format!("{wide}examples:\n{}", example.repeat(8))).unwrap_err();
    assert!(error.message.contains("too much work"), "{error}");
}
