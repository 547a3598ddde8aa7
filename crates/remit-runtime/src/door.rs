//! The one function that creates a task, whoever asks. It sets `source` and freezes the spec.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use remit_core::{
    Code, Error, Result,
    agent::{Memory, Revision},
    capability::Attached,
    digest::{Digest, canonical},
    id::{AgentId, MemberId, OrgId, TaskId},
    label::Author,
    policy::Autonomy,
    spec::{PolicySnapshot, RunSpec},
    task::{NewTask, Source, Task, Trust},
    workspace::{WorkspaceKind, WorkspaceSpec},
};
use remit_store::{Outcome, RequestRow, Slot, TaskKey, Tx, WorkspaceRow, mint};

use crate::{
    Duty, Remit,
    bindings::{self, Bound},
    blocking,
    grants::Withheld,
    ops::{self, fork::ForkPoint},
    prompt, search,
    state::{
        birth::{self, Birth},
        files,
    },
    surface::{self, surface},
};

/// How long an `Idempotency-Key` header is honoured.
pub(crate) const HEADER_KEY_LIFE: SignedDuration = SignedDuration::from_hours(24);
/// Tasks that may descend from one outside request by `schedule_task` and `send_task`.
const MAX_DESCENDANTS: u32 = 64;
const SHARED_MEMORY: &str = "shared";

type Alongside = dyn Fn(&mut Tx, TaskId) -> Result<()> + Send + Sync;

/// What the platform knows of a request, which no request body can set.
#[derive(Clone)]
pub(crate) struct Door {
    pub(crate) org: OrgId,
    /// An id or a name.
    pub(crate) agent: String,
    /// The latest, if none is pinned.
    pub(crate) revision: Option<u32>,
    pub(crate) source: Source,
    pub(crate) author: Author,
    /// The member whose personal connections the task may have.
    pub(crate) member: Option<MemberId>,
    pub(crate) trust: Trust,
    /// The memory that the task has if it names no key.
    pub(crate) memory: Option<String>,
    /// The task that asks, if one does.
    pub(crate) sender: Option<TaskId>,
    pub(crate) start_at: Option<Timestamp>,
    /// Makes a repeat of this very request harmless.
    pub(crate) header_key: Option<Digest>,
    /// Where it leaves the task that it continues, if not at the end.
    pub(crate) fork: Option<ForkPoint>,
    /// Runs in the transaction that stores the task, and undoes it by failing.
    pub(crate) alongside: Option<Arc<Alongside>>,
}

impl Door {
    pub(crate) fn new(org: OrgId, agent: &str, source: Source, author: Author) -> Self {
        let agent = agent.to_owned();
        let (revision, memory, sender, start_at, header_key) = Default::default();
        Self {
            org,
            agent,
            source,
            author,
            trust: Trust::Full,
            member: None,
            fork: None,
            revision,
            memory,
            sender,
            start_at,
            header_key,
            alongside: None,
        }
    }

    /// For those who can read all of the agent's tasks anyway.
    pub(crate) fn with_shared_memory(self) -> Self {
        Self { memory: Some(SHARED_MEMORY.to_owned()), ..self }
    }
}

/// What the store says about a request before anything is frozen.
struct Found {
    agent: AgentId,
    revision: Revision,
    policy: PolicySnapshot,
    withheld: Withheld,
    continued: Option<RunSpec>,
    bound: Bound,
    capabilities: Vec<Attached>,
    named: Option<WorkspaceRow>,
    keys: Keys,
}

/// The idempotency keys of a request, each with when it lapses.
#[derive(Clone)]
struct Keys {
    digest: Digest,
    keys: Vec<(Digest, Option<Timestamp>)>,
}

