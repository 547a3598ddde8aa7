//! Storing a new task, root or child: its spec, its first event and the start of its transcript.

use remit_core::{Result, digest::Digest, event::Fact, spec::RunSpec, tool::Tool, transcript::Entry};
use remit_store::{Attachment, Content, Slot, TaskKey, TaskRow, Tx};

use super::transcript;
use crate::prompt;

pub(crate) struct Birth {
    pub(crate) spec: RunSpec,
    pub(crate) key: TaskKey,
    pub(crate) text: String,
    pub(crate) attachments: Vec<Attachment>,
    pub(crate) guidance: Option<String>,
    pub(crate) memory_scope: Option<String>,
}

pub(crate) fn create(tx: &mut Tx, birth: Birth, continued: Option<(&RunSpec, Slot)>) -> Result<()> {
    let Birth { spec, key, text, attachments, guidance, memory_scope } = birth;
    let (task, spec_sha256) = (spec.task_id, Digest::of_json(&spec));
    tx.add_task(TaskRow { memory_scope, ..TaskRow::new(&spec, spec_sha256) }, &spec, key)?;
    tx.record(task, manifest(&spec, spec_sha256), None)?;

    match continued {
        Some((earlier, last)) => {
            let same_prefix =
                (&earlier.system, &earlier.tools, &earlier.model.slug) == (&spec.system, &spec.tools, &spec.model.slug);
            transcript::copy(tx, earlier.task_id, task, last, same_prefix)?;
        }
        // Filled when the task first runs, so that it remembers what ended while it was queued.
        None if tx.task(task)?.memory_scope.is_some() => tx.task(task)?.transcript.next = transcript::RECALL + 1,
        None => {}
    }
    if let Some(guidance) = guidance {
        let slot = tx.append(task, &Content::Entry(Entry::user(guidance)))?;
        tx.task(task)?.transcript.guidance.get_or_insert(slot);
    }
    if let Some(schema) = &spec.output_schema {
        tx.append(task, &Content::Entry(Entry::user(prompt::output_schema(schema))))?;
    }
    if !attachments.is_empty() {
        let slot = tx.append(task, &Content::Files(attachments))?;
        tx.task(task)?.transcript.files.push(slot);
    }
    tx.task(task)?.transcript.text = tx.append(task, &Content::Entry(Entry::user(text)))?;
    Ok(())
}

fn manifest(spec: &RunSpec, spec_sha256: Digest) -> Fact {
    Fact::Declared {
        spec_sha256,
        harness: Box::new(spec.harness.clone()),
        harness_build: prompt::BUILD,
        harness_sha256: prompt::harness_sha256(&spec.harness),
        transport: spec.model.dialect,
        model: spec.model.label(),
        strategy: spec.strategy,
        limits: Box::new(spec.limits),
        budget: spec.budget,
        grants: spec.tools.iter().map(Tool::label).collect(),
        tool_schema_sha256: Digest::of_json(&spec.tools),
    }
}
