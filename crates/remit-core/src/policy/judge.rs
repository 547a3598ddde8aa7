//! Splits a call into actions, gives each its first matching rule, and keeps the strictest verdict.

use std::{borrow::Cow, cell::OnceCell, collections::HashMap, ops::Range};

use globset::Candidate;
use serde_json::{Value, json};

use super::{
    Autonomy, Facts, Policy, Work,
    command::Match,
    condition::Scope,
    path::{self, HOME, WORKSPACE},
    rule::Target,
    shell::{self, Command, Dirs, Redirect, Shape},
    work::EXCESS,
};
use crate::{
    label::Label,
    tool::PATCH,
    verdict::{Ask, Judgement, Stage, Verdict},
};

/// How much of a call an explanation quotes, in characters.
const QUOTED: usize = 200;
const MAX_PARSING: usize = 3_000_000;
const UNREADABLE: Label = Label::new("part of the call cannot be read before it runs, and this rule might match it");

/// Each path that a patch names, with the tool that would make the same change.
fn patched_files(patch: &str) -> impl Iterator<Item = (&'static str, &str)> {
    const HEADINGS: [(&str, &str); 4] =
        [("Add File:", "Write"), ("Delete File:", "Write"), ("Move to:", "Write"), ("Update File:", "Edit")];
    patch.lines().filter_map(|line| {
        let line = line.trim().strip_prefix("***")?.trim_start();
        HEADINGS.iter().find_map(|(heading, tool)| Some((*tool, line.strip_prefix(heading)?.trim())))
    })
}

/// The field of a tool's input that holds a path.
pub fn path_field(tool: &str) -> Option<&'static str> {
    match tool {
        "Read" | "Write" | "Edit" => Some("file_path"),
        "Glob" | "Grep" | "deliver" | "storage" => Some("path"),
        _ => None,
    }
}

struct Action<'a> {
    tool: &'a str,
    target: Target<'a>,
    /// What `when` sees as `input`, if that is not the call's own.
    input: Option<&'a dyn Fn() -> Value>,
    /// What explanations quote.
    shown: &'a str,
    /// What a `task` decision remembers.
    subject: &'a dyn Fn() -> String,
    span: Option<Range<usize>>,
    /// The verdict where no rule matches.
    default: Verdict,
}

struct Finding {
    verdict: Verdict,
    rule: Option<usize>,
    unreadable: bool,
    /// Why the rule's condition could not be evaluated.
    failure: Option<String>,
}

struct Case<'a> {
    policy: &'a Policy,
    tool: &'a str,
    /// The tool is a capability bundle's.
    bundled: bool,
    input: &'a Value,
    facts: &'a Facts<'a>,
    granted: &'a dyn Fn(&Ask) -> bool,
    work: &'a Work,
    scope: OnceCell<Scope>,
    /// Each rule's condition on the whole call.
    conditions: HashMap<usize, Result<bool, String>>,
    strictest: Option<(Finding, String)>,
    asks: Vec<Ask>,
    paths: Vec<String>,
    /// Directories that a `..` steps out of. If one is a link, the path leads elsewhere.
    stepped_out_of: Vec<String>,
    /// Something asks because it cannot be read, which autonomy never lifts.
    unreadable: bool,
}

