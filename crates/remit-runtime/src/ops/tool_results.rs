//! The application's answers to client calls.

use remit_core::{
    Code, Error, Result,
    client_tool::ToolResults,
    digest::canonical,
    event::{CallOutcome, Fact},
    id::{CallId, TaskId},
    identity::Right,
    label::Author,
    task::Task,
    transcript::Output,
};
use remit_store::{CallState, Outcome, RequestRow, Tx};

use crate::{
    Caller, Remit,
    bindings::check_owner,
    state::{approvals, calls, children, view},
};

impl Remit {
    /// Takes all of the results or none. Posting a result again changes nothing.
    pub async fn post_tool_results(&self, caller: &Caller, task: TaskId, results: ToolResults) -> Result<Task> {
        let (outputs, author, sender) = (results.outputs()?, caller.author.clone(), caller.member);
        let post = move |tx: &mut Tx| {
            check_owner(tx.task(task)?.personal_to, sender)?;
            outputs.into_iter().try_for_each(|(call, output)| take(tx, task, call, output, &author))?;
            view::task(tx, task)
        };
        self.write(caller, Right::Run, post).await
    }
}

fn take(tx: &mut Tx, task: TaskId, call: CallId, output: Output, author: &Author) -> Result<()> {
    let root = tx.task(task)?.root_id;
    let key = tx.keys.tag("tool result", format!("{root} {call}").as_bytes());
    let digest = tx.key(root)?.digest(canonical(&output));
    let refuse =
        |code, problem: &str| Err(Error::new(code, format!("{call} {problem}")).with("tool_call_id", call.to_string()));
    match tx.request(key)? {
        Some(earlier) if earlier.digest == digest => return Ok(()),
        Some(_) => return refuse(Code::DuplicateRequest, "already has a different result"),
        None => {}
    }
    for member in children::unfinished(tx, task)? {
        let calls = tx.task(member)?.calls();
        if let Some(index) = calls.iter().position(|open| open.id == call && open.state == CallState::Client) {
            let outcome = Outcome::Answered { status: 200, body: String::new(), about: Some(member) };
            tx.save_request(key, &RequestRow { digest, outcome }, None)?;
            tx.record(member, Fact::ResultPosted { tool_call_id: call, author: author.clone() }, None)?;
            calls::answer(tx, member, index, output, CallOutcome::Ran)?;
            return approvals::go_on(tx, member);
        }
    }
    refuse(
        Code::Conflict,
        &format!("is not among the pending_tool_calls of this task, which is {}", tx.task(task)?.status),
    )
}
