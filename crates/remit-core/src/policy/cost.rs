//! What a condition can cost: the values that it builds, and the steps of [`super::Work`] that it takes.

use std::collections::{BTreeSet, HashMap};

use cel::{
    IdedExpr,
    common::ast::{ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators},
};
use serde_json::Value;

use super::condition::{MAX_DEPTH, TYPES, VARIABLES};
use crate::task::Metadata;

const MAX_COPIES: usize = 1_000;
/// Compiling the largest regular expression that the library takes.
const MAX_REGEX_STEPS: usize = 3_000_000;

/// The steps of reading each variable, and each `input.FIELD`.
pub struct Sizes(HashMap<String, usize>);

impl Sizes {
    pub fn new(tool: &str, input: &Value, metadata: Option<&Metadata>) -> Self {
        let fields = input.as_object().into_iter().flatten().map(|(key, value)| (format!("input.{key}"), size(value)));
        let wholes = [size(input), tool.len() / 8, fields_size(metadata.into_iter().flatten())];
        Self(fields.chain(VARIABLES.map(str::to_owned).into_iter().zip(wholes)).collect())
    }

    pub fn total(&self) -> usize {
        self.0.values().sum()
    }
}

fn size(value: &Value) -> usize {
    16 + match value {
        Value::String(text) => text.len() / 8,
        Value::Array(items) => items.iter().map(size).sum(),
        Value::Object(fields) => fields_size(fields.iter()),
        _ => 0,
    }
}

fn fields_size<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> usize {
    fields.map(|(key, value)| key.len() / 8 + size(value)).sum()
}

#[derive(Default)]
pub struct Cost {
    copies: usize,
    once: Part,
    /// What each step of a loop does again.
    looped: Part,
}

#[derive(Default)]
struct Part {
    steps: usize,
    reads: BTreeSet<String>,
}

impl Cost {
    pub fn new(expression: &IdedExpr) -> Result<Self, String> {
        let mut cost = Self { copies: copies(expression, &[], 0)?, ..Self::default() };
        cost.once.add(expression);
        cost.add_loops(expression);
        let literals = cost.copies * length(expression) / 8;
        cost.once.steps += literals;
        cost.looped.steps += literals;
        Ok(cost)
    }

    fn add_loops(&mut self, expression: &IdedExpr) {
        if let Expr::Comprehension(each) = &expression.expr {
            self.looped.add(&each.loop_step);
            // An outer loop's variable may hold anything that the condition reads.
            if outsiders(&each.loop_step, each).iter().any(|name| !VARIABLES.contains(&name.as_str())) {
                self.looped.reads.extend(self.once.reads.iter().cloned());
            }
        }
        parts(expression).into_iter().for_each(|part| self.add_loops(part));
    }

    pub fn reads_input(&self) -> bool {
        self.once.reads.iter().any(|name| name.starts_with("input"))
    }

    /// For an evaluation, and for each step of its loops.
    pub fn steps(&self, sizes: &Sizes) -> (usize, usize) {
        let steps = |part: &Part| {
            part.steps + self.copies * part.reads.iter().filter_map(|name| sizes.0.get(name)).sum::<usize>()
        };
        (steps(&self.once), steps(&self.looped))
    }
}

impl Part {
    fn add(&mut self, expression: &IdedExpr) {
        self.steps += 8;
        match &expression.expr {
            Expr::Select(select) if matches!(&select.operand.expr, Expr::Ident(name) if name == "input") => {
                self.reads.insert(format!("input.{}", select.field));
                return;
            }
            Expr::Ident(name) if VARIABLES.contains(&name.as_str()) => drop(self.reads.insert(name.clone())),
            Expr::Call(call) if call.func_name == "matches" => self.steps += regex_steps(call.args.last()),
            _ => {}
        }
        parts(expression).into_iter().for_each(|part| self.add(part));
    }
}

