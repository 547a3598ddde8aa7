//! Every route, with no credential, each wrong one, each role and another tenant. `routes.txt` says who may use each.

use std::collections::{BTreeMap, BTreeSet};

use remit_testkit::{
    model::Turn,
    receiver::Receiver,
    world::{Api, Reply, Server, until},
};
use serde_json::{Value, json};

use crate::{bash, scripted, support::*};

/// From the least to the greatest.
const ROLES: [&str; 5] = ["viewer", "approver", "member", "admin", "owner"];

struct Route {
    method: &'static str,
    path: &'static str,
    who: &'static str,
    body: &'static str,
}

fn routes() -> Vec<Route> {
    let read = |line: &'static str| {
        let mut words = line.splitn(4, ' ');
        let [method, path, who, body] = [(); 4].map(|()| words.next().unwrap_or_default());
        Route { method, path, who, body }
    };
    include_str!("routes.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(read).collect()
}

/// One of each thing that a path can name, in the organisation `default`.
struct Fixtures<'a> {
    server: &'a Server,
    receiver: Receiver,
    made: BTreeMap<&'static str, String>,
}

fn trigger(name: &str) -> Value {
    json!({"name": name, "agent": "plain", "text": "work"})
}

impl Fixtures<'_> {
    fn make(&mut self, noun: &'static str) -> String {
        let server = self.server;
        let id = |made: Value| text(&made["id"]).to_owned();
        match noun {
            "orgs" => "default".to_owned(),
            "policies" => server.policy(ASKS),
            "agents" => server.agent(json!({"policy": self.get("policies"), "tools": {"storage": true}})),
            "tasks" => server.send(&self.get("agents"), "work"),
            "approvals" => id(server.pending(&self.get("tasks"), 1).remove(0)),
            "deliverables" | "downloads" => {
                self.get("approvals");
                id(server.list(&format!("/v1/agents/{}/deliverables", self.get("agents"))).remove(0))
            }
            "triggers" => id(server.post("/v1/triggers", trigger("fixture"))),
            "deliveries" => {
                server.send(&server.agent(json!({"deliver_to": [{"url": self.receiver.url}]})), "work");
                id(until("a delivery", || server.list("/v1/deliveries").pop()))
            }
            "capabilities" => {
                let files = [json!({"name": "server.py", "text": include_str!("tools/server.py")})];
                let desk = json!({"name": "desk", "command": ["python3", "/tmp/mcp/desk/server.py"], "files": files});
                text(&server.post("/v1/capabilities", json!({"name": "fixture", "servers": [desk]}))["name"]).to_owned()
            }
            "github" => self.get("connections"),
            "workspaces" => id(server.post("/v1/workspaces", json!({"name": "fixture"}))),
            "members" => id(server.post("/v1/members", json!({"name": "fixture"}))),
            "tokens" => id(server.post("/v1/tokens", json!({"name": "fixture", "kind": "service"}))),
            "connections" => {
                let git =
                    json!({"name": "fixture", "kind": "git", "url": "https://127.0.0.1:1", "token": "dummy-token"});
                id(server.post("/v1/connections", git))
            }
            _ => panic!("Fixtures::make cannot make one of {noun}"),
        }
    }

    fn get(&mut self, noun: &'static str) -> String {
        if !self.made.contains_key(noun) {
            let made = self.make(noun);
            self.made.insert(noun, made);
        }
        self.made[noun].clone()
    }

    fn fill(&mut self, path: &'static str) -> String {
        let parts: Vec<_> = path.split('/').collect();
        let fill =
            |pair: &[&'static str]| if pair[1].starts_with('{') { self.get(pair[0]) } else { pair[1].to_owned() };
        format!("/{}", parts.windows(2).map(fill).collect::<Vec<_>>().join("/"))
    }
}

#[test]
fn every_route_is_in_the_table() {
    let world = scripted([]);
    let document = world.serve().get("/openapi.json");
    let paths = document["paths"].as_object().unwrap().iter();
    let served: BTreeSet<_> = paths
        .flat_map(|(path, methods)| {
            methods.as_object().unwrap().keys().map(move |method| format!("{} {path}", method.to_uppercase()))
        })
        .collect();
    let known =
        routes().iter().map(|route| format!("{} {}", route.method, route.path.split('?').next().unwrap())).collect();
    let different: Vec<_> = served.symmetric_difference(&known).collect();
    assert!(different.is_empty(), "routes.txt and the OpenAPI document differ in {different:#?}");
}

#[test]
fn each_route_takes_only_its_own_credentials() {
    let report = json!({"kind": "report", "title": "Report", "text": "words"});
    let world = scripted([
        Turn::call("deliver", report).and_call("storage", json!({"action": "put", "key": "note", "text": "words"})),
        bash("publish"),
        done(),
    ]);
    world.configure(r#"allow_private_hosts = ["127.0.0.1"]"#);
    let server = world.serve();
    server.agent(json!({"name": "plain"}));
    let mut fixtures = Fixtures { server: &server, receiver: Receiver::healthy(), made: BTreeMap::new() };
    let mut routes: Vec<_> = routes().into_iter().map(|route| (fixtures.fill(route.path), route)).collect();

    let roles = ROLES.map(|role| server.as_member(&format!("an-{role}"), role));
    let stranger = server.with_token(text(&server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"]));
    let narrow = server.with_token(text(&server.post("/v1/triggers", trigger("narrow"))["token"]));
    let revoked = server.as_service("revoked", "owner");
    server.delete(&format!("/v1/tokens/{}", text(&revoked.get("/v1/me")["token_id"])));
    let invalid = [
        ("no token", server.with_token("")),
        ("a guess", server.with_token(&format!("remit_{:064}", 0))),
        ("a revoked token", revoked),
    ];

    let mut faults = Vec::new();
    let mut expect = |(path, route): &(String, Route), name: &str, api: &Api, holds: &dyn Fn(&Reply) -> bool| {
        let reply = api.try_raw(route.method, path, route.body).unwrap();
        if !holds(&reply) {
            faults.push(format!("{} {} with {name}: {} {:.200}", route.method, route.path, reply.status, reply.text()));
        }
    };
    let refused = |statuses: &'static [u16]| {
        move |reply: &Reply| statuses.contains(&reply.status) && reply.json["error"].is_object()
    };
    let least = |route: &Route| ROLES.iter().position(|role| *role == route.who);

    for entry @ (_, route) in &routes {
        let members = || ROLES.into_iter().zip(&roles);
        let mut wrong: Vec<_> = invalid.iter().map(|(name, api)| (*name, api)).collect();
        let (operator, tenant) = (("the admin token", &server.admin), ("another tenant", &stranger));
        match route.who {
            "open" => continue,
            "operator" => wrong.extend(members().chain([tenant, ("a trigger's token", &narrow)])),
            "signed" => wrong.extend(members().chain([tenant, operator, ("a trigger's token", &narrow)])),
            _ => {
                wrong.push(operator);
                // That key is public.
                if route.path != "/v1/receipt-key" {
                    expect(entry, "another trigger's token", &narrow, &refused(&[403, 404]));
                }
                // Another's token is not even seen.
                let lacking = refused(if route.path == "/v1/tokens/{token}" { &[404] } else { &[403] });
                members()
                    .take(least(route).expect(route.who))
                    .for_each(|(name, api)| expect(entry, name, api, &lacking));
                if route.path.contains('{') {
                    expect(entry, tenant.0, tenant.1, &refused(&[404]));
                } else if route.method == "GET" {
                    let ours = |reply: &Reply| {
                        fixtures.made.iter().any(|(noun, id)| *noun != "orgs" && reply.text().contains(id))
                    };
                    expect(entry, tenant.0, tenant.1, &|reply| reply.status == 200 && !ours(reply));
                }
            }
        }
        let unknown = refused(if route.who == "signed" { &[401, 403, 404] } else { &[401] });
        wrong.into_iter().for_each(|(name, api)| expect(entry, name, api, &unknown));
    }

    // The right credentials get past the door, which also shows that each 404 above hid something real.
    routes.sort_by_key(|(path, route)| {
        (route.method != "GET", route.method == "DELETE", usize::MAX - path.matches('/').count())
    });
    let admitted = |reply: &Reply| ![401, 403, 404, 405].contains(&reply.status) && reply.status < 500;
    for entry @ (_, route) in &routes {
        match route.who {
            "signed" => {}
            "open" => expect(entry, "no token", &invalid[0].1, &|reply| reply.status == 200),
            "operator" => expect(entry, "the admin token", &server.admin, &admitted),
            _ => {
                let allowed = ROLES.into_iter().zip(&roles).skip(least(route).unwrap());
                let tries = if route.method == "DELETE" { 1 } else { ROLES.len() };
                allowed.take(tries).for_each(|(name, api)| expect(entry, name, api, &admitted));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
