//! What holds for every route of the OpenAPI document.

use serde_json::json;
use utoipa::OpenApi;

use crate::{failure::ErrorBody, routes};

#[derive(OpenApi)]
#[openapi(
    info(title = "Remit", description = "Runs AI agents for people who must answer for them."),
    components(schemas(ErrorBody))
)]
pub(crate) struct Base;

pub fn document() -> String {
    let mut document = json!(routes::all().into_openapi());
    document["components"]["securitySchemes"] = json!({"token": {"type": "http", "scheme": "bearer"}});
    document["security"] = json!([{"token": []}]);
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
    }
    format!("{document:#}\n")
}
