//! Fetching a repository and its submodules into a cached checkout, of which a snapshot is then taken.

use std::{
    fs, io,
    net::IpAddr,
    path::{Path, PathBuf},
};

use remit_core::{
    Error, Result,
    id::{ConnectionId, OrgId},
    secret::Secret,
    workspace::{Workspace, WorkspaceSpec},
};
use url::Url;

use super::{
    Failing, Workspaces, disk,
    folder::path_of,
    git::{self, Git},
    shelf,
    snapshot::Source,
    source::{MAX_BYTES, MAX_FILES, too_large},
};

const FIELD: &str = "workspace.url";
const TIP: &str = "refs/remit/fetched";
const MAX_SUBMODULES: usize = 200;
/// No proxy is among them: it would dial an address that nobody has judged.
const NETWORK_VARIABLES: &[&str] = &["SSL_CERT_FILE", "GIT_SSL_CAINFO"];

/// How a repository and each of its submodules may be reached.
pub struct Reach<'a> {
    /// Where a repository on this machine may lie.
    pub roots: &'a [PathBuf],
    /// The addresses of a host and port that may be dialled. Git dials no others and follows no redirect.
    pub resolve: &'a dyn Fn(&str, u16) -> Result<Vec<IpAddr>>,
    /// The credential that is bound to a URL, if any: who holds it, and its `Authorization` header.
    pub authorize: &'a dyn Fn(&Url) -> Option<Credential>,
}

type Credential = (ConnectionId, Secret);

/// What one connection fetched is never served to a caller with another, or with none. Its token may change.
fn holder(credential: Option<&Credential>) -> Option<String> {
    credential.map(|(connection, _)| connection.to_string())
}

/// A repository's address as a URL. A path is one on this machine.
pub fn repository_url(text: &str) -> Result<Url> {
    let url = if text.starts_with('/') { Url::from_file_path(text).ok() } else { Url::parse(text).ok() };
    url.filter(|url| ["https", "http", "file"].contains(&url.scheme()) && url.query().or(url.fragment()).is_none())
        .filter(|url| url.username().is_empty() && url.password().is_none())
        .ok_or_else(|| Error::invalid(FIELD, "must be an http(s) URL with no user or query, or an absolute path"))
}

impl Workspaces {
    /// Fetches a `git_repository`, and pins it to the commit that its `ref` names now.
    pub fn fetch(&self, org: OrgId, workspace: &Workspace, reach: &Reach) -> Result<WorkspaceSpec> {
        workspace.check()?;
        let url = repository_url(workspace.url.as_deref().unwrap_or_default())?;
        let wanted = workspace.reference.as_deref().unwrap_or("HEAD");
        if wanted.starts_with('+') || wanted.contains([':', '*', '^', '~', ' ', '?', '[', '\\']) {
            return Err(Error::invalid("workspace.ref", "must be a branch, a tag, a full ref or a whole commit id"));
        }
        let credential = (reach.authorize)(&url);
        let key = shelf::digest_of(&(url.as_str(), holder(credential.as_ref())));
        let (shelf, all) = (self.shelf(org), ["*".to_owned()]);
        let cache = shelf.at("git", key);
        let _locks = shelf.hold().and_then(|hold| Ok((hold, disk::lock(&cache)?))).failing("locking the git cache")?;
        shelf::touch(&cache.join("lock")).failing("locking the git cache")?;

        let root = cache.join("tree");
        let mut fetch = Fetch { workspaces: self, reach, cache: &cache, submodules: 0, files: 0, bytes: 0 };
        fetch.check_out(&url, credential, wanted, &root, &root.join(".git"))?;
        let frozen = Source { root: &root, include: &all, data: &self.data, head_only: true }.freeze(&shelf);
        let (spec, _) = frozen.failing("copying the repository")?;
        Ok(WorkspaceSpec { source: workspace.clone(), exposed: self.listed(), ..spec })
    }
}

struct Fetch<'a> {
    workspaces: &'a Workspaces,
    reach: &'a Reach<'a>,
    cache: &'a Path,
    submodules: usize,
    files: usize,
    bytes: u64,
}

