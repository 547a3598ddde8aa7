//! Agents: a stable identity, and revisions that are only ever appended.

use jiff::Timestamp;
use remit_core::{
    Error, Micros, Result,
    agent::{Agent, AgentConfig, AgentStatus, Revision},
    id::AgentId,
    identity::Right,
    label::Author,
    page::{Page, Paging},
    reserve::Cap,
    task::Status,
};
use remit_store::{Account, AgentRow, SpendFilter, Tx, mint};
use serde_json::{Map, Value, json};

use super::{deliveries, fill_page};
use crate::{
    Caller, ModelInfo, Remit,
    state::{
        agents::{check_workspace, living, named_workspace},
        capabilities, money, policies, status, triggers,
    },
    surface,
};

const MAX_REVISIONS: usize = 100_000;

impl Remit {
    pub async fn create_agent(&self, caller: &Caller, config: AgentConfig) -> Result<Agent> {
        caller.may(Right::Manage)?;
        self.check_agent(&config)?;
        let (remit, reader, author) = (self.clone(), caller.clone(), caller.author.clone());
        let create = move |tx: &mut Tx| {
            tx.use_quota(remit_store::Quota::Agents)?;
            let id = mint();
            tx.add_agent(AgentRow::new(id, &config, tx.now));
            revise(tx, id, config, author)?;
            Ok(Agent { signing_secret: deliveries::first_signer(tx, id)?, ..view(&remit, &reader, tx, id)? })
        };
        self.write(caller, Right::Manage, create).await
    }

    /// Appends a revision, unless the patch changes nothing.
    pub async fn update_agent(&self, caller: &Caller, agent: String, patch: Map<String, Value>) -> Result<Agent> {
        let (remit, reader, author) = (self.clone(), caller.clone(), caller.author.clone());
        let update = move |tx: &mut Tx| {
            let id = tx.find_agent(&agent)?.id;
            let latest = living(tx, id)?.revision;
            remit_core::input::at_most("agent", latest as usize + 1, MAX_REVISIONS, "revisions with this one")?;
            let old = tx.revision(id, latest)?.config;
            let config = old.patched(patch)?;
            if config != old {
                remit.check_agent(&config)?;
                revise(tx, id, config, author)?;
            }
            Ok(Agent { signing_secret: deliveries::first_signer(tx, id)?, ..view(&remit, &reader, tx, id)? })
        };
        self.write(caller, Right::Manage, update).await
    }

    /// Stops its work at once, and keeps its record under its id.
    pub async fn delete_agent(&self, caller: &Caller, agent: String) -> Result<Agent> {
        let (remit, reader, author) = (self.clone(), caller.clone(), caller.author.clone());
        let delete = move |tx: &mut Tx| {
            let now = tx.now;
            let row = tx.find_agent(&agent)?;
            row.deleted_at.get_or_insert(now);
            let id = row.id;
            triggers::retire_all(tx, id)?;
            for status in Status::ALL.iter().filter(|status| !status.has_ended()) {
                tx.task_ids(Some(id), *status)?
                    .into_iter()
                    .try_for_each(|task| status::cancel(tx, task, true, &author))?;
            }
            view(&remit, &reader, tx, id)
        };
        self.write(caller, Right::Manage, delete).await
    }

    pub async fn agent(&self, caller: &Caller, agent: String) -> Result<Agent> {
        let (remit, reader) = (self.clone(), caller.clone());
        let read = move |tx: &mut Tx| {
            let id = tx.find_agent(&agent)?.id;
            view(&remit, &reader, tx, id)
        };
        self.read(caller, read).await
    }

    pub async fn agent_id(&self, caller: &Caller, agent: String) -> Result<AgentId> {
        self.read(caller, move |tx| tx.find_agent(&agent).map(|row| row.id)).await
    }

    pub async fn agents(&self, caller: &Caller, status: Option<AgentStatus>, paging: Paging) -> Result<Page<Agent>> {
        let (remit, reader) = (self.clone(), caller.clone());
        let list = move |tx: &mut Tx| {
            let page = tx.agents(status, &paging)?;
            fill_page(
                page,
                |agent: &Agent| agent.id.to_string(),
                |row| {
                    let agent = view_row(&remit, &reader, tx, row)?;
                    let size = agent.config["instructions"].as_str().map_or(0, str::len);
                    Ok((agent, size))
                },
            )
        };
        self.read(caller, list).await
    }

    pub async fn revisions(&self, caller: &Caller, agent: String, paging: Paging) -> Result<Page<Revision>> {
        let list = move |tx: &mut Tx| tx.find_agent(&agent).map(|row| row.id).and_then(|id| tx.revisions(id, &paging));
        let mut page = self.read(caller, list).await?;
        page.items.iter_mut().try_for_each(|revision| deliveries::conceal(caller, &mut revision.config.deliver_to))?;
        Ok(page)
    }

    pub fn models(&self, caller: &Caller, paging: Paging) -> Result<Page<ModelInfo>> {
        caller.may(Right::Read)?;
        let models = self.models.list(Timestamp::now(), paging.after.as_deref().unwrap_or_default());
        Ok(Page::new(models.take(paging.limit as usize + 1).collect(), paging.limit, |model| model.id.clone()))
    }

