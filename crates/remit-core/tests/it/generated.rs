//! Seeded properties over generated lines. `REMIT_SEED` picks other lines, and `REMIT_FUZZ` multiplies their number.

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
    "@ |& @",
    "@ & wait",
    "exec @",
    "builtin eval %",
    "nice -n 1 @",
    "nohup @",
    "timeout -s KILL 5 @",
    "stdbuf -oL @",
    "setsid -w @",
    "env -S %",
    "sh -ec %",
    "bash <<< %",
    "echo % | sh",
    "source <(echo %)",
    "x=%; $x",
    "x=%; eval $x",
    "find sub -exec sh -c % ';'",
    "echo a | xargs -I{} sh -c %",
    "coproc { @; }; wait",
    "function g { @; }; g",
    "a[$(@)]=1",
    "echo ${a[$(@)]}",
    "echo ${y:=a} ${y#$(@)}",
    "echo $[$(@)]",
    "declare x=$(@)",
    "[[ $(@) ]]",
    "case $(@) in esac",
    "case a in $(@)) ;; esac",
    "for i in $(@); do :; done",
    "cat <<< $(@)",
    "echo $\"$(@)\"",
    "echo a > >(@); wait",
];
/// Ways to make the file `m`, and some that do not.
const LEAVES: &[&str] = &[
    "touch m",
    "touch m",
    "echo > m",
    "echo > m",
    r"t\ou'c'h m",
    r"$'\164ouch' m",
    "{touch,m}",
    "${y:-touch} m",
    "echo &>> m",
    "echo >| \"m\"",
    "true <> m",
    "echo >& m",
    "echo a",
    "echo a",
    "echo m",
    "true",
    "true",
];
const NOISE: &[&str] = &[
    "'", "\"", "\\", "\\\n", "\n", " ", "\t", "\r", "#", "$", "`", "(", ")", "{", "}", "[", "]", ";", "&", "|", "<",
    ">", "E", "=", "!", "-", "é", "\\ ", "$(", "${", "''", "<<E", "\nE\n", " #", "2", ",",
];

fn random() -> Rng {
    Rng::with_seed(std::env::var("REMIT_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

fn rounds(usual: usize) -> usize {
    usual * std::env::var("REMIT_FUZZ").map_or(1, |times| times.parse().unwrap())
}

fn pick<'a>(random: &mut Rng, from: &[&'a str]) -> &'a str {
    from[random.usize(..from.len())]
}

fn quoted(line: &str) -> String {
    format!("'{}'", line.replace('\'', r"'\''"))
}

fn generate(random: &mut Rng, depth: u32) -> String {
    if depth == 0 {
        return pick(random, LEAVES).to_owned();
    }
    let fill = |mark, random: &mut Rng| {
        let below = random.u32(..depth);
        match mark {
            '@' => generate(random, below),
            '%' => quoted(&generate(random, below)),
            other => other.to_string(),
        }
    };
    pick(random, FORMS).chars().map(|mark| fill(mark, random)).collect()
}

fn damaged(mut line: String, random: &mut Rng) -> String {
    for _ in 0..random.u32(..4) {
        let at = line.floor_char_boundary(random.usize(..=line.len()));
        if at < line.len() && random.u32(..4) == 0 {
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
    let lines = std::iter::repeat_with(|| damaged(generate(&mut random, 3), &mut random));
    let tempting = lines.filter(|line| line.contains('m')).take(rounds(8_000));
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
        for _ in 0..rounds(3_000) {
            let [a, b] = [(); 2].map(|()| &parts[random.usize(..parts.len())]);
            let frame: Vec<_> = pick(&mut random, &joints).split('@').collect();
            let line = [frame[0], a, frame[1], b, frame[2]].concat();
            let apart = bash(&policy, a).verdict.max(bash(&policy, b).verdict);
            assert!(bash(&policy, &line).verdict >= apart, "{line:?} is looser than {apart}");
        }
    }
}

/// These lines are only judged. Many of them must never run.
#[test]
fn handing_a_line_to_a_shell_never_loosens_its_verdict() {
    let table = lines(include_str!("../data/shell.txt")).map(|line| line[8..].to_owned());
    let corpus = [include_str!("../data/dangerous.txt"), include_str!("../data/ordinary.txt")];
    let corpus: Vec<_> = table.chain(corpus.into_iter().flat_map(lines)).collect();
    let shells = ["bash -c %", "env A=1 sh -c %", "eval %", "timeout 5 bash -ec %", "echo $(bash -c %)"];
    let mut random = random();
    for policy in [POLICY, BUILT_IN[0].1].map(policy) {
        for _ in 0..rounds(1_500) {
            let line = damaged(corpus[random.usize(..corpus.len())].clone(), &mut random);
            // Without the space, a shell would take a line that starts with a dash for options.
            let wrapped = pick(&mut random, &shells).replace('%', &quoted(&format!(" {line}")));
            let [alone, within] = [&line, &wrapped].map(|line| {
                let judgement = bash(&policy, line);
                // The approver is shown these parts of the line.
                let mut spans = judgement.asks.iter().filter_map(|ask| ask.span.clone());
                assert!(spans.all(|span| line.get(span).is_some()), "{line:?}: {judgement:?}");
                judgement
            });
            // A line with no command in it gets the default, and does nothing.
            let is_idle = alone.asks.iter().any(|ask| ask.span.is_none());
            assert!(within.verdict >= alone.verdict || is_idle, "{wrapped:?}: {within:?}, but alone {alone:?}");
        }
    }
}