impl Fetch<'_> {
    fn check_out(
        &mut self,
        url: &Url,
        credential: Option<Credential>,
        wanted: &str,
        tree: &Path,
        git: &Path,
    ) -> Result<()> {
        let local = || Git::new(tree).env("GIT_DIR", git).env("GIT_WORK_TREE", tree);
        let secret = credential.map(|(_, secret)| secret);
        let failed = |cause: io::Error| {
            let said = secret.as_ref().map_or_else(|| cause.to_string(), |secret| secret.scrub(&cause.to_string()));
            let said = match cause.kind() {
                io::ErrorKind::NotFound => "the `git` program is not installed",
                _ if said.contains("terminal prompts disabled") => {
                    "it needs a credential that it accepts; see `connection`"
                }
                _ => &said,
            };
            Error::invalid(FIELD, format!("{wanted} could not be fetched from {url}: {said}"))
        };
        let (remote, address) = self.remote(url, secret.as_ref())?;
        prepare(tree, git, &local).map_err(failed)?;

        let is_id = wanted.len() == 40 && wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        let kept = format!("refs/remit/whole/{}", wanted.to_lowercase());
        let commit_of = |name: &str| local().ask(&["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")]);
        // The cache answers by itself only for the token that the server last took.
        let (accepted, token) = (git.join("accepted"), shelf::digest_of(&secret).0);
        let is_accepted = disk::read(&accepted).ok().flatten() == Some(token);
        let commit = match if is_id && is_accepted { commit_of(&kept).map_err(failed)? } else { None } {
            Some(commit) => commit,
            None => {
                let tip = if is_id { &kept } else { TIP };
                let refspec = format!("+{wanted}:{tip}");
                let fetch = |depth: &[&str]| {
                    let git = remote.iter().fold(local(), |git, (key, value)| git.set(key, value));
                    let git = git.env("GIT_ALLOW_PROTOCOL", url.scheme()).inherit(NETWORK_VARIABLES);
                    let options = ["fetch", "--quiet", "--force", "--no-recurse-submodules", "--no-write-fetch-head"];
                    git.run(&[&options[..], depth, &["--", &address, &refspec]].concat(), b"")
                };
                match fetch(&["--depth=100"]) {
                    Err(cause) if cause.to_string().contains("does not support shallow") => fetch(&[]),
                    result => result,
                }
                .and_then(|_| disk::write_cache(&accepted, &token, false))
                .map_err(failed)?;
                commit_of(tip).map_err(failed)?.ok_or_else(|| failed(io::Error::other("it is not a commit")))?
            }
        };

        let listing = local().run(&["ls-tree", "-r", "-l", "-z", &commit], b"").map_err(failed)?;
        let links = self.measure(&listing).map_err(failed)?;
        local().run(&["checkout", "--quiet", "--force", "--detach", &commit], b"").map_err(failed)?;
        local().run(&["clean", "-ffdxq"], b"").map_err(failed)?;
        if links.is_empty() {
            return Ok(());
        }
        let modules = local().ask(&["config", "--blob", &format!("{commit}:.gitmodules"), "-z", "--list"]);
        let modules = modules.map_err(failed)?.unwrap_or_default();
        for (path, commit) in links {
            let place = tree.join(&path);
            if place.canonicalize().ok().as_ref() != Some(&place) {
                return Err(failed(io::Error::other(format!("the submodule {path:?} lies beyond a link"))));
            }
            let Some(address) = submodule_address(&modules, &path) else {
                disk::remove(&place).and_then(|()| fs::create_dir(&place)).map_err(failed)?;
                continue;
            };
            let check_out = |url: Url| {
                let credential = (self.reach.authorize)(&url);
                let key = shelf::digest_of(&(address, place.as_os_str(), holder(credential.as_ref())));
                self.check_out(&url, credential, &commit, &place, &self.cache.join("modules").join(key.to_string()))
            };
            submodule_url(url, address).and_then(check_out).map_err(|error| Error {
                message: format!("{} (in the submodule {path:?})", error.message),
                ..error
            })?;
        }
        Ok(())
    }

    /// The settings under which git may reach a URL, and the address to give it.
    fn remote(&self, url: &Url, secret: Option<&Secret>) -> Result<(Vec<(&'static str, String)>, String)> {
        let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) else {
            let path = url.to_file_path().map_err(|()| Error::invalid(FIELD, "names a file on another machine"))?;
            let real = self.workspaces.within(self.reach.roots, FIELD, &path)?;
            return Ok((Vec::new(), real.to_string_lossy().into_owned()));
        };
        let bracketed = |ip: IpAddr| if ip.is_ipv6() { format!("[{ip}]") } else { ip.to_string() };
        let addresses: Vec<_> =
            (self.reach.resolve)(host.trim_matches(['[', ']']), port)?.into_iter().map(bracketed).collect();
        let mut settings = vec![
            ("http.followRedirects", "false".to_owned()),
            ("http.lowSpeedLimit", "100".to_owned()),
            ("http.lowSpeedTime", "60".to_owned()),
        ];
        settings
            .extend(url.domain().map(|name| ("http.curloptResolve", format!("{name}:{port}:{}", addresses.join(",")))));
        settings.extend(secret.map(|secret| ("http.extraHeader", format!("Authorization: {}", secret.expose()))));
        Ok((settings, url.to_string()))
    }

    /// Holds a commit to the limits before any of it is written out, and returns its submodules' commits.
    fn measure(&mut self, listing: &[u8]) -> io::Result<Vec<(PathBuf, String)>> {
        let mut links = Vec::new();
        for record in git::records(listing) {
            let (facts, path) = record.split_at(record.iter().position(|byte| *byte == b'\t').unwrap_or_default());
            match String::from_utf8_lossy(facts).split_whitespace().collect::<Vec<_>>()[..] {
                [_, "commit", id, _] => links.push((path_of(&path[1..]), id.to_owned())),
                [_, _, _, size] => self.bytes += size.parse().unwrap_or(0),
                _ => {}
            }
            self.files += 1;
        }
        self.submodules += links.len();
        if self.submodules > MAX_SUBMODULES {
            return Err(io::Error::other(format!("it has more than {MAX_SUBMODULES} submodules")));
        }
        if self.files > MAX_FILES || self.bytes > MAX_BYTES { Err(too_large("the repository")) } else { Ok(links) }
    }
}

