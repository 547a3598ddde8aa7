//! Text with `{{slots}}`. It is filled in one pass, so a value is never read as a template.

use serde_json::{Map, Value};

use crate::{
    Error, Result, input,
    task::{MAX_TEXT, metadata_text},
};

/// The text before each slot, and the slot's path. Braces round anything but a dotted path are text.
fn parts(template: &str) -> Vec<(&str, Option<&str>)> {
    let plain = |step: &str| !step.is_empty() && step.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
    let (mut parts, mut start, mut searched) = (Vec::new(), 0, 0);
    while let Some(close) = template[searched..].find("}}").map(|at| searched + at) {
        if let Some(open) = template[searched..close].rfind("{{").map(|at| searched + at)
            && let path = template[open + 2..close].trim()
            && path.split('.').all(plain)
        {
            parts.push((&template[start..open], Some(path)));
            start = close + 2;
        }
        searched = close + 2;
    }
    parts.push((&template[start..], None));
    parts
}

pub fn slots(template: &str) -> impl Iterator<Item = &str> {
    parts(template).into_iter().filter_map(|(_, slot)| slot)
}

pub fn starts_with_slot(template: &str) -> bool {
    matches!(parts(template)[0], ("", Some(_)))
}

/// A string goes in as it is, null as nothing, and any other value as JSON.
pub fn fill(template: &str, context: &Map<String, Value>) -> Result<String> {
    let mut filled = String::new();
    for (text, slot) in parts(template) {
        filled.push_str(text);
        let Some(slot) = slot else { break };
        let missing = || Error::invalid(&format!("context.{slot}"), "is missing, and the trigger has a slot for it");
        let value = find(context, slot).ok_or_else(missing)?;
        if !value.is_null() {
            filled.push_str(&metadata_text(value));
        }
        input::at_most("context", filled.len(), MAX_TEXT, "bytes once it is in the text")?;
    }
    Ok(filled)
}

fn find<'a>(context: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let mut steps = path.split('.');
    let first = context.get(steps.next()?)?;
    steps.try_fold(first, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        Value::Null => Some(value),
        _ => value.get(step),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_stay_text() {
        let context = json!({"a": "{{b}} $1 \\n <i>", "b": {"list": [1, {"c": true}], "none": null}});
        let fill = |template| fill(template, context.as_object().unwrap());
        assert_eq!(fill("{{a}}|{{ b.list.1.c }}|{{b.none.deep}}|").unwrap(), "{{b}} $1 \\n <i>|true||");
        assert_eq!(fill("{{{b.list}}} {{not a slot}} {{}} {{").unwrap(), r#"{[1,{"c":true}]} {{not a slot}} {{}} {{"#);
        assert_eq!(fill("{{b.list.2}}").unwrap_err().details["field"], "context.b.list.2");
    }
}
