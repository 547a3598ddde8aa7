//! Members, tokens and the audit trail.

use std::fs;

use jiff::{SignedDuration, Timestamp};
use remit_testkit::{
    model::Turn,
    world::{Api, until},
};
use serde_json::{Value, json};

use crate::{scripted, support::*};

fn status(api: &Api) -> u16 {
    api.request("GET", "/v1/me", Value::Null).status
}

fn from_now(seconds: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_secs(seconds)
}

#[test]
fn a_token_is_shown_once_kept_hashed_and_ends_when_revoked_or_expired() {
    let world = scripted([done()]);
    let server = world.serve();
    let made = server.post("/v1/tokens", json!({"name": "laptop"}));
    let laptop = server.with_token(text(&made["token"]));
    assert_eq!(laptop.get("/v1/me")["name"], "owner");
    assert!(!world.stores_in_clear(&laptop.token));
    assert!(server.list("/v1/tokens").iter().all(|token| token["token"].is_null()));

    let agent = server.agent(json!({}));
    let stream = laptop.stream("GET", &format!("/v1/agents/{agent}/events"), Value::Null);
    assert!(server.delete(&format!("/v1/tokens/{}", text(&made["id"])))["revoked_at"].is_string());
    assert_eq!(
        laptop.request("GET", "/v1/me", Value::Null).refused(401, "unauthorized")["message"],
        "this token was revoked"
    );
    server.wait(&server.send(&agent, "work"), "done");
    assert_eq!(stream.count(), 0, "an open stream ends with its token");

    server
        .request("POST", "/v1/tokens", json!({"name": "old", "expires_at": from_now(-1)}))
        .refused(400, "invalid_input");
    let brief = until("a token that is made in time", || {
        let made = server.request("POST", "/v1/tokens", json!({"name": "brief", "expires_at": from_now(1)}));
        made.json["token"].as_str().map(|token| server.with_token(token))
    });
    until("the token to expire", || (status(&brief) == 401).then_some(()));
}

#[test]
fn nobody_makes_more_than_they_have() {
    let world = scripted([]);
    let server = world.serve();
    let (admin, member) = (server.as_member("ada", "admin"), server.as_member("mel", "member"));
    let owners = text(&server.get("/v1/me")["token_id"]).to_owned();
    let until = from_now(3600);
    let made = server.post("/v1/tokens", json!({"name": "hour", "role": "admin", "expires_at": until}));
    let (narrow, service) = (server.with_token(text(&made["token"])), server.as_service("ci", "member"));
    for (api, method, path, body) in [
        (&admin, "POST", "/v1/members", json!({"name": "boss", "role": "owner"})),
        (&admin, "PATCH", "/v1/members/ada", json!({"role": "owner"})),
        (&admin, "PATCH", "/v1/members/owner", json!({"role": "viewer"})),
        (&admin, "DELETE", "/v1/members/owner", Value::Null),
        (&admin, "DELETE", &format!("/v1/tokens/{owners}"), Value::Null),
        (&admin, "POST", "/v1/tokens", json!({"name": "t", "kind": "service", "role": "owner"})),
        (&member, "POST", "/v1/tokens", json!({"name": "t", "role": "admin"})),
        (&member, "POST", "/v1/tokens", json!({"name": "t", "kind": "service", "role": "viewer"})),
        (&narrow, "POST", "/v1/tokens", json!({"name": "t", "role": "owner"})),
        (&narrow, "POST", "/v1/tokens", json!({"name": "t", "expires_at": from_now(7200)})),
        (&service, "POST", "/v1/tokens", json!({"name": "t"})),
    ] {
        api.request(method, path, body).refused(403, "forbidden");
    }
    assert_eq!(narrow.post("/v1/tokens", json!({"name": "child"}))["expires_at"], json!(until));
    assert_eq!(narrow.as_member("new", "admin").list("/v1/tokens")[0]["expires_at"], json!(until));
    assert_eq!(each(&member.list("/v1/tokens"), "name"), ["first"]);

    // A token follows its member down, and not above whoever made it.
    server.patch("/v1/members/ada", json!({"role": "viewer"}));
    assert_eq!(admin.get("/v1/me")["role"], "viewer");
    server.patch("/v1/members/ada", json!({"role": "admin"}));
    let protege = admin.as_member("pat", "viewer");
    server.patch("/v1/members/pat", json!({"role": "owner"}));
    assert_eq!(protege.get("/v1/me")["role"], "admin");
}

#[test]
fn the_last_owner_stays_and_a_removed_member_stays_out() {
    let world = scripted([]);
    let server = world.serve();
    server.request("DELETE", "/v1/members/owner", Value::Null).refused(409, "conflict");
    server.request("PATCH", "/v1/members/owner", json!({"role": "admin"})).refused(409, "conflict");
    let (ann, service) = (server.as_member("ann@example.com", "owner"), server.as_service("ci", "member"));
    server.request("POST", "/v1/members", json!({"name": "ANN@example.com"})).refused(409, "conflict");
    for name in ["Remit", "operator", "service:ci", "two words", &format!("tsk_{:032}", 0)] {
        server.request("POST", "/v1/members", json!({"name": name})).refused(400, "invalid_input");
    }
    ann.delete("/v1/members/owner");
    assert_eq!((status(&server), status(&service)), (401, 200));
    drop(server);
    let server = world.serve();
    assert_eq!(status(&server), 401);
    assert_eq!(each(&server.with_token(&ann.token).list("/v1/members"), "name"), ["ann@example.com"]);
}

