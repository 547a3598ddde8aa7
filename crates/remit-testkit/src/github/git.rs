//! The stand-in's repository, kept and served by git itself.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Response},
};

use crate::world::write;

#[derive(Clone)]
pub struct Repository(PathBuf);

impl Repository {
    pub(super) fn create(folder: &Path) -> Self {
        write(&folder.join("README.md"), "Hello\n");
        let repository = Self(folder.to_owned());
        repository.git(&["init", "-q", "-b", "master"]);
        repository.git(&["config", "uploadpack.allowAnySHA1InWant", "true"]);
        repository.commit("master", &[]);
        repository
    }

    /// None if git fails.
    pub fn run(&self, args: &[&str], env: &[(&str, &str)], input: &[u8]) -> Option<Vec<u8>> {
        let mut git = Command::new("git");
        git.env_clear().envs(env.iter().copied()).current_dir(&self.0);
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.test"]).args(args);
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("git");
        // Git may end without reading its input.
        let _ = git.stdin.take().expect("a pipe").write_all(input);
        let output = git.wait_with_output().expect("git");
        output.status.success().then_some(output.stdout)
    }

    pub(super) fn ask(&self, args: &[&str], input: &[u8]) -> Option<String> {
        Some(String::from_utf8_lossy(&self.run(args, &[], input)?).trim().to_owned())
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        self.ask(args, b"").unwrap_or_else(|| panic!("git {args:?} failed"))
    }

    /// Commits these files to a branch, which is made from `master` if it is new, and returns the commit.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        if self.ask(&["checkout", "-qf", branch], b"").is_none() {
            let _ = self.ask(&["checkout", "-qfb", branch, "master"], b"");
        }
        files.iter().for_each(|(name, text)| write(&self.0.join(name), text));
        self.git(&["add", "."]);
        self.git(&["commit", "-qm", "Work"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Git's second wire protocol, for fetching.
    pub(super) fn serve(&self, path: &str, headers: &HeaderMap, body: &[u8]) -> Response {
        assert_eq!(headers["git-protocol"], "version=2");
        let (kind, option) =
            if path == "/info/refs" { ("advertisement", "--advertise-refs") } else { ("result", "--no-strict") };
        let output = self.run(&["upload-pack", "--stateless-rpc", option, "."], &[("GIT_PROTOCOL", "version=2")], body);
        ([("content-type", format!("application/x-git-upload-pack-{kind}"))], output.unwrap_or_default())
            .into_response()
    }
}
