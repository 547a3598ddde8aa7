//! `when`: a condition in CEL.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use cel::{Context, Env, IdedExpr, RuntimeOptions};
use serde_json::Value;

use super::{
    Work,
    cost::{Cost, Sizes},
    work::{EXCESS, MAX_STEPS},
};
use crate::task::Metadata;

const MAX_BYTES: usize = 1024;
pub const MAX_DEPTH: u16 = 32;
const MAX_ITERATIONS: u64 = 10_000;
const PARSER_STACK: usize = 64 << 20;
pub const VARIABLES: [&str; 3] = ["input", "tool", "metadata"];
pub const TYPES: [&str; 10] = ["int", "uint", "double", "bool", "string", "bytes", "list", "map", "type", "null_type"];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    Arc::new(env)
});

pub struct Condition {
    expression: IdedExpr,
    cost: Cost,
}

/// The variables that a condition sees.
pub struct Scope {
    context: Context<'static, 'static>,
    sizes: Sizes,
}

impl Scope {
    pub fn new(tool: &str, input: &Value, metadata: Option<&Metadata>, work: &Work) -> Self {
        let sizes = Sizes::new(tool, input, metadata);
        work.spend(sizes.total());
        let mut context = Context::with_env(ENV.clone());
        context.add_variable_from_value("tool", tool);
        context.add_variable_from_value("input", convert(input));
        context.add_variable_from_value("metadata", map(metadata.into_iter().flatten()));
        Self { context, sizes }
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
        let cost = Cost::new(&expression)?;
        let references = expression.references();
        let known = |name: &&str| VARIABLES.contains(name) || TYPES.contains(name);
        if let Some(name) = references.variables().into_iter().filter(|name| !known(name)).min() {
            return Err(format!("the condition uses `{name}`, but it can see only `input`, `tool` and `metadata`"));
        }
        let unknown = |name: &&str| name.starts_with(char::is_alphabetic) && ENV.function(name).is_none();
        if let Some(name) = references.functions().into_iter().filter(unknown).min() {
            return Err(format!("the condition calls `{name}`, and there is no such function"));
        }
        Ok(Self { expression, cost })
    }

    pub fn reads_input(&self) -> bool {
        self.cost.reads_input()
    }

    pub fn holds(&self, scope: &Scope, work: &Work) -> Result<bool, String> {
        let (once, each) = self.cost.steps(&scope.sizes);
        if !work.spend(once) {
            return Err(EXCESS.to_owned());
        }
        // The interpreter asks before each step of a loop.
        let (left, looped) = (MAX_STEPS - work.spent(), AtomicUsize::new(0));
        let is_over = || looped.fetch_add(each, Relaxed) + each > left;
        let mut context = scope.context.new_inner_scope();
        context.set_interrupt(&is_over);
        let value = context.resolve(&self.expression);
        work.spend(looped.load(Relaxed));
        match value {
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
