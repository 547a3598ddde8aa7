use remit_core::{Result, agent::AgentConfig, capability::Bundle, input, model::ModelSpec};
use serde_json::{Value, json};
use utoipa::PartialSchema;

fn patched(agent: &AgentConfig, patch: Value) -> Result<AgentConfig> {
    let agent = agent.patched(serde_json::from_value(patch).unwrap())?;
    agent.check().map(|()| agent)
}

fn agent() -> AgentConfig {
    input::read(json!({"name": "a", "model": "a/b", "budget": {"cap_micro_usd": 1000000, "period": "month", "max_task_micro_usd": 1000}})).unwrap()
}

#[test]
fn null_restores_one_limit_or_flag() {
    let changed = patched(&agent(), json!({"limits": {"maxDepth": 3}, "tools": {"storage": true}})).unwrap();
    assert_eq!(patched(&changed, json!({"limits": {"maxDepth": null}, "tools": {"storage": null}})).unwrap(), agent());
    assert!(patched(&changed, json!({"limits": {"depth": null}})).is_err());
}

#[test]
fn no_tool_takes_the_name_of_the_pull_request_tool() {
    let tool = json!({"name": "open_pull_request", "description": "d", "schema": {"type": "object"}});
    assert!(patched(&agent(), json!({"client_tools": [tool]})).unwrap_err().message.contains("Remit itself"));
}

#[test]
fn a_schema_that_would_deny_every_call_is_refused() {
    let schema = json!({"type": "object", "$ref": "#a", "$defs": {"a": {"$anchor": "a"}}});
    let mut tool = json!({"name": "t", "description": "d", "schema": schema});
    assert!(patched(&agent(), json!({"client_tools": [tool]})).unwrap_err().message.contains("pointer"));
    tool["read_only_hint"] = json!(false);
    let bundle = json!({"name": "b", "servers": [{"name": "s", "command": ["x"], "tools": [tool]}]});
    assert!(serde_json::from_value::<Bundle>(bundle).unwrap().check().unwrap_err().message.contains("pointer"));
}

#[test]
fn the_listed_context_is_no_part_of_the_api() {
    assert!(!json!(ModelSpec::schema()).to_string().contains("listed_context"));
}