impl Remit {
    pub(crate) async fn create_task(&self, mut door: Door, mut new: NewTask) -> Result<Task> {
        new.check()?;
        let digest = self.store.keys.tag("task request", &canonical(&(&new, door.fork.map(|point| point.turn))));
        let attachments = files::attachments(&std::mem::take(&mut new.files))?;
        let (asked, business_key, continues) = (door.clone(), new.idempotency_key.clone(), new.continues);
        let look = move |tx: &mut Tx| {
            let agent = tx.find_agent(&asked.agent)?.id;
            let keys = Keys::new(tx, agent, digest, business_key, asked.header_key);
            match keys.replay(tx)? {
                Some(task) => Ok(Err(task)),
                None => find(tx, &asked, agent, continues, keys).map(Ok),
            }
        };
        let mut found = match self.store.read(door.org, look).await? {
            Ok(found) => found,
            Err(replayed) => return Ok(replayed),
        };
        // A stranger's files and words come along with a task that is continued.
        door.trust = found.continued.as_ref().map_or(door.trust, |earlier| earlier.trust.max(door.trust));
        self.narrow(&mut found.revision.config, &new, &found.withheld)?;
        files::check_usable(&attachments, found.revision.config.tools.has_sandbox())?;
        let key = TaskKey::generate();
        let mut spec = self.freeze(&door, &new, &found, &key).await?;
        if found.revision.config.tools.connections {
            self.offer_pull_request(&door, &mut spec).await?;
        }
        crate::programs::provide(&mut spec, &new.text)?;
        let (org, id, tree) = (door.org, spec.task_id, self.workspaces.tree(door.org, spec.task_id, &spec.workspace));
        let pinned = tree.clone();
        let guidance = match &found.continued {
            Some(earlier) => self.inherit(org, earlier, &spec, &key).await?,
            None => self.guidance(org, &spec.workspace).await?,
        };
        if spec.workspace.snapshot.is_some() {
            blocking(move || pinned.pin()).await?;
        }
        if spec.workspace.name.is_none() {
            self.share(org, &spec, &key).await?;
        }
        let remembers = found.revision.config.memory == Memory::Shared && door.trust == Trust::Full;
        let memory_scope = new.memory_key.as_deref().map(|key| self.memory_scope(Some(key))).or(door.memory.clone());
        let stores = found.revision.config.tools.storage && door.trust == Trust::Full;
        let storage_scope = memory_scope.clone().filter(|_| stores);
        let birth = Birth {
            spec,
            key,
            text: new.text,
            attachments,
            guidance,
            memory_scope: memory_scope.filter(|_| remembers),
        };
        let owner = (self.duty == Duty::Own).then_some(self.store.process);
        let has_files = found.continued.is_some() || birth.spec.workspace.snapshot.is_some();
        let enter = move |tx: &mut Tx| {
            if let Some(task) = found.keys.replay(tx)? {
                return Ok(task);
            }
            admit(tx, &door, birth, found.continued.as_ref())?;
            tx.task(id)?.storage_scope = storage_scope;
            let lease = &mut tx.task(id)?.lease;
            (lease.owner, lease.pinned) = (owner, owner.is_some());
            door.alongside.iter().try_for_each(|alongside| alongside(tx, id))?;
            found.keys.save(tx, id)?;
            ops::tasks::view(tx, id)
        };
        let created = self.store.write(org, enter).await;
        if has_files && !created.as_ref().is_ok_and(|task| task.id == id) {
            let remit = self.clone();
            let tidy = async move {
                // A commit that failed may have gone through. A write, unlike a read, comes after it.
                let look = || remit.store.write(org, move |tx| tx.task(id).map(drop));
                if crate::driver::persist(&remit, look).await.is_err_and(|error| error.code == Code::NotFound) {
                    blocking(move || tree.erase()).await?;
                    remit.store.blobs.erase(org, id).await?;
                }
                Ok::<_, Error>(())
            };
            match &created {
                Err(error) if error.code == Code::Unavailable => drop(tokio::spawn(tidy)),
                _ => tidy.await?,
            }
        }
        created
    }

    /// The name under which tasks with this key, or with none, are remembered. A key may name a person, so it is hashed.
    pub(crate) fn memory_scope(&self, key: Option<&str>) -> String {
        key.map_or_else(
            || SHARED_MEMORY.to_owned(),
            |key| self.store.keys.tag("memory key", key.as_bytes()).to_string(),
        )
    }

