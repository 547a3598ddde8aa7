//! Single sign-on, against the real `oidc-provider`.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use remit_testkit::world::{Api, Reply, Server, World, block_on, free_port};
use serde_json::json;

use crate::scripted;

struct Provider(Child);

impl Drop for Provider {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn start(algorithm: &str, settings: &str) -> (Provider, World, Server) {
    let (mut world, address) = (scripted([]), format!("127.0.0.1:{}", free_port()));
    let modules = std::env::var("REMIT_TEST_OIDC").expect("REMIT_TEST_OIDC, which scripts/full/sign-on.sh sets");
    let mut node = Command::new("node");
    node.env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/provider.mjs"));
    node.args([&modules, &format!("http://{address}/sign-in/callback"), algorithm]);
    let mut provider = Provider(node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(provider.0.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let issuer = lines.find_map(|line| line.strip_prefix("issuer ").map(str::to_owned)).expect("the provider to start");
    world.configure(&format!(
        "public_url = \"http://{address}\"\n[oidc]\nissuer = {issuer:?}\nclient_id = \"remit\"\nclient_secret_env = \"SECRET\"\n{settings}"
    ));
    world.env = vec![("REMIT_LISTEN".to_owned(), address), ("SECRET".to_owned(), "dummy secret: 100%".to_owned())];
    let server = world.serve();
    (provider, world, server)
}

/// Keeps cookies, and follows no redirect by itself.
#[derive(Clone, Default)]
struct Browser(BTreeMap<String, String>);

impl Browser {
    fn go(&mut self, url: &str, form: Option<String>) -> Reply {
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(reqwest::redirect::Policy::none())
            .build()
            .unwrap();
        let request = match form {
            Some(form) => client.post(url).header("content-type", "application/x-www-form-urlencoded").body(form),
            None => client.get(url),
        };
        let cookies: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let reply = block_on(async {
            let response = request.header("cookie", cookies.join("; ")).send().await.unwrap();
            let (status, headers) = (response.status().as_u16(), response.headers().clone());
            Reply { status, headers, bytes: response.bytes().await.unwrap().to_vec(), json: json!(null) }
        });
        for cookie in reply.headers.get_all("set-cookie") {
            let (name, value) = cookie.to_str().unwrap().split(';').next().unwrap().split_once('=').unwrap();
            self.0.insert(name.to_owned(), value.to_owned());
        }
        reply
    }

    /// Goes through the provider's pages, and returns the URL that it sends the browser back to.
    fn log_in(&mut self, server: &Api, query: &str, login: &str) -> String {
        let (mut url, mut form) = (url::Url::parse(&format!("{}/sign-in/sso{query}", server.url)).unwrap(), None);
        while url.path() != "/sign-in/callback" {
            let reply = self.go(url.as_str(), form.take());
            match reply.headers.get("location") {
                Some(next) => url = url.join(next.to_str().unwrap()).unwrap(),
                None if reply.text().contains(r#"value="login""#) => {
                    form = Some(format!("prompt=login&login={login}&password=x"))
                }
                None if reply.text().contains(r#"value="consent""#) => form = Some("prompt=consent".to_owned()),
                None => panic!("{url} answered {}: {}", reply.status, reply.text()),
            }
        }
        url.into()
    }

    fn is_in(&mut self, server: &Api) -> bool {
        self.go(&format!("{}/members", server.url), None).status == 200
    }
}

fn sign_in(server: &Api, query: &str, login: &str) -> (Browser, Reply) {
    let mut browser = Browser::default();
    let back = browser.log_in(server, query, login);
    let reply = browser.go(&back, None);
    (browser, reply)
}

#[test]
#[ignore = "make test-full"]
fn full_a_member_signs_on_with_each_kind_of_key() {
    for algorithm in ["RS256", "PS256", "ES256", "EdDSA"] {
        let (_provider, _world, server) = start(algorithm, "");
        let ann = server.post("/v1/members", json!({"name": "ann", "role": "viewer", "email": "ann@example.com"}));
        assert!(ann["token"].is_null());
        let (mut browser, reply) = sign_in(&server, "", "ann");
        assert!(browser.is_in(&server), "{algorithm}: {}", reply.text());
        let entry = &server.list("/v1/audit")[0];
        assert_eq!([&entry["author"], &entry["action"]], ["ann", "member.signed_in"]);
        let session = browser.0.iter().find(|(name, _)| name.contains("remit_session")).unwrap().1;
        server.with_token(session).request("GET", "/v1/me", json!(null)).refused(401, "unauthorized");
        server.delete("/v1/members/ann");
        assert!(!browser.is_in(&server));
    }
}

#[test]
#[ignore = "make test-full"]
fn full_nobody_else_signs_on() {
    let (_provider, _world, server) = start("RS256", "");
    let other =
        server.with_token(server.admin.post("/v1/admin/orgs", json!({"name": "other"}))["token"].as_str().unwrap());
    for (api, name) in [(&*server, "ann"), (&*server, "unsure"), (&other, "bob")] {
        api.post("/v1/members", json!({"name": name, "email": format!("{name}@example.com")}));
    }
    assert!(sign_in(&server, "", "ann").0.is_in(&server) && sign_in(&server, "?org=other", "bob").0.is_in(&server));
    for (query, login, why) in [
        ("", "bob", "No member"),
        ("?org=other", "ann", "No member"),
        ("?org=none", "ann", "No member"),
        ("", "unsure", "not verified"),
        ("", "second-ann", "someone else"),
    ] {
        let (mut browser, reply) = sign_in(&server, query, login);
        assert!(
            reply.status == 403 && reply.text().contains(why) && !browser.is_in(&server),
            "{login}: {}",
            reply.text()
        );
    }

    // The way back works only in the browser that set out, and only once.
    let (mut first, mut second) = (Browser::default(), Browser::default());
    let (back, _) = (first.log_in(&server, "", "ann"), second.log_in(&server, "", "ann"));
    let mut again = first.clone();
    assert_eq!([second.go(&back, None).status, Browser::default().go(&back, None).status], [403, 403]);
    first.go(&back, None);
    again.go(&back, None);
    assert_eq!([first, second, again].map(|mut browser| browser.is_in(&server)), [true, false, false]);
}

#[test]
#[ignore = "make test-full"]
fn full_an_address_is_assumed_verified_only_if_asked_and_never_against_the_providers_word() {
    for assumed in [false, true] {
        let (_provider, _world, server) = start("RS256", &format!("assume_verified_email = {assumed}"));
        let is_let_in = |name: &str| {
            server.post("/v1/members", json!({"name": name, "email": format!("{name}@example.com")}));
            sign_in(&server, "", name).0.is_in(&server)
        };
        assert_eq!(["untold", "unsure"].map(is_let_in), [assumed, false]);
    }
}
