//! Reply, steer and cancel. Each reaches a task's children too.

use remit_core::{
    Code, Error, Result,
    event::{CallOutcome, Fact},
    id::TaskId,
    identity::Right,
    input,
    spec::RunSpec,
    task::{Cancel, MAX_TEXT, Message, Task},
    transcript::Output,
};
use remit_store::{Attachment, Signal, Tx};

use super::tasks::shown;
use crate::{
    Caller, Remit,
    bindings::check_owner,
    state::{approvals, calls, children, files, status, transcript, view},
};

/// Messages that may wait for one task's next turn, and sets of files that it may be sent in all.
const MAX_WAITING: usize = 100;

impl Remit {
    /// Answers the question of a task, or of the first of its children that has one.
    pub async fn reply(&self, caller: &Caller, task: TaskId, message: Message) -> Result<Task> {
        let (attachments, author) = (check(&message)?, caller.author.clone());
        let sender = caller.member;
        let reply = move |tx: &mut Tx| {
            check_owner(tx.task(task)?.personal_to, sender)?;
            let Some((asker, index)) = children::asker(tx, task)? else {
                let status = tx.task(task)?.status;
                return Err(Error::new(
                    Code::TaskNotReplyable,
                    format!("the task is {status}, and is not waiting for a reply"),
                ));
            };
            let digest = tx.key(asker)?.digest(&message.text);
            tx.record(asker, Fact::Message { author, digest }, None)?;
            calls::answer(tx, asker, index, Output::ok(message.text), CallOutcome::Ran)?;
            tx.task(asker)?.transcript.question = None;
            attach(tx, asker, attachments)?;
            approvals::go_on(tx, asker)?;
            view::task(tx, task)
        };
        self.write(caller, Right::Run, reply).await
    }

    /// Puts words before a task, and its unfinished children, at their next turn.
    pub async fn steer(&self, caller: &Caller, task: TaskId, message: Message) -> Result<Task> {
        let (attachments, author) = (check(&message)?, caller.author.clone());
        let sender = caller.member;
        let steer = move |tx: &mut Tx| {
            let row = tx.task(task)?;
            check_owner(row.personal_to, sender)?;
            if row.status.has_ended() || row.progress.ending.is_some() {
                return Err(Error::conflict("the task has no turn left to steer; send a new one that `continues` it"));
            }
            let root = row.root_id;
            for member in children::unfinished(tx, task)? {
                if tx.task(member)?.transcript.inbox.len() >= MAX_WAITING {
                    return Err(Error::new(
                        Code::RateLimited,
                        format!("{MAX_WAITING} messages already wait for this task"),
                    ));
                }
                attach(tx, member, attachments.clone())?;
                transcript::tell(tx, member, author.clone(), message.text.clone())?;
            }
            tx.signal(Signal::Nudge(root));
            view::task(tx, task)
        };
        self.write(caller, Right::Run, steer).await
    }

    /// A task that has already ended is returned as it is.
    pub async fn cancel(&self, caller: &Caller, task: TaskId, Cancel { force }: Cancel) -> Result<Task> {
        let author = caller.author.clone();
        let cancel = move |tx: &mut Tx| status::cancel(tx, task, force, &author).and_then(|()| view::task(tx, task));
        Ok(shown(self.write(caller, Right::Run, cancel).await?, caller.reader()))
    }
}

fn check(message: &Message) -> Result<Vec<Attachment>> {
    input::text("text", &message.text, MAX_TEXT)?;
    files::attachments(&message.files)
}

fn attach(tx: &mut Tx, task: TaskId, attachments: Vec<Attachment>) -> Result<()> {
    if attachments.is_empty() {
        return Ok(());
    }
    input::at_most("files", tx.task(task)?.transcript.files.len() + 1, MAX_WAITING, "sets of files in this task")?;
    files::check_usable(&attachments, tx.spec::<RunSpec>(task)?.isolation.is_some())?;
    transcript::attach(tx, task, attachments)
}