impl Policy {
    pub(crate) fn assess(
        &self,
        tool: &str,
        bundled: bool,
        input: &Value,
        facts: &Facts,
        granted: &dyn Fn(&Ask) -> bool,
        work: &Work,
    ) -> Judgement {
        let mut case = Case {
            policy: self,
            tool,
            bundled,
            input,
            facts,
            granted,
            work,
            scope: OnceCell::new(),
            conditions: HashMap::new(),
            strictest: None,
            asks: Vec::new(),
            paths: Vec::new(),
            stepped_out_of: Vec::new(),
            unreadable: false,
        };
        let judged = match (tool, path_field(tool).map(|field| input[field].as_str())) {
            ("Bash", _) => input["command"].as_str().ok_or("`command` is missing").and_then(|line| case.shell(line)),
            (PATCH, _) => case.patch(input["patch"].as_str().unwrap_or_default()),
            ("deliver", Some(Some(path))) => case.file("deliver", path).and_then(|()| case.file("Read", path)),
            ("deliver", _) if input["storage_key"].is_string() => {
                case.delivery_from_storage();
                Ok(())
            }
            ("storage", Some(Some(path))) => {
                let file_tool = if input["action"] == "put" { "Read" } else { "Write" };
                case.file("storage", path).and_then(|()| case.file(file_tool, path))
            }
            (_, Some(Some(path))) => case.file(tool, path),
            ("Glob" | "Grep", _) => case.file(tool, WORKSPACE),
            ("Read" | "Write" | "Edit", _) => Err("`file_path` is missing"),
            _ => Ok(()),
        };
        if judged.is_ok() && case.strictest.is_none() {
            case.whole_call(tool);
        }
        match judged.and_then(|()| case.spend(0)) {
            Ok(()) => case.conclude(),
            Err(problem) => Judgement::denial(Stage::Policy, Label::new(problem), problem.to_owned()),
        }
    }

    fn rule_name(&self, rule: Option<usize>) -> Label {
        rule.map_or(Label::new("default"), |at| self.rules[at].name.clone())
    }
}

