//! Copies a stopped store's history with SQL, each copy a day before the last.
//!
//! What is sealed opens only in its own row. So a copy has no key and reads as erased, and its id is older than any
//! real one, which leaves the first page of each list as it was.

use jiff::{Timestamp, ToSpan};
use remit_core::budget::day_of;
use remit_testkit::world::World;

const TABLES: &[&str] = &[
    "tasks",
    "specs",
    "task_metadata",
    "events",
    "contents",
    "approvals",
    "spend",
    "spend_totals",
    "metadata_totals",
    "memories",
    "lineage",
    "deliverables",
    "fires",
    "deliveries",
    "audit",
];
const IDS: [&str; 4] = ["id", "task_id", "root_id", "source_id"];

pub fn multiply(world: &World, copies: usize) {
    if copies == 0 {
        return;
    }
    let (postgres, now) = (world.database_url().is_some(), Timestamp::now());
    if !postgres {
        // A log would write every page twice. The server turns it on again.
        world.sql("PRAGMA journal_mode = DELETE");
    }
    let copy = |n: usize| {
        let age = (copies + 1 - n) as i64;
        format!("({n}, '{:08x}', '{}')", (now.as_microsecond() >> 32) - 1 - age, day_of(now) - age.days())
    };
    let rows: Vec<_> = (1..=copies).map(copy).collect();
    world.sql("CREATE TABLE copies (n BIGINT, tag TEXT, day TEXT)");
    world.sql(&format!("INSERT INTO copies VALUES {}", rows.join(", ")));
    world.sql("CREATE TABLE logs AS SELECT agent_id, MAX(seq) AS length FROM events GROUP BY agent_id");
    for table in TABLES {
        let columns = world.sql(&match postgres {
            true => format!("SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"),
            false => format!("SELECT name FROM pragma_table_info('{table}')"),
        });
        let values: Vec<_> = columns.iter().map(|column| copied(column, &columns)).collect();
        let length = if ["events", "tasks"].contains(table) { "NATURAL JOIN logs" } else { "" };
        world.sql(&format!("CREATE TABLE originals AS SELECT * FROM {table} {length}"));
        // The real tasks may have spent on two days, which a copy has as one.
        let (columns, values) = (columns.join(", "), values.join(", "));
        let lenient = if columns.contains("day") { "WHERE true ON CONFLICT DO NOTHING" } else { "" };
        world.sql(&format!(
            "INSERT INTO {table} ({columns}) SELECT {values} FROM copies c CROSS JOIN originals t {lenient}"
        ));
        world.sql("DROP TABLE originals");
    }
    let seq = |times| format!("(SELECT '\"seq\":' || (length * {times}) || ',' FROM logs WHERE agent_id = agents.id)");
    world.sql(&format!(
        "UPDATE agents SET doc = replace(doc, {}, {}) WHERE id IN (SELECT agent_id FROM logs)",
        seq(1),
        seq(copies + 1)
    ));
    world.sql("DROP TABLE copies");
    world.sql("DROP TABLE logs");
}

/// A column of the copy `c` of the row `t`.
fn copied(column: &str, columns: &[String]) -> String {
    // An id is a prefix and then the time, whose first eight digits become the copy's.
    let older = |id: &str| format!("substr(t.{id}, 1, 4) || c.tag || substr(t.{id}, 13)");
    // Each copy of an agent's log follows the last.
    let later = |seq: &str| format!("({seq} + c.n * t.length)");
    match column {
        id if IDS.contains(&id) => older(id),
        "seq" | "retained_seq" => later(&format!("t.{column}")),
        "previous" => format!("CASE WHEN t.previous = 0 THEN 0 ELSE {} END", later("t.previous")),
        "day" => "c.day".to_owned(),
        "value" => {
            "CASE WHEN t.key = 'ticket' AND t.value <> '' THEN 'old-' || c.tag || t.value ELSE t.value END".to_owned()
        }
        "doc" => {
            let ids = IDS.iter().filter(|id| columns.iter().any(|column| column == *id));
            let erased = r#"replace(t.doc, '"times":{', '"times":{"erased_at":"2020-01-01T00:00:00Z",')"#.to_owned();
            let (end, last) = (|seq: &str| format!(r#"',"seq":' || {seq} || '}}'"#), "COALESCE(t.retained_seq, 0)");
            let moved = match columns.iter().any(|column| column == "retained_seq") {
                true => format!("replace({erased}, {}, {})", end(last), end(&later(last))),
                false => erased,
            };
            ids.fold(moved, |doc, id| format!("replace({doc}, t.{id}, {})", older(id)))
        }
        _ => format!("t.{column}"),
    }
}
