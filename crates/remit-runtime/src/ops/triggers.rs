//! Making, reading, changing and ending triggers.

use jiff::Timestamp;
use remit_connect::webhook;
use remit_core::{
    Code, Error, Result,
    connection::ConnectionKind,
    github::PullRequests,
    id::AgentId,
    identity::{Right, Role},
    input,
    label::Author,
    page::{Page, Paging},
    policy::Autonomy,
    schedule::{FireTimes, Preview},
    trigger::{Credential, Fire, Repository, Rotate, Shown, Trigger, TriggerConfig},
};
use remit_store::{Holder, TriggerRow, Tx, random};
use serde_json::{Map, Value};

use super::{deliveries, tokens};
use crate::{
    Caller, Remit,
    caller::new_secret,
    credentials::Secrets,
    state::{
        agents, policies,
        triggers::{new_row, retire, revoke_token, save},
    },
};

const MAX_PER_AGENT: usize = 1000;

impl Remit {
    pub async fn create_trigger(&self, caller: &Caller, config: TriggerConfig) -> Result<Trigger> {
        let (remit, author) = (self.clone(), caller.author.clone());
        let create = move |tx: &mut Tx| {
            let agent = agent_of(tx, &config.agent)?;
            let mut trigger = new_row(tx, agent, config, false);
            remit.check_trigger(tx, &trigger)?;
            input::at_most("agent", tx.triggers_of(agent)?.len() + 1, MAX_PER_AGENT, "triggers with this one")?;
            let mut shown = Shown::default();
            for &credential in Credential::ALL {
                issue(tx, &mut trigger, Rotate { credential, value: None }, &author, &mut shown)?;
            }
            save(tx, &trigger, None)?;
            tx.audit(&author, "trigger.created", &trigger.config.name)?;
            Ok(Trigger { secrets: shown, ..view(tx, trigger)? })
        };
        self.write(caller, Right::Manage, create).await
    }

    pub async fn update_trigger(&self, caller: &Caller, trigger: String, patch: Map<String, Value>) -> Result<Trigger> {
        let (remit, author) = (self.clone(), caller.author.clone());
        let update = move |tx: &mut Tx| {
            let mut trigger = changeable(tx, &trigger)?;
            let config = trigger.config.patched(patch)?;
            let old = std::mem::replace(&mut trigger.config, config);
            if trigger.config.agent != old.agent {
                trigger.agent_id = agent_of(tx, &trigger.config.agent)?;
            }
            if trigger.config != old {
                // Switching it off must work even when the rest of it no longer would.
                if trigger.config != (TriggerConfig { enabled: false, ..old.clone() }) {
                    remit.check_trigger(tx, &trigger)?;
                }
                save(tx, &trigger, old.schedule.as_ref())?;
                tx.audit(&author, "trigger.updated", &trigger.config.name)?;
            }
            view(tx, trigger)
        };
        self.write(caller, Right::Manage, update).await
    }

    /// Its unfinished tasks go on and report as before. Its fires stay on record under its id.
    pub async fn delete_trigger(&self, caller: &Caller, trigger: String) -> Result<Trigger> {
        let author = caller.author.clone();
        let delete = move |tx: &mut Tx| {
            let mut trigger = changeable(tx, &trigger)?;
            retire(tx, &mut trigger)?;
            tx.audit(&author, "trigger.deleted", &trigger.config.name)?;
            view(tx, trigger)
        };
        self.write(caller, Right::Manage, delete).await
    }

    /// The old token or ingress secret stops working at once. The old signing secret signs too for a day.
    pub async fn rotate_trigger(&self, caller: &Caller, trigger: String, rotate: Rotate) -> Result<Shown> {
        let author = caller.author.clone();
        let rotate = move |tx: &mut Tx| {
            let (mut trigger, mut shown) = (changeable(tx, &trigger)?, Shown::default());
            if rotate.credential == Credential::IngressSecret && trigger.config.github.is_some() {
                let problem = "GitHub's events are verified by the connection's webhook_secret, and no others come in";
                return Err(Error::invalid("credential", problem));
            }
            issue(tx, &mut trigger, rotate, &author, &mut shown)?;
            tx.save_trigger(&trigger)?;
            tx.audit(&author, "trigger.rotated", &trigger.config.name).map(|()| shown)
        };
        self.write(caller, Right::Manage, rotate).await
    }

    pub async fn trigger(&self, caller: &Caller, trigger: String) -> Result<Trigger> {
        let mut found = self.read(caller, move |tx| tx.find_trigger(&trigger).and_then(|row| view(tx, row))).await?;
        deliveries::conceal(caller, &mut found.config.deliver_to).map(|()| found)
    }

    pub async fn triggers(&self, caller: &Caller, agent: Option<String>, paging: Paging) -> Result<Page<Trigger>> {
        let list = move |tx: &mut Tx| {
            let agent = agent.map(|agent| tx.find_agent(&agent).map(|row| row.id)).transpose()?;
            tx.triggers(agent, &paging)?.try_map(|row| view(tx, row))
        };
        let mut page = self.read(caller, list).await?;
        page.items.iter_mut().try_for_each(|trigger| deliveries::conceal(caller, &mut trigger.config.deliver_to))?;
        Ok(page)
    }