/// `matches` compiles its pattern each time. Unicode classes and counted repeats make that dear.
fn regex_steps(pattern: Option<&IdedExpr>) -> usize {
    let Some(Expr::Literal(LiteralValue::String(pattern))) = pattern.map(|it| &it.expr) else { return MAX_REGEX_STEPS };
    let pattern = pattern.inner();
    let classes: usize = ["\\w", "\\W", "\\p", "\\P"].iter().map(|class| pattern.matches(class).count()).sum();
    let counts =
        pattern.split(['{', ',', '}']).filter_map(|count| count.trim().parse::<usize>().ok()).map(|n| n.max(1));
    let nested = pattern.contains("){") || pattern.contains("}{");
    let repeats = if nested { counts.fold(1, usize::saturating_mul) } else { counts.max().unwrap_or(1) };
    (100 * pattern.len() + 20_000 * classes).saturating_mul(repeats).min(MAX_REGEX_STEPS) + 2_000
}

/// How many copies of its input an expression can build. Counting iterations misses a loop that doubles a value.
fn copies(expression: &IdedExpr, bound: &[(&str, usize)], depth: u16) -> Result<usize, String> {
    if depth > MAX_DEPTH {
        return Err(format!("the condition is nested more than {MAX_DEPTH} deep"));
    }
    let within = |part, more: &[(&str, usize)]| copies(part, &[bound, more].concat(), depth + 1);
    let count = match &expression.expr {
        Expr::Ident(name) => bound.iter().rfind(|(variable, _)| variable == name).map_or(1, |(_, count)| *count),
        Expr::List(list) if list.elements.iter().all(|item| matches!(item.expr, Expr::Literal(_))) => 1,
        Expr::Comprehension(each) => {
            if [&each.iter_var, &each.accu_var]
                .iter()
                .any(|name| [&VARIABLES[..], &TYPES].concat().contains(&name.as_str()))
            {
                return Err(
                    "a loop's variable must not have the name of a type, `input`, `tool` or `metadata`".to_owned()
                );
            }
            let (range, start) = (within(&each.iter_range, &[])?, within(&each.accu_init, &[])?);
            let mut built = within(&each.loop_step, &[(&each.iter_var, range), (&each.accu_var, start)])?;
            // All that an element does not take from its own item is copied once for each item.
            if let Some(element) = appended(&each.loop_step) {
                if let Some(name) = outsiders(element, each).iter().min() {
                    return Err(format!("a `map` that uses `{name}` for each item could build too large a value"));
                }
                built += length(element);
            }
            within(&each.result, &[(&each.accu_var, built.max(start))])?.max(range)
        }
        Expr::Struct(_) => return Err("the condition builds a message, and there are no message types".to_owned()),
        _ => parts(expression).into_iter().map(|part| within(part, &[])).sum::<Result<usize, _>>()?.max(1),
    };
    if count > MAX_COPIES { Err("the condition could build too large a value".to_owned()) } else { Ok(count) }
}

/// What a step of `map` or `filter` adds to its list: `guard ? result + [element] : result`.
fn appended(step: &IdedExpr) -> Option<&IdedExpr> {
    let Expr::Call(call) = &step.expr else { return None };
    match call.func_name.as_str() {
        operators::CONDITIONAL => appended(call.args.get(1)?),
        operators::ADD => call.args.get(1),
        _ => None,
    }
}

/// The variables that a part of a loop takes from outside it.
fn outsiders(part: &IdedExpr, each: &ComprehensionExpr) -> Vec<String> {
    let own = |name: &&str| *name == each.iter_var || *name == each.accu_var;
    let references = part.references();
    references.variables().into_iter().filter(|name| !own(name) && !TYPES.contains(name)).map(str::to_owned).collect()
}

/// The bytes of its literals.
fn length(expression: &IdedExpr) -> usize {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => text.inner().len().max(1),
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.inner().len().max(1),
        Expr::Literal(_) => 1,
        _ => parts(expression).into_iter().map(length).sum(),
    }
}

fn parts(expression: &IdedExpr) -> Vec<&IdedExpr> {
    match &expression.expr {
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Map(map) => map
            .entries
            .iter()
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Comprehension(each) => vec![&each.iter_range, &each.accu_init, &each.loop_step, &each.result],
        _ => Vec::new(),
    }
}
