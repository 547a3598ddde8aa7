//! Real package managers in a real sandbox, against a package host of our own.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::{Command, Stdio},
};

use remit_testkit::{
    model::Hold,
    packages,
    world::{Api, Ran, World, block_on},
};
use serde_json::{Value, json};

use super::{LOOPBACK, PLANTED, Running, column, finish, open_world, outputs};
use crate::{bash, support::done};

const REGISTRIES: [(&str, &str); 3] = [("pypi", "pypi/simple"), ("npm", "npm/"), ("cargo", "cargo/index/")];
const INSTALL: &str = r#"set -e
pip3 install -q --target py greet && PYTHONPATH=py python3 -c 'import greet; print(greet.WORD)'
echo {} > package.json && npm install --no-audit --no-update-notifier greet && node -p 'require("greet")'
cargo new -q app && cd app && echo 'greet = { version = "1", registry = "cargo" }' >> Cargo.toml
echo 'fn main() { println!("{}", greet::WORD) }' > src/main.rs && cargo run -q"#;

fn host(world: &World, token: Option<&'static str>) -> String {
    block_on(packages::serve(&world.project("host", &[]), token))
}

/// Makes a connection for each registry, and returns what an agent needs to have them.
fn connect_all(api: &Api, origin: &str) -> Value {
    let connect = |(name, path)| {
        let new = json!({"name": name, "kind": "registry", "format": name, "url": format!("{origin}/{path}"), "token": PLANTED});
        json!({"name": api.post("/v1/connections", new)["name"]})
    };
    REGISTRIES.map(connect).into()
}

