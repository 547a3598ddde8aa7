//! The gate: the one function that gives a tool call its verdict, whichever harness makes the call.

use std::sync::{Arc, OnceLock};

use jsonschema::Validator;
use serde_json::Value;

use crate::{
    label::Label,
    policy::{Facts, Policy, Work},
    schema,
    spec::RunSpec,
    task::{Mode, Trust},
    tool::{Effect, POLL, Runner, Tool},
    verdict::{Ask, Judgement, Stage, Verdict},
};

pub struct Gate {
    spec: Arc<RunSpec>,
    policy: Arc<Policy>,
    /// One for each of the spec's tools, compiled at its first call.
    schemas: Vec<OnceLock<Result<Validator, String>>>,
}

pub struct Request<'a> {
    /// The name that the model was offered.
    pub name: &'a str,
    /// The arguments, or why they are not JSON.
    pub input: Result<&'a Value, &'a str>,
    /// Calls that the root task and its children made before this one.
    pub calls_used: u64,
    /// From 0.
    pub index_in_turn: u64,
    pub links: &'a [(String, String)],
    /// Whether a person has already approved this for the rest of the task.
    pub granted: &'a dyn Fn(&Ask) -> bool,
}

/// The stage that stopped a call, why in fixed words, and the particulars.
type Refusal = (Stage, &'static str, String);

impl Gate {
    pub fn new(spec: Arc<RunSpec>, policy: Arc<Policy>) -> Self {
        Self { schemas: spec.tools.iter().map(|_| OnceLock::new()).collect(), spec, policy }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn judge(&self, call: &Request) -> Judgement {
        let (tool, input) = match self.admit(call) {
            Ok(admitted) => admitted,
            Err((stage, reason, detail)) => {
                return Judgement::denial(stage, Label::new(reason), format!("{reason}: {detail}"));
            }
        };
        if tool.runner == Runner::Harness && tool.name == POLL {
            let reason = Label::new("it only waits for a command that has its verdict");
            let (verdict, judgement) = (Verdict::Allow, Judgement::denial(Stage::Surface, reason, String::new()));
            return Judgement { verdict, original: verdict, ..judgement };
        }
        let facts = Facts { autonomous: self.spec.autonomous, metadata: Some(&self.spec.metadata), links: call.links };
        self.policy.assess(&tool.name, tool.runner == Runner::Bundle, input, &facts, call.granted, &Work::default())
    }

    /// The stages ahead of the policy. Nothing after them can undo a refusal.
    fn admit<'a>(&self, call: &Request<'a>) -> Result<(&Tool, &'a Value), Refusal> {
        let spec = &*self.spec;
        if let Some(most) = spec.budget.max_tool_calls.filter(|most| call.calls_used >= *most) {
            return Err((Stage::Budget, "the task has used all its tool calls", format!("max_tool_calls is {most}")));
        }
        let most = spec.limits.max_tool_calls_per_turn;
        if call.index_in_turn >= most {
            let detail = format!("the limit is {most}; make this call again in the next turn");
            return Err((Stage::Surface, "the turn has too many calls", detail));
        }
        let Some(at) = spec.tools.iter().position(|tool| tool.offered_name() == call.name) else {
            let offered: Vec<_> = spec.tools.iter().map(Tool::offered_name).collect();
            return Err((Stage::Surface, "the task has no such tool", format!("it has {}", offered.join(", "))));
        };
        let tool = &spec.tools[at];
        let input = call.input.map_err(|why| (Stage::Schema, "the arguments are not JSON", why.to_owned()))?;
        self.check_arguments(at, input)?;
        let read_only = match (spec.mode, spec.trust) {
            (_, Trust::ReadOnly) => "the task has read-only trust",
            (Mode::Ask, _) => "the task is in ask mode",
            (Mode::Act, Trust::Full) => return Ok((tool, input)),
        };
        if tool.effect == Effect::Write {
            return Err((Stage::Mode, read_only, format!("{} can make changes", call.name)));
        }
        Ok((tool, input))
    }

    fn check_arguments(&self, at: usize, input: &Value) -> Result<(), Refusal> {
        let compile = || jsonschema::validator_for(&self.spec.tools[at].schema).map_err(|error| error.to_string());
        let schema = self.schemas[at].get_or_init(compile).as_ref();
        let schema = schema.map_err(|why| (Stage::Schema, "the tool's schema is not valid", why.clone()))?;
        if !schema::is_affordable(&self.spec.tools[at].schema, input) {
            return Err((Stage::Schema, "the arguments cannot be checked", schema::TOO_COSTLY.to_owned()));
        }
        // Masked, since a wrong value may be a whole file.
        schema.validate(input).map_err(|error| {
            let detail = format!("input{}: {}", error.instance_path(), error.masked());
            (Stage::Schema, "the arguments do not fit the tool's schema", detail)
        })
    }
}