/// Makes the cached repository, or clears the locks that a killed git left in it.
fn prepare(tree: &Path, git: &Path, local: &dyn Fn() -> Git) -> io::Result<()> {
    fs::create_dir_all(tree)?;
    fs::create_dir_all(git)?;
    for lock in ["index", "shallow", "HEAD", "config", "packed-refs", TIP] {
        disk::if_found(fs::remove_file(git.join(format!("{lock}.lock"))))?;
    }
    if !git.join("objects/pack").exists() {
        local().run(&["init", "--quiet", "--template="], b"")?;
    }
    Ok(())
}

/// Where `.gitmodules` says the submodule at `path` comes from, unless it says to leave it out.
fn submodule_address<'a>(modules: &'a str, path: &Path) -> Option<&'a str> {
    let settings = || modules.split('\0').filter_map(|setting| setting.split_once('\n'));
    let name = settings().find_map(|(key, value)| key.strip_suffix(".path").filter(|_| Path::new(value) == path))?;
    let get = |field| settings().find_map(|(key, value)| (key.strip_prefix(name)? == field).then_some(value));
    get(".url").filter(|_| get(".update") != Some("none"))
}

/// An SSH address is read as the HTTPS one of the same host. Only a local repository may name a local one.
fn submodule_url(parent: &Url, address: &str) -> Result<Url> {
    let ssh = address.strip_prefix("ssh://git@").map(str::to_owned);
    let ssh = ssh.or_else(|| Some(address.strip_prefix("git@")?.replacen(':', "/", 1)));
    let url = repository_url(&match ssh {
        Some(rest) => format!("https://{rest}"),
        None if address.starts_with('.') => format!("{}/{address}", parent.as_str().trim_end_matches('/')),
        None => address.to_owned(),
    })?;
    if url.scheme() == "file" && parent.scheme() != "file" {
        return Err(Error::invalid(FIELD, "a remote repository may not name a folder on this machine"));
    }
    Ok(url)
}
