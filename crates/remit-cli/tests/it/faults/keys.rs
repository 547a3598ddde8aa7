//! A request with an `Idempotency-Key`, cut off at each commit.

use serde_json::{Value, json};

use crate::scripted;

#[test]
#[cfg_attr(not(debug_assertions), ignore = "only a debug build has crash points")]
fn a_repeat_after_a_kill_takes_effect_once() {
    let policy = json!({"yaml": "default: allow", "summary": "once"});
    let connection = json!({"kind": "git", "url": "https://git.example/", "token": "t"});
    for (table, body) in [("policies", policy), ("connections", connection), ("workspaces", json!({}))] {
        repeat_after_each_kill(table, body);
    }
}

fn repeat_after_each_kill(table: &str, mut body: Value) {
    let (world, path, mut lost_answers) = (scripted([]), format!("/v1/{table}"), 0);
    drop(world.serve());
    for point in 1.. {
        let name = format!("made-{point}");
        body["name"] = name.clone().into();
        let Some(doomed) = world.serve_until(point) else { continue };
        let first = doomed.with_header("Idempotency-Key", &name).try_request("POST", &path, body.clone());
        drop(doomed);

        let server = world.serve();
        let again = server.with_header("Idempotency-Key", &name).request("POST", &path, body.clone());
        if again.status >= 300 {
            assert_eq!(again.refused(409, "conflict")["details"]["applied"], true, "{table}, point {point}");
            lost_answers += 1;
        }
        assert_eq!(world.sql(&format!("SELECT name FROM {table} WHERE name = '{name}'")).len(), 1, "point {point}");
        if let Some(first) = first {
            // One kill came just after the change was stored, and one just before its answer was.
            return assert_eq!((first.ok(), lost_answers), (again.json, 2));
        }
    }
}
