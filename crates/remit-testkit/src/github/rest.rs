//! The REST routes that Remit uses.

use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{Call, REPOSITORY, Site, State, Who, reply};

type Refusal = (u16, &'static str);

const MISSING: Refusal = (404, "Not Found");
const INVALID: Refusal = (422, "Validation Failed");

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn add(list: &mut Vec<Value>, fields: &Value, more: Value) -> Response {
    list.push(json!({"id": list.len() + 1, "number": list.len() + 1}));
    let added = list.last_mut().expect("it was just pushed");
    merge(added, fields);
    merge(added, &more);
    reply(201, added.clone())
}

fn merge(into: &mut Value, fields: &Value) -> Response {
    into.as_object_mut().expect("an object").extend(fields.as_object().cloned().unwrap_or_default());
    reply(200, into.clone())
}

fn numbered<'a>(list: &'a mut [Value], id: &str) -> Result<&'a mut Value, Refusal> {
    list.iter_mut().find(|item| item["id"].as_u64() == id.parse().ok()).ok_or(MISSING)
}

impl Site {
    pub(super) fn rest(&self, state: &mut State, who: &Who, call: &Call) -> Result<Response, Refusal> {
        let (method, body) = (call.method.as_str(), &call.body);
        if let (Who::App, "POST", "/app/installations/7/access_tokens") = (who, method, call.path.as_str()) {
            if body["repositories"] != json!([REPOSITORY.rsplit('/').next()]) {
                return Err(INVALID);
            }
            let token = format!("ghs_{}.{:032x}", state.tokens.len(), fastrand::u128(..));
            state.tokens.insert(token.clone(), body["permissions"].clone());
            return Ok(reply(
                201,
                json!({"token": token, "expires_at": Timestamp::now() + SignedDuration::from_hours(1)}),
            ));
        }
        let user = match who {
            Who::Person => json!({"id": 1, "type": "User"}),
            _ if call.path == "/user" => return Err((403, "Resource not accessible by integration")),
            _ => json!({"id": 2, "type": "Bot"}),
        };
        if call.path == "/user" {
            return Ok(reply(200, user));
        }
        let path = call.path.strip_prefix(&format!("/repos/{REPOSITORY}")).ok_or(MISSING)?;
        let steps: Vec<_> = path.split('/').skip(1).collect();
        let permission = match steps[..] {
            ["installation"] => {
                return matches!(who, Who::App).then(|| reply(200, json!({"id": 7}))).ok_or((401, "A JWT is needed"));
            }
            ["issues" | "pulls", ..] => "pull_requests",
            ["check-runs" | "commits", ..] => "checks",
            ["statuses", ..] => "statuses",
            ["git" | "compare", ..] => "contents",
            _ => "metadata",
        };
        if !who.may(permission, method != "GET") {
            return Err((403, "Resource not accessible"));
        }
        let (output, description) = (&body["output"], text(&body["description"]));
        let too_many = output["annotations"].as_array().is_some_and(|annotations| annotations.len() > 50);
        if too_many
            || text(&body["body"]).chars().count() > 65_536
            || text(&output["summary"]).len() > 65_535
            || description.len() > 140
        {
            return Err(INVALID);
        }
        Ok(match (method, &steps[..]) {
            ("GET", []) => reply(200, json!({"default_branch": "master"})),
            ("GET", ["issues", issue, "comments"]) => {
                self.page(call, &state.comments, |it| it["issue"] == *issue, |items| items)
            }
            ("POST", ["issues", issue, "comments"]) => {
                add(&mut state.comments, body, json!({"issue": issue, "user": user}))
            }
            ("PATCH", ["issues", "comments", id]) => merge(numbered(&mut state.comments, id)?, body),
            ("GET", ["commits", sha, "check-runs"]) => {
                let wanted = |run: &Value| run["head_sha"] == *sha && run["name"] == call.query["check_name"];
                self.page(call, &state.checks, wanted, |runs| json!({"check_runs": runs}))
            }
            ("POST", ["check-runs"]) => {
                add(&mut state.checks, body, json!({"annotations": [], "output": {"annotations_count": 0}}))
            }
            ("PATCH", ["check-runs", id]) => {
                let (run, new) = (numbered(&mut state.checks, id)?, output["annotations"].as_array());
                merge(run, body);
                run["annotations"].as_array_mut().expect("a list").extend(new.cloned().unwrap_or_default());
                run["output"]["annotations_count"] = json!(run["annotations"].as_array().map(Vec::len));
                if new.is_some() && std::mem::take(&mut state.drops_an_answer) {
                    return Err((502, "Bad Gateway"));
                }
                reply(200, run.clone())
            }
            ("POST", ["statuses", sha]) => add(&mut state.statuses, body, json!({"sha": sha})),
            ("GET", ["pulls"]) => {
                let wanted = |pull: &Value| {
                    pull["state"] == "open" && call.query["head"] == format!("Codertocat:{}", text(&pull["head"]))
                };
                self.page(call, &state.pulls, wanted, |pulls| pulls)
            }
            ("POST", ["pulls"]) => {
                let branch = |name: &Value| {
                    self.repository.ask(&["show-ref", "--verify", &format!("refs/heads/{}", text(name))], b"")
                };
                let taken = state.pulls.iter().any(|pull| pull["state"] == "open" && pull["head"] == body["head"]);
                branch(&body["head"]).and(branch(&body["base"])).filter(|_| !taken).ok_or(INVALID)?;
                let url = format!("{}/{REPOSITORY}/pull/{}", self.url, state.pulls.len() + 1);
                add(&mut state.pulls, body, json!({"state": "open", "html_url": url}))
            }
            ("PATCH", ["pulls", number]) => merge(numbered(&mut state.pulls, number)?, body),
            ("GET", _) => reply(200, self.read_git(&steps).ok_or(MISSING)?),
            _ => reply(201, json!({"sha": self.write_git(&steps, body).ok_or(INVALID)?})),
        })
    }

