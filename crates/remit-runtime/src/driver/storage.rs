//! The `storage` tool. A file is sealed under the key of the task that wrote it, and so is erased with that task.

use base64::prelude::*;
use jiff::Timestamp;
use remit_core::{
    Code, Error, Result,
    digest::Digest,
    grant::Grantable,
    input,
    spend::Component,
    storage::{MAX_BYTES, MAX_FILES, MAX_KEY, StoredFile},
    transcript::{Output, Part, media_type},
};
use remit_store::{Locker, Stored, Tx, mint};
use serde::Deserialize;

use super::tools::{Use, may_have_run, ran};
use crate::state::{files::MAX_IMAGE, money::Charge, status, step::CallResult};

const MAX_SHOWN: usize = 64 << 10;
const MAX_LISTED: usize = 200;

#[derive(Deserialize)]
#[serde(tag = "action", rename_all = "snake_case", deny_unknown_fields)]
enum Input {
    Put { key: String, text: Option<String>, path: Option<String> },
    Get { key: String, path: Option<String>, offset: Option<usize> },
    List { prefix: Option<String>, after: Option<String> },
    Delete { key: String },
}

pub(super) async fn run(call: &Use<'_>) -> (CallResult, Option<Charge>) {
    let mut stored = 0;
    let result = act(call, &mut stored).await.unwrap_or_else(|error| match error.code {
        Code::Unavailable if call.input["action"] == "put" || call.input["action"] == "delete" => {
            may_have_run(&error.message)
        }
        _ => ran(Output::error(format!("Not done: {error}."))),
    });
    (result, Some(call.run.charge(Component::Storage, stored)))
}

async fn act(call: &Use<'_>, stored: &mut u64) -> Result<CallResult> {
    let Use { remit, run, .. } = call;
    let input: Input = input::read(&call.input)?;
    if run.spec.personal_to.is_some() && matches!(input, Input::Put { .. }) {
        return Err(Error::conflict("a task with a personal connection stores nothing, since others could read it"));
    }
    Ok(ran(match input {
        Input::Put { key, text, path } => {
            input::line("key", &key, MAX_KEY)?;
            let bytes = match (text, path) {
                (Some(text), None) => text.into_bytes(),
                (None, Some(path)) => match call.read_file(&path, MAX_BYTES).await? {
                    Ok(bytes) => bytes,
                    Err(link) => return Ok(link),
                },
                _ => return Err(Error::invalid("text", "give it or path, and not both")),
            };
            put(call, key, &bytes).await?;
            *stored = bytes.len() as u64;
            Output::ok(format!("Stored {stored} bytes."))
        }
        Input::Get { key, path: Some(path), .. } => {
            let bytes = fetch(call, &key).await?;
            call.site.sandbox().await?.put_file(&path, &bytes).await?;
            call.site.keeper.touch();
            Output::ok(format!("Wrote {} bytes to {path}.", bytes.len()))
        }
        Input::Get { key, path: None, offset } => show(fetch(call, &key).await?, key, offset.unwrap_or(0)),
        Input::List { prefix, after } => {
            let (locker, prefix, after) = (locker(call).await?, prefix.unwrap_or_default(), after.unwrap_or_default());
            list(&remit.store.read(run.org, move |tx| tx.stored_files(&locker, &prefix, &after, MAX_LISTED + 1)).await?)
        }
        Input::Delete { key } => {
            remit.unstore(run.org, locker(call).await?, key).await.map(|_| Output::ok("Deleted."))?
        }
    }))
}

async fn locker(Use { remit, run, .. }: &Use<'_>) -> Result<Locker> {
    let (root, agent) = (run.root, run.spec.agent_id);
    let find = move |tx: &mut Tx| {
        if tx.org()?.withheld.contains(&Grantable::Storage) {
            return Err(Grantable::Storage.forbidden("the call"));
        }
        let none = || Error::conflict("this task has no storage: its sender shares none without a memory_key");
        Ok(Locker { agent, scope: tx.task(root)?.storage_scope.clone().ok_or_else(none)? })
    };
    remit.store.read(run.org, find).await
}

