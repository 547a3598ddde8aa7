//! `when`: a condition in CEL.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use cel::{Context, Env, IdedExpr, RuntimeOptions};
use serde_json::Value;

use crate::task::Metadata;

const MAX_BYTES: usize = 1024;
const MAX_DEPTH: u16 = 16;
const MAX_ITERATIONS: u64 = 10_000;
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
        let expression = ENV.parser().max_recursion_depth(MAX_DEPTH).parse(source).map_err(|failure| {
            let first = failure.errors.first().map(|error| format!(": {} (at character {})", error.msg, error.pos.1));
            format!("the condition is not valid CEL{}", first.unwrap_or_default())
        })?;
        let references = expression.references();
        let known = |name: &&str| VARIABLES.contains(name) || TYPES.contains(name);
        if let Some(name) = references.variables().into_iter().filter(|name| !known(name)).min() {
            return Err(format!("the condition uses `{name}`, but it can see only `input`, `tool` and `metadata`"));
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
