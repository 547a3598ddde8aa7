use remit_core::{policy::Facts, verdict::Verdict};
use serde_json::json;

use crate::{bash, check, policy};

pub const POLICY: &str = include_str!("../data/shell-policy.yaml");

/// Only the strict rules stand between a call and `allow`.
const PERMISSIVE: &str = "
default: allow
autonomous: allow
rules:
  - { tools: [Write, Read], paths: .env, verdict: deny }
  - { tools: Bash, commands: [rm -rf, git push --force|-f], verdict: deny }
  - { tools: Bash, commands: [git push, cargo publish], verdict: approve }
";

#[test]
fn lines_get_their_verdicts() {
    check(&policy(POLICY), include_str!("../data/shell.txt"));
}

#[test]
fn strict_rules_match_generously() {
    let table = r#"
        approve git -C . push
        approve git -c a=b --no-pager --git-dir=x push origin
        approve /usr/bin/git push
        approve git > /dev/null push
        approve (git 2>&1 push)
        approve cargo +nightly publish
        approve git $sub
        approve git "$option" push
        approve git pu{sh,ll}
        approve echo push | xargs git
        approve git push origin "$branch"
        deny    git push origin main --force
        deny    git push --forc
        deny    git push -uf origin
        deny    rm -fr x
        deny    rm -r x -f
        allow   rm -r x
        allow   git commit -m push
        allow   git log $range
        allow   git "log$x"
        allow   git --git-dir=x log push
        allow   git pushy
    "#;
    check(&policy(PERMISSIVE), table);
}

#[test]
fn what_cannot_be_known_asks_where_a_strict_rule_might_match() {
    let table = r#"
        deny    cat < .env
        deny    ln -s x y && echo > .env
        approve cat < $f
        approve ln -s .env x && echo > x
        approve sh -c 'ln .env x'; echo > x
        approve mv link x && echo > x
        approve cp -a links dir && echo > dir/x
        approve mv -t dir link && echo > dir/link
        allow   jq . a > new && mv new a
        allow   cp a b && echo >> b
        approve cat script | sh
        approve source <(cat script)
        approve eval "$x"
        approve bash -c "ls $x"
        approve f() { cd sub; }; f; echo > x
        approve CDPATH=/etc cd sub && echo > x
        approve source env.sh && echo > x
        approve echo > /proc/self/cwd/x
        approve env -C sub sh -c 'echo > x'
        allow   bash script.sh
        allow   command -v git
    "#;
    check(&policy(PERMISSIVE), table);
    check(&policy("default: allow"), "allow $CMD > $f\nallow echo 'unclosed");
    check(&policy("{ default: deny, rules: [{ tools: Bash, commands: ls, verdict: allow }] }"), "deny $CMD");
}

#[test]
fn autonomy_does_not_lift_what_cannot_be_read() {
    let (policy, facts) = (policy(PERMISSIVE), Facts { autonomous: true, ..Facts::default() });
    let verdicts = |line| {
        let judgement = policy.judge("Bash", &json!({ "command": line }), &facts);
        (judgement.original, judgement.verdict)
    };
    assert_eq!(verdicts("cargo publish"), (Verdict::Approve, Verdict::Allow));
    for line in ["$CMD", "cargo publish; $CMD", "echo > $f", "git $sub"] {
        assert_eq!(verdicts(line), (Verdict::Approve, Verdict::Deny), "{line}");
    }
}

