//! What each `$name` in a case stands for. Most are shared, and what a case uses up is made anew before it is timed.

use std::{collections::HashMap, process::Command, sync::atomic::Ordering::Relaxed};

use jiff::Timestamp;
use remit_core::budget::day_of;
use remit_testkit::{
    github::TOKEN,
    model::MODEL,
    world::{Api, write},
};
use serde_json::{Value, json};

use super::store::{POLICY, Store, id};

pub const GITHUB_SECRET: &str = "a dummy secret for the benchmark";
const MIDDLE: &str = "SELECT id FROM tasks ORDER BY id LIMIT 1 OFFSET (SELECT COUNT(*) / 2 FROM tasks)";

fn text(value: &Value) -> String {
    value.as_str().expect("text").to_owned()
}

impl Store {
    pub fn share(&mut self) {
        let server = &self.server;
        let first = |list: &str| server.get(list)["items"][0].clone();
        let file = |name: &str, text: &str| {
            write(&self.world.path(name), text);
            self.world.path(name).display().to_string()
        };
        let typical = text(&first("/v1/triggers/hook/fires")["task_id"]);
        let quiet = self.agent("quiet", json!({"deliver_to": [{"url": self.receiver.url}]}));
        let cancelled = server.send(&quiet, json!({"text": "approval", "metadata": {"team": "core"}}));
        server.pending(&cancelled, 1);
        server.post(&format!("/v1/tasks/{cancelled}/cancel"), Value::Null);
        let deliverable = id(&first("/v1/agents/busy/deliverables"));
        let link = text(&server.get(&format!("/v1/deliverables/{deliverable}"))["download_url"]);
        let inbound = server.post("/v1/triggers", json!({"name": "inbound", "agent": "busy", "text": "short"}));
        let github = json!({
            "name": "hub", "kind": "github", "url": "https://127.0.0.1:1", "token": TOKEN, "webhook_secret": GITHUB_SECRET,
        });
        let program =
            json!([{"name": "server.py", "text": include_str!("../../../crates/remit-cli/tests/it/tools/server.py")}]);
        let servers = json!([{"name": "desk", "command": ["python3", "/tmp/mcp/desk/server.py"], "files": program}]);
        let bundle = json!({"name": "desk", "servers": servers});
        server.post("/v1/capabilities", bundle.clone());
        let project = self.world.project("small", &[("README", "Words.\n")]);
        let packed = Command::new("tar").args(["-czf", "../small.tgz", "README"]).current_dir(&project).status();
        assert!(packed.expect("tar").success());
        let shared = [
            ("edited", id(&server.wait(&server.send("busy", "edit"), "done"))),
            ("busy", id(&server.get("/v1/agents/busy"))),
            ("quiet", id(&server.get("/v1/agents/quiet"))),
            ("approval", id(&first(&format!("/v1/approvals?task_id={typical}")))),
            ("delivery", id(&first(&format!("/v1/deliveries?task_id={typical}")))),
            ("task", typical),
            ("cursor", id(&server.get("/v1/agents/busy/tasks?limit=10")["items"][9])),
            ("old", self.world.sql(MIDDLE).remove(0)),
            ("deliverable", deliverable),
            ("signed", link.split_once('?').expect("a signature").1.to_owned()),
            ("inbound", id(&inbound)),
            ("ingress_secret", text(&inbound["ingress_secret"])),
            ("github", id(&server.post("/v1/connections", github))),
            ("git", id(&server.get("/v1/connections/agent-0"))),
            ("member", id(&first("/v1/members"))),
            ("today", day_of(Timestamp::now()).to_string()),
            ("model", MODEL.to_owned()),
            ("cron", "0 9 * * *".to_owned()),
            ("policy", json!(POLICY).to_string()),
            ("bundle", bundle.to_string()),
            ("project", project.display().to_string()),
            ("policy_file", file("policy.yaml", POLICY)),
            ("bundle_file", file("bundle.yaml", &bundle.to_string())),
        ];
        self.shared.extend(shared);
    }

    /// Makes a fixture, and any that come with it.
    fn make(&self, name: &str, made: &mut HashMap<String, String>) -> String {
        let (server, unique) = (&self.server, format!("made-{}", self.made.fetch_add(1, Relaxed)));
        let file = |document: Value| {
            write(&self.world.path(&unique), document.to_string());
            self.world.path(&unique).display().to_string()
        };
        let budget = json!({"cap_micro_usd": 1_000_000, "period": "total", "max_task_micro_usd": 1_000_000});
        let trigger = json!({"name": unique, "agent": "quiet", "text": "short"});
        match name {
            "name" => unique.clone(),
            "new_folder" => self.world.project(&unique, &[]).display().to_string(),
            "agent_file" => file(json!({"name": unique, "model": MODEL, "budget": budget})),
            "trigger_file" => file(trigger),
            "change_file" => file(json!({"instructions": unique})),
            "text_file" => file(json!({"text": unique})),
            "new_agent" => self.agent(&unique, json!({})),
            "new_trigger" => id(&server.post("/v1/triggers", trigger)),
            "new_member" => id(&server.post("/v1/members", json!({"name": unique}))),
            "new_token" => id(&server.post("/v1/tokens", json!({"name": unique, "kind": "service"}))),
            "new_workspace" => id(&server.post("/v1/workspaces", json!({"name": unique}))),
            "new_ended" => id(&server.wait(&server.send("busy", "short"), "done")),
            "new_approval" => id(&server.pending(&server.send("busy", "approval"), 1)[0]),
            "new_question" => id(&server.wait(&server.send("busy", "question"), "waiting")),
            "new_client" => {
                let task = server.wait(&server.send("busy", "client"), "waiting");
                made.insert("call".to_owned(), text(&task["pending_tool_calls"][0]["tool_call_id"]));
                id(&task)
            }
            "new_file" => {
                server.wait(&server.send("busy", format!("store {unique} 1")), "done");
                format!("{unique}/0")
            }
            "new_unauthorized" | "new_mcp" => {
                let mcp = server.post("/v1/connections", json!({"name": unique, "kind": "mcp", "url": self.mcp.url()}));
                // A person's browser agrees, and is sent back.
                let page = text(&mcp["authorization_url"]);
                let agreed = Api::new(&page, "").request("GET", &page, Value::Null);
                let back = agreed.headers["location"].to_str().expect("an address");
                if name == "new_mcp" {
                    server.post(&format!("/v1/connections/{unique}/callback"), json!({"url": back}));
                }
                made.insert("back".to_owned(), back.to_owned());
                id(&mcp)
            }
            _ => panic!("there is no fixture ${name}"),
        }
    }

    /// Replaces each `$name` in the parts of one case.
    pub fn fill<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let mut made = HashMap::new();
        let fill = |part: &str| {
            let mut pieces = part.split('$');
            let mut filled = pieces.next().unwrap_or_default().to_owned();
            for piece in pieces {
                let end = piece.find(|c: char| !c.is_ascii_lowercase() && c != '_').unwrap_or(piece.len());
                let (name, rest) = piece.split_at(end);
                let known = self.shared.get(name).or(made.get(name)).cloned();
                let value = known.unwrap_or_else(|| self.make(name, &mut made));
                filled.extend([value.as_str(), rest]);
                made.insert(name.to_owned(), value);
            }
            filled
        };
        parts.into_iter().map(fill).collect()
    }
}
