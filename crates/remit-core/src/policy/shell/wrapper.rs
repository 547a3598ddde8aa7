//! Programs that run another command, and where in their arguments it stands.

use super::{
    Shape, Word,
    names::{assigned, changes_what_runs, is_reserved},
};

/// What a command runs in turn.
pub(super) enum Inner {
    Command {
        words: Vec<Word>,
        altered: bool,
        elsewhere: bool,
    },
    Script {
        text: Word,
        same_shell: bool,
    },
    /// A script from standard input.
    Input,
    Unreadable,
}

/// A wrapper's options, and how many operands come before the command.
///
/// After an option, `=` marks a value, `?` a value that must be attached, `@` a directory to run in, `$` a script,
/// and `!` that nothing is run. An option that is not listed makes the command unreadable.
fn syntax(program: &str, subcommand: &str) -> Option<(&'static str, usize)> {
    Some(match (program, subcommand) {
        ("builtin" | "nohup" | "unbuffer", _) => ("", 0),
        ("busybox", _) => ("--list!", 0),
        ("command", _) => ("-p -v! -V!", 0),
        ("exec", _) => ("-c -l -a=", 0),
        ("time", _) => ("-p -v -a -q -f= -o= --portability --verbose --format= --output=", 0),
        ("env", _) => ("- -i -0 -v -u= -C@ -S$ --ignore-environment --null --unset= --chdir@ --split-string$", 0),
        ("nice", _) => ("-n= --adjustment= -0 -1 -2 -3 -4 -5 -6 -7 -8 -9", 0),
        ("ionice", _) => ("-t -c= -n= --class= --classdata=", 0),
        ("setsid", _) => ("-c -f -w --ctty --fork --wait", 0),
        ("stdbuf", _) => ("-i= -o= -e= --input= --output= --error=", 0),
        ("timeout", _) => ("-v -k= -s= --verbose --foreground --preserve-status --kill-after= --signal=", 1),
        ("taskset", _) => ("-a -c --cpu-list", 1),
        ("chrt", _) => ("-b -f -i -o -r", 1),
        ("chroot", _) => ("--userspec= --groups=", 1),
        ("flock", _) => ("-s -x -e -n -u -o -F -w= -E= -c$ --shared --exclusive --nonblock --timeout= --command$", 1),
        ("sudo" | "doas", _) => {
            ("-A -b -E -H -k -n -P -S -s -i -u= -g= -p= -D@ -l! --preserve-env? --user= --group= --chdir@", 0)
        }
        ("su" | "runuser", _) => ("- -l -m -p -s= -g= -u= -c$ --login --shell= --command$", 1),
        ("script", _) => ("-q -e -a -f -c$ --quiet --return --command$", 1),
        ("strace" | "ltrace", _) => ("-f -c -t -T -q -y -v -r -e= -o= -s= -p=", 0),
        ("xvfb-run", _) => ("-a -n= -s= --auto-servernum --server-args=", 0),
        ("watch", _) => ("-t -b -e -g -c -x -d? -n= --interval=", 0),
        ("xargs", _) => (
            "-0 -r -t -x -o -p -i? -l? -e? -I= -n= -L= -P= -d= -a= -s= -E= --null --no-run-if-empty --verbose \
             --replace? --max-args= --max-procs= --delimiter= --arg-file=",
            0,
        ),
        ("npx" | "bunx", _) | ("npm" | "pnpm" | "yarn", "exec") => {
            ("-y -q -p= -w= -c$ --yes --no --no-install --quiet --package= --workspace= --call$", 0)
        }
        ("uv", "run") => (
            "-q -m -p= --quiet --frozen --locked --offline --no-sync --no-project --all-extras --dev --with= --extra= \
             --group= --python= --package= --project= --directory@",
            0,
        ),
        ("poetry" | "pipenv" | "pdm" | "hatch", "run") | ("bundle", "exec") => ("", 0),
        _ => return None,
    })
}