impl Case<'_> {
    fn spend(&self, steps: usize) -> Result<(), &'static str> {
        if self.work.spend(steps) { Ok(()) } else { Err(EXCESS) }
    }

    fn file(&mut self, tool: &str, written: &str) -> Result<(), &'static str> {
        let home = written.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let likely = home.map_or(Cow::Borrowed(written), |rest| Cow::Owned(format!("{HOME}{rest}")));
        let default = self.policy.default;
        self.path(tool, WORKSPACE, &likely, None, default, home.is_none())?;
        if home.is_some() {
            let subject = &|| format!("{tool} {written}");
            let target = Target::UnknownPath;
            self.act(Action { tool, target, input: None, shown: written, subject, span: None, default });
        }
        Ok(())
    }

    fn patch(&mut self, patch: &str) -> Result<(), &'static str> {
        patched_files(patch).try_for_each(|(tool, path)| self.file(tool, path))?;
        self.strictest.as_ref().map(drop).ok_or("the patch names no file")
    }

    /// Judges a path as it is written and, where the sandbox found links, as it really is.
    fn path(
        &mut self,
        tool: &str,
        dir: &str,
        written: &str,
        span: Option<Range<usize>>,
        default: Verdict,
        known: bool,
    ) -> Result<(), &'static str> {
        if written.len() > path::MAX_BYTES || written.contains('\0') {
            return Err("a path is longer than 4,096 bytes or holds a NUL byte");
        }
        let links = self.facts.links;
        self.spend(100 + stops(written) * ((dir.len() + written.len()) / 4 + links.len()))?;
        let real = |path: &str| links.iter().find(|(link, _)| link == path).map(|(_, real)| path::normalise("/", real));
        let mut all = vec![path::normalise(dir, written)];
        if written.contains("..") {
            all.push(path::walk(dir, written, |left| {
                self.stepped_out_of.extend((known && left != WORKSPACE).then(|| left.clone()));
                *left = real(left).unwrap_or_else(|| left.clone());
            }));
            all.dedup();
        }
        self.paths.extend(all.iter().filter(|_| known).cloned());
        let reals: Vec<_> = all.iter().filter_map(|path| real(path)).collect();
        for path in all.iter().chain(&reals) {
            let input: &dyn Fn() -> Value = &|| json!({ "file_path": path });
            self.act(Action {
                tool,
                target: Target::Path(Candidate::new(path), path.len()),
                input: (tool != self.tool).then_some(input),
                shown: path,
                subject: &|| format!("{tool} {path}"),
                span: span.clone(),
                default,
            });
        }
        Ok(())
    }

    fn shell(&mut self, line: &str) -> Result<(), &'static str> {
        // Parsing can be quadratic, up to limits of its own.
        self.spend(line.len().saturating_mul(16 + line.len() / 8).min(MAX_PARSING))?;
        let actions = shell::split(line)?;
        if actions.commands.is_empty() {
            self.whole_call(line);
        }
        actions.commands.iter().for_each(|command| self.command(line, command));
        actions.redirects.iter().try_for_each(|redirect| self.redirect(line, redirect, &actions.links))
    }

    /// What the `storage` tool may not get cannot be delivered either.
    fn delivery_from_storage(&mut self) {
        self.whole_call("deliver");
        let (key, default, shown) = (&self.input["storage_key"], self.policy.default, "storage");
        let (input, subject) = (&|| json!({ "action": "get", "key": key }), &|| shown.to_owned());
        self.act(Action { tool: shown, target: Target::Tool, input: Some(input), shown, subject, span: None, default });
    }

    fn whole_call(&mut self, shown: &str) {
        let (tool, default, subject) = (self.tool, self.policy.default, &|| abridge(shown));
        self.act(Action { tool, target: Target::Tool, input: None, shown, subject, span: None, default });
    }

    fn command(&mut self, line: &str, command: &Command) {
        let (shown, call, operands) = (&line[command.span.clone()], self.input, OnceCell::new());
        let words = || command.words.iter().map(|word| word.text.as_str()).collect::<Vec<_>>().join(" ");
        let input = || {
            let others = call.as_object().into_iter().flatten().filter(|(key, _)| *key != "command");
            others.map(|(key, value)| (key.as_str(), value.clone())).chain([("command", words().into())]).collect()
        };
        // A command that means nothing without its line is remembered by the line.
        let subject = || {
            let known = command.words.iter().all(|word| word.literal().is_some()) && command.dirs.certain;
            match &*command.dirs.paths {
                [dir] if known && !command.fed && !command.altered && dir == WORKSPACE => abridge(shown),
                [dir] if known && !command.fed && !command.altered => format!("cd {dir} && {}", abridge(shown)),
                _ => abridge(line),
            }
        };
        self.act(Action {
            tool: "Bash",
            target: Target::Command(command, &|| operands.get_or_init(|| named_paths(command))),
            input: Some(&input),
            shown,
            subject: &subject,
            span: Some(command.span.clone()),
            default: self.policy.default,
        });
    }

    fn redirect(&mut self, line: &str, redirect: &Redirect, new_links: &[String]) -> Result<(), &'static str> {
        let Redirect { target, span, dirs, writes } = redirect;
        let (tool, default) = if *writes { ("Write", self.policy.default) } else { ("Read", Verdict::Allow) };
        let (written, literal) = (target.text.as_str(), target.literal().is_some());
        let mut certain = literal && (dirs.certain || written.starts_with('/'));
        for dir in starting_points(dirs, written).iter().filter(|_| !written.is_empty()) {
            self.path(tool, dir, written, Some(span.clone()), default, literal)?;
            self.spend(stops(written) * new_links.len())?;
            let is_new_link = |path: &str| new_links.iter().any(|link| std::path::Path::new(path).starts_with(link));
            let path = path::walk(dir, written, |left| certain &= !is_new_link(left));
            certain &=
                !is_new_link(&path) && !self.facts.links.iter().any(|(from, to)| *from == path && is_new_link(to));
            // These lead wherever the shell's own descriptors and directory do.
            certain &= !(*writes && (path.starts_with("/dev/fd/") || path.starts_with("/dev/std")));
            certain &= !["/root", "/cwd", "/fd/"].iter().any(|part| path.starts_with("/proc/") && path.contains(part));
        }
        if !certain {
            self.act(Action {
                tool,
                target: Target::UnknownPath,
                input: Some(&|| json!({})),
                shown: &line[span.clone()],
                subject: &|| abridge(line),
                span: Some(span.clone()),
                default,
            });
        }
        Ok(())
    }

    fn act(&mut self, action: Action) {
        let finding = self.first_match(&action);
        let mut decides = self.strictest.as_ref().is_none_or(|(strictest, _)| finding.verdict > strictest.verdict);
        if finding.verdict == Verdict::Approve {
            let ask = Ask { rule: self.policy.rule_name(finding.rule), subject: (action.subject)(), span: action.span };
            if !(self.granted)(&ask) && self.asks.last() != Some(&ask) {
                // What still asks comes before what a person has already approved.
                decides |= self.asks.is_empty()
                    && self.strictest.as_ref().is_some_and(|(so_far, _)| so_far.verdict != Verdict::Deny);
                self.unreadable |= finding.unreadable;
                self.asks.push(ask);
            }
        }
        if decides {
            self.strictest = Some((finding, quote(action.shown)));
        }
    }

    fn first_match(&mut self, action: &Action) -> Finding {
        let (policy, work, scope, mut doubt) = (self.policy, self.work, OnceCell::new(), None);
        let mut finding = Finding { verdict: action.default, rule: None, unreadable: false, failure: None };
        for at in policy.index.candidates(&action.target).take_while(|_| !work.is_used_up()) {
            let rule = &policy.rules[at];
            let matched = rule.matches(action.tool, self.bundled, &action.target, work);
            if matched == Match::No || (matched == Match::Maybe && !rule.is_strict()) {
                continue;
            }
            match self.condition(at, action, &scope).map(|holds| holds.min(matched)) {
                Ok(Match::No) => continue,
                Ok(Match::Yes) => finding.verdict = rule.verdict,
                Err(failure) if matched == Match::Yes => {
                    (finding.verdict, finding.failure) = (Verdict::Deny, Some(failure))
                }
                Ok(Match::Maybe) | Err(_) => {
                    doubt = doubt.or(rule.is_strict().then_some(at));
                    continue;
                }
            }
            finding.rule = Some(at);
            break;
        }
        if doubt.is_some() && finding.verdict != Verdict::Deny {
            return Finding { verdict: Verdict::Approve, rule: doubt, unreadable: true, failure: None };
        }
        finding
    }

    /// A condition sees one command at a time, so that allowing `ls…` does not allow what follows `ls &&`.
    /// A strict rule's condition is also tried on the whole line.
    fn condition(&mut self, at: usize, action: &Action, scope: &OnceCell<Scope>) -> Result<Match, String> {
        let (rule, metadata, work) = (&self.policy.rules[at], self.facts.metadata, self.work);
        let Some(condition) = &rule.when else { return Ok(Match::Yes) };
        let unknown = match action.target {
            Target::Command(command, _) => {
                command.words[0].literal().is_none() || (command.altered && !rule.is_strict())
            }
            Target::UnknownPath => true,
            Target::Tool | Target::Path(..) => false,
        };
        if action.input.is_none() || (rule.is_strict() && action.tool == self.tool) {
            let whole = self.scope.get_or_init(|| Scope::new(self.tool, self.input, metadata, work));
            if self.conditions.entry(at).or_insert_with(|| condition.holds(whole, work)).clone()? {
                return Ok(Match::Yes);
            }
        }
        let Some(input) = action.input else { return Ok(Match::No) };
        match condition.holds(scope.get_or_init(|| Scope::new(action.tool, &input(), metadata, work)), work) {
            Ok(true) if rule.is_strict() => Ok(Match::Yes),
            _ if unknown && condition.reads_input() => Ok(Match::Maybe),
            holds => holds.map(Match::from),
        }
    }

    fn conclude(mut self) -> Judgement {
        let (finding, shown) = self.strictest.expect("at least one action was judged");
        let Finding { verdict, rule, unreadable, failure } = finding;
        let own_reason = rule.and_then(|at| self.policy.rules[at].reason.clone());
        let reason = match (rule, verdict) {
            _ if failure.is_some() => Label::new("the rule's condition could not be evaluated"),
            _ if unreadable => UNREADABLE,
            (None, _) => Label::new("no rule matches"),
            (_, Verdict::Allow) => own_reason.unwrap_or(Label::new("the rule allows it")),
            (_, Verdict::Approve) => own_reason.unwrap_or(Label::new("the rule asks for approval")),
            (_, Verdict::Deny) => own_reason.unwrap_or(Label::new("the rule denies it")),
        };
        let rule = self.policy.rule_name(rule);
        let outcome = match verdict {
            Verdict::Allow => "is allowed",
            Verdict::Approve => "needs approval",
            Verdict::Deny => "is denied",
        };
        let failure = failure.map(|failure| format!(": {}", quote(&failure))).unwrap_or_default();
        let explanation = format!("`{shown}` {outcome} ({rule}): {reason}{failure}");
        let asks = if verdict == Verdict::Approve { self.asks } else { Vec::new() };
        let mut paths = self.paths;
        paths.append(&mut self.stepped_out_of);
        if paths.len() > 1 {
            let mut seen = std::collections::HashSet::new();
            paths.retain(|path| seen.insert(path.clone()));
        }
        let (original, stage, rule) = (verdict, Stage::Policy, Some(rule));
        let judgement = Judgement { verdict, original, stage, rule, reason, explanation, asks, paths };
        let (verdict, reason) = match self.policy.autonomous {
            _ if verdict != Verdict::Approve => return judgement,
            _ if judgement.asks.is_empty() => (Verdict::Allow, "it was approved for the rest of the task"),
            _ if !self.facts.autonomous => return judgement,
            Autonomy::Allow if self.unreadable => {
                (Verdict::Deny, "nobody is watching, and part of the call cannot be read")
            }
            Autonomy::Allow => (Verdict::Allow, "the policy allows it when nobody is watching"),
            Autonomy::Deny | Autonomy::Refuse => (Verdict::Deny, "nobody is watching to approve it"),
        };
        judgement.settled(verdict, Label::new(reason))
    }
}