#[test]
fn allowing_rules_match_exactly() {
    let policy = policy(
        "rules:
          - { tools: Bash, commands: [cd, export, ls, git -C * status|diff, python3*, ./gradlew], verdict: allow }
          - { tools: Bash, commands: rm, paths: build/, verdict: allow }",
    );
    let table = r#"
        allow   git -C sub diff --stat
        approve git -c a=b status
        approve git -C $dir status
        allow   python3.12 a.py
        allow   ./gradlew test
        allow   cd sub && ../gradlew
        approve cd sub && ./gradlew
        approve gradlew
        allow   export A="$x"; ls
        approve export PATH=.; ls
        approve export "$x"; ls
        allow   rm -rf build/a build/*.o
        approve rm build/a src
        approve rm build/../src
        approve rm build/$x
        approve rm build/{a,../src}
        approve cd "$x" && rm build/a
    "#;
    check(&policy, table);
}

#[test]
fn each_part_that_asks_is_named_with_its_place() {
    let line = "ls && git push origin && echo a > /etc/motd";
    let judgement = bash(&policy(POLICY), line);
    let asks = judgement.asks.iter().map(|ask| (ask.rule.as_str(), &*ask.subject, &line[ask.span.clone().unwrap()]));
    assert_eq!(
        asks.collect::<Vec<_>>(),
        [("rules[3]", "git push origin", "git push origin"), ("default", "Write /etc/motd", "> /etc/motd")]
    );
    assert_eq!(judgement.paths, ["/etc/motd"]);
    assert!(!judgement.reason.as_str().contains("push"));
}

#[test]
fn a_remembered_subject_covers_no_other_deed() {
    let policy = policy(POLICY);
    let subject = |line| bash(&policy, line).asks.pop().unwrap().subject;
    assert_eq!(subject("ls; git push"), subject("git push && ls"));
    for (one, other) in [
        ("x=a; rm $x", "x=b; rm $x"),
        ("cd a && ./run", "cd b && ./run"),
        ("python3 <<E\na\nE", "python3 <<E\nb\nE"),
        ("echo a | python3", "echo b | python3"),
        ("echo a | (python3)", "echo b | (python3)"),
        ("{ python3; } <<< a", "{ python3; } <<< b"),
        ("f=a; ls > $f", "f=b; ls > $f"),
    ] {
        assert_ne!(subject(one), subject(other), "{one}");
    }
}

#[test]
fn too_many_directories_or_links_make_a_path_unknown() {
    let moves = |count| (0..count).map(|n| format!("mv a b{n}; ")).collect::<String>();
    let name = "d".repeat(512 - "/workspace".len());
    // Each `cd` may fail, which doubles the places that the shell may be in.
    let table = [
        "allow cd a; cd b; cd c; echo > x".to_owned(),
        "approve cd a; cd b; cd c; cd /workspace/d; echo > x".to_owned(),
        format!("allow cd {name} && echo > x"),
        format!("approve cd {name}d && echo > x"),
        format!("allow {}echo > x", moves(64)),
        format!("approve {}echo > x", moves(65)),
    ];
    check(&policy(PERMISSIVE), &table.join("\n"));
}

#[test]
fn lines_past_a_limit_are_denied() {
    let policy = policy("default: allow");
    for (line, why) in [
        ("a".repeat(128 * 1024 + 1), "128 KiB"),
        ("ls;".repeat(2_001), "2,000 parts"),
        (format!("{}ls{}", "$(".repeat(5_000), ")".repeat(5_000)), "nested"),
        (format!("echo {}", "${a:-".repeat(20_000)), "nested"),
        (format!("{}ls", "env ".repeat(100)), "nested"),
        (format!("{}ls", "eval ".repeat(100)), "nested"),
        ("a ".repeat(10_001), "10,000 words"),
        ("a=(".repeat(40_000), "too long to parse"),
        (format!("({}", "<<a\n".repeat(30_000)), "too long to parse"),
        ("ls\0".to_owned(), "NUL"),
        (format!("ls > {}", "a".repeat(5_000)), "4,096"),
    ] {
        let judgement = bash(&policy, &line);
        assert!(judgement.verdict == Verdict::Deny && judgement.explanation.contains(why), "{why}: {judgement:?}");
    }
    for line in [
        format!("({}ls)", "ls && ".repeat(1_500)),
        format!("{}ls{}", "( ".repeat(10_000), " )".repeat(10_000)),
        format!("(cat > a <<'E'\n{}E\n)", format!("{}\n", "some (text) ".repeat(10)).repeat(1_000)),
        format!("cat > a <<'E'\n{}E", "some (text)\n".repeat(10_000)),
    ] {
        assert_eq!(bash(&policy, &line).verdict, Verdict::Allow);
    }
}