pub(super) fn inner(words: &[Word]) -> Vec<Inner> {
    let (program, arguments) = (words[0].base_name(), &words[1..]);
    match program {
        "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" => shell(arguments).into_iter().collect(),
        "eval" => vec![Inner::Script { text: joined(past_dashes(arguments)), same_shell: true }],
        "trap" => match past_dashes(arguments) {
            [text, _, ..] if !text.text.starts_with('-') => {
                vec![Inner::Script { text: text.clone(), same_shell: true }]
            }
            [text] if text.shape > Shape::One => vec![Inner::Unreadable],
            _ => Vec::new(),
        },
        "alias" => arguments.iter().filter_map(alias).collect(),
        "source" | "." if past_dashes(arguments).first().is_some_and(is_stream) => vec![Inner::Input],
        "mapfile" | "readarray" | "compgen" if arguments.iter().any(|word| word.text.starts_with("-C")) => {
            vec![Inner::Unreadable]
        }
        "find" => find(arguments),
        _ => {
            if let Some((options, operands)) = syntax(program, "") {
                return wrapped(program, arguments, options, operands);
            }
            let syntax = arguments.first().and_then(|subcommand| syntax(program, &subcommand.text));
            syntax.map_or_else(Vec::new, |(options, operands)| wrapped(program, &arguments[1..], options, operands))
        }
    }
}

fn wrapped(program: &str, mut rest: &[Word], options: &str, mut operands: usize) -> Vec<Inner> {
    let (mut found, mut marker, mut options_ended) = (Vec::new(), None, false);
    let (mut altered, mut elsewhere, mut unreadable) = (false, matches!(program, "chroot" | "sudo" | "su"), false);
    while let [word, tail @ ..] = rest {
        let before = std::mem::replace(&mut rest, tail);
        if word.literal() == Some("--") && !options_ended {
            options_ended = true;
        } else if word.text.starts_with('-') && !options_ended {
            let (name, kind, attached) = option(&word.text, options);
            let value = match (kind, attached, rest) {
                (Some('=' | '@' | '$'), "", [next, tail @ ..]) => {
                    rest = tail;
                    next.clone()
                }
                _ => Word::known(attached),
            };
            unreadable |= kind.is_none() || value.shape > Shape::One || (word.literal().is_none() && kind != Some('='));
            unreadable |= word.shape > Shape::One;
            match kind {
                Some('!') => return if unreadable { vec![Inner::Unreadable] } else { found },
                Some('@') => elsewhere = true,
                Some('$') => {
                    // `env -S` splits by rules of its own.
                    unreadable |= program == "env";
                    found.push(Inner::Script { text: value, same_shell: false });
                }
                _ if program == "xargs" && matches!(name, "I" | "i" | "replace") => {
                    unreadable |= value.literal().is_none() || word.literal().is_none();
                    marker = Some(if value.text.is_empty() { "{}".to_owned() } else { value.text });
                }
                _ => {}
            }
        } else if operands > 0 {
            operands -= 1;
            unreadable |= word.shape > Shape::One;
        } else if let Some(name) = variable(program, word) {
            altered |= changes_what_runs(name);
            unreadable |= word.shape > Shape::One;
        } else if program == "time" && is_reserved(&word.text) {
            unreadable = true;
        } else {
            rest = before;
            break;
        }
    }
    let mut words = rest.to_vec();
    if program == "xargs" && !words.is_empty() {
        match &marker {
            Some(marker) => words.iter_mut().for_each(|word| word.replace_marker(marker)),
            None => words.push(Word::unknown()),
        }
    }
    if program == "watch" {
        found.push(Inner::Script { text: joined(&words), same_shell: false });
    } else if !words.is_empty() {
        found.push(Inner::Command { words, altered, elsewhere });
    }
    found.extend(unreadable.then_some(Inner::Unreadable));
    found
}

/// The variable that an argument sets for the wrapped command.
fn variable<'a>(program: &str, word: &'a Word) -> Option<&'a str> {
    match program {
        "env" | "sudo" => word.start().split_once('=').map(|(name, _)| name),
        "time" => assigned(word.start()),
        _ => None,
    }
}

