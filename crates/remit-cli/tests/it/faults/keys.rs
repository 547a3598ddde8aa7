//! A request with an `Idempotency-Key`, cut off at each commit.

use serde_json::json;

use crate::scripted;

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has crash points")]
fn a_repeat_after_a_kill_takes_effect_once() {
    let (world, mut lost_answers) = (scripted([]), 0);
    drop(world.serve());
    for point in 1.. {
        let name = format!("policy-{point}");
        let policy = json!({"name": name, "yaml": "default: allow", "summary": "once"});
        let Some(doomed) = world.serve_until(point) else { continue };
        let first = doomed.with_header("Idempotency-Key", &name).try_request("POST", "/v1/policies", policy.clone());
        drop(doomed);

        let server = world.serve();
        let again = server.with_header("Idempotency-Key", &name).request("POST", "/v1/policies", policy);
        if again.status >= 300 {
            assert_eq!(again.refused(409, "conflict")["details"]["applied"], true, "point {point}");
            lost_answers += 1;
        }
        assert_eq!(server.list(&format!("/v1/policies/{name}/versions")).len(), 1, "point {point}");
        if let Some(first) = first {
            // One kill came just after the change was stored, and one just before its answer was.
            return assert_eq!((first.ok(), lost_answers), (again.json, 2));
        }
    }
}