    /// The newest first.
    pub async fn fires(&self, caller: &Caller, trigger: String, paging: Paging) -> Result<Page<Fire>> {
        self.read(caller, move |tx| tx.find_trigger(&trigger).and_then(|row| tx.fires(row.id, &paging))).await
    }

    pub fn preview(&self, caller: &Caller, preview: Preview) -> Result<FireTimes> {
        caller.may(Right::Read).and_then(|_| preview.times(Timestamp::now()))
    }

    /// Refuses now what every fire would be refused for.
    fn check_trigger(&self, tx: &mut Tx, TriggerRow { id, agent_id, config, .. }: &TriggerRow) -> Result<()> {
        config.check()?;
        self.check_receivers(&config.deliver_to)?;
        config.github.iter().try_for_each(|wanted| check_connection(tx, wanted))?;
        if tx.trigger_named(&config.name)?.is_some_and(|named| named != *id) {
            return Err(Error::conflict(format!("there is already a trigger {:?}", config.name)).with("field", "name"));
        }
        let latest = agents::living(tx, *agent_id)?.revision;
        input::in_range("revision", config.revision.unwrap_or(latest), 1..=latest)?;
        let agent = tx.revision(*agent_id, config.revision.unwrap_or(latest))?.config;
        if config.github.as_ref().is_some_and(|github| github.forks) && agent.harness.is_outside() {
            return Err(Error::invalid(
                "github.forks",
                "must be false: only the builtin harness can be held to reading",
            ));
        }
        if config.github.is_some() {
            let any = Repository { url: "https://github.com/owner/name".to_owned(), reference: None, connection: None };
            agents::check_workspace(&config.checkout(&any), &agent)?;
        }
        for subject in config.subjects() {
            let workspace = config.task(&subject, String::new(), None).workspace;
            workspace.iter().try_for_each(|workspace| agents::check_workspace(workspace, &agent))?;
        }
        let policy = self.compiled(&policies::version(tx, &agent.policy, None)?.yaml)?;
        if config.autonomous && policy.autonomous == Autonomy::Refuse {
            return Err(Error::invalid(
                "autonomous",
                format!("the policy {:?} refuses autonomous tasks", agent.policy),
            ));
        }
        let window = config.window.unwrap_or(agent.completion_window);
        self.models.resolve(&agent.model, window, tx.now).map(drop).map_err(|error| error.with("field", "window"))
    }
}

fn agent_of(tx: &mut Tx, id_or_name: &str) -> Result<AgentId> {
    let unknown = |error: Error| if error.code == Code::NotFound { Error::invalid("agent", error) } else { error };
    tx.find_agent(id_or_name).map(|agent| agent.id).map_err(unknown)
}

fn changeable(tx: &mut Tx, id_or_name: &str) -> Result<TriggerRow> {
    match tx.find_trigger(id_or_name)? {
        TriggerRow { deleted_at: Some(_), .. } => Err(Error::conflict("the trigger has been deleted")),
        TriggerRow { from_agent: true, .. } => {
            Err(Error::conflict("this is an entry of its agent's `schedule`; change that"))
        }
        trigger => Ok(trigger),
    }
}

fn issue(
    tx: &mut Tx,
    trigger: &mut TriggerRow,
    Rotate { credential, value }: Rotate,
    author: &Author,
    shown: &mut Shown,
) -> Result<()> {
    match (credential, value) {
        (Credential::IngressSecret, value) => {
            let secret = value.unwrap_or_else(|| webhook::secret(random()));
            webhook::check_secret("value", &secret)?;
            shown.ingress_secret = Some(secret.expose().to_owned());
            trigger.ingress_secret = Some(secret);
        }
        (_, Some(_)) => return Err(Error::invalid("value", "can be given only for ingress_secret")),
        (Credential::SigningSecret, None) => {
            shown.signing_secret = Some(deliveries::new_signer(tx, &trigger.id.to_string())?)
        }
        (Credential::Token, None) => {
            revoke_token(tx, trigger)?;
            let (holder, secret) = (Holder::Trigger(trigger.id), new_secret());
            let token = tokens::draft(tx, author, &trigger.id.to_string(), holder, Role::Viewer, None);
            tokens::add(tx, &token, &secret)?;
            (trigger.token, shown.token) = (Some(token.id), Some(secret));
        }
    }
    Ok(())
}

fn view(tx: &mut Tx, row: TriggerRow) -> Result<Trigger> {
    let TriggerRow { id, agent_id, config, from_agent, created_at, deleted_at, .. } = row;
    let next_fire_at = tx.clocks(id, None)?.iter().map(|clock| clock.next_at).min();
    Ok(Trigger { id, agent_id, config, from_agent, next_fire_at, created_at, deleted_at, secrets: Shown::default() })
}

fn check_connection(tx: &mut Tx, wanted: &PullRequests) -> Result<()> {
    let unfit = |problem: &str| Error::invalid("github.connection", format!("{:?} {problem}", wanted.connection));
    let found = tx.connection_named(None, &wanted.connection)?.filter(|found| found.kind == ConnectionKind::Github);
    let found = found.ok_or_else(|| unfit("is not one of the organisation's github connections"))?;
    let secret = tx.connection::<Secrets>(found.id)?.1.github.webhook_secret;
    secret.map(drop).ok_or_else(|| unfit("has no webhook_secret, so no event could come in"))
}
