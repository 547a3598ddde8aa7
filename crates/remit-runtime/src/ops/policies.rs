//! Policy versions, and trying a policy on one call or on the past.

use remit_core::{
    Error, Result,
    id::TaskId,
    identity::Right,
    input,
    page::{Page, Paging},
    policy::{BUILT_IN, Facts, Policy},
    publication::{ChangedCall, Check, Checked, NewPolicy, PolicyVersion, Replay, Replayed, Revert},
    spec::RunSpec,
    transcript::Entry,
};
use remit_store::{Content, PolicyRow, TaskFilter, Tx};

use crate::{
    Caller, Remit, blocking,
    state::policies::{built_in, version, view},
};

impl Remit {
    pub async fn publish_policy(&self, caller: &Caller, new: NewPolicy) -> Result<PolicyVersion> {
        caller.may(Right::Manage)?;
        input::name("name", &new.name)?;
        input::at_most("summary", new.summary.len(), 2000, "bytes")?;
        parse(new.yaml.clone()).await?;
        let author = caller.author.clone();
        let publish = move |tx: &mut Tx| {
            let head = tx.policy(&new.name, None)?.map_or(0, |head| head.version);
            if let Some(base) = new.base_version.filter(|base| *base != head) {
                let message = format!(
                    "the policy is at version {head}, and this was based on {base}. Read it again, then publish"
                );
                return Err(Error::conflict(message).with("head_version", head));
            }
            let row = PolicyRow {
                name: new.name,
                version: head + 1,
                yaml: new.yaml,
                summary: new.summary,
                author,
                created_at: tx.now,
            };
            tx.audit_with(&row.author, "policy.published", &row.name, serde_json::json!({"version": row.version}))?;
            tx.use_quota(remit_store::Quota::PolicyVersions)?;
            tx.add_policy(&row).map(|()| view(row))
        };
        self.write(caller, Right::Manage, publish).await
    }

    /// Publishes an old version's text as a new version.
    pub async fn revert_policy(&self, caller: &Caller, name: String, revert: Revert) -> Result<PolicyVersion> {
        let PolicyVersion { name, yaml, version, .. } = self.policy(caller, name, Some(revert.version)).await?;
        let summary = revert.summary.unwrap_or_else(|| format!("Revert to version {version}"));
        self.publish_policy(caller, NewPolicy { name, yaml, summary, base_version: revert.base_version }).await
    }

    pub async fn policy(&self, caller: &Caller, name: String, number: Option<u32>) -> Result<PolicyVersion> {
        self.read(caller, move |tx| version(tx, &name, number)).await
    }

    /// The latest version of each, by name.
    pub async fn policies(&self, caller: &Caller, paging: Paging) -> Result<Page<PolicyVersion>> {
        let list = move |tx: &mut Tx| {
            let after = paging.after.unwrap_or_default();
            let mut all: Vec<_> = tx.policy_heads(&after, paging.limit + 1)?.into_iter().map(view).collect();
            all.extend(BUILT_IN.iter().filter(|(name, _)| **name > *after).filter_map(|(name, _)| built_in(name)));
            all.sort_by(|a, b| a.name.cmp(&b.name));
            all.dedup_by(|later, first| later.name == first.name);
            Ok(Page::new(all, paging.limit, |policy| policy.name.clone()))
        };
        self.read(caller, list).await
    }

    /// The oldest first.
    pub async fn policy_versions(&self, caller: &Caller, name: String, paging: Paging) -> Result<Page<PolicyVersion>> {
        let list = move |tx: &mut Tx| {
            version(tx, &name, None)?;
            let mut page = tx.policy_versions(&name, &paging)?.try_map(|row| Ok(view(row)))?;
            if let Some(original) = built_in(&name).filter(|_| paging.after.is_none()) {
                page.items.insert(0, original);
                if page.items.len() > paging.limit as usize {
                    page = Page::new(page.items, paging.limit, |policy| policy.version.to_string());
                }
            }
            Ok(page)
        };
        self.read(caller, list).await
    }

    pub async fn check_policy(&self, caller: &Caller, name: String, check: Check) -> Result<Checked> {
        caller.may(Right::Read)?;
        input::line("tool", &check.tool, 256)?;
        let policy: std::sync::Arc<Policy> = match check.yaml {
            Some(draft) => parse(draft).await?.into(),
            None => self.compiled(&self.policy(caller, name, None).await?.yaml)?,
        };
        blocking(move || {
            let facts = Facts { autonomous: check.autonomous, metadata: Some(&check.metadata), links: &[] };
            Ok(policy.judge(&check.tool, &check.input, &facts).into())
        })
        .await
    }

    /// Judges the calls of the policy's latest tasks by a draft, and by the snapshot that each task had.
    pub async fn replay_policy(&self, caller: &Caller, name: String, replay: Replay) -> Result<Replayed> {
        caller.may(Right::Read)?;
        let (remit, paging, draft) =
            (self.clone(), Paging::new(replay.limit, replay.after)?, parse(replay.yaml).await?);
        let reader = caller.reader();
        let judge = move |tx: &mut Tx| {
            version(tx, &name, None)?;
            let page = tx.tasks(&TaskFilter { policy: Some(name), ..TaskFilter::default() }, &paging)?;
            let mut replayed = Replayed { next_cursor: page.next_cursor, ..Replayed::default() };
            for row in page.items {
                if row.times.erased_at.is_some() || !reader.may_read(row.personal_to) {
                    replayed.tasks_skipped += 1;
                    continue;
                }
                remit.replay_task(tx, row.id, row.transcript.text, &draft, &mut replayed)?;
                if replayed.items.len() >= Paging::MAX as usize {
                    replayed.next_cursor = Some(row.id.to_string());
                    break;
                }
            }
            Ok(replayed)
        };
        self.read(caller, judge).await
    }

    /// What lies before slot `first` is the transcript of a task that this one continues.
    fn replay_task(
        &self,
        tx: &mut Tx,
        task: TaskId,
        first: i64,
        draft: &Policy,
        replayed: &mut Replayed,
    ) -> Result<()> {
        let spec: RunSpec = tx.spec(task)?;
        let (snapshot, facts) =
            (self.compiled(&spec.policy.yaml)?, Facts { metadata: Some(&spec.metadata), ..Facts::default() });
        for (_, content) in tx.contents(task, first, i64::MAX, u32::MAX)? {
            let Content::Entry(Entry::Assistant(reply)) = content else { continue };
            for call in reply.calls {
                let (Some(tool_call_id), Some(tool), Ok(input)) = (call.id, spec.tool(&call.name), call.input()) else {
                    continue;
                };
                let (before, after) =
                    (snapshot.judge_frozen(tool, &input, &facts).verdict, draft.judge_frozen(tool, &input, &facts));
                replayed.calls_judged += 1;
                if before != after.verdict {
                    let tool = tool.name.clone();
                    replayed.items.push(ChangedCall {
                        task_id: task,
                        tool_call_id,
                        tool,
                        input,
                        before,
                        after: after.verdict,
                        rule: after.rule,
                    });
                }
            }
        }
        Ok(())
    }
}

async fn parse(yaml: String) -> Result<Policy> {
    blocking(move || Policy::parse(&yaml).map_err(|error| error.with("field", "yaml"))).await
}
