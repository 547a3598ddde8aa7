//! A package host with one small package, `greet`, each for pip, npm, cargo and git. Its indexes use absolute links.

use std::{collections::HashMap, fs, path::Path, process::Command, sync::Arc};

use axum::{
    Router,
    extract::Request,
    http::{Method, StatusCode},
    response::IntoResponse,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::site;

const BUILD: &str = r#"
mkdir -p wheel/greet-1.0.dist-info package greet-1.0.0/src source
echo 'WORD = "hello from pip"' > wheel/greet.py
printf 'Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n' > wheel/greet-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > wheel/greet-1.0.dist-info/WHEEL
touch wheel/greet-1.0.dist-info/RECORD
git init -q wheel && git -C wheel add . && git -C wheel archive -o ../greet.zip "$(git -C wheel write-tree)"
echo '{"name": "greet", "version": "1.0.0"}' > package/package.json
echo 'module.exports = "hello from npm"' > package/index.js
tar czf greet.tgz package
printf '[package]\nname = "greet"\nversion = "1.0.0"\nedition = "2021"\n' > greet-1.0.0/Cargo.toml
echo 'pub const WORD: &str = "hello from cargo";' > greet-1.0.0/src/lib.rs
tar czf greet.crate greet-1.0.0
cd source && echo 'hello from git' > word && git init -q && git add .
git -c user.name=Test -c user.email=test@example.test commit -qm Greet && git update-server-info
"#;

/// Builds the packages in `folder` and serves them at `/pypi/simple/`, `/npm/`, `/cargo/index/` and `/greet.git`. With a
/// `token`, each registry wants it in the form that its own client sends.
pub async fn serve(folder: &Path, token: Option<&'static str>) -> String {
    let mut build = Command::new("sh");
    build.args(["-ec", BUILD]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    assert!(build.status().expect("sh runs").success(), "building the packages needs git and tar");
    let read = |name: &str| fs::read(folder.join(name)).expect("it was just built");
    let repository = folder.join("source/.git");
    site::serve(|origin| {
        let wheel = "/pypi/files/greet-1.0-py3-none-any.whl";
        let dist = json!({"tarball": format!("{origin}/npm/greet/-/greet-1.0.0.tgz")});
        let versions = json!({"1.0.0": {"name": "greet", "version": "1.0.0", "dist": dist}});
        let packument = json!({"name": "greet", "dist-tags": {"latest": "1.0.0"}, "versions": versions});
        let config = json!({"dl": format!("{origin}/cargo/crates"), "auth-required": token.is_some()});
        let sum = hex::encode(Sha256::digest(read("greet.crate")));
        let entry = json!({"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum});
        let files: Arc<HashMap<&str, (&str, Vec<u8>)>> = Arc::new(HashMap::from([
            ("/pypi/simple/greet/", ("text/html", format!(r#"<a href="{origin}{wheel}">greet</a>"#).into())),
            (wheel, ("application/zip", read("greet.zip"))),
            ("/npm/greet", ("application/json", packument.to_string().into())),
            ("/npm/greet/-/greet-1.0.0.tgz", ("application/gzip", read("greet.tgz"))),
            ("/cargo/index/config.json", ("text/plain", config.to_string().into())),
            ("/cargo/index/gr/ee/greet", ("text/plain", entry.to_string().into())),
            ("/cargo/crates/greet/1.0.0/download", ("application/gzip", read("greet.crate"))),
        ]));
        Router::new().fallback(async move |request: Request| {
            let path = request.uri().path();
            let wanted = token.map(|token| match path.split('/').nth(1) {
                Some("pypi") => format!("Basic {}", STANDARD.encode(format!("__token__:{token}"))),
                Some("greet.git") => format!("Basic {}", STANDARD.encode(format!("x-access-token:{token}"))),
                Some("cargo") => token.to_owned(),
                _ => format!("Bearer {token}"),
            });
            if request.headers().get("authorization").and_then(|value| value.to_str().ok()) != wanted.as_deref() {
                return StatusCode::UNAUTHORIZED.into_response();
            }
            let in_git = path.strip_prefix("/greet.git/").and_then(|rest| fs::read(repository.join(rest)).ok());
            match in_git.map(|bytes| ("text/plain", bytes)).or_else(|| files.get(path).cloned()) {
                Some((kind, bytes)) if request.method() == Method::GET => {
                    ([("content-type", kind)], bytes).into_response()
                }
                _ => StatusCode::NOT_FOUND.into_response(),
            }
        })
    })
    .await
}
