//! A policy as it is written, and its compilation.

use std::{fmt, time::Duration};

use jiff::{Span, SpanRelativeTo};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, value::MapAccessDeserializer},
};
use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::{
    Approvals, Autonomy, Facts, OnExpiry, Policy, Work,
    command::{Choice, Pattern},
    condition::Condition,
    judge::path_field,
    network::Host,
    path::{self, Globs},
    rule::{BUNDLES, Index, Rule},
    work::MAX_STEPS,
};
use crate::{
    Result,
    approval::{BUDGET_TOOL, NETWORK_TOOL},
    budget::Ceilings,
    input,
    label::Label,
    task::Metadata,
    tool::{OWN, PATCH, POLL},
    verdict::Verdict,
    yaml::{from_yaml, mistake},
};

const MAX_RULES: usize = 1_000;
const MAX_EXAMPLES: usize = 1_000;
const MAX_EXAMPLE_STEPS: usize = 3 * MAX_STEPS;
const MAX_PATTERN_BYTES: usize = 1_000;
const DAY: Duration = Duration::from_secs(86_400);
/// Names that approvals and the record show, and that no rule is asked about.
const UNRULED: [(&str, &str); 4] = [
    (NETWORK_TOOL, "hosts are judged by `network.allow` and `network.otherwise`"),
    (BUDGET_TOOL, "whether a cap asks is the agent's `budget.hard`"),
    (PATCH, "each of its files is judged as a Write or an Edit"),
    (POLL, "it only waits for a command that has its verdict"),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    default: Option<Verdict>,
    budget: Option<Spanned<Ceilings>>,
    approvals: Option<ApprovalsEntry>,
    autonomous: Option<Autonomy>,
    network: Option<NetworkEntry>,
    rules: Option<List<RuleEntry>>,
    examples: Option<List<Example>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ApprovalsEntry {
    expires_after: Option<Spanned<String>>,
    on_expiry: Option<OnExpiry>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkEntry {
    allow: Option<List<String>>,
    otherwise: Option<Verdict>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    tools: List<String>,
    #[serde(default, deserialize_with = "filled")]
    paths: Option<List<String>>,
    #[serde(default, deserialize_with = "filled")]
    commands: Option<List<String>>,
    #[serde(default, deserialize_with = "filled")]
    when: Option<Spanned<String>>,
    verdict: Verdict,
    reason: Option<Spanned<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Example {
    tool: String,
    #[serde(default)]
    input: serde_json::Map<String, Value>,
    #[serde(default)]
    metadata: Metadata,
    #[serde(default)]
    autonomous: bool,
    verdict: Verdict,
}

/// A key with nothing after it is a mistake: read as absent, it would widen its rule.
fn filled<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Option<T>, D::Error> {
    T::deserialize(from).map(Some)
}

pub fn compile(yaml: &str) -> Result<Policy> {
    let file = from_yaml::<Option<File>>(yaml)?.ok_or_else(|| mistake(Location::UNKNOWN, "the policy is empty"))?;
    if let Some(budget) = &file.budget {
        at(budget, Ceilings::check)?;
    }
    let (approvals, network) = (file.approvals.unwrap_or_default(), file.network.unwrap_or_default());
    let rules = items(file.rules, MAX_RULES, "rules")?;
    let rules: Vec<_> = rules.into_iter().enumerate().map(|(n, entry)| rule(n, entry)).collect::<Result<_>>()?;
    let hosts = items(network.allow, MAX_RULES, "hosts")?;
    let policy = Policy {
        budget: file.budget.map(|budget| budget.value).unwrap_or_default(),
        approvals: Approvals {
            expires_after: approvals.expires_after.map_or(Ok(DAY), |text| at(&text, |text| duration(text)))?,
            on_expiry: approvals.on_expiry.unwrap_or(OnExpiry::Deny),
        },
        autonomous: file.autonomous.unwrap_or(Autonomy::Deny),
        default: file.default.unwrap_or(Verdict::Approve),
        hosts: hosts.iter().map(|host| at(host, |text| Host::new(text))).collect::<Result<_>>()?,
        other_hosts: network.otherwise.unwrap_or(Verdict::Deny),
        index: Index::new(&rules),
        rules,
    };
    let mut spent = 0;
    for example in items(file.examples, MAX_EXAMPLES, "examples")? {
        at(&example, |example| example.check(&policy, &mut spent))?;
    }
    Ok(policy)
}

/// Reports a failure at the place of the value.
fn at<T, U, E: fmt::Display>(value: &Spanned<T>, read: impl FnOnce(&T) -> Result<U, E>) -> Result<U> {
    read(&value.value).map_err(|problem| mistake(value.referenced, problem))
}

fn items<T>(list: Option<List<T>>, most: usize, noun: &str) -> Result<Vec<Spanned<T>>> {
    let items = list.map(|list| list.items).unwrap_or_default();
    match items.get(most) {
        Some(extra) => Err(mistake(extra.referenced, format!("there are more than {most} {noun}"))),
        None => Ok(items),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let span = text.to_ascii_lowercase().parse::<Span>().ok();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok());
    length.filter(|length| (Duration::from_millis(1)..=365 * DAY).contains(length)).ok_or_else(|| {
        format!("{text:?} must be a time of at most 365 days with its unit, such as 90s, 30m, 24h or 7d")
    })
}

fn rule(n: usize, entry: Spanned<RuleEntry>) -> Result<Rule> {
    let Spanned { value: entry, referenced: place, .. } = entry;
    let strict = entry.verdict != Verdict::Allow;
    let names = entry.tools.each(tool_name)?;
    let tools = Choice::new(names.iter().map(String::as_str)).map_err(|problem| mistake(entry.tools.place, problem))?;
    let globs = entry.paths.map(|list| list.each(|text| path::globs(text, strict))).transpose()?;
    let paths = globs.map(|globs| Globs::new(globs.concat())).transpose().map_err(|problem| mistake(place, problem))?;
    let commands = entry.commands.map(|list| list.each(|text| Pattern::new(text, strict))).transpose()?;

    // A tool that its own rule can never match is a setting that does nothing.
    let useless = |name: &&String| match name.as_str() {
        glob if glob.contains(['*', '?', '{']) => commands.is_some() && !tools.is("Bash", &Work::default()),
        "Bash" => paths.is_some() && commands.is_none() && !strict,
        other => commands.is_some() || (paths.is_some() && path_field(other).is_none()),
    };
    if let Some(name) = names.iter().find(useless) {
        let why = match (name.as_str(), &commands) {
            ("Bash", _) => "to allow Bash by `paths`, also name its `commands`",
            (_, Some(_)) => "only Bash has `commands`",
            (_, None) => "it has no `paths`; test its input with `when`",
        };
        return Err(mistake(place, format!("this rule can never match {name}: {why}")));
    }
    if let Some((name, why)) = UNRULED.iter().find(|(tool, _)| names.iter().any(|it| it.eq_ignore_ascii_case(tool))) {
        return Err(mistake(place, format!("this rule can never match {name}: {why}")));
    }
    if let Some(reason) = &entry.reason {
        at(reason, |text| input::line("reason", text.trim(), MAX_PATTERN_BYTES))?;
    }
    Ok(Rule {
        name: Label::configured(format!("rules[{n}]")),
        reason: entry.reason.map(|reason| Label::configured(reason.value.trim())),
        verdict: entry.verdict,
        when: entry.when.map(|when| at(&when, |source| Condition::new(source))).transpose()?,
        bundles: names.iter().any(|name| name == BUNDLES),
        tools,
        paths,
        commands,
    })
}

/// Remit's own tools are known in any letter case, so that `bash` does not quietly match nothing.
fn tool_name(text: &str) -> Result<String, String> {
    if text.contains([' ', '(', '|']) || (text.contains(',') && !text.contains('{')) {
        return Err(format!("{text:?} is not one tool's name; list several as [Read, Write]"));
    }
    Ok(OWN.split(' ').chain([BUNDLES]).find(|known| known.eq_ignore_ascii_case(text)).unwrap_or(text).to_owned())
}

impl Example {
    fn check(&self, policy: &Policy, spent: &mut usize) -> Result<(), String> {
        let facts = Facts { autonomous: self.autonomous, metadata: Some(&self.metadata), links: &[] };
        let (input, work) = (Value::Object(self.input.clone()), Work::default());
        let judgement = policy.assess(&tool_name(&self.tool)?, false, &input, &facts, &|_| false, &work);
        *spent += work.spent().min(MAX_STEPS);
        if *spent > MAX_EXAMPLE_STEPS {
            return Err("the examples up to this one are too much work to judge".to_owned());
        }
        if judgement.verdict == self.verdict {
            return Ok(());
        }
        Err(format!("this example expects {}, but gets {}: {}", self.verdict, judgement.verdict, judgement.explanation))
    }
}

/// A list, or one value that stands for it.
struct List<T> {
    items: Vec<Spanned<T>>,
    place: Location,
}

impl List<String> {
    fn each<U>(&self, read: impl Fn(&str) -> Result<U, String>) -> Result<Vec<U>> {
        if self.items.is_empty() {
            return Err(mistake(self.place, "the list is empty, so the rule can never match"));
        }
        let checked = |text: &String| {
            input::line("the pattern", text.trim(), MAX_PATTERN_BYTES).map_err(|error| error.message)?;
            read(text.trim())
        };
        self.items.iter().map(|item| at(item, checked)).collect()
    }
}

enum Written<T> {
    One(T),
    Many(Vec<Spanned<T>>),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Spanned { value, referenced, defined } = Spanned::<Written<T>>::deserialize(from)?;
        let items = match value {
            Written::One(value) => vec![Spanned { value, referenced, defined }],
            Written::Many(items) => items,
        };
        Ok(Self { items, place: referenced })
    }
}

// By hand, because an untagged enum loses the places of its values.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Visitor<T>(std::marker::PhantomData<T>);

        impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Visitor<T> {
            type Value = Written<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a value or a list")
            }

            fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
                self.visit_str(&flag.to_string())
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                T::deserialize(text.into_deserializer()).map(Written::One)
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(Written::One)
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
                std::iter::from_fn(|| list.next_element().transpose()).collect::<Result<_, _>>().map(Written::Many)
            }
        }

        from.deserialize_any(Visitor(std::marker::PhantomData))
    }
}
