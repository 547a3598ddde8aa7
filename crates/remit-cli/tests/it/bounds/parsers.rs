//! Small inputs that would take a careless parser or judge all its memory or time.

use serde_json::{Value, json};

use super::{assert_refused, capped};
use crate::scripted;

#[test]
fn small_inputs_that_expand_are_refused() {
    let world = scripted([]);
    let server = capped(&world);
    let check = |yaml: &str, line: &str| {
        let body = json!({"yaml": yaml, "tool": "Bash", "input": {"command": line}});
        server.request("POST", "/v1/policies/default/check", body)
    };
    let doubling: String = (1..40).map(|n| format!("  - &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let example =
        |items: &str| format!("examples:\n- tool: Bash\n  verdict: approve\n  input:\n   command: ls\n   x:\n{items}");
    assert_eq!(check(&example("   - &a x\n   - *a\n"), "ls").status, 200);
    for items in [
        format!("   - &a0 x\n{}", doubling.replace("  -", "   -")),
        format!("   - &a x\n{}", "   - *a\n".repeat(1_001)),
    ] {
        check(&example(&items), "ls").refused(400, "invalid_input");
    }
    for line in [format!("echo {}", "${a:-".repeat(20_000)), "a=(".repeat(40_000), "ls;".repeat(2_001)] {
        assert_eq!(check("default: allow", &line).ok()["verdict"], "deny");
    }

    let tasks = format!("/v1/agents/{}/tasks", server.agent(json!({})));
    let next = |n: u32| json!({"$ref": format!("#/$defs/d{}", n + 1)});
    let mut definitions = Value::from_iter((0..60).map(|n| (format!("d{n}"), json!({"anyOf": [next(n), next(n)]}))));
    definitions["d60"] = json!({"type": "integer"});
    let task = json!({"text": "work", "output_schema": {"$ref": "#/$defs/d0", "$defs": definitions}});
    assert_refused(&server.request("POST", &tasks, task), 400, "output_schema");
    server.try_raw("POST", &tasks, "[".repeat(1 << 20)).unwrap().refused(400, "invalid_input");
}
