use std::collections::HashMap;

use axum::{
    Json, Router,
    extract::Query,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use remit_connect::search::Engine;
use remit_core::secret::Secret;
use serde_json::json;

use crate::{loopback, serve};

type Asked = Query<HashMap<String, String>>;

#[tokio::test]
async fn both_engines_give_the_same_lines_and_say_why_they_fail() {
    let searxng = async |Query(asked): Asked| {
        assert_eq!(asked["format"], "json");
        let hit =
            json!({"title": asked["q"], "url": "https://a.test/", "content": "one\n two", "description": "other"});
        Json(if asked["q"] == "none" {
            json!({"results": [], "unresponsive_engines": [["wiki", "timeout"]]})
        } else {
            json!({"results": [hit, hit]})
        })
    };
    let brave = async |headers: HeaderMap, Query(asked): Asked| {
        if headers["x-subscription-token"] != "key" || asked["q"].split_whitespace().count() > 50 {
            return Err(StatusCode::UNPROCESSABLE_ENTITY);
        }
        let hit = json!({"title": asked["q"], "url": "https://a.test/", "description": "one two"});
        Ok(Json(if asked["q"] == "none" { json!({}) } else { json!({"web": {"results": [hit]}}) }))
    };
    let app = Router::new().route("/sx/search", get(searxng)).route("/brave", get(brave));
    let url = serve(app.route("/search", get(async || StatusCode::FORBIDDEN))).await;
    let searxng = Engine::Searxng { url: url.join("sx/").unwrap() };
    let brave = |key| Engine::Brave { url: url.join("brave").unwrap(), key: Secret::new(key) };
    let ask = async |engine: &Engine, query| engine.search(&loopback(), query, 1).await.map_err(|why| why.to_string());
    for engine in [&searxng, &brave("key")] {
        assert_eq!(ask(engine, "a&b=é").await.unwrap(), "1. a&b=é\n   https://a.test/\n   one two\n");
    }
    assert_eq!(ask(&brave("key"), "none").await.unwrap(), "Nothing was found.");
    let words = "a ".repeat(51);
    assert!(ask(&brave("key"), &words[2..]).await.is_ok());
    assert!(ask(&brave("key"), &words).await.unwrap_err().contains("at most 50 words"));
    assert!(ask(&searxng, "none").await.unwrap_err().contains("engines failed"));
    assert!(ask(&brave("wrong"), "a").await.unwrap_err().contains("422"));
    assert!(ask(&Engine::Searxng { url: url.clone() }, "a").await.unwrap_err().contains("search.formats"));
}