/// The bytes of a file. The task is then built on the one that wrote it, which erasing that one will say.
pub(super) async fn fetch(call: &Use<'_>, key: &str) -> Result<Vec<u8>> {
    let (store, org, task) = (&call.remit.store, call.run.org, call.run.task);
    let (file, bytes) = call.remit.fetch_stored(org, &locker(call).await?, key).await?;
    if file.task_id != task {
        store.write(org, move |tx| tx.add_lineage(file.task_id, task)).await?;
    }
    Ok(bytes)
}

async fn put(call: &Use<'_>, key: String, bytes: &[u8]) -> Result<()> {
    let Use { remit, run, .. } = call;
    input::at_most("the file", bytes.len(), MAX_BYTES as usize, "bytes")?;
    let (locker, quota, tool_call_id) =
        (locker(call).await?, remit.config.storage_quota_mb << 20, call.call.id.unwrap_or_else(mint));
    let file = StoredFile {
        key,
        bytes: bytes.len() as u64,
        sha256: Digest::sha256(bytes),
        task_id: run.task,
        tool_call_id,
        stored_at: Timestamp::now(),
    };
    remit.store.blobs.put(run.org, run.task, &run.key, &tool_call_id.to_string(), bytes).await?;
    let (new, lease) = (file.clone(), run.lease);
    let enter = move |tx: &mut Tx| {
        if !status::is_leased(tx, new.task_id, lease)? {
            return Err(Error::conflict("the task has another driver"));
        }
        let (old, Stored { files, bytes: used }) = (tx.stored_file(&locker, &new.key)?, tx.storage_used(locker.agent)?);
        if old.is_none() && files >= MAX_FILES {
            return Err(Error::conflict(format!("the agent already stores {MAX_FILES} files, which is the limit")));
        }
        // A file may always shrink, even under a quota that has been lowered.
        let growth = new.bytes.saturating_sub(old.as_ref().map_or(0, |old| old.bytes));
        if growth > 0 && used + growth > quota {
            return Err(Error::conflict(format!(
                "the agent stores {used} bytes, and {growth} more would pass its quota of {quota}"
            )));
        }
        tx.store_file(&locker, &new).map(|()| old)
    };
    let entered = remit.store.write(run.org, enter).await;
    match &entered {
        Ok(Some(replaced)) => remit.drop_stored_bytes(run.org, replaced).await,
        // A commit that is in doubt may have entered the file.
        Err(error) if error.code != Code::Unavailable => remit.drop_stored_bytes(run.org, &file).await,
        _ => {}
    }
    entered.map(drop)
}

fn show(bytes: Vec<u8>, name: String, offset: usize) -> Output {
    let size = bytes.len();
    if let Some(kind) = media_type(&bytes).filter(|_| size <= MAX_IMAGE) {
        let media = Part::Media { name, media_type: kind.to_owned(), data: BASE64_STANDARD.encode(bytes) };
        return Output { parts: vec![media], is_error: false };
    }
    let Ok(text) = String::from_utf8(bytes) else {
        return Output::error(format!("It has {size} bytes that are not text. Get it to a path, or deliver it."));
    };
    let [start, end] = [offset, offset.saturating_add(MAX_SHOWN)].map(|at| text.floor_char_boundary(at));
    match &text[start..end] {
        shown if end < size => Output::ok(format!("{shown}\n[It has {size} bytes. Go on with offset {end}.]")),
        shown if shown.trim().is_empty() => Output::ok(format!("[Nothing to show. It has {size} bytes.]")),
        shown => Output::ok(shown),
    }
}

fn list(files: &[StoredFile]) -> Output {
    let line = |file: &StoredFile| format!("{} ({} bytes, {:.0})", file.key, file.bytes, file.stored_at);
    let mut lines: Vec<_> = files.iter().take(MAX_LISTED).map(line).collect();
    lines
        .extend((files.len() > MAX_LISTED).then(|| "[There are more. Go on with the last key as `after`.]".to_owned()));
    Output::ok(if lines.is_empty() { "No files.".to_owned() } else { lines.join("\n") })
}
