//! What holds for every route of the OpenAPI document.

use remit_core::agent::Flag;
use serde_json::{Value, json};
use utoipa::OpenApi;

use crate::{failure::ErrorBody, routes};

#[derive(OpenApi)]
#[openapi(
    info(title = "Remit", description = "Runs AI agents for people who must answer for them."),
    components(schemas(ErrorBody, Flag))
)]
struct Base;

pub fn document() -> String {
    let nouns = routes::all().into_iter().map(|noun| (noun.document)());
    let mut document = json!(nouns.fold(Base::openapi(), |all, noun| all.merge_from(noun)));
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);
    complete(&mut document["components"]["schemas"]);
    let schemas = document["components"]["schemas"].clone();
    let failure = json!({
        "description": "A refusal or a failure",
        "content": {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}},
    });
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    for operation in paths.filter_map(|path| path.as_object_mut()).flat_map(|methods| methods.values_mut()) {
        for response in operation["responses"].as_object_mut().into_iter().flat_map(|responses| responses.values_mut())
        {
            if response["description"].as_str().is_none_or(str::is_empty) {
                response["description"] = json!("Success");
            }
        }
        operation["responses"]["default"] = failure.clone();
        // No body is read as `{}`, except where a signature covers it.
        if let Some(body) = operation.pointer("/requestBody/content/application~1json/schema")
            && named(&schemas, body).unwrap_or(body).get("required").is_none()
            && operation["tags"][0] != "ingress"
        {
            operation["requestBody"]["required"] = json!(false);
        }
    }
    format!("{document:#}\n")
}

/// The schema that a reference names.
fn named<'a>(schemas: &'a Value, reference: &Value) -> Option<&'a Value> {
    schemas.get(reference["$ref"].as_str()?.rsplit('/').next()?)
}

/// What the derived schemas cannot say.
fn complete(schemas: &mut Value) {
    let reference = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let keys = |schema: &Value| -> Vec<String> {
        schema["properties"].as_object().into_iter().flat_map(|all| all.keys().cloned()).collect()
    };
    // An agent shows every field of its revision, with each tool flag as a pair.
    let tools = keys(&schemas["ToolFlags"]);
    let flags = Value::from_iter(tools.iter().map(|tool| (tool, reference("Flag"))));
    schemas["AgentTools"] = json!({"type": "object", "properties": flags, "required": tools});
    let (mut fields, required) = (schemas["AgentConfig"]["properties"].clone(), keys(&schemas["AgentConfig"]));
    fields["tools"] = reference("AgentTools");
    schemas["Agent"]["allOf"][0] = json!({"type": "object", "properties": fields, "required": required});
    // A call is judged whatever its input, as a model's would be.
    schemas["Check"]["properties"]["input"] = json!({});
    // The switch has the fields of a stop only while there is one.
    let mut fields = schemas["Stop"]["properties"].clone();
    fields["stopped"] = json!({"type": "boolean"});
    schemas["Switch"] = json!({"type": "object", "properties": fields, "required": ["stopped"]});
    for (name, schema) in schemas.as_object_mut().into_iter().flatten() {
        if let Some(item) = name.strip_prefix("Page_") {
            schema["properties"]["items"]["items"] = reference(item);
        }
    }
    // A closed object cannot be one part of a larger one, so such a part is spelled out without that rule.
    let all = schemas.clone();
    let composed =
        schemas.as_object_mut().into_iter().flatten().filter_map(|(_, schema)| schema.get_mut("allOf")?.as_array_mut());
    for part in composed.flatten() {
        let named = named(&all, part).and_then(Value::as_object);
        if let Some(mut open) = named.filter(|named| named.get("additionalProperties") == Some(&json!(false))).cloned()
        {
            open.remove("additionalProperties");
            *part = open.into();
        }
    }
}