    /// The model that `remit run` picks when it is given none.
    pub fn default_model(&self) -> Option<String> {
        self.models.default_model()
    }

    fn check_agent(&self, config: &AgentConfig) -> Result<()> {
        config.check()?;
        check_workspace(&config.workspace, config)?;
        let model = self.models.resolve(&config.model, Default::default(), Timestamp::now());
        model.iter().try_for_each(|model| config.harness.check_dialect(model.dialect))?;
        let delegates = config.delegate_models.iter().map(|slug| ("delegate_models", slug));
        for (field, slug) in [("model", &config.model)].into_iter().chain(delegates) {
            let window = if field == "model" || surface::why_no_delegation(config).is_none() {
                config.completion_window
            } else {
                Default::default()
            };
            self.models.resolve(slug, window, Timestamp::now()).map_err(|error| match error.code {
                remit_core::Code::WindowUnavailable => error.with("field", "completion_window"),
                _ => error.with("field", field),
            })?;
        }
        self.check_schedules(config)
    }

    /// What an agent sets of triggers and deliveries, as far as this server's settings bear on it.
    fn check_schedules(&self, agent: &AgentConfig) -> Result<()> {
        for (at, window) in agent.schedule.iter().enumerate().filter_map(|(at, entry)| Some((at, entry.window?))) {
            let resolved = self.models.resolve(&agent.model, window, Timestamp::now());
            resolved.map_err(|error| error.with("field", format!("schedule[{at}].window")))?;
        }
        self.check_receivers(&agent.deliver_to)
    }
}

fn revise(tx: &mut Tx, id: AgentId, config: AgentConfig, author: Author) -> Result<()> {
    named_workspace(tx, config.tools.named_workspace())?;
    if tx.agent_named(&config.name)?.is_some_and(|named| named != id) {
        return Err(Error::conflict(format!("there is already an agent {:?}", config.name)).with("field", "name"));
    }
    capabilities::attach(tx, &config, &mut Vec::new())?;
    if !policies::exists(tx, &config.policy)? {
        return Err(Error::invalid("policy", format!("there is no policy {:?}; publish it first", config.policy)));
    }
    let now = tx.now;
    let row = tx.agent(id)?;
    let old = std::mem::replace(&mut row.budget, config.budget.clone());
    (row.name, row.concurrency, row.revision) = (config.name.clone(), config.concurrency, row.revision + 1);
    let (revision, new) = (row.revision, &config.budget);
    if (old.cap_micro_usd, old.alert_at) != (new.cap_micro_usd, new.alert_at) {
        // A new cap is the whole cap, and has its own alert.
        row.account.extra = if old.cap_micro_usd == new.cap_micro_usd { row.account.extra } else { Micros::ZERO };
        row.account.alerted &= new.alert_threshold().is_some_and(|threshold| row.account.spent >= threshold);
    }
    if old.period != new.period {
        // What was spent earlier in the new period counts against it.
        let period_start = Some(new.period.start(now));
        let spent = tx.spent(SpendFilter { agent: Some(id), from: period_start, to: None })?;
        let account = &mut tx.agent(id)?.account;
        *account = Account { period_start, spent, reserved: account.reserved, ..Account::default() };
    }
    if (old.cap_micro_usd, old.period, old.hard) != (new.cap_micro_usd, new.period, new.hard) {
        let braked = tx.task_ids(Some(id), Status::Braked)?;
        money::lift(tx, braked, Cap::Period, new.cap_micro_usd, &author)?;
    }
    tx.agent(id)?.delivers = !config.deliver_to.0.is_empty();
    triggers::sync_schedules(tx, id, &config)?;
    tx.add_revision(id, &Revision { revision, author, created_at: now, config })
}

fn view(remit: &Remit, reader: &Caller, tx: &mut Tx, id: AgentId) -> Result<Agent> {
    let row = tx.settled_agent(id)?;
    view_row(remit, reader, tx, row)
}

fn view_row(remit: &Remit, reader: &Caller, tx: &mut Tx, mut row: AgentRow) -> Result<Agent> {
    let mut config = tx.revision(row.id, row.revision)?.config;
    deliveries::conceal(reader, &mut config.deliver_to)?;
    let Value::Object(mut fields) = json!(config) else { unreachable!("a struct is an object") };
    fields["tools"] = json!(remit.flags(&config, &tx.org()?.withheld));
    row.turn_period(tx.now);
    let board = &row.board;
    Ok(Agent {
        id: row.id,
        revision: row.revision,
        config: fields,
        status: row.status(),
        blocked_reason: board.blocked_reason(),
        attention: board.needs_input + board.approval + board.braked > 0,
        next_wake_at: tx.next_wake(row.id)?.into_iter().chain(tx.next_fire(row.id)?).min(),
        wakes: row.wakes,
        harness_sha256: row.harness_sha256,
        period_spent_micro_usd: row.account.spent,
        period_cap_micro_usd: row.cap(),
        signing_secret: None,
        created_at: row.created_at,
    })
}
