//! Fires that come from GitHub: a pull request's event, for each trigger that asks for it.

use remit_connect::{
    github::{Access, FINDINGS, PullEvent},
    web_url,
};
use remit_core::{
    Error, Result,
    connection::Connection,
    github::Pull,
    id::OrgId,
    task::{NewTask, Trust},
    template,
    trigger::{Overlap, Repository},
};
use remit_store::TriggerRow;

use super::{
    firing::{Firing, Order},
    order,
};
use crate::Remit;

impl Remit {
    pub(crate) async fn pull_orders(
        &self,
        org: OrgId,
        connection: Connection,
        event: PullEvent,
        body: &[u8],
    ) -> Result<Vec<Order>> {
        let (name, Pull { repository, number, commit, .. }) = (connection.name.clone(), &event.pull);
        let mut triggers = self.store.read(org, move |tx| tx.triggers_on(&name)).await?;
        triggers.retain(|it| it.config.enabled && it.config.github.as_ref().is_some_and(|wanted| event.is_for(wanted)));
        let context = event.context(self.diff_for(org, &event, &triggers).await?);
        // The address comes from the connection and never from the event, so the credential stays at home.
        let checkout = Repository {
            url: format!("{}/{repository}.git", web_url("url", &connection.url)?.origin().ascii_serialization()),
            reference: Some(commit.clone()),
            connection: Some(connection.name),
        };
        // No header is signed, so it is the body that tells one event from another.
        let digest = self.store.keys.tag("github event", body);
        let each = triggers.into_iter().map(|trigger| {
            let subject = format!("{repository}#{number}");
            let new = order(&trigger, &subject, event.pull.updated_at, context.clone())
                .map(|new| fit(new, &trigger, &event, &checkout));
            let trust = if event.is_fork { Trust::ReadOnly } else { Trust::Full };
            let (key, pull) = (Some((format!("event {digest}"), digest)), Some(event.pull.clone()));
            (Firing { org, trigger, subject, key, overlap: Overlap::Replace, trust, pull }, new)
        });
        Ok(each.collect())
    }

    /// The pull request's changes, if a trigger has a slot for them.
    async fn diff_for(&self, org: OrgId, event: &PullEvent, triggers: &[TriggerRow]) -> Result<Option<String>> {
        if !triggers.iter().any(|trigger| template::slots(&trigger.config.text).any(|slot| slot == "diff")) {
            return Ok(None);
        }
        let Pull { connection, repository, .. } = &event.pull;
        let read = async { event.diff(&self.github(org, *connection, repository, Access::Read).await?.0).await };
        read.await
            .map(Some)
            .map_err(|failure| Error::unavailable(format!("no task was made, so send this again: {failure}")))
    }
}

fn fit(mut new: NewTask, TriggerRow { config, .. }: &TriggerRow, event: &PullEvent, checkout: &Repository) -> NewTask {
    let mut workspace = config.checkout(checkout);
    // A setup command would run the stranger's code.
    workspace.setup.take_if(|_| event.is_fork);
    new.workspace = Some(workspace);
    let Pull { repository, number, commit, .. } = &event.pull;
    new.metadata.extend([
        ("github_repository".to_owned(), repository.as_str().into()),
        ("github_pull_request".to_owned(), (*number).into()),
        ("github_commit".to_owned(), commit.as_str().into()),
    ]);
    if config.github.as_ref().is_some_and(|github| github.check) {
        new.text = format!("{}\n\n{FINDINGS}", new.text);
    }
    new
}
