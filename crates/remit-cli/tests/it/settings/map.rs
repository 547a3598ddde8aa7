//! Holds `fields.txt` to the schemas and to the tests.

use std::{collections::BTreeSet, env, fs, path::Path, process::Command};

use remit_testkit::world::Ran;
use serde_json::Value;

use crate::{scripted, support::text};

const MAP: &str = include_str!("fields.txt");

/// The lines that name tests, or those that name fields.
fn words(indented: bool) -> BTreeSet<String> {
    let lines = MAP.lines().filter(|line| !line.starts_with('#') && line.starts_with(' ') == indented);
    lines.flat_map(str::split_whitespace).map(str::to_owned).collect()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

struct Fields<'a> {
    document: &'a Value,
    found: BTreeSet<String>,
}

impl<'a> Fields<'a> {
    /// The name and schema of the type that this one refers to, if it does.
    fn referred(&self, schema: &'a Value) -> Option<(&'a str, &'a Value)> {
        let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
        Some((pointer.rsplit('/').next()?, self.document.pointer(pointer)?))
    }

    fn gather(&mut self, owner: &str, schema: &'a Value) {
        if let Some((name, referred)) = self.referred(schema) {
            return self.gather(name, referred);
        }
        for (key, inner) in entries(&schema["properties"]) {
            let field = format!("{owner}.{key}");
            if self.found.insert(field.clone()) {
                self.gather(&field, inner);
            }
        }
        self.found.extend(items(&schema["propertyNames"]["enum"]).map(|key| format!("{owner}.{}", text(key))));
        let choices = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|keyword| items(&schema[keyword]));
        let contents = ["items", "additionalProperties"].into_iter().filter_map(|keyword| schema.get(keyword));
        choices.chain(contents).for_each(|inner| self.gather(owner, inner));
    }
}

#[test]
fn every_field_is_in_the_map() {
    let world = scripted([]);
    let [document, agent, trigger, policy, config] = ["openapi", "agent", "trigger", "policy", "config"]
        .map(|name| serde_json::from_str::<Value>(world.run(&["schema", name]).expect(0)).unwrap());
    let mut fields = Fields { document: &document, found: BTreeSet::new() };
    for (_, operation) in entries(&document["paths"]).flat_map(|(_, methods)| entries(methods)) {
        let name = text(&operation["operationId"]);
        let query = items(&operation["parameters"]).filter(|parameter| parameter["in"] == "query");
        fields.found.extend(query.map(|parameter| format!("{name}?{}", text(&parameter["name"]))));
        let body = &operation["requestBody"]["content"]["application/json"]["schema"];
        // Its body has no type of its own: any field of a trigger may be given.
        let body = if name == "update_trigger" { &document["components"]["schemas"]["TriggerConfig"] } else { body };
        fields.gather(name, fields.referred(body).map_or(body, |(_, referred)| referred));
    }
    fields.gather("policy", &policy);
    fields.gather("config", &config);
    for (noun, file) in [("agent", &agent), ("trigger", &trigger)] {
        let own =
            entries(&file["properties"]).filter(|(key, _)| !fields.found.contains(&format!("create_{noun}.{key}")));
        let own: Vec<_> = own.map(|(key, _)| format!("{noun}.{key}")).collect();
        fields.found.extend(own);
    }

    let mapped = words(true);
    let [untested, unknown] = [fields.found.difference(&mapped), mapped.difference(&fields.found)].map(Vec::from_iter);
    assert!(untested.is_empty(), "fields.txt needs a test that would fail if these were ignored: {untested:#?}");
    assert!(unknown.is_empty(), "no schema has these fields of fields.txt: {unknown:#?}");
}

#[test]
fn every_test_in_the_map_exists() {
    let listed = Ran::of(Command::new(env::current_exe().unwrap()).arg("--list"), "");
    let ours: BTreeSet<_> = listed.expect(0).lines().filter_map(|line| line.strip_suffix(": test")).collect();
    // Another crate's tests may not have been built, so they are found in their source.
    let elsewhere = |test: &str| {
        let (package, (module, name)) =
            test.split_once('/').and_then(|(it, rest)| Some((it, rest.rsplit_once("::")?)))?;
        let file = format!("../{package}/tests/it/{}.rs", module.replace("::", "/"));
        let source = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).ok()?;
        Some(source.split_once(&format!("fn {name}()"))?.0.rsplit("\n\n").next()?.contains("test]"))
    };
    let missing: Vec<_> =
        words(false).into_iter().filter(|it| !ours.contains(&**it) && elsewhere(it) != Some(true)).collect();
    assert!(missing.is_empty(), "these tests of fields.txt do not exist: {missing:#?}");
}
