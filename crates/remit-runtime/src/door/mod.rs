//! The one function that creates a root task, whoever asks. It sets `source` and freezes the spec.

mod freeze;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    agent::{Memory, Revision},
    capability::Attached,
    digest::{Digest, canonical},
    id::{AgentId, MemberId, OrgId, TaskId},
    label::Author,
    spec::{PolicySnapshot, RunSpec},
    task::{NewTask, Source, Task, Trust},
    workspace::{WorkspaceKind, WorkspaceSpec},
};
use remit_store::{Slot, TaskKey, Tx, WorkspaceRow};

use crate::{
    Duty, Remit,
    bindings::{self, Bound},
    blocking,
    grants::Withheld,
    programs, prompt,
    retry::persist,
    state::{
        agents,
        birth::{self, Birth},
        capabilities, files, policies,
        requests::Keys,
        view,
    },
};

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

/// Where a fork leaves its origin.
#[derive(Clone, Copy)]
pub(crate) struct ForkPoint {
    /// The turn as the request had it, which a repeat has too.
    pub(crate) asked: Option<u64>,
    pub(crate) turn: u64,
    /// The last slot of that turn.
    pub(crate) slot: Slot,
}

/// What the store says about a request before anything is frozen.
struct Found {
    agent: AgentId,
    revision: Revision,
    policy: PolicySnapshot,
    withheld: Withheld,
    continued: Option<RunSpec>,
    /// The scope of the continued task's memory key, if it had one.
    keyed_scope: Option<String>,
    bound: Bound,
    capabilities: Vec<Attached>,
    named: Option<WorkspaceRow>,
    keys: Keys,
}

impl Remit {
    /// Boxed, because a bare `async fn` is compiled again in every crate that awaits it.
    pub(crate) fn create_task(&self, door: Door, new: NewTask) -> BoxFuture<'_, Result<Task>> {
        Box::pin(self.create(door, new))
    }

    async fn create(&self, mut door: Door, mut new: NewTask) -> Result<Task> {
        new.check()?;
        let digest = self.store.keys.tag("task request", &canonical(&(&new, door.fork.map(|point| [point.asked]))));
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
        programs::provide(&mut spec, &new.text)?;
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
        let memory_scope = new.memory_key.as_deref().map(|key| self.memory_scope(Some(key)));
        let memory_scope = memory_scope.or(found.keyed_scope.take()).or(door.memory.clone());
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
        let hub = self.hub.clone();
        let enter = move |tx: &mut Tx| {
            if let Some(task) = found.keys.replay(tx)? {
                return Ok(task);
            }
            hub.expect(org, found.agent);
            admit(tx, &door, birth, found.continued.as_ref())?;
            tx.task(id)?.storage_scope = storage_scope;
            let lease = &mut tx.task(id)?.lease;
            (lease.owner, lease.pinned) = (owner, owner.is_some());
            door.alongside.iter().try_for_each(|alongside| alongside(tx, id))?;
            found.keys.save(tx, id)?;
            view::task(tx, id)
        };
        let created = self.store.write(org, enter).await;
        if has_files && !created.as_ref().is_ok_and(|task| task.id == id) {
            let remit = self.clone();
            let tidy = async move {
                // A commit that failed may have gone through. A write, unlike a read, comes after it.
                let look = || remit.store.write(org, move |tx| tx.task(id).map(drop));
                if persist(&remit, look).await.is_err_and(|error| error.code == Code::NotFound) {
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
    let latest = agents::living(tx, agent)?.revision;
    let revision = tx.revision(agent, door.revision.unwrap_or(latest))?;
    let policy = policies::version(tx, &revision.config.policy, None)?;
    let policy = PolicySnapshot { name: policy.name, version: policy.version, yaml: policy.yaml };
    let (mut continued, mut keyed_scope) = (None, None);
    if let Some(earlier) = continues {
        let row = tx.task(earlier)?;
        if row.agent_id != agent || row.parent.is_some() {
            return Err(Error::invalid("continues", "must be a root task of the same agent"));
        }
        bindings::check_owner(row.personal_to, door.member)?;
        if !row.status.has_ended() && door.fork.is_none() {
            return Err(Error::conflict(format!("{earlier} is still {}; steer it, or wait for it to end", row.status)));
        }
        keyed_scope = row.memory_scope.clone().or(row.storage_scope.clone()).filter(|scope| scope != SHARED_MEMORY);
        tx.key(earlier)?;
        continued = Some(tx.spec(earlier)?);
    }
    let named = agents::named_workspace(tx, revision.config.tools.named_workspace())?;
    let mut bound = bindings::bind(tx, &revision.config, door.member)?;
    let capabilities = capabilities::attach(tx, &revision.config, &mut bound.tools)?;
    Ok(Found {
        named,
        agent,
        revision,
        policy,
        bound,
        capabilities,
        withheld: tx.org()?.withheld.clone(),
        continued,
        keyed_scope,
        keys,
    })
}

fn admit(tx: &mut Tx, door: &Door, birth: Birth, continued: Option<&RunSpec>) -> Result<()> {
    let id = birth.spec.task_id;
    agents::living(tx, birth.spec.agent_id)?;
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
