//! A bound on the work of validating against a JSON Schema.
//!
//! A few references can make validation exponential, and the validator has no step limit. So the steps are counted
//! first, on the safe side: every branch is taken.

use serde_json::Value;

/// A step applies a schema. It costs as much as this many looks at a keyword, a name or a value.
const STEP: usize = 16;
const MAX_LOOKS: usize = 1_000_000 * STEP;
const MAX_DEPTH: u32 = 400;

pub const TOO_COSTLY: &str = "checking it takes over a million steps, or a reference that is not a `#/…` pointer";

/// Refuses a schema that is not valid, or against which nothing could be checked.
pub(crate) fn check(schema: &Value) -> Result<(), String> {
    jsonschema::validator_for(schema).map_err(|cause| cause.to_string())?;
    if is_affordable(schema, &Value::Null) { Ok(()) } else { Err(TOO_COSTLY.to_owned()) }
}

/// Whether `value` can be validated against `schema` in bounded time.
pub fn is_affordable(schema: &Value, value: &Value) -> bool {
    Walk { root: schema, looks: 0 }.apply(schema, value, 0).is_some()
}

struct Walk<'a> {
    root: &'a Value,
    looks: usize,
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The looks that comparing it takes.
fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len() / 64,
        Value::Array(items) => items.iter().map(size).sum(),
        _ => members(value).map(|(_, field)| size(field)).sum(),
    }
}

impl Walk<'_> {
    fn spend(&mut self, looks: usize) -> Option<()> {
        self.looks += looks;
        (self.looks <= MAX_LOOKS).then_some(())
    }

    /// `schema` is one schema or a list of them. None once a limit is passed.
    fn apply(&mut self, schema: &Value, value: &Value, depth: u32) -> Option<()> {
        self.spend(STEP)?;
        if depth > MAX_DEPTH {
            return None;
        }
        let keywords = match schema {
            Value::Object(keywords) => keywords,
            Value::Array(all) => return all.iter().try_for_each(|one| self.apply(one, value, depth + 1)),
            _ => return Some(()),
        };
        // These two go through their siblings a second time.
        let passes = 1 + keywords.keys().filter(|keyword| keyword.starts_with("unevaluated")).count();
        (0..passes)
            .try_for_each(|_| keywords.iter().try_for_each(|(name, inner)| self.keyword(name, inner, value, depth + 1)))
    }

    fn keyword(&mut self, name: &str, inner: &Value, value: &Value, depth: u32) -> Option<()> {
        self.spend(match name {
            "properties" => members(inner).map(|(key, _)| 1 + key.len() / 64).sum(),
            "enum" | "const" | "required" | "dependentRequired" | "$ref" | "$dynamicRef" => size(inner),
            "uniqueItems" | "pattern" | "format" | "minLength" | "maxLength" => size(value),
            _ => 1,
        })?;
        match name {
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                let pointer = inner.as_str()?.strip_prefix('#').filter(|pointer| !pointer.contains('%'))?;
                self.apply(self.root.pointer(pointer)?, value, depth)
            }
            // Below the root, it would change what a pointer means.
            "$id" | "id"
                if depth > 1
                    && !inner.as_str().is_none_or(|id| id.starts_with('#'))
                    && self.root.get(name) != Some(inner) =>
            {
                None
            }
            "allOf" | "anyOf" | "oneOf" | "not" | "if" | "then" | "else" => self.apply(inner, value, depth),
            "dependentSchemas" | "dependencies" => {
                members(inner).try_for_each(|(_, schema)| self.apply(schema, value, depth))
            }
            "properties" => members(inner).try_for_each(|(key, schema)| {
                value.get(key).map_or(Some(()), |field| self.apply(schema, field, depth))
            }),
            "patternProperties" => {
                members(inner).try_for_each(|(_, schema)| self.keyword("additionalProperties", schema, value, depth))
            }
            "additionalProperties" | "unevaluatedProperties" => {
                members(value).try_for_each(|(_, field)| self.apply(inner, field, depth))
            }
            "propertyNames" => members(value).try_for_each(|_| self.apply(inner, &Value::Null, depth)),
            "items" | "prefixItems" | "additionalItems" | "unevaluatedItems" | "contains" => {
                value.as_array().into_iter().flatten().try_for_each(|item| self.apply(inner, item, depth))
            }
            _ => Some(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::task::structured_result;

    #[test]
    fn a_schema_that_doubles_at_each_reference_is_not_run() {
        let next = |n: u32| json!({"$ref": format!("#/$defs/d{}", n + 1)});
        let mut definitions =
            Value::from_iter((0..60).map(|n| (format!("d{n}"), json!({"anyOf": [next(n), next(n)]}))));
        definitions["d60"] = json!({"type": "integer"});
        let schema = json!({"$ref": "#/$defs/d0", "$defs": definitions});
        assert_eq!(structured_result(&schema, "\"text\""), Err(TOO_COSTLY.to_owned()));
        assert!(!is_affordable(&json!({"$ref": "#"}), &json!(1)));
    }

    #[test]
    fn wide_keywords_are_counted() {
        let names = || (0..4_000).map(|n| n.to_string());
        for wide in [
            json!({"properties": Value::from_iter(names().map(|name| (name, json!({}))))}),
            json!({"enum": Value::from_iter(names())}),
            json!({"required": Value::from_iter(names())}),
        ] {
            let schema = json!({"items": wide});
            assert!(is_affordable(&schema, &json!(vec![json!({}); 100])));
            assert!(!is_affordable(&schema, &json!(vec![json!({}); 5_000])));
        }
    }

    #[test]
    fn recursive_schemas_and_large_values_are_affordable() {
        let tree =
            json!({"$id": "tree", "properties": {"id": {"type": "integer"}, "children": {"items": {"$ref": "#"}}}});
        let deep = (0..40).fold(json!({}), |child, id| json!({"id": id, "children": [child, {}]}));
        assert!(
            is_affordable(&tree, &deep) && is_affordable(&tree, &json!({"children": vec![json!({"id": 1}); 100_000]}))
        );
    }
}