#[test]
fn a_new_admin_token_replaces_the_old() {
    let world = scripted([]);
    let old = world.serve().admin.token.clone();
    fs::write(world.data().join("admin-token"), format!("{}\r\n", "ab".repeat(32))).unwrap();
    let server = world.serve();
    server.admin.get("/v1/admin/orgs");
    server.with_token(&old).request("GET", "/v1/admin/orgs", Value::Null).refused(401, "unauthorized");
}

#[test]
fn changes_are_audited_with_their_author() {
    let world = scripted([]);
    world.configure(r#"allow_private_hosts = ["127.0.0.1"]"#);
    let server = world.serve();
    let before = server.list("/v1/audit").len();
    let ada = server.as_member("ada", "admin");
    let ci = ada.as_service("ci", "admin");
    ci.policy("default: deny");
    ci.request("POST", "/v1/policies", json!({"name": "bad", "yaml": "nonsense: 1"})).refused(400, "invalid_input");
    ada.post(
        "/v1/connections",
        json!({"name": "git", "kind": "git", "url": "https://127.0.0.1:1", "token": "canary-token"}),
    );
    ada.delete("/v1/connections/git");
    ada.delete(&format!("/v1/tokens/{}", text(&ci.get("/v1/me")["token_id"])));
    server.patch("/v1/members/ada", json!({"role": "viewer"}));
    server.admin.post("/v1/admin/orgs/default/tokens", json!({"member": "ada"}));
    server.delete("/v1/members/ada");
    server
        .admin
        .request("POST", "/v1/admin/orgs/default/tokens", json!({"member": "ada"}))
        .refused(400, "invalid_input");
    let trail = server.list("/v1/audit");
    let told: Vec<_> = trail
        .iter()
        .rev()
        .skip(before)
        .map(|entry| format!("{} {}", text(&entry["author"]), text(&entry["action"])))
        .collect();
    let expected = "owner member.added, owner token.created, ada token.created, service:ci policy.published, \
        ada connection.created, ada connection.revoked, ada token.revoked, owner member.role_changed, \
        operator token.created, owner member.removed";
    assert_eq!(told.join(", "), expected);
    assert!(!json!(trail).to_string().contains("canary") && !json!(trail).to_string().contains(&ada.token));
}

#[test]
fn members_share_an_agents_memory_and_services_get_none() {
    let world = scripted([Turn::text("Noted.")]);
    let server = world.serve();
    let agent = server.agent(json!({"memory": "shared"}));
    let (member, service) = (server.as_member("mel", "member"), server.as_service("shop", "member"));
    let remembers = |api: &Api, task: Value| {
        api.wait(&api.send(&agent, task), "done");
        ["from-owner", "from-service", "from-customer"].map(|word| world.mock.last().mentions(word))
    };
    remembers(&server, json!("from-owner"));
    assert_eq!(remembers(&service, json!("from-service")), [false, true, false]);
    assert_eq!(remembers(&service, json!({"text": "from-customer", "memory_key": "c1"})), [false, false, true]);
    assert_eq!(remembers(&service, json!({"text": "again", "memory_key": "c1"})), [false, false, true]);
    assert_eq!(remembers(&member, json!("again")), [true, false, false]);
}

#[test]
fn the_command_line_manages_members_and_tokens() {
    let mut world = scripted([]);
    let json =
        |args: &[&str]| serde_json::from_str::<Value>(world.run(&[args, &["--json"]].concat()).expect(0)).unwrap();
    let ann = json(&["member", "add", "ann", "--role", "Viewer", "--email", " Ann@Example.com"]);
    assert_eq!((&ann["role"], &ann["email"]), (&json!("viewer"), &json!("ann@example.com")));
    assert_eq!(json(&["member", "role", "ann", "approver"])["role"], "approver");
    let token = json(&["token", "create", "ci", "--service", "--days", "30"]);
    assert!(
        token["expires_at"].is_string() && json(&["token", "revoke", text(&token["id"])])["revoked_at"].is_string()
    );
    assert!(world.run(&["token", "list"]).expect(0).contains("service"));
    assert!(world.run(&["audit"]).expect(0).contains("token.revoked"));
    assert!(json(&["admin", "create-org", "second"])["token"].is_string());
    assert_eq!(json(&["admin", "credit", "second", "2.50"])["credit_micro_usd"], 2_500_000);
    world.env.push(("REMIT_TOKEN".to_owned(), text(&ann["token"]).to_owned()));
    assert!(world.run(&["member", "me"]).expect(0).contains("approver"));
    assert!(world.run(&["member", "remove", "owner"]).stderr.contains("may not"));
}
