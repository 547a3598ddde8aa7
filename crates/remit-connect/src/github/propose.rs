//! Opening a pull request through the API alone, so that no git process ever has a credential that can write.

use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Github, report::inert, text};
use crate::webhook::Undelivered;

/// Starts the last line of our commits' messages, which goes on to name the commit's tree.
const TRAILER: &str = "Remit-Tree: ";
/// A larger file is uploaded by itself.
const INLINE_BYTES: usize = 256 << 10;

pub struct Change {
    pub path: String,
    /// Git's mode and the bytes, or none for a file that is deleted.
    pub file: Option<(u32, Vec<u8>)>,
}

pub struct Proposal {
    pub title: String,
    pub body: String,
    /// Our own words, which stand above the body.
    pub heading: String,
    pub draft: bool,
    pub branch: String,
    /// By default, the repository's default branch.
    pub base: Option<String>,
    /// The commit that the changes are against.
    pub parent: String,
    pub changes: Vec<Change>,
}

impl Github {
    /// Makes the branch one commit with the changes, and opens its pull request or updates the open one.
    /// Returns that one's URL, and whether it is new.
    pub async fn propose(&self, proposal: Proposal) -> Result<(String, bool), Undelivered> {
        let Proposal { title, body, heading, draft, branch, base, parent, changes } = proposal;
        let tip = match self.get(&format!("/git/ref/heads/{branch}"), &[]).await {
            Err(Undelivered { status: Some(404), .. }) => None,
            found => Some(self.get(&format!("/git/commits/{}", text(&found?, "/object/sha")?), &[]).await?),
        };
        if let Some(tip) = &tip
            && !text(tip, "/message")?.trim_end().ends_with(&format!("{TRAILER}{}", text(tip, "/tree/sha")?))
        {
            return Err(Undelivered::new(format!("someone else has committed to {branch}; choose another branch")));
        }
        let mut entries = Vec::new();
        for change in changes {
            entries.push(self.entry(change).await?);
        }
        let before = self.get(&format!("/git/commits/{parent}"), &[]).await?;
        let tree = json!({"base_tree": text(&before, "/tree/sha")?, "tree": entries});
        let tree = self.write(Method::POST, "/git/trees", tree).await?;
        let (tree, title) = (text(&tree, "/sha")?, inert(&title));
        let commit = json!({"message": format!("{title}\n\n{TRAILER}{tree}"), "tree": tree, "parents": [parent]});
        let commit = self.write(Method::POST, "/git/commits", commit).await?;
        let sha = text(&commit, "/sha")?;
        match tip {
            Some(_) => {
                self.write(Method::PATCH, &format!("/git/refs/heads/{branch}"), json!({"sha": sha, "force": true}))
                    .await
            }
            None => {
                self.write(Method::POST, "/git/refs", json!({"ref": format!("refs/heads/{branch}"), "sha": sha})).await
            }
        }?;

        let body = format!("{heading}\n\n{}", inert(&body));
        let head = format!("{}:{branch}", self.repository.split('/').next().unwrap_or_default());
        if let Some(number) = self.get("/pulls", &[("head", &head), ("state", "open")]).await?[0]["number"].as_u64() {
            let updated =
                self.write(Method::PATCH, &format!("/pulls/{number}"), json!({"title": title, "body": body})).await?;
            return Ok((text(&updated, "/html_url")?.to_owned(), false));
        }
        let base = match base {
            Some(base) => base,
            None => text(&self.get("", &[]).await?, "/default_branch")?.to_owned(),
        };
        let new = json!({"title": title, "body": body, "head": branch, "base": base, "draft": draft});
        Ok((text(&self.write(Method::POST, "/pulls", new).await?, "/html_url")?.to_owned(), true))
    }

    /// Small text rides in the tree, since GitHub allows few requests a minute that create something.
    async fn entry(&self, Change { path, file }: Change) -> Result<Value, Undelivered> {
        let Some((mode, bytes)) = file else {
            return Ok(json!({"path": path, "mode": "100644", "type": "blob", "sha": null}));
        };
        let mut entry = json!({"path": path, "mode": format!("{mode:o}"), "type": "blob"});
        match str::from_utf8(&bytes) {
            Ok(content) if (1..=INLINE_BYTES).contains(&bytes.len()) && !content.contains('\0') => {
                entry["content"] = json!(content)
            }
            _ => {
                let blob = json!({"content": BASE64_STANDARD.encode(&bytes), "encoding": "base64"});
                entry["sha"] = json!(text(&self.write(Method::POST, "/git/blobs", blob).await?, "/sha")?);
            }
        }
        Ok(entry)
    }
}