    fn page(&self, call: &Call, all: &[Value], wanted: impl Fn(&Value) -> bool, wrap: fn(Value) -> Value) -> Response {
        let number = |name: &str| call.query.get(name).and_then(|number| number.parse::<usize>().ok());
        let (size, page) = (number("per_page").unwrap_or(30).min(100), number("page").unwrap_or(1));
        let rest: Vec<_> = all.iter().filter(|item| wanted(item)).skip((page - 1) * size).collect();
        let mut query = call.query.clone();
        query.insert("page".to_owned(), (page + 1).to_string());
        let next = url::Url::parse_with_params(&format!("{}/api/v3{}", self.url, call.path), query).expect("a URL");
        let link =
            (rest.len() > size).then(|| [("link", format!(r#"<{}>; rel="first", <{next}>; rel="next""#, self.url))]);
        (link, reply(200, wrap(json!(rest[..size.min(rest.len())])))).into_response()
    }

    fn read_git(&self, steps: &[&str]) -> Option<Value> {
        let git = |args: &[&str]| self.repository.ask(args, b"");
        Some(match steps {
            ["git", "ref", name @ ..] => {
                json!({"object": {"sha": git(&["show-ref", "--verify", "-s", &format!("refs/{}", name.join("/"))])?}})
            }
            ["git", "commits", sha] => {
                json!({"tree": {"sha": git(&["log", "-1", "--format=%T", sha])?}, "message": git(&["log", "-1", "--format=%B", sha])?})
            }
            ["compare", range] => {
                let whole = git(&["diff", "--no-renames", range])?;
                let file = |name: &str| {
                    let header = format!("a/{name} b/{name}\n");
                    let diff = whole.split("\ndiff --git ").find(|diff| diff.contains(&header)).unwrap_or_default();
                    json!({"filename": name, "status": "changed", "patch": diff.find("@@").map(|start| &diff[start..])})
                };
                json!({"files": git(&["diff", "--name-only", range])?.lines().take(300).map(file).collect::<Vec<_>>()})
            }
            _ => return None,
        })
    }

    /// Returns the id of what it made.
    fn write_git(&self, steps: &[&str], body: &Value) -> Option<String> {
        let repository = &self.repository;
        let store = |bytes: &[u8]| repository.ask(&["hash-object", "-w", "--stdin"], bytes);
        match steps {
            ["git", "blobs"] => store(&BASE64_STANDARD.decode(text(&body["content"])).ok()?),
            ["git", "trees"] => {
                let git = |args: &[&str]| repository.run(args, &[("GIT_INDEX_FILE", ".git/proposed")], b"");
                git(&["read-tree", text(&body["base_tree"])])?;
                for entry in body["tree"].as_array()? {
                    let (path, mode) = (text(&entry["path"]), text(&entry["mode"]));
                    match entry["content"]
                        .as_str()
                        .and_then(|it| store(it.as_bytes()))
                        .or(entry["sha"].as_str().map(str::to_owned))
                    {
                        Some(sha) => git(&["update-index", "--add", "--replace", "--cacheinfo", mode, &sha, path])?,
                        None => git(&["rm", "-qf", "--cached", "--", path])?,
                    };
                }
                Some(String::from_utf8(git(&["write-tree"])?).ok()?.trim().to_owned())
            }
            ["git", "commits"] => repository.ask(
                &["commit-tree", text(&body["tree"]), "-p", text(&body["parents"][0])],
                text(&body["message"]).as_bytes(),
            ),
            ["git", "refs"] => repository.ask(&["update-ref", text(&body["ref"]), text(&body["sha"]), ""], b""),
            ["git", "refs", name @ ..] if body["force"] == true => {
                repository.ask(&["update-ref", &format!("refs/{}", name.join("/")), text(&body["sha"])], b"")
            }
            _ => None,
        }
    }
}
