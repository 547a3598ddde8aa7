//! One model call, with its text passed on live.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use remit_core::{event::Event, id::Id, transcript::Entry};
use remit_models::{Billed, Failure, Retry};
use remit_store::mint;
use serde_json::Map;

use super::context::{Compaction, Context};
use crate::{
    Remit,
    hub::Note,
    state::{Run, step::Outcome},
};

/// `task_seq` is where the task's log stands as the call is made.
pub(super) async fn call(
    remit: &Remit,
    run: &Run,
    context: &mut Context,
    max_output: u32,
    turn: u64,
    task_seq: u64,
) -> Outcome {
    let (conversation, summarises) = match &context.compaction {
        Compaction::Planned(first, summariser) => (&**summariser, Some(*first)),
        _ => (&context.conversation, None),
    };
    let mut live = live_text(remit, run, turn, task_seq);
    let on_text = |text: &str| {
        if summarises.is_none() {
            live(text);
        }
    };
    let limit = run.spec.limits.turn_wall_ms;
    let attempt =
        tokio::time::timeout(Duration::from_millis(limit), remit.models.call(conversation, max_output, on_text)).await;
    let attempt = attempt.unwrap_or_else(|_| Err(too_slow(limit)));
    match (attempt, summarises) {
        (Ok(completion), Some(first)) => {
            context.compaction = Compaction::Done;
            Outcome::Summarised(first, completion)
        }
        (Ok(mut completion), None) => {
            completion.reply.calls.iter_mut().for_each(|call| call.id = Some(mint()));
            if let Billed::Reported { usage, .. } = &completion.billed {
                context.conversation.reported(usage.prompt());
            }
            context.push(Some(&Entry::Assistant(completion.reply.clone())));
            Outcome::Replied(completion)
        }
        (Err(failure), _) => {
            if matches!(failure.retry, Retry::ContextFull) && summarises.is_none() {
                context.compaction = Compaction::Demanded;
            }
            Outcome::Failed(failure)
        }
    }
}

/// Passes a reply's text to those who watch.
pub(super) fn live_text(remit: &Remit, run: &Run, turn: u64, task_seq: u64) -> impl FnMut(&str) + Send {
    let mut offset = 0;
    move |text: &str| {
        let note = || {
            let fields = [("turn", turn.into()), ("offset", offset.into()), ("text", text.into())];
            let data = Map::from_iter(fields.map(|(key, value)| (key.to_owned(), value)));
            let event = Event {
                seq: None,
                task_id: run.task,
                task_seq: None,
                kind: "text_delta".to_owned(),
                at: Timestamp::now(),
                data,
            };
            Note::Live { after: task_seq, event: Arc::new(event) }
        };
        remit.hub.tell(run.task.bits(), note);
        remit.hub.tell(run.spec.agent_id.bits(), note);
        offset += text.chars().count();
    }
}

/// A call that needs longer would need it again, and each try is paid for.
pub(super) fn too_slow(limit: u64) -> Failure {
    let message = format!("the model did not finish its reply within turnWallMs ({limit} ms)");
    Failure { message, billed: Billed::Unknown, retry: Retry::Never }
}
