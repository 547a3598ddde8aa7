//! Receipts, and erasing content while the record stays true.

use remit_core::{
    Error, Result,
    digest::Digest,
    event::Fact,
    id::TaskId,
    identity::Right,
    input,
    receipt::{self, Receipt},
    spec::RunSpec,
    task::Erasure,
};
use remit_store::{LogOf, ParcelHolder, Tx};
use serde_json::{Value, json};

use crate::{Caller, Remit, blocking};

impl Remit {
    /// The key that receipts are signed with, in hex.
    pub fn public_key(&self, caller: &Caller) -> Result<String> {
        caller.may(Right::Read).map(|_| receipt::public_key(&self.store.keys.signing))
    }

    pub async fn receipt(&self, caller: &Caller, task: TaskId) -> Result<Receipt> {
        let export = move |tx: &mut Tx| {
            let row = tx.task(task)?;
            let (head, pruned) = (row.link, row.log.pruned);
            if pruned {
                return Err(Error::conflict("retention has removed this task's events, so it has no receipt"));
            }
            let (spec, rows) = (tx.spec::<Value>(task)?, tx.events(LogOf::Task(task), 0, u32::MAX)?);
            let chain: Vec<_> = [Digest::of_json(&spec)].into_iter().chain(rows.iter().map(|row| row.link)).collect();
            let receipt =
                Receipt::sign(spec, rows.iter().map(|row| json!(row.event)).collect(), chain, &tx.keys.signing);
            // A signature must never vouch for a ledger that someone has edited.
            match receipt.verify_chain() {
                Ok(()) if receipt.chain.last() == Some(&head) => Ok(receipt),
                Ok(()) => Err(Error::conflict("the stored ledger does not verify: its last events are missing")),
                Err(flaw) => Err(Error::conflict(format!("the stored ledger does not verify: {flaw}"))),
            }
        };
        self.read(caller, export).await
    }

    /// Erases an ended task and its children. If it is cut short, asking again finishes it.
    pub async fn erase(&self, caller: &Caller, task: TaskId) -> Result<Erasure> {
        let (org, author) = (caller.may(Right::Manage)?, caller.author.clone());
        self.settle_after(org, task).await?;
        let erase = move |tx: &mut Tx| {
            let (status, now) = (tx.task(task)?.status, tx.now);
            if !status.has_ended() {
                return Err(Error::conflict(format!("the task is {status}; cancel it, or wait for it to end")));
            }
            // It has ended only just now, and its workspace has yet to take its files.
            if let Some(id) = tx.task(task)?.workspace
                && tx.find_workspace(&id.to_string())?.is_some_and(|row| row.open == Some(task))
            {
                return Err(Error::conflict("the task has only just ended; ask again").with("retry", true));
            }
            let erased = tx.family(task)?;
            tx.let_go(ParcelHolder::Task(task))?;
            for &member in &erased {
                tx.erase(member)?;
                let row = tx.task(member)?;
                if row.times.erased_at.is_none() {
                    row.times.erased_at = Some(now);
                    if !row.log.pruned {
                        tx.record(member, Fact::ContentErased { author: author.clone() }, None)?;
                    }
                }
            }
            Ok((Erasure { built_on: built_on(tx, &erased)?, erased }, tx.spec::<RunSpec>(task)?))
        };
        let (erasure, spec) = self.store.write(org, erase).await?;
        for &member in &erasure.erased {
            self.store.blobs.erase(org, member).await?;
        }
        if spec.parent_id.is_none() {
            let tree = self.workspaces.tree(org, task, &spec.workspace);
            blocking(move || tree.uncache_setup().and(tree.erase())).await?;
        }
        self.remove_parcels().await?;
        self.store.scrub().await.map(|()| erasure)
    }

    /// Empties the memory of one key, or with none the agent's shared memory. The tasks themselves stay.
    pub async fn forget(&self, caller: &Caller, agent: String, key: Option<String>) -> Result<Erasure> {
        key.iter().try_for_each(|key| input::line("key", key, 255))?;
        let scope = self.memory_scope(key.as_deref());
        let forget = move |tx: &mut Tx| {
            let agent = tx.find_agent(&agent)?.id;
            let erased = tx.forget(agent, &scope)?;
            Ok(Erasure { built_on: built_on(tx, &erased)?, erased })
        };
        self.write(caller, Right::Manage, forget).await
    }
}

/// The tasks that took words directly from any of `sources`.
fn built_on(tx: &mut Tx, sources: &[TaskId]) -> Result<Vec<TaskId>> {
    let mut found = std::collections::BTreeSet::new();
    for source in sources {
        found.extend(tx.built_on(*source)?);
    }
    for source in sources {
        found.remove(source);
    }
    Ok(found.into_iter().collect())
}
