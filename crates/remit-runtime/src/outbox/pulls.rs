//! Deliveries to a pull request: its one comment, and each commit's check. Both are written from the task as it
//! stands when they are sent, so their order does not matter.

use remit_connect::{
    github::{Access, Report},
    webhook::Undelivered,
};
use remit_core::{
    Error, Result,
    connection::Auth,
    delivery::{Channel, Delivery},
    id::OrgId,
};
use remit_store::{DeliveryRow, Fired, Tx};

use super::send::Sent;
use crate::{Remit, state::view};

impl Remit {
    pub(super) async fn post_to_pull(&self, org: OrgId, row: DeliveryRow) -> Result<Sent, Undelivered> {
        let Delivery { task_id: task, channel, .. } = row.delivery;
        let link = self.config.public_url.as_ref().and(self.config.console_link(task));
        let gather = move |tx: &mut Tx| {
            let Some(Fired { trigger, subject, pull: Some(pull), .. }) = tx.task(task)?.fired.as_deref().cloned()
            else {
                return Err(Error::internal("the task is for no pull request"));
            };
            let latest =
                tx.latest_run(trigger, &subject)?.and_then(|fire| fire.task_id).filter(|latest| *latest != task);
            let later = latest.map(|later| tx.task(later).map(|row| row.fired.clone())).transpose()?.flatten();
            let later_commit = later.and_then(|later| later.pull).map(|pull| pull.commit);
            let (name, ended) = (tx.trigger(trigger)?.config.name, view::task(tx, task)?);
            let superseded = later_commit.as_ref() == Some(&pull.commit);
            Ok((
                Report { name, pull, task, status: ended.status, result: ended.result, link, superseded },
                latest.is_some(),
            ))
        };
        let (report, has_later) = self.store.read(org, gather).await?;
        let (pull, comments) = (&report.pull, channel == Channel::GithubComment);
        if comments && has_later {
            return Ok(Sent::Cancelled("a later task reports in its place"));
        }
        let access = if comments { Access::Comment } else { Access::Check };
        match self.github(org, pull.connection, &pull.repository, access).await? {
            (github, _) if comments => github.comment(&row.address, &report).await,
            (github, Auth::App) => github.check(&report).await,
            (github, _) => github.status(&report).await,
        }
        .map(|()| Sent::Delivered(None))
    }
}
