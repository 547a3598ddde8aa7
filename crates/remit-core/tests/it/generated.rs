//! Seeded properties over generated lines. `REMIT_SEED` picks other lines.

use std::{
    fs,
    process::{Command, Stdio},
};

use fastrand::Rng;
use remit_core::{policy::BUILT_IN, verdict::Verdict};

use crate::{bash, lines, policy, shell::POLICY};

/// `@` stands for a command, and `%` for one in single quotes. No path here leaves the working directory.
const FORMS: &[&str] = &[
    "@; @",
    "@ && @",
    "@ || @",
    "@ | @",
    "@\n@",
    "(@)",
    "{ @; }",
    "! @",
    "time @",
    "echo $(@)",
    "echo \"$(@)\"",
    "echo `@`",
    "cat <(@)",
    "x=$(@)",
    "x=(a $(@))",
    "echo ${y:-$(@)}",
    "echo \"${y:-%}\"",
    "echo $((1 + $(@)))",
    "if @; then @; else @; fi",
    "for i in a %; do @; done",
    "case a in b) @ ;; a) @ ;; esac",
    "[[ a == % ]] || @",
    "[ a ] && @",
    "((1)) && @",
    "f() { @; }; f",
    "bash -c %",
    "eval %",
    "trap % EXIT",
    "env A=1 @",
    "command @",
    "echo a | xargs @",
    "echo %",
    "echo \"@\"",
    "echo $'@'",
    "echo a # @\n",
    "cat <<E\n@\nE\n",
    "cat <<'E'\n$(@)\nE\n",
    "cat <<E\n$(@)\nE\n",
    "cat <<-E && @\n\ta\n\tE\n",
    "echo \"$(cat <<'E'\n@\nE\n)\"",
    "cat <<< %",
    "cd sub && @",
];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "\\\n", "\n", " ", "\t", "\r", "#", "$", "`", "(", ")", "{", "}", "[", "]", ";", "&", "|", "<",
    ">", "E", "=", "!", "-", "é", "\\ ", "$(", "${", "''", "<<E", "\nE\n", " #", "2", ",",
];

fn random() -> Rng {
    Rng::with_seed(std::env::var("REMIT_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn pick<'a>(random: &mut Rng, from: &[&'a str]) -> &'a str {
    from[random.usize(..from.len())]
}

fn generate(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return pick(random, &["touch m", "echo > m", "echo a", "true"]).to_owned();
    }
    let fill = |mark, random: &mut Rng| {
        let below = random.u32(..depth);
        match mark {
            '@' => generate(random, below),
            '%' => format!("'{}'", generate(random, below).replace('\'', r"'\''")),
            other => other.to_string(),
        }
    };
    pick(random, FORMS).chars().map(|mark| fill(mark, random)).collect()
}

fn damaged(random: &mut Rng) -> String {
    let mut line = generate(random, 3);
    for _ in 0..random.u32(..4) {
        let at = line.floor_char_boundary(random.usize(..line.len()));
        if random.u32(..4) == 0 {
            line.remove(at);
        } else {
            line.insert_str(at, pick(random, NOISE));
        }
    }
    line
}

#[test]
fn bash_does_nothing_denied_in_a_line_that_is_allowed() {
    let policy = policy(
        "{ default: allow, rules: [{ tools: Bash, commands: touch, verdict: deny }, { tools: Write, paths: m, verdict: deny }] }",
    );
    let makes_the_file = |line: &str| {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("sub")).unwrap();
        let mut shell = Command::new("timeout");
        shell.args(["10", "bash", "-c", line]).current_dir(&dir).stdin(Stdio::null()).env_clear();
        shell.env("PATH", "/usr/bin:/bin").env("HOME", dir.path()).env("FUNCNEST", "3").output().unwrap();
        dir.path().join("m").exists() || dir.path().join("sub/m").exists()
    };
    assert!(makes_the_file("touch m"));
    let mut random = random();
    let tempting = std::iter::repeat_with(|| damaged(&mut random)).filter(|line| line.contains('m')).take(8_000);
    let allowed: Vec<_> = tempting.filter(|line| bash(&policy, line).verdict == Verdict::Allow).collect();
    assert!(allowed.len() > 500, "only {} lines were allowed", allowed.len());
    let missed: Vec<_> = allowed.iter().filter(|line| makes_the_file(line)).collect();
    assert!(missed.is_empty(), "{missed:#?}");
}

#[test]
fn joining_commands_never_loosens_a_verdict() {
    let table = lines(include_str!("../data/shell.txt")).map(|line| line[8..].to_owned());
    // A comment, a here-document or broken syntax takes in what follows, and `cd` changes what it means.
    let stands_alone = |line: &String| {
        !["#", "<<", "cd", "unclosed", "ls )"].iter().any(|part| line.contains(part)) && !line.ends_with('&')
    };
    let parts: Vec<_> = table.chain(lines(include_str!("../data/dangerous.txt"))).filter(stands_alone).collect();
    let joints =
        ["@; @", "@ && @", "@ || @", "@ | @", "@ & @", "@\n@", "( @ ); { @; }", "if @; then @; fi", "@; echo $( @ )"];
    let mut random = random();
    for policy in [POLICY, BUILT_IN[0].1].map(policy) {
        for _ in 0..3_000 {
            let [a, b] = [(); 2].map(|()| &parts[random.usize(..parts.len())]);
            let frame: Vec<_> = pick(&mut random, &joints).split('@').collect();
            let line = [frame[0], a, frame[1], b, frame[2]].concat();
            let apart = bash(&policy, a).verdict.max(bash(&policy, b).verdict);
            assert!(bash(&policy, &line).verdict >= apart, "{line:?} is looser than {apart}");
        }
    }
}
