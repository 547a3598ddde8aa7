//! What a task did to its files: the diff, and a person's own check of them.

use std::time::Duration;

use remit_core::{
    Error, Result,
    grant::Grantable,
    id::TaskId,
    identity::Right,
    input,
    spec::RunSpec,
    task::{CheckCommand, CheckResult},
    workspace::WorkspaceSpec,
};
use remit_sandbox::{Answer, Call, Checked};
use remit_store::{Tx, mint};
use serde_json::json;

use crate::{Caller, Remit, blocking};

const CHECK_TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// The spec of the root task, whose files a task works in, and whether that has ended.
fn root_spec(tx: &mut Tx, task: TaskId) -> Result<(RunSpec, bool)> {
    let root = tx.root_of(task)?;
    let (root, ended) = (root.id, root.status.has_ended());
    tx.key(root)?;
    Ok((tx.spec(root)?, ended))
}

impl Remit {
    /// What the task and its children have changed, as a patch that `git apply` takes.
    pub async fn diff(&self, caller: &Caller, task: TaskId) -> Result<Vec<u8>> {
        let caller = &self.reader_of(caller, task).await?;
        let (spec, _) = self.read(caller, move |tx| root_spec(tx, task)).await?;
        let tree = self.files_of(caller.may(Right::Read)?, &spec).await?;
        blocking(move || crate::lockfiles::in_patch(&spec, tree.diff()?)).await
    }

    /// The same, but from the files that an earlier task left, such as one that it continues.
    pub async fn diff_since(&self, caller: &Caller, task: TaskId, earlier: TaskId) -> Result<Vec<u8>> {
        let mut trees = Vec::new();
        for task in [task, earlier] {
            let caller = &self.reader_of(caller, task).await?;
            let (spec, _) = self.read(caller, move |tx| root_spec(tx, task)).await?;
            trees.push((self.files_of(caller.may(Right::Read)?, &spec).await?, spec));
        }
        if trees
            .iter()
            .any(|(_, it)| it.workspace.name.is_some() || it.workspace.snapshot != trees[0].1.workspace.snapshot)
        {
            return Err(Error::invalid("since", "must have started from the same files, in no named workspace"));
        }
        blocking(move || crate::lockfiles::in_patch(&trees[0].1, trees[0].0.diff_since(&trees[1].0)?)).await
    }

    /// Runs a command in a sandbox with no network, on a copy of the files, so that the diff stays the task's own.
    /// No policy judges it, so it takes the right that could change the policy.
    pub async fn check(
        &self,
        caller: &Caller,
        task: TaskId,
        CheckCommand { command }: CheckCommand,
    ) -> Result<CheckResult> {
        let org = caller.may(Right::Manage)?;
        input::text("command", &command, 64 << 10)?;
        let (spec, ended) = self.read(caller, move |tx| root_spec(tx, task)).await?;
        if self.store.read(org, |tx| Ok(tx.org()?.withheld.contains(&Grantable::Sandbox))).await? {
            return Err(Grantable::Sandbox.forbidden("command"));
        }
        if !ended {
            return Err(Error::conflict("the task has not ended, so its files may still change"));
        }
        let (remit, files) = (self.clone(), self.files_of(org, &spec).await?);
        // On its own, so that the copy is removed even if the caller hangs up.
        let checked = tokio::spawn(async move {
            let copy = remit.workspaces.tree(org, mint(), &WorkspaceSpec { name: None, ..spec.workspace });
            let run = async {
                let (overlays, copy) = (remit.sandboxes.probe().await?.overlays, copy.clone());
                let mounts = blocking(move || copy.copy_from(&files).and_then(|_| copy.mounts(overlays))).await?;
                let (sandbox, input) = (remit.sandboxes.start(mounts, None).await?, json!({"command": command}));
                let (timeout, checked) = (CHECK_TIMEOUT, Checked::default());
                let answer =
                    sandbox.call(Call { tool: "Bash", input: &input, timeout, background_max: timeout, checked }).await;
                sandbox.stop().await;
                answer
            };
            let answer = run.await;
            blocking(move || copy.erase()).await.and(answer)
        });
        match checked.await.map_err(Error::internal)?? {
            Answer::Done(output) => Ok(CheckResult { passed: !output.is_error, output: output.text() }),
            _ => Err(Error::internal("the check did not run")),
        }
    }
}
