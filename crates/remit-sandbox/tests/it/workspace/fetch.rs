use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener},
    process::Stdio,
    sync::{Arc, Mutex},
};

use remit_core::{Error, Result, secret::Secret, workspace::WorkspaceKind};
use remit_sandbox::workspace::Reach;

use super::*;

const TOKEN: &str = "Bearer hunter2hunter2";

/// Serves the repositories under a folder with git's own server. Those under `private` want a token that starts
/// with ours, and `moved` redirects. It notes each request's path, and whether it had a credential.
struct Server {
    port: u16,
    requests: Arc<Mutex<Vec<(String, bool)>>>,
}

impl Server {
    fn start(root: &Path) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), requests: Arc::default() };
        let (root, requests) = (root.to_owned(), server.requests.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let mut reader = BufReader::new(stream.try_clone().unwrap());
                let head: Vec<_> =
                    reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
                let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
                let mut body = vec![0; header("Content-Length").map_or(0, |length| length.parse().unwrap())];
                reader.read_exact(&mut body).unwrap();
                let words: Vec<_> = head[0].split(' ').collect();
                let (path, query) = words[1].split_once('?').unwrap_or((words[1], ""));
                requests.lock().unwrap().push((path.to_owned(), header("Authorization").is_some()));
                let (status, rest) = if path.starts_with("/private")
                    && !header("Authorization").is_some_and(|it| it.starts_with(TOKEN))
                {
                    (401, b"WWW-Authenticate: Basic realm=\"git\"\r\n\r\n".to_vec())
                } else if path.starts_with("/moved") {
                    (302, format!("Location: /public/info/refs?{query}\r\n\r\n").into_bytes())
                } else {
                    let mut git = Command::new("git");
                    git.arg("http-backend").env_clear().env("GIT_PROJECT_ROOT", &root).env("GIT_HTTP_EXPORT_ALL", "1");
                    git.envs([("REQUEST_METHOD", words[0]), ("PATH_INFO", path), ("QUERY_STRING", query)]);
                    git.envs(header("Content-Type").map(|kind| ("CONTENT_TYPE", kind)));
                    git.envs(header("Git-Protocol").map(|protocol| ("GIT_PROTOCOL", protocol)));
                    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
                    git.stdin.take().unwrap().write_all(&body).unwrap();
                    (200, git.wait_with_output().unwrap().stdout)
                };
                let _ = stream
                    .write_all(&[format!("HTTP/1.1 {status} X\r\nConnection: close\r\n").as_bytes(), &rest].concat());
            }
        });
        server
    }

    fn url(&self, path: &str) -> String {
        format!("http://git.localhost:{}/{path}", self.port)
    }
}

fn repository(url: &str, reference: Option<&str>) -> Workspace {
    let (url, reference) = (Some(url.to_owned()), reference.map(str::to_owned));
    Workspace { kind: WorkspaceKind::GitRepository, url, reference, ..Workspace::default() }
}

fn fetch(site: &Site, source: &Workspace, token: Option<&str>) -> Result<WorkspaceSpec> {
    let resolve = |host: &str, _| match host {
        "git.localhost" => Ok(vec![Ipv4Addr::LOCALHOST.into()]),
        _ => Err(Error::invalid("workspace.url", "is a private address")),
    };
    let asked = Mutex::new(std::collections::HashSet::new());
    let authorize = |url: &url::Url| {
        assert!(asked.lock().unwrap().insert(url.clone()), "a second answer for {url} could differ");
        token.filter(|_| url.path().starts_with("/private")).map(|token| (Id::from_bits(1), Secret::new(token)))
    };
    site.workspaces.fetch(org(), source, &Reach { roots: &site.roots(), resolve: &resolve, authorize: &authorize })
}

/// A private repository with a submodule, beside a public one.
fn site() -> (Site, Server) {
    let site = Site::new(&format!(
        "mkdir public private; cd public; echo 1 > code; {COMMIT}; cd ../private; echo 1 > a; echo '*.log' > .gitignore; touch kept.log
         git init -qb main; git add -f kept.log; git -c protocol.file.allow=always submodule -q add ../public lib; {COMMIT}; git tag v1"
    ));
    let server = Server::start(&site.project);
    (site, server)
}

