//! The `open_pull_request` tool. The control plane sends the task's diff to GitHub, and the sandbox sees no credential.

use std::time::Duration;

use remit_connect::{
    github::{Access, Change, Proposal, repository_of},
    web_url,
    webhook::Undelivered,
};
use remit_core::{Error, Result, connection::ConnectionKind, id::TaskId, input, spec::RunSpec, transcript::Output};
use remit_store::Tx;
use serde::Deserialize;
use serde_json::json;

use super::{
    broker, deliver,
    tools::{Use, may_have_run, ran},
};
use crate::{
    blocking, lockfiles,
    state::{money::Charge, step::CallResult},
};

const MAX_FILES: usize = 1000;
const MAX_BYTES: usize = 25 << 20;

#[derive(Deserialize)]
struct Input {
    title: String,
    #[serde(default)]
    body: String,
    branch: Option<String>,
    base: Option<String>,
    #[serde(default)]
    draft: bool,
}

pub(super) async fn run(call: &Use<'_>) -> (CallResult, Option<Charge>) {
    let time = Duration::from_millis(call.run.spec.limits.tool_timeout_ms);
    match tokio::time::timeout(time, open(call)).await {
        Ok(Ok((url, is_new))) => {
            let manifest = json!({"kind": "pr", "title": call.input["title"], "text": url});
            let (result, charge) = deliver::with(call, &manifest).await;
            let output = Output::ok(format!("{} {url}", if is_new { "Opened" } else { "Updated" }));
            match result {
                CallResult::Delivered(manifest, _) => (CallResult::Delivered(manifest, output), charge),
                _ => (ran(Output::error(format!("{url} is open, but was not recorded. Call this again."))), charge),
            }
        }
        Ok(Err(Undelivered { message, wait, .. })) => {
            let advice =
                wait.map(|wait| format!(" Try again in {} seconds.", wait.as_secs().max(1))).unwrap_or_default();
            (ran(Output::error(format!("It did not finish: {message}.{advice}"))), None)
        }
        Err(_) => (may_have_run("GitHub took too long"), None),
    }
}

async fn open(Use { remit, run, input, .. }: &Use<'_>) -> Result<(String, bool), Undelivered> {
    let Input { title, body, branch, base, draft } = input::read(input)?;
    input::line("title", &title, 800)?;
    let (spec, root) = (&run.spec, run.root);
    let binding = spec.connections.iter().find(|binding| binding.kind == ConnectionKind::Github);
    let binding = binding.ok_or_else(|| Error::internal("the tool has no connection"))?;
    broker::credential(remit, run, binding).await?;

    let tree = remit.workspaces.tree(run.org, root, &spec.workspace);
    let changes = blocking(move || tree.changed_files(MAX_FILES, MAX_BYTES)).await?;
    let mut changes: Vec<_> = changes.into_iter().map(|(path, file)| Change { path, file }).collect();
    for Change { path, file } in &mut changes {
        if let Some((_, bytes)) = file {
            *bytes = lockfiles::in_file(spec, path, std::mem::take(bytes))?;
        }
    }
    if changes.is_empty() {
        return Err(Undelivered::new("the workspace has no changes"));
    }
    // GitHub would run a workflow, with the repository's secrets, before anyone had read it.
    if let Some(Change { path, .. }) = changes.iter().find(|it| it.path.to_lowercase().starts_with(".github/workflows"))
    {
        return Err(Undelivered::new(format!("{path} is a workflow, which this tool does not change")));
    }
    let (first, under_review) = remit.store.read(run.org, move |tx| origin(tx, root)).await?;
    let (source, parent) = (&spec.workspace.source, spec.workspace.commit.clone().unwrap_or_default());
    let checked_out = source.reference.as_ref().filter(|name| !name.eq_ignore_ascii_case(&parent) && *name != "HEAD");
    let checked_out = checked_out.map(|name| name.trim_start_matches("refs/heads/").to_owned());
    let link = remit.config.public_url.as_ref().and(remit.config.console_link(root));
    let proposal = Proposal {
        title,
        body,
        heading: format!("Proposed by an agent, in {}.", link.unwrap_or_else(|| format!("the task `{root}`"))),
        draft,
        // Each agent has branches of its own, and can write to no other.
        branch: format!("remit/{}/{}", spec.agent_id, branch.unwrap_or_else(|| first.to_string())),
        base: base.or(under_review).or(checked_out),
        parent,
        changes,
    };
    let url = web_url("workspace.url", source.url.as_deref().unwrap_or_default())?;
    remit.github(run.org, binding.connection_id, repository_of(&url)?, Access::Propose).await?.0.propose(proposal).await
}

/// The first of the tasks that this one continues, and the branch of the pull request that started it, if one did.
fn origin(tx: &mut Tx, mut task: TaskId) -> Result<(TaskId, Option<String>)> {
    while let RunSpec { continues: Some(earlier), forked_at: None, .. } = tx.spec(task)? {
        task = earlier;
    }
    Ok((task, tx.task(task)?.fired.clone().and_then(|fired| fired.pull).map(|pull| pull.branch)))
}
