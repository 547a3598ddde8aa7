//! Routes and console pages, over HTTP.

use std::{fs, time::Instant};

use jiff::Timestamp;
use remit_testkit::receiver::{hmac, signature};
use serde_json::Value;

use super::{Bench, Timed, cases, fixtures::GITHUB_SECRET, store::Store, unmarked};

pub const TABLE: &str = include_str!("routes.txt");
const ROUNDS: usize = 11;

/// A case with its fixtures.
pub struct Request {
    pub method: String,
    pub path: String,
    pub body: Vec<u8>,
    /// Those that sign it.
    pub headers: Vec<(&'static str, String)>,
}

impl Request {
    pub fn of(case: &str, store: &Store) -> Self {
        let mut parts = store.fill(unmarked(case).splitn(3, ' ')).into_iter();
        let [method, path, body] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let headers = if path.starts_with("/v1/ingress/github") {
            let digest: Vec<_> =
                hmac(GITHUB_SECRET.as_bytes(), &body).iter().map(|byte| format!("{byte:02x}")).collect();
            vec![
                ("x-github-event", "pull_request".to_owned()),
                ("x-hub-signature-256", format!("sha256={}", digest.concat())),
            ]
        } else if path.starts_with("/v1/ingress") {
            let (id, now) = (store.fill(["$name"]).concat(), Timestamp::now().as_second().to_string());
            let signed = signature(&store.shared["ingress_secret"], &id, &now, &body);
            vec![("webhook-id", id), ("webhook-timestamp", now), ("webhook-signature", signed)]
        } else {
            Vec::new()
        };
        if path == "/v1/admin/sealing_key/rotate" && store.world.database_url().is_some() {
            // With PostgreSQL, the operator brings the new key.
            let file = store.world.data().join("sealing.key");
            let old = fs::read_to_string(&file).expect("the key");
            fs::write(file, format!("{:064x}\n{old}", old.len())).expect("our file");
        }
        let archive = || fs::read(store.world.path("projects/small.tgz")).expect("the archive");
        let body = if path == "/v1/uploads" { archive() } else { body.into_bytes() };
        Self { method, path, body, headers }
    }

    pub fn is_admin(&self) -> bool {
        self.path.starts_with("/v1/admin/")
    }

    fn send(self, store: &Store) -> Timed {
        let api =
            if self.is_admin() { store.server.admin.clone() } else { store.server.with_token(&store.server.token) };
        let api = self.headers.iter().fold(api, |api, (name, value)| api.with_header(name, value));
        let started = Instant::now();
        let reply = api.try_raw(&self.method, &self.path, self.body).ok_or("no answer")?;
        if reply.status < 400 { Ok(started.elapsed()) } else { Err(format!("{} {}", reply.status, reply.text())) }
    }
}

/// A route of the OpenAPI document.
pub struct Route {
    method: String,
    path: String,
    pub operation: String,
}

impl Route {
    pub fn all(store: &Store) -> Vec<Self> {
        let entries = |object: &Value| object.as_object().cloned().expect("an object").into_iter();
        let routes = entries(&store.server.get("/openapi.json")["paths"]).flat_map(|(path, methods)| {
            entries(&methods).map(move |(method, route)| {
                let operation = route["operationId"].as_str().expect("a name").to_owned();
                Self { method: method.to_uppercase(), path: path.clone(), operation }
            })
        });
        routes.collect()
    }

    /// The parameters in `path`, if it is this route's.
    pub fn parameters<'a>(&self, path: &'a str) -> Option<Vec<&'a str>> {
        let (ours, theirs) = (self.path.split('/'), path.split('?').next()?.split('/'));
        let pairs = ours.clone().zip(theirs.clone());
        let fits = ours.count() == theirs.count() && pairs.clone().all(|(a, b)| a == b || a.starts_with('{'));
        fits.then(|| pairs.filter(|(a, _)| a.starts_with('{')).map(|(_, b)| b).collect())
    }

    pub fn has(&self, case: &str) -> bool {
        let mut words = unmarked(case).split(' ');
        words.next() == Some(&self.method) && words.next().and_then(|path| self.parameters(path)).is_some()
    }
}

pub fn run(bench: &mut Bench) {
    let stores = bench.stores;
    let uncovered = Route::all(&stores[0]).into_iter().filter(|route| !cases(TABLE).any(|case| route.has(case)));
    bench.expect_cases(uncovered.map(|route| format!("{} {}", route.method, route.path)), "routes.txt");
    for (name, table) in [("Pages", include_str!("pages.txt")), ("Routes", TABLE)] {
        bench.begin(name, ROUNDS);
        for case in cases(table) {
            bench.time(case, |store| Request::of(case, &stores[store]).send(&stores[store]));
        }
    }
}