/// How many places on a path are looked at: its end, and each that a `..` steps out of.
fn stops(path: &str) -> usize {
    1 + path.as_bytes().windows(2).filter(|pair| pair == b"..").count()
}

fn starting_points<'a>(dirs: &'a Dirs, path: &str) -> &'a [String] {
    if path.starts_with('/') { &dirs.paths[..1] } else { &dirs.paths }
}

/// The paths that a command's arguments name, and whether they can name no others.
fn named_paths(command: &Command) -> (Vec<String>, bool) {
    let (mut paths, mut complete) = (Vec::new(), true);
    for word in &command.words[1..] {
        let text = word.text.as_str();
        let value = text.split_once('=').map(|(_, value)| value);
        let operand = Some(text).filter(|text| !text.starts_with('-'));
        let is_glob = word.shape == Shape::Several && !text.contains(['{', '$', '[']) && !text.contains("..");
        complete &=
            (word.literal().is_some() || is_glob) && (operand.or(value).is_some() || !text.contains(['/', '.']));
        // A glob is tried as its shortest match, so `.env*` names `.env`.
        let shortest = (word.literal().is_none() && text.contains('*')).then(|| text.replace('*', ""));
        for name in [operand, value, shortest.as_deref()].into_iter().flatten() {
            let fits = name.len() <= path::MAX_BYTES;
            complete &= fits && (command.dirs.certain || name.starts_with('/'));
            let dirs = starting_points(&command.dirs, name).iter().filter(|_| fits);
            paths.extend(dirs.map(|dir| path::normalise(dir, name)));
        }
    }
    let complete = complete && !paths.is_empty();
    (paths, complete)
}

/// A line as a subject. A long one is told apart by its digest.
fn abridge(line: &str) -> String {
    if line.len() <= 4 * QUOTED {
        line.to_owned()
    } else {
        format!("{} {}", quote(line), blake3::hash(line.as_bytes()))
    }
}

fn quote(text: &str) -> String {
    text.char_indices().nth(QUOTED).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}