    async fn freeze(&self, door: &Door, new: &NewTask, found: &Found, key: &TaskKey) -> Result<RunSpec> {
        let (agent, now) = (&found.revision.config, remit_store::now());
        let policy = self.compiled(&found.policy.yaml)?;
        if new.autonomous && policy.autonomous == Autonomy::Refuse {
            let reason = format!("the policy {:?} refuses autonomous tasks", found.policy.name);
            return Err(Error::new(Code::Forbidden, &reason).with("reason", reason).with("field", "autonomous"));
        }
        let window = new.window.unwrap_or(agent.completion_window);
        let mut brokered = found.bound.tools.clone();
        brokered.extend(agent.tools.web_search.then(search::tool));
        let personal = found.bound.bindings.iter().find_map(|binding| binding.member_id);
        let tools = surface(agent, brokered, new.mode, door.trust, self.duty != Duty::Own);
        let delegates = tools.iter().any(|tool| tool.name == surface::DELEGATE);
        let mut models = Vec::new();
        for slug in [&agent.model].into_iter().chain(agent.delegate_models.iter().filter(|_| delegates)) {
            let mut model = self.models.resolve(slug, window, now)?;
            self.models.prepare(&mut model).await?;
            models.push(model);
        }
        let sandboxed = agent.tools.has_sandbox();
        let strategy = agent.completion_window.strategy();
        let personal = match &new.workspace.as_ref().unwrap_or(&agent.workspace).connection {
            Some(name) if found.continued.is_none() => personal.or(self.owner_of(door, name.clone()).await?),
            _ => personal,
        };
        Ok(RunSpec {
            task_id: mint(),
            agent_id: found.agent,
            revision: found.revision.revision,
            parent_id: None,
            depth: 0,
            continues: new.continues,
            forked_at: door.fork.map(|point| point.turn),
            source: door.source,
            invoked_by: door.author.clone(),
            created_at: now,
            text_digest: key.digest(&new.text),
            harness: agent.harness.clone(),
            model: models.remove(0),
            delegate_models: models,
            window,
            strategy,
            instructions: agent.instructions.clone(),
            system: prompt::system(&agent.instructions, sandboxed, new.mode, strategy),
            policy: found.policy.clone(),
            mode: new.mode,
            trust: door.trust,
            autonomous: new.autonomous,
            budget: policy.budget.tightened_by(agent.budget.ceilings()).tightened_by(new.budget),
            rates: self.config.rates()?,
            limits: agent.limits,
            isolation: if sandboxed { Some(self.sandboxes.probe().await?) } else { None },
            workspace: self.freeze_workspace(door, new, found).await?,
            tools,
            capabilities: found.capabilities.clone(),
            connections: found.bound.bindings.clone(),
            personal_to: personal.or(found.continued.as_ref().and_then(|earlier| earlier.personal_to)),
            send_to: agent.send_to.clone(),
            metadata: new.metadata.clone(),
            output_schema: new.output_schema.clone(),
        })
    }

    async fn freeze_workspace(&self, door: &Door, new: &NewTask, found: &Found) -> Result<WorkspaceSpec> {
        let agent = &found.revision.config;
        match (&found.continued, &new.workspace) {
            (Some(_), Some(_)) => {
                Err(Error::invalid("workspace", "cannot be given with `continues`, which brings its files"))
            }
            // A fork of a task in a named workspace is a copy, and leaves the workspace alone.
            (Some(earlier), None) => {
                let name = earlier.workspace.name.clone().filter(|_| door.fork.is_none());
                if name.is_some() && name != found.named.as_ref().map(|named| named.id.to_string()) {
                    return Err(Error::invalid(
                        "continues",
                        "worked in a named workspace that the agent no longer has",
                    ));
                }
                Ok(WorkspaceSpec { name, ..earlier.workspace.clone() })
            }
            (None, asked) => {
                let workspace = asked.as_ref().unwrap_or(&agent.workspace).clone();
                ops::agents::check_workspace(&workspace, agent)?;
                match &found.named {
                    Some(named) => {
                        let spec = self.workspaces.named(named.id.to_string(), named.source.clone());
                        // It may have a later version by now, which does as well.
                        let _ = self.have_named(door.org, &spec, named.version).await;
                        Ok(spec)
                    }
                    None => self.take(door.org, door.member, door.trust, workspace).await,
                }
            }
        }
    }