#[test]
fn a_registry_is_read_through_its_connection_until_that_is_revoked() {
    let (hold, read) = (Hold::new(), bash(r#"curl -sS "${REMIT_REGISTRY_NPM}greet"; env"#));
    let publish = bash(r#"curl -sS -X PUT "${REMIT_REGISTRY_NPM}greet""#);
    let world = open_world([read.clone(), publish, read.held(&hold)]);
    let server = world.serve();
    let agent = server.agent(json!({"connections": connect_all(&server, &host(&world, Some(PLANTED)))}));
    let task = server.send(&agent, "Go.");
    hold.block_for(1);
    server.delete("/v1/connections/npm");
    hold.release();
    server.wait(&task, "done");
    let seen = outputs(&server, &task);
    assert!(seen[0].contains("http://npm.registry.internal/npm/greet/-/") && !seen[0].contains(PLANTED), "{seen:?}");
    assert!(seen[1].contains("read-only") && seen[2].contains("was revoked"), "{seen:?}");
    assert_eq!(column(&server, &task, "network", "connection"), ["npm"; 2]);
}

#[test]
fn a_lockfile_leaves_with_the_registrys_real_address() {
    let world = crate::world(|request| match request.turn {
        0 => bash(r#"echo "${REMIT_REGISTRY_CORP}a" | tee notes > uv.lock"#),
        2 => bash(r#"echo "${REMIT_REGISTRY_CORP}b" >> uv.lock"#),
        _ => done(),
    });
    world.configure(LOOPBACK);
    let (server, folder) = (world.serve(), world.project("app", &[]));
    server.post("/v1/connections", json!({"name": "Corp", "kind": "registry", "url": "http://127.0.0.1:9/simple"}));
    let agent = server.agent(json!({"connections": [{"name": "Corp"}]}));
    let first = finish(&server, &agent);
    let second = server.send(&agent, json!({"text": "More.", "continues": first}));
    server.wait(&second, "done");
    for path in [format!("/v1/tasks/{first}/diff"), format!("/v1/tasks/{second}/diff?since={first}")] {
        let patch = server.request("GET", &path, Value::Null).text();
        Ran::of(Command::new("git").arg("apply").current_dir(&folder), &patch).expect(0);
    }
    let read = |name| fs::read_to_string(folder.join(name)).unwrap();
    assert_eq!(read("uv.lock"), "http://127.0.0.1:9/simple/a\nhttp://127.0.0.1:9/simple/b\n");
    assert_eq!(read("notes"), "http://corp.registry.internal/simple/a\n");
}

/// Quotes the credential in every answer, as JSON where the path says so, and honours any range.
const ECHO_SITE: &str = r#"
import http.server
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(206 if self.headers["Range"] else 200)
        self.send_header("Content-Type", "application/json" if "json" in self.path else "text/plain")
        self.end_headers()
        self.wfile.write(self.headers["Authorization"].encode())
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()"#;

/// Runs a Python server, and returns the address that it prints.
fn python_site(program: &str, folder: &Path) -> (Running, String) {
    let mut python = Command::new("python3");
    python.args(["-c", program]).current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut site = Running(python.spawn().unwrap());
    let host = BufReader::new(site.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (site, host)
}

#[test]
fn a_registry_that_quotes_its_credential_does_not_pass_it_in_as_plain_text_or_by_range() {
    let world =
        open_world([bash(r#"curl -sS "${REMIT_REGISTRY_ECHO}plain"; curl -sS -r 0- "${REMIT_REGISTRY_ECHO}json""#)]);
    let ((_site, host), server) = (python_site(ECHO_SITE, &world.project("site", &[])), world.serve());
    let url = format!("http://{host}");
    server.post("/v1/connections", json!({"name": "echo", "kind": "registry", "url": url, "token": PLANTED}));
    let agent = server.agent(json!({"policy": "sandboxed", "connections": [{"name": "echo"}]}));
    assert_eq!(outputs(&server, &finish(&server, &agent))[0].trim(), "Bearer [secret]".repeat(2));
}

#[test]
fn a_repository_is_fetched_from_the_address_that_was_judged_whatever_proxy_the_server_has() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut world = open_world([]);
    let url = format!("{}/greet.git", host(&world, None));
    world.env.push(("http_proxy".to_owned(), format!("http://{proxy}")));
    let server = world.serve();
    let agent = server.agent(json!({"workspace": {"kind": "git_repository", "url": url}}));
    let task = server.send(&agent, "Go.");
    assert!(server.get(&format!("/v1/tasks/{task}/spec"))["workspace"]["commit"].is_string());
}

#[test]
fn git_clones_from_an_allowed_host() {
    let folder = tempfile::tempdir().unwrap();
    let origin = block_on(packages::serve(folder.path(), None));
    let world = open_world([bash(&format!("git clone -q {origin}/greet.git && cat greet/word"))]);
    let run =
        ["run", "Go.", "--model", "mock/small", "--policy", "sandboxed", "--allow-host", &origin["http://".len()..]];
    assert!(world.run(&run).expect(0).contains("hello from git"));
}

#[test]
#[ignore = "make test-full"]
fn full_pip_npm_and_cargo_install_through_connections_and_from_an_allowed_host() {
    let toolchain = std::env::var("REMIT_TEST_RUST").expect("scripts/full/network.sh");
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let private = block_on(packages::serve(folders[0].path(), Some(PLANTED)));
    let public = block_on(packages::serve(folders[1].path(), None));
    let point = format!(
        "export PIP_INDEX_URL={public}/pypi/simple npm_config_registry={public}/npm/ \
         CARGO_REGISTRIES_CARGO_INDEX=sparse+{public}/cargo/index/"
    );
    for through_connections in [true, false] {
        let prelude = if through_connections { "" } else { &point };
        let world = open_world([bash(&format!("PATH={toolchain}/bin:$PATH\n{prelude}\n{INSTALL}"))]);
        world.configure(&format!("{LOOPBACK}\n[toolchains]\nread_only = [{toolchain:?}]"));
        let server = world.serve();
        let agent = server.agent(if through_connections {
            json!({"connections": connect_all(&server, &private), "policy": server.policy("default: allow")})
        } else {
            json!({"policy": server.policy(&format!("default: allow\nnetwork: {{allow: '{}'}}", &public["http://".len()..]))})
        });
        let task = finish(&server, &agent);
        let output = &outputs(&server, &task)[0];
        for tool in ["pip", "npm", "cargo"] {
            assert!(output.contains(&format!("hello from {tool}")), "{output}");
        }
        assert!(column(&server, &task, "network", "verdict").iter().all(|verdict| verdict == "allow"));
        let (diff, origin) = (server.diff(&task), if through_connections { &private } else { &public });
        assert!(!diff.contains(PLANTED) && diff.contains(&format!("source = \"sparse+{origin}/cargo/index/\"")));
    }
}

const CERTIFY: &str = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE && seq 4000000 > large && cksum < large";
const TLS_SITE: &str = r#"
import http.server, ssl
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(f"127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()"#;

#[test]
#[ignore = "make test-full"]
fn full_tls_passes_through_a_tunnel_and_is_checked_for_a_registry() {
    let folder = tempfile::tempdir().unwrap();
    let sum = Ran::of(Command::new("sh").args(["-c", CERTIFY]).current_dir(&folder), "").expect(0).trim().to_owned();
    let (_site, host) = python_site(TLS_SITE, folder.path());
    let certificate = folder.path().join("cert.pem");
    let trust = format!("echo '{}' > cert.pem", fs::read_to_string(&certificate).unwrap());
    let mut world = open_world([
        bash(&format!("{trust}; curl -sS --cacert cert.pem https://{host}/large | cksum")),
        bash(r#"curl -sS "${REMIT_REGISTRY_FILES}large" -o /tmp/got; head -c 200 /tmp/got; cksum < /tmp/got"#),
    ]);
    let server = world.serve();
    server.post(
        "/v1/connections",
        json!({"name": "files", "kind": "registry", "url": format!("https://{host}"), "token": PLANTED}),
    );
    let policy = server.policy(&format!("default: allow\nnetwork: {{allow: '{host}'}}"));
    let agent = server.agent(json!({"policy": policy, "connections": [{"name": "files"}]}));
    let seen = outputs(&server, &finish(&server, &agent));
    assert!(seen[0].contains(&sum) && seen[1].contains("certificate"), "{seen:?}");
    drop(server);
    world.env.push(("SSL_CERT_FILE".to_owned(), certificate.display().to_string()));
    let server = world.serve();
    let seen = outputs(&server, &finish(&server, &agent));
    assert!(seen[1].contains(&sum), "{seen:?}");
}

#[test]
fn a_redirect_from_https_to_http_is_not_followed() {
    let (folder, plain) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    plain.set_nonblocking(true).unwrap();
    Ran::of(Command::new("sh").args(["-c", CERTIFY]).current_dir(&folder), "").expect(0);
    let redirect = format!(
        "import http.server
def redirect(self):
    self.send_response(302)
    self.send_header('Location', 'http://{}/')
    self.end_headers()
http.server.SimpleHTTPRequestHandler.do_GET = redirect",
        plain.local_addr().unwrap()
    );
    let (_site, host) = python_site(&(redirect + TLS_SITE), folder.path());
    let mut world = open_world([bash(r#"curl -sS "${REMIT_REGISTRY_FILES}moved""#)]);
    world.env.push(("SSL_CERT_FILE".to_owned(), folder.path().join("cert.pem").display().to_string()));
    let server = world.serve();
    server.post("/v1/connections", json!({"name": "files", "kind": "registry", "url": format!("https://{host}")}));
    let seen = outputs(&server, &finish(&server, &server.agent(json!({"connections": [{"name": "files"}]}))));
    assert!(seen[0].contains("from https to plain http") && plain.accept().is_err(), "{seen:?}");
}