/// An option's name, its mark (a blank for a flag, none if unknown) and the value attached to it.
fn option<'a>(text: &'a str, options: &str) -> (&'a str, Option<char>, &'a str) {
    let mark = |dashes: &str, name: &str| {
        options.split(' ').find_map(|known| match known.strip_prefix(dashes)?.strip_prefix(name)? {
            "" => Some(' '),
            mark @ ("=" | "?" | "@" | "$" | "!") => mark.chars().next(),
            _ => None,
        })
    };
    if let Some(long) = text.strip_prefix("--") {
        let (name, value) = long.split_once('=').unwrap_or((long, ""));
        let kind = if matches!(name, "help" | "version") { Some('!') } else { mark("--", name) };
        return (name, kind.filter(|_| !long.ends_with('=')), value);
    }
    for (at, letter) in text.char_indices().skip(1) {
        let (name, value) = text[at..].split_at(letter.len_utf8());
        if mark("-", name) != Some(' ') {
            return (name, mark("-", name), value);
        }
    }
    ("", Some(' '), "")
}

fn shell(mut rest: &[Word]) -> Option<Inner> {
    let (mut from_string, mut from_input) = (false, false);
    while let [word, tail @ ..] = rest {
        let Some(option) = word.literal().filter(|text| text.starts_with(['-', '+'])) else { break };
        let values = match option {
            "--version" | "--help" => return None,
            "--rcfile" | "--init-file" => 1,
            long if long.starts_with("--") => 0,
            letters => {
                from_string |= letters.contains('c');
                from_input |= letters.contains('s');
                letters.matches(['o', 'O']).count()
            }
        };
        if tail.iter().take(values).any(|value| value.shape > Shape::One) {
            return Some(Inner::Unreadable);
        }
        rest = tail.get(values..).unwrap_or_default();
        if matches!(option, "-" | "--") {
            break;
        }
    }
    match rest.first() {
        Some(text) if from_string => Some(Inner::Script { text: text.clone(), same_shell: false }),
        Some(file) if file.might_be("-c") || file.start().starts_with(['-', '+']) => Some(Inner::Unreadable),
        Some(file) if !from_input && !is_stream(file) => None,
        _ => Some(Inner::Input),
    }
}

fn find(mut rest: &[Word]) -> Vec<Inner> {
    const RUNS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
    let mut found = Vec::new();
    // A variable may hold `-exec`, or the `;` that makes room for one.
    let mut unreadable = rest.iter().any(|word| word.shape == Shape::Any);
    let mut unknown_before = false;
    while let [word, tail @ ..] = rest {
        rest = tail;
        if !RUNS.contains(&word.text.as_str()) {
            unreadable |= unknown_before && matches!(word.text.as_str(), ";" | "+");
            unreadable |= word.shape == Shape::Several && word.text.contains('{');
            unknown_before |= RUNS.iter().any(|action| word.might_be(action));
            continue;
        }
        let ends =
            |at: &usize| rest[*at].text == ";" || (rest[*at].text == "+" && *at > 0 && rest[at - 1].text == "{}");
        let length = (0..rest.len()).find(ends).unwrap_or(rest.len());
        let mut words = rest[..length].to_vec();
        unreadable |= words.iter().any(|word| RUNS.contains(&word.text.as_str()));
        words.iter_mut().for_each(|word| word.replace_marker("{}"));
        if !words.is_empty() {
            found.push(Inner::Command { words, altered: false, elsewhere: word.text.ends_with("dir") });
        }
        rest = rest.get(length + 1..).unwrap_or_default();
    }
    found.extend(unreadable.then_some(Inner::Unreadable));
    found
}

/// An alias runs with whatever words follow it.
fn alias(definition: &Word) -> Option<Inner> {
    let Some(text) = definition.literal() else { return Some(Inner::Unreadable) };
    Some(Inner::Script { text: Word::known(&format!("{} $@", text.split_once('=')?.1)), same_shell: true })
}

fn is_stream(file: &Word) -> bool {
    file.text.starts_with("/dev/") || file.text.starts_with("/proc/")
}

fn past_dashes(words: &[Word]) -> &[Word] {
    if words.first().is_some_and(|word| word.text == "--") { &words[1..] } else { words }
}

fn joined(words: &[Word]) -> Word {
    let mut text = Word::known(&words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" "));
    if words.iter().any(|word| word.literal().is_none()) {
        text.shape = Shape::Any;
    }
    text
}
