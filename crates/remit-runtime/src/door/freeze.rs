//! From a request and its agent's revision to the spec, which never changes again.

use remit_core::{
    Code, Error, Result,
    connection::{Binding, Connection, ConnectionKind},
    id::MemberId,
    policy::Autonomy,
    spec::RunSpec,
    task::{Mode, NewTask, Trust},
    workspace::WorkspaceSpec,
};
use remit_store::{TaskKey, Tx, mint};

use super::{Door, Found};
use crate::{Duty, Remit, bindings, prompt, search, state::agents, surface};

impl Remit {
    pub(super) async fn freeze(&self, door: &Door, new: &NewTask, found: &Found, key: &TaskKey) -> Result<RunSpec> {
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
        let tools = surface::surface(agent, brokered, new.mode, door.trust, self.duty != Duty::Own);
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
        // A task that a personal task leaves for itself may repeat what that one was shown.
        let inherited =
            door.sender.and(door.member).or(found.continued.as_ref().and_then(|earlier| earlier.personal_to));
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
            personal_to: personal.or(inherited),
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
                agents::check_workspace(&workspace, agent)?;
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

    /// The member whose own connection a workspace names, if the organisation has none of that name.
    async fn owner_of(&self, door: &Door, connection: String) -> Result<Option<MemberId>> {
        let shared = self.store.read(door.org, move |tx| tx.connection_named(None, &connection)).await?;
        Ok(door.member.filter(|_| shared.is_none()))
    }

    /// Gives the tool to a task that may write and whose files came through a `github` connection.
    pub(super) async fn offer_pull_request(&self, door: &Door, spec: &mut RunSpec) -> Result<()> {
        let writes = spec.mode == Mode::Act && spec.trust == Trust::Full && spec.workspace.name.is_none();
        let Some(name) = spec.workspace.source.connection.clone().filter(|_| writes) else { return Ok(()) };
        let member = door.member;
        let find = move |tx: &mut Tx| bindings::of_workspace(tx, member, &name);
        let found = self.store.read(door.org, find).await?;
        if let Some(Connection { id, name, kind: kind @ ConnectionKind::Github, url, member_id, .. }) = found {
            spec.connections.push(Binding { name, connection_id: id, kind, url, format: None, member_id });
            spec.tools.push(surface::pull_request());
        }
        Ok(())
    }
}
