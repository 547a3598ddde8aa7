//! The admin plane: organisations and their credit.

use remit_core::{
    Error, Micros, Result,
    digest::Digest,
    grant::{Grantable, GrantedTools},
    identity::{Grant, NewOrg, Org},
    input,
    page::{Page, Paging},
    reserve::Cap,
    task::Status,
};
use remit_store::{OrgRow, Outcome, RequestRow, Tx, mint};

use crate::{
    Operator, Remit, caller,
    state::{
        money,
        requests::{HEADER_KEY_LIFE, reused},
    },
};

/// The organisation that a new installation has.
pub(crate) const DEFAULT_ORG: &str = "default";

pub(super) fn view(row: &OrgRow) -> Org {
    let credit_micro_usd = row.credit.map(|credit| credit.granted - credit.spent);
    let tools = Grantable::ALL.iter().map(|tool| (*tool, !row.withheld.contains(tool))).collect();
    Org {
        id: row.id,
        name: row.name.clone(),
        credit_micro_usd,
        tools,
        limits: row.limits,
        token: None,
        created_at: row.created_at,
    }
}

impl Remit {
    pub async fn create_org(&self, operator: &Operator, NewOrg { name }: NewOrg) -> Result<Org> {
        input::name("name", &name)?;
        let author = operator.author.clone();
        let create = move |tx: &mut Tx| {
            if !tx.create_org(&name)? {
                return Err(Error::conflict(format!("there is already an organisation {name:?}")).with("field", "name"));
            }
            let token = caller::new_secret();
            super::members::admit_owner(tx, &author, &token)?;
            Ok(Org { token: Some(token), ..view(tx.org()?) })
        };
        self.store.write(mint(), create).await
    }

    pub async fn orgs(&self, _: &Operator, paging: Paging) -> Result<Page<Org>> {
        self.store.survey(move |survey| survey.orgs(&paging)).await?.try_map(|row| Ok(view(&row)))
    }

    pub async fn org(&self, _: &Operator, id_or_name: String) -> Result<Org> {
        let found = self
            .store
            .survey(move |survey| survey.org(&id_or_name)?.ok_or_else(|| Error::not_found("organisation", id_or_name)));
        Ok(view(&found.await?))
    }

    /// Grants or withholds the tools that `change` names. Tasks under way lose a withheld tool at its next call.
    pub async fn grant_tools(&self, operator: &Operator, org: String, change: GrantedTools) -> Result<Org> {
        let author = operator.author.clone();
        let grant = move |tx: &mut Tx| {
            tx.audit_with(&author, "tools.granted", tx.org_id, serde_json::json!(change))?;
            let withheld = &mut tx.org()?.withheld;
            withheld.extend(change.keys());
            withheld.retain(|tool| change.get(tool) != Some(&true));
            Ok(view(tx.org()?))
        };
        self.store.write(self.org(operator, org).await?.id, grant).await
    }

    /// A repeat with the same `header_key` grants nothing more.
    pub async fn grant_credit(
        &self,
        operator: &Operator,
        org: String,
        grant: Grant,
        header_key: Option<&str>,
    ) -> Result<Org> {
        header_key.iter().try_for_each(|key| input::line("Idempotency-Key", key, 255))?;
        let key = header_key.map(|key| self.store.keys.tag("credit key", key.trim_matches('"').as_bytes()));
        input::in_range("amount_micro_usd", grant.amount_micro_usd.0, 0..=Micros::MAX.0)?;
        let (org, author) = (self.org(operator, org).await?.id, operator.author.clone());
        let add = move |tx: &mut Tx| {
            if let Some(key) = key {
                let request = RequestRow { digest: Digest::of_json(&grant), outcome: Outcome::Granted };
                match tx.request(key)? {
                    Some(earlier) if earlier.digest == request.digest => return Ok(view(tx.org()?)),
                    Some(_) => return Err(reused()),
                    None => tx.save_request(key, &request, Some(tx.now + HEADER_KEY_LIFE))?,
                }
            }
            let credit = tx.org()?.credit.get_or_insert_default();
            credit.granted += grant.amount_micro_usd;
            let (granted, mut braked) = (credit.granted, Vec::new());
            for task in tx.task_ids(None, Status::Braked)? {
                let row = tx.task(task)?;
                let at_period_cap = row.times.resume_at.is_some() || row.progress.budget_approval.is_some();
                braked.extend((!at_period_cap).then_some(task));
            }
            tx.audit_with(&author, "credit.granted", org, serde_json::json!(grant))?;
            money::lift(tx, braked, Cap::Credit, granted, &author)?;
            Ok(view(tx.org()?))
        };
        self.store.write(org, add).await
    }
}