    async fn guidance(&self, org: OrgId, workspace: &WorkspaceSpec) -> Result<Option<String>> {
        if workspace.source.kind == WorkspaceKind::Scratch && workspace.name.is_none() {
            return Ok(None);
        }
        let (remit, workspace) = (self.clone(), workspace.clone());
        let found = blocking(move || remit.workspaces.guidance(org, &workspace)).await?;
        Ok(found.map(|(file, text)| prompt::guidance(&file, &text)))
    }
}

fn find(tx: &mut Tx, door: &Door, agent: AgentId, continues: Option<TaskId>, keys: Keys) -> Result<Found> {
    let latest = ops::agents::living(tx, agent)?.revision;
    let revision = tx.revision(agent, door.revision.unwrap_or(latest))?;
    let policy = ops::policies::version(tx, &revision.config.policy, None)?;
    let policy = PolicySnapshot { name: policy.name, version: policy.version, yaml: policy.yaml };
    let mut continued = None;
    if let Some(earlier) = continues {
        let row = tx.task(earlier)?;
        if row.agent_id != agent || row.parent.is_some() {
            return Err(Error::invalid("continues", "must be a root task of the same agent"));
        }
        bindings::check_owner(row.personal_to, door.member)?;
        if !row.status.has_ended() && door.fork.is_none() {
            return Err(Error::conflict(format!("{earlier} is still {}; steer it, or wait for it to end", row.status)));
        }
        tx.key(earlier)?;
        continued = Some(tx.spec(earlier)?);
    }
    let named = ops::workspaces::of_agent(tx, revision.config.tools.named_workspace())?;
    let mut bound = bindings::bind(tx, &revision.config, door.member)?;
    let capabilities = ops::capabilities::attach(tx, &revision.config, &mut bound.tools)?;
    Ok(Found {
        named,
        agent,
        revision,
        policy,
        bound,
        capabilities,
        withheld: tx.org()?.withheld.clone(),
        continued,
        keys,
    })
}

fn admit(tx: &mut Tx, door: &Door, birth: Birth, continued: Option<&RunSpec>) -> Result<()> {
    let id = birth.spec.task_id;
    ops::agents::living(tx, birth.spec.agent_id)?;
    tx.use_quota(remit_store::Quota::OpenTasks)?;
    birth::create(tx, birth, continued.map(|earlier| (earlier, door.fork.map_or(Slot::MAX, |point| point.slot))))?;
    tx.task(id)?.times.resume_at = door.start_at;
    let Some(sender) = door.sender else { return Ok(()) };
    let origin = tx.task(sender)?.origin_id;
    tx.task(id)?.origin_id = origin;
    let descendants = &mut tx.task(origin)?.used.descendants;
    *descendants += 1;
    if *descendants > MAX_DESCENDANTS {
        return Err(Error::new(
            Code::RateLimited,
            format!("{MAX_DESCENDANTS} tasks already descend from {origin}, which is the limit"),
        ));
    }
    tx.add_lineage(sender, id)
}

impl Keys {
    fn new(tx: &Tx, agent: AgentId, digest: Digest, business: Option<String>, header: Option<Digest>) -> Self {
        let business = business.map(|key| (tx.keys.tag("business key", format!("{agent} {key}").as_bytes()), None));
        let header = header.map(|key| (key, Some(tx.now + HEADER_KEY_LIFE)));
        let digest = tx.keys.tag("task request", format!("{agent} {digest}").as_bytes());
        Self { digest, keys: business.into_iter().chain(header).collect() }
    }

    fn replay(&self, tx: &mut Tx) -> Result<Option<Task>> {
        for (key, _) in &self.keys {
            match tx.request(*key)? {
                Some(RequestRow { digest, outcome: Outcome::Created(task) }) if digest == self.digest => {
                    return ops::tasks::view(tx, task).map(Some);
                }
                Some(RequestRow { outcome: Outcome::Created(task), .. }) => {
                    return Err(ops::requests::reused().with("task_id", task.to_string()));
                }
                Some(_) => return Err(ops::requests::reused()),
                None => {}
            }
        }
        Ok(None)
    }

    fn save(&self, tx: &mut Tx, task: TaskId) -> Result<()> {
        let request = RequestRow { digest: self.digest, outcome: Outcome::Created(task) };
        self.keys.iter().try_for_each(|(key, lapses)| tx.save_request(*key, &request, *lapses))
    }
}
