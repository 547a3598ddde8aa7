//! `when`: a condition in CEL.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
    thread,
};

use cel::{
    Context, Env, IdedExpr, RuntimeOptions,
    common::ast::{EntryExpr, Expr},
};
use serde_json::Value;

use crate::task::Metadata;

const MAX_BYTES: usize = 1024;
const MAX_DEPTH: u16 = 32;
const MAX_COPIES: usize = 1_000;
const MAX_ITERATIONS: u64 = 10_000;
const PARSER_STACK: usize = 64 << 20;
const VARIABLES: [&str; 3] = ["input", "tool", "metadata"];
const TYPES: [&str; 10] = ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "type", "null_type"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub struct Condition(IdedExpr);

/// The variables that a condition sees.
pub struct Scope(Context<'static, 'static>);

impl Scope {
    pub fn new(tool: &str, input: &Value, metadata: Option<&Metadata>) -> Self {
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("tool", tool);
        context.add_variable_from_value("input", convert(input));
        context.add_variable_from_value("metadata", map(metadata.into_iter().flatten()));
        Self(context)
    }
}

impl Condition {
    pub fn new(source: &str) -> Result<Self, String> {
        if source.len() > MAX_BYTES {
            return Err(format!("the condition has {} bytes; the limit is {MAX_BYTES}", source.len()));
        }
        // The parser recurses once for each operator, with frames too large for an ordinary thread's stack.
        thread::scope(|scope| {
            let compiler =
                thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, || Self::compile(source));
            compiler.map_err(|error| error.to_string())?.join().map_err(|_| "the condition is not valid CEL")?
        })
    }

    fn compile(source: &str) -> Result<Self, String> {
        let expression = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|failure| {
            let first = failure.errors.first().map(|error| format!(": {} (at character {})", error.msg, error.pos.1));
            format!("the condition is not valid CEL{}", first.unwrap_or_default())
        })?;
        copies(&expression, &[], 0)?;
        let references = expression.references();
        let known = |name: &&str| VARIABLES.contains(name) || TYPES.contains(name);
        if let Some(name) = references.variables().into_iter().filter(|name| !known(name)).min() {
            return Err(format!("the condition uses `{name}`, but it can see only `input`, `tool` and `metadata`"));
        }
        let unknown = |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().filter(unknown).min() {
            return Err(format!("the condition calls `{name}`, and there is no such function"));
        }
        Ok(Self(expression))
    }

    pub fn reads_input(&self) -> bool {
        self.0.references().has_variable("input")
    }

    pub fn holds(&self, scope: &Scope) -> Result<bool, String> {
        match scope.0.resolve(&self.0) {
            Ok(cel::Value::Bool(holds)) => Ok(holds),
            Ok(_) => Err("its value is neither true nor false".to_owned()),
            Err(error) => Err(error.to_string()),
        }
    }
}

/// How many copies of its input an expression can build. Counting iterations misses a loop that doubles a value.
fn copies(expression: &IdedExpr, bound: &[(&str, usize)], depth: u16) -> Result<usize, String> {
    if depth > MAX_DEPTH {
        return Err(format!("the condition is nested more than {MAX_DEPTH} deep"));
    }
    let sum = |parts: Vec<&IdedExpr>| parts.iter().map(|part| copies(part, bound, depth + 1)).sum::<Result<usize, _>>();
    let count = match &expression.expr {
        Expr::Ident(name) => bound.iter().rfind(|(variable, _)| variable == name).map_or(1, |(_, count)| *count),
        Expr::Select(select) => sum(vec![&select.operand])?,
        Expr::List(list) => sum(list.elements.iter().collect())?,
        Expr::Call(call) => sum(call.target.as_deref().into_iter().chain(&call.args).collect())?,
        Expr::Map(map) => sum(map
            .entries
            .iter()
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect())?,
        Expr::Comprehension(each) => {
            let element = (each.iter_var.as_str(), sum(vec![&each.iter_range])?);
            copies(&each.loop_step, &[bound, &[element]].concat(), depth + 1)?
        }
        Expr::Struct(_) => return Err("the condition builds a message, and there are no message types".to_owned()),
        Expr::Literal(_) | Expr::Unspecified => 1,
    };
    if count > MAX_COPIES { Err("the condition could build too large a value".to_owned()) } else { Ok(count) }
}

/// Whole numbers become `int`, as in a condition's own text. Serde would make most of them `uint`.
fn convert(json: &Value) -> cel::Value {
    match json {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), Into::into),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => map(fields.iter()),
    }
}

fn map<'a>(fields: impl Iterator<Item = (&'a String, &'a Value)>) -> cel::Value {
    fields.map(|(key, value)| (key.clone(), convert(value))).collect::<HashMap<_, _>>().into()
}
