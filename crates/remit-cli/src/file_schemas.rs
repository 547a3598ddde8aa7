//! JSON Schemas of the files that the API does not describe. A test holds their keys to those that Remit reads.

use remit_core::{isolation::Backend, model::Dialect, policy::Autonomy, policy::OnExpiry, verdict::Verdict};
use serde_json::{Value, json};

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

fn map(values: Value) -> Value {
    json!({"type": "object", "additionalProperties": values})
}

fn typed(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

fn text(description: &str) -> Value {
    typed("string", description)
}

fn count(description: &str) -> Value {
    json!({"type": "integer", "minimum": 0, "description": description})
}

fn texts(description: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": description})
}

fn one_or_more(item: Value) -> Value {
    json!({"anyOf": [item, {"type": "array", "minItems": 1, "items": item}]})
}

fn file(title: &str, mut schema: Value) -> Value {
    (schema["$schema"], schema["title"]) = (json!("https://json-schema.org/draft/2020-12/schema"), json!(title));
    schema
}

pub fn policy() -> Value {
    let verdict = json!({"enum": Verdict::ALL});
    let rule = json!({
        "tools": one_or_more(text("A tool's name, or a glob")),
        "paths": one_or_more(text("A path or a glob. A relative one starts at /workspace")),
        "commands": one_or_more(json!({"type": ["string", "boolean"], "description": "The first words of a command"})),
        "when": text("A CEL condition over input, tool and metadata"),
        "verdict": verdict,
        "reason": text("What the model and the approver are told"),
    });
    let example = json!({
        "tool": text("The tool's name"),
        "input": typed("object", "The call's input"),
        "metadata": typed("object", "The task's metadata"),
        "autonomous": typed("boolean", "Whether the task is autonomous"),
        "verdict": verdict,
    });
    let policy = json!({
        "kind": text("Only for remit apply: policy"),
        "name": text("Only for remit apply. By default, the file's name"),
        "default": verdict,
        "budget": object(&[], json!({
            "max_task_micro_usd": count("Millionths of a dollar for one task"),
            "max_tokens": count("Tokens for one task"),
            "max_wall_ms": count("Running time for one task"),
            "max_tool_calls": count("Tool calls for one task"),
        })),
        "approvals": object(&[], json!({
            "expires_after": text("A time with its unit, such as 90s or 7d"),
            "on_expiry": {"enum": OnExpiry::ALL},
        })),
        "autonomous": {"enum": Autonomy::ALL, "description": "What approve becomes when nobody is watching"},
        "network": object(&[], json!({
            "allow": one_or_more(text("example.com, *.example.com or example.com:5432")),
            "otherwise": verdict,
        })),
        "rules": one_or_more(object(&["tools", "verdict"], rule)),
        "examples": one_or_more(object(&["tool", "verdict"], example)),
    });
    file("A Remit policy", object(&[], policy))
}

fn model() -> Value {
    let number = json!({"type": ["string", "number"]});
    let rates = object(
        &["input", "output"],
        json!({"input": number, "output": number, "cache_read": number, "cache_write": number, "cache_write_long": number}),
    );
    let request = typed("object", "Further fields of every request");
    let tier = json!({"above": count("Prompts of more tokens than this pay these rates"), "usd_per_mtok": rates});
    let model = json!({
        "context": count("The tokens that one call can hold"),
        "max_output": count("The most tokens in one reply"),
        "usd_per_mtok": rates,
        "tiers": {"type": "array", "items": object(&["above", "usd_per_mtok"], tier)},
        "windows": map(object(&["rate"], json!({"rate": number, "request": request}))),
        "request": request,
        "images": typed("boolean", "Whether it can be shown images"),
        "pdfs": typed("boolean", "Whether it can be shown PDFs"),
    });
    object(&[], model)
}

pub fn config() -> Value {
    let dollars = text("Dollars, in quotes");
    let word = json!({"type": "string"});
    let toleration = object(&[], json!({"key": word, "operator": word, "value": word, "effect": word}));
    let kubernetes = json!({
        "helper_image": text("An image that has this version of Remit on its PATH"),
        "namespace": text("By default, kubectl's current one"),
        "context": text("By default, kubectl's current one"),
        "image_pull_secrets": texts("Secrets for pulling the images"),
        "node_selector": map(word),
        "tolerations": {"type": "array", "items": toleration},
    });
    let oidc = json!({
        "issuer": text("The provider's URL"),
        "client_id": text("Remit's id at the provider"),
        "client_secret_env": text("The variable that holds the secret"),
        "assume_verified_email": typed("boolean", "For a provider that checks every address and does not say so"),
    });
    let traces = json!({
        "endpoint": text("An OTLP collector, such as http://collector:4318"),
        "headers_env": text("A variable that holds name=value pairs"),
    });
    let sandbox = json!({
        "backend": {"enum": Backend::ALL},
        "image": text("A container image, or the folder of a micro-VM's guest image"),
        "runtime": text("An OCI runtime, or kvm or tcg for a micro-VM"),
        "helper": text("A Linux build of this version of Remit, to run in containers"),
        "kubernetes": object(&["helper_image"], kubernetes),
        "limits": object(&[], json!({
            "memory_mb": count("Memory"),
            "processes": count("Processes and threads at one time"),
            "cpus": count("Processors' worth of time"),
            "cpu_seconds": count("Processor time for one process"),
            "disk_mb": count("What the task may write"),
            "output_bytes": count("Text in one tool result"),
        })),
    });
    let provider = json!({
        "dialect": {"enum": Dialect::ALL},
        "base_url": text("As the vendor's own SDK takes it"),
        "api_key_env": text("The variable that holds the key"),
        "idle_timeout_ms": count("How long it may stay silent during a call"),
    });
    let blobs = json!({
        "url": text("s3://BUCKET/PREFIX or file:///FOLDER"),
        "endpoint": text("The address of an S3 service"),
        "region": text("The bucket's region"),
        "instance_role": typed("boolean", "Whether to use the cloud machine's own credentials"),
    });
    let rates = json!({
        "sandbox_usd_per_hour": dollars, "web_search_usd_per_1000": dollars, "browser_usd_per_1000": dollars,
        "storage_usd_per_gb": dollars, "wakes_usd_per_1000": dollars,
    });
    let search = json!({
        "engine": {"enum": ["searxng", "brave"]},
        "url": text("The engine's address"),
        "api_key_env": text("The variable that holds the key"),
    });
    let toolchains = json!({
        "read_only": texts("Folders that every sandbox may read"),
        "copy_on_write": texts("Folders whose changes stay with the task"),
        "path": texts("Folders put ahead of the system's on PATH"),
        "env": map(json!({"type": "string"})),
    });
    let config = json!({
        "database": text("A postgres:// URL. Without one, SQLite in the data folder"),
        "blobs": object(&[], blobs),
        "sealing_key_file": text("By default, sealing.key in the data folder"),
        "public_url": text("Where people reach this server"),
        "workspace_roots": texts("Where the API may take a local_copy from"),
        "allow_private_hosts": texts("Private addresses, networks and names that users' URLs and sandboxes may reach"),
        "max_running_tasks": count("Tasks that this process runs at once"),
        "drain_seconds": count("How long a shutdown waits for calls in flight"),
        "harness_hold_seconds": count("How long an outside harness is kept running while a call waits for a person"),
        "keep_events": count("Events kept for each agent. By default, all"),
        "keep_history_days": count("How long settled fires and deliveries are kept. By default, 90"),
        "chromium": text("Chromium's name or path in the sandbox"),
        "storage_quota_mb": count("What one agent may keep with the storage tool"),
        "rates": object(&[], rates),
        "providers": map(object(&[], provider)),
        "models": map(model()),
        "sandbox": object(&[], sandbox),
        "oidc": object(&["issuer", "client_id"], oidc),
        "traces": object(&["endpoint"], traces),
        "search": object(&["engine"], search),
        "toolchains": object(&[], toolchains),
    });
    file("remit.toml", object(&[], config))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use remit_core::policy::Policy;

    use super::*;

    /// Puts an unknown key into each object of the schema. The refusal lists the keys that Remit knows there.
    fn compare(schema: &Value, wrap: &dyn Fn(Value) -> Value, refusal: &dyn Fn(Value) -> String) {
        if let Some(properties) = schema["properties"].as_object() {
            let message = refusal(wrap(json!({"zzz": 1})));
            let known = message.split_once("expected").unwrap_or_else(|| panic!("{message}")).1.lines().next().unwrap();
            let words = known.split(" at line").next().unwrap().split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let known: BTreeSet<_> = words.filter(|word| !["", "one", "of", "or"].contains(word)).collect();
            let own =
                properties.iter().filter(|(_, it)| !it["description"].to_string().contains("Only for remit apply"));
            assert_eq!(own.map(|(key, _)| key.as_str()).collect::<BTreeSet<_>>(), known, "{message}");
            for (key, inner) in properties {
                compare(inner, &|value| wrap(json!({key: value})), refusal);
            }
        }
        let parts: [(_, &dyn Fn(Value) -> Value); 3] = [
            (schema.pointer("/anyOf/1"), wrap),
            (schema.get("items"), &|value| wrap(json!([value]))),
            (schema.get("additionalProperties"), &|value| wrap(json!({"flex": value}))),
        ];
        for (inner, wrap) in parts {
            inner.into_iter().for_each(|inner| compare(inner, wrap, refusal));
        }
    }

    #[test]
    fn the_schemas_have_the_keys_that_remit_reads() {
        compare(&config(), &|value| value, &|value| {
            serde_json::from_value::<remit_runtime::Config>(value).err().unwrap().to_string()
        });
        compare(&policy(), &|value| value, &|value| Policy::parse(&value.to_string()).err().unwrap().message);
    }
}
