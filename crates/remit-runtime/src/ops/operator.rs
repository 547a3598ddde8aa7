//! The admin plane's levers: limits, the switch that stops everything, lost tokens and the sealing key.

use jiff::Timestamp;
use remit_core::{
    Result,
    error::Doing,
    identity::{Org, Token},
    input,
    operation::{NewStop, OrgLimitsChange, Rescue, Rotated, Stop, Switch},
    task::Status,
};
use remit_store::{Holder, Signal, Tx};
use serde_json::json;

use super::{admin, members, tokens};
use crate::{Operator, Remit, caller::new_secret, state::status};

impl Remit {
    pub async fn set_limits(&self, operator: &Operator, org: String, change: OrgLimitsChange) -> Result<Org> {
        let (org, author) = (self.org(operator, org).await?.id, operator.author.clone());
        let set = move |tx: &mut Tx| {
            let row = tx.org()?;
            (row.limits, row.room) = (row.limits.changed(change)?, Default::default());
            let shown = admin::view(row);
            tx.audit_with(&author, "limits.changed", org, json!(shown.limits)).map(|()| shown)
        };
        self.store.write(org, set).await
    }

    /// For a member who has lost every way in. The organisation's audit trail shows it.
    pub async fn rescue(&self, operator: &Operator, org: String, rescue: Rescue) -> Result<Token> {
        let author = operator.author.clone();
        let make = move |tx: &mut Tx| {
            // A 404 would say that the organisation is unknown.
            let member = members::find(tx, &rescue.member).map_err(|error| match error.code {
                remit_core::Code::NotFound => remit_core::Error::invalid("member", error.message),
                _ => error,
            })?;
            let secret = new_secret();
            let token = tokens::draft(tx, &author, "from the operator", Holder::Member(member.id), member.role, None);
            tokens::add(tx, &token, &secret)?;
            Ok(Token { token: Some(secret), ..tokens::view(token) })
        };
        self.store.write(self.org(operator, org).await?.id, make).await
    }

    pub async fn switch(&self, _: &Operator) -> Result<Switch> {
        self.stop().await.map(Switch::from)
    }

    pub async fn stop(&self) -> Result<Option<Stop>> {
        self.store.survey(|survey| survey.stop()).await
    }

    /// Takes every running task from its driver and lets none be claimed. From its answer on, no call is committed to.
    pub async fn stop_everything(&self, operator: &Operator, NewStop { reason }: NewStop) -> Result<Switch> {
        reason.iter().try_for_each(|reason| input::line("reason", reason, 500))?;
        let (stop, details) = (Stop { reason: reason.clone(), since: Timestamp::now() }, json!({"reason": reason}));
        let (remit, author) = (self.clone(), operator.author.clone());
        let halt = move |tx: &mut Tx| {
            for task in tx.task_ids(None, Status::Running)? {
                status::release_for(tx, task, "stopped_by_operator")?;
                tx.signal(Signal::Nudge(task));
            }
            tx.audit_with(&author, "installation.stopped", "everything", details.clone())
        };
        // It runs to its end even if the operator hangs up.
        let throw = async move {
            remit.store.set_stop(Some(stop.clone())).await?;
            remit.in_every_org(halt).await.map(|()| Some(stop).into())
        };
        tokio::spawn(throw).await.doing("stopping everything")?
    }

    pub async fn resume_everything(&self, operator: &Operator) -> Result<Switch> {
        if self.stop().await?.is_some() {
            self.store.set_stop(None).await?;
            let author = operator.author.clone();
            self.in_every_org(move |tx| tx.audit(&author, "installation.resumed", "everything")).await?;
        }
        Ok(None.into())
    }

    pub async fn rotate_sealing_key(&self, _: &Operator) -> Result<Rotated> {
        let key_sha256 = self.store.rotate_sealing_key().await?;
        tracing::info!(key_sha256, "the sealing key was rotated");
        Ok(Rotated { key_sha256 })
    }

    async fn in_every_org(&self, work: impl FnOnce(&mut Tx) -> Result<()> + Clone + Send + 'static) -> Result<()> {
        let orgs = self.store.survey(|survey| survey.org_ids()).await?;
        let writes: Vec<_> = orgs.into_iter().map(|org| self.store.write(org, work.clone())).collect();
        futures_util::future::join_all(writes).await.into_iter().collect()
    }
}
