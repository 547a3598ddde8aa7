//! The `deliver` tool. It stores the artifact, and the next commit makes it a deliverable.

use remit_core::{
    deliverable::{Deliverable, DeliverableKind, MAX_BYTES},
    digest::Digest,
    id::{DeliverableId, Id},
    spend::Component,
    transcript::Output,
};
use remit_store::mint;
use serde::Deserialize;
use serde_json::Value;

use super::{
    storage,
    tools::{Use, ran},
};
use crate::{
    prompt,
    state::{money::Charge, step::CallResult},
};

#[derive(Deserialize)]
struct Input {
    kind: DeliverableKind,
    title: String,
    text: Option<String>,
    path: Option<String>,
    storage_key: Option<String>,
    no_artifact_reason: Option<String>,
    #[serde(default, rename = "final")]
    is_final: bool,
}

pub(super) async fn run(call: &Use<'_>) -> (CallResult, Option<Charge>) {
    with(call, &call.input).await
}

/// Delivers what `input` describes, on behalf of any call.
pub(super) async fn with(call: &Use<'_>, input: &Value) -> (CallResult, Option<Charge>) {
    match deliver(call, input).await {
        Ok(manifest) => {
            let charge = manifest.bytes.map(|bytes| call.run.charge(Component::Storage, bytes));
            let output = Output::ok(format!("Delivered as {}.", manifest.id));
            (CallResult::Delivered(Box::new(manifest), output), charge)
        }
        Err(result) => (result, None),
    }
}

fn refuse(why: impl std::fmt::Display) -> CallResult {
    ran(Output::error(format!("Not delivered: {why}")))
}

async fn deliver(call: &Use<'_>, input: &Value) -> Result<Deliverable, CallResult> {
    let input = Input::deserialize(input).map_err(refuse)?;
    let reason = input.no_artifact_reason.filter(|reason| !reason.trim().is_empty());
    let last_part = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let artifact = match (input.text.filter(|text| !text.trim().is_empty()), input.path, input.storage_key, &reason) {
        (Some(text), None, None, None) => Some((format!("{}.txt", input.kind), text.into_bytes())),
        (None, Some(path), None, None) => {
            Some((last_part(&path), call.read_file(&path, MAX_BYTES).await.map_err(refuse)??))
        }
        (None, None, Some(key), None) => Some((last_part(&key), storage::fetch(call, &key).await.map_err(refuse)?)),
        (None, None, None, Some(_)) => None,
        (None, None, None, None) if !input.is_final => None,
        (None, None, None, None) => {
            return Err(refuse("a final deliverable needs an artifact, or a no_artifact_reason."));
        }
        _ => return Err(refuse("give one source, or a no_artifact_reason, and not several.")),
    };
    let (run, bytes) = (call.run, artifact.as_ref().map(|(_, bytes)| bytes));
    // Named after the call, so that running it again after a crash leaves no second blob.
    let id = call.call.id.map_or_else(mint, |call| DeliverableId::from_bits(call.bits()));
    if let Some(bytes) = bytes {
        if bytes.len() as u64 > MAX_BYTES {
            return Err(refuse(format!("it has {} bytes, and the limit is {MAX_BYTES}.", bytes.len())));
        }
        call.remit.store.blobs.put(run.org, run.task, &run.key, &id.to_string(), bytes).await.map_err(refuse)?;
    }
    Ok(Deliverable {
        id,
        agent_id: run.spec.agent_id,
        task_id: run.task,
        kind: input.kind,
        title: input.title,
        is_final: input.is_final,
        bytes: bytes.map(|bytes| bytes.len() as u64),
        sha256: bytes.map(Digest::sha256),
        file_name: artifact.map(|(name, _)| name),
        no_artifact_reason: reason,
        harness_sha256: prompt::harness_sha256(&run.spec.harness),
        created_at: remit_store::now(),
    })
}