#[test]
fn a_repository_is_pinned_with_its_submodules_and_without_its_credential() {
    let (site, server) = site();
    let (origin, url) = (site.project.join("private"), server.url("private"));
    let first = fetch(&site, &repository(&url, None), Some(TOKEN)).unwrap();
    assert_eq!(first.commit.as_deref(), Some(sh(&origin, "git rev-parse HEAD").trim()));
    sh(&origin, "echo 2 > a; git rm -q lib; git commit -qam second");
    let second = fetch(&site, &repository(&url, Some("main")), Some(TOKEN)).unwrap();
    assert_eq!(
        agent(&site.tree(&second), true, "ls; git status --short; git log --format=%s"),
        "a\nkept.log\nsecond\nfirst\n"
    );

    let tree = site.tree(&first);
    assert_eq!(agent(&tree, true, "cat a lib/code; git status --short; echo 2 > lib/code"), "1\n1\n");
    assert_eq!(changed(&tree), ["lib/code"]);
    for reference in ["v1", "refs/tags/v1", first.commit.as_ref().unwrap()] {
        assert_eq!(fetch(&site, &repository(&url, Some(reference)), Some(TOKEN)).unwrap().content, first.content);
    }
    assert_eq!(sh(site.root.path(), "grep -rl hunter2 data || true"), "");
    let requests = std::mem::take(&mut *server.requests.lock().unwrap());
    assert!(requests.iter().all(|(path, credential)| path.starts_with("/private") == *credential), "{requests:?}");

    fetch(&site, &repository(&url, first.commit.as_deref()), Some(TOKEN)).unwrap();
    assert_eq!(*server.requests.lock().unwrap(), [], "a commit is fetched once");
    for token in [None, Some("Bearer wrong")] {
        let error = fetch(&site, &repository(&url, first.commit.as_deref()), token).unwrap_err();
        assert!(error.message.contains("needs a credential"), "{error}");
    }
}

#[test]
fn redirects_other_transports_and_refused_addresses_are_not_followed() {
    let (site, server) = site();
    let cases = [
        (server.url("moved"), None, "302"),
        (format!("http://127.0.0.1:{}/public", server.port), None, "private address"),
        (format!("http://me:pass@git.localhost:{}/public", server.port), None, "must not hold a user"),
        ("ext::true".to_owned(), None, "must be an http(s) URL"),
        ("--upload-pack=true".to_owned(), None, "must not start with a dash"),
        (server.url("public"), Some("main:refs/heads/x"), "must be a branch"),
        (format!("file://{}/data", site.root.path().display()), None, "data folder"),
        (format!("{}/..", site.root.path().display()), None, "workspace_roots"),
    ];
    for (url, reference, refusal) in cases {
        let error = fetch(&site, &repository(&url, reference), None).unwrap_err();
        assert!(error.message.contains(refusal), "{url}: {error}");
    }
    assert!(server.requests.lock().unwrap().iter().all(|(path, _)| path.starts_with("/moved")));
    let error = fetch(&site, &repository(&server.url("public"), Some("nope")), None).unwrap_err();
    assert!(error.message.contains("couldn't find remote ref nope"), "{error}");
}

#[test]
fn a_submodule_is_held_to_the_same_rules() {
    let (site, server) = site();
    let (origin, local) = (site.project.join("private"), site.project.join("public").display().to_string());
    for (address, refusal) in
        [(format!("http://127.0.0.1:{}/public", server.port), "private address"), (local, "on this machine")]
    {
        sh(&origin, &format!("git config -f .gitmodules submodule.lib.url {address}; git commit -qam moved"));
        let error = fetch(&site, &repository(&server.url("private"), None), Some(TOKEN)).unwrap_err();
        assert!(error.message.contains(refusal) && error.message.contains("submodule \"lib\""), "{error}");
    }
    let spec = site.workspaces.freeze(org(), &repository(origin.to_str().unwrap(), None), &site.roots()).unwrap();
    assert_eq!(agent(&site.tree(&spec), false, "cat lib/code"), "1\n");
}

#[test]
fn a_task_gets_nothing_of_a_ref_that_was_fetched_for_another() {
    let (site, server) = site();
    let side = "git tag v1; git checkout -qb side; echo hunter2 > code; git commit -qam side; git tag v2";
    sh(&site.project.join("public"), side);
    for (reference, is_there) in [("side", true), ("main", false)] {
        let spec = fetch(&site, &repository(&server.url("public"), Some(reference)), None).unwrap();
        let all = agent(&site.tree(&spec), true, "git show v1; git cat-file --batch-all-objects --batch");
        assert_eq!(all.contains("hunter2"), is_there);
    }
}

#[test]
fn a_connection_keeps_its_clone_when_its_token_is_renewed() {
    let (site, server) = site();
    let first = fetch(&site, &repository(&server.url("private"), None), Some(TOKEN)).unwrap();
    let pinned = repository(&server.url("private"), first.commit.as_deref());
    for token in [TOKEN, &format!("{TOKEN}-renewed")] {
        assert_eq!(fetch(&site, &pinned, Some(token)).unwrap().content, first.content);
    }
    assert_eq!(site.stored("git").len(), 1);
}

#[test]
fn a_long_history_is_fetched_in_part() {
    let site = Site::new(&format!("mkdir public; cd public; echo 1 > a; {COMMIT}; {}", long_history("main")));
    let spec = fetch(&site, &repository(&Server::start(&site.project).url("public"), None), None).unwrap();
    let look = "git rev-parse --is-shallow-repository; git rev-list --count HEAD";
    assert_eq!(agent(&site.tree(&spec), true, look), "true\n100\n");
}
