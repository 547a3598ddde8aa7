//! Asking a person, and what follows from the answer or from silence.

use remit_core::{
    Error, Micros, Result,
    approval::{ApprovalStatus, BUDGET_TOOL, Decide, Decision},
    delivery::Occasion,
    digest::Digest,
    event::{CallOutcome, Fact},
    id::{CallId, TaskId},
    label::{Author, Label},
    policy::OnExpiry,
    reserve::Cap,
    task::{BlockedReason, Status},
    transcript::{Output, ToolCall},
    verdict::{Ask, Judgement},
};
use remit_store::{About, ApprovalRow, CallState, Content, Findings, Pending, Slot, Subject, TaskKey, Tx, mint};
use serde_json::json;

use super::{Run, calls, money, network, outbox, status};

/// Past this many, a `task` decision holds for its own call only.
const MAX_GRANTS: usize = 256;

/// What a `task` decision is remembered as. It names a command, so it is keyed, under the root task's key.
pub(crate) fn grant(root_key: &TaskKey, ask: &Ask) -> Digest {
    root_key.digest(format!("{}\0{}", ask.rule, ask.subject))
}

pub(crate) fn ask(
    tx: &mut Tx,
    run: &Run,
    index: usize,
    call: &ToolCall,
    judgement: &Judgement,
    findings: Slot,
) -> Result<Pending> {
    let root_key = tx.key(run.root)?;
    let grants = judgement.asks.iter().map(|ask| grant(root_key, ask)).collect();
    let row = tx.task(run.task)?;
    let (reply, asked) = (row.progress.turn.as_ref().map_or(0, |turn| turn.slot), row.calls()[index].clone());
    let approval = ApprovalRow {
        rule: judgement.rule.clone(),
        reason: judgement.reason.clone(),
        stops: run.gate.policy().approvals.on_expiry == OnExpiry::Stop,
        ..blank(tx, run, asked.id, asked.tool, Subject::Call { reply, grants }, findings)?
    };
    request(tx, &approval, run.key.digest(&call.arguments), reply)
}

/// Asks for `extra` on top of a soft cap.
pub(crate) fn ask_for_money(tx: &mut Tx, run: &Run, extra: Micros) -> Result<()> {
    let cap = tx.agent_of(run.task)?.cap();
    let input = json!({"cap_micro_usd": cap, "extra_micro_usd": extra, "new_cap_micro_usd": cap + extra});
    let digest = run.key.digest(input.to_string());
    let findings =
        tx.set_aside(run.task, &Content::Findings(Findings { input: Some(input), ..Findings::default() }))?;
    let approval = blank(tx, run, mint(), Label::new(BUDGET_TOOL), Subject::Cap(cap + extra), findings)?;
    tx.task(run.task)?.progress.budget_approval = Some(request(tx, &approval, digest, findings)?);
    Ok(())
}

pub(super) fn blank(
    tx: &mut Tx,
    run: &Run,
    call: CallId,
    tool: Label,
    subject: Subject,
    findings: Slot,
) -> Result<ApprovalRow> {
    Ok(ApprovalRow {
        id: mint(),
        agent_id: run.spec.agent_id,
        task_id: run.task,
        root_id: run.root,
        call,
        tool,
        subject,
        findings,
        rule: None,
        reason: Label::new("the agent has reached its soft cap"),
        spent: tx.task(run.root)?.used.spent,
        stops: false,
        status: ApprovalStatus::Pending,
        decision: None,
        note: None,
        decided_by: None,
        created_at: tx.now,
        expires_at: tx.now + run.gate.policy().approvals.expires_after,
        decided_at: None,
    })
}

pub(super) fn request(tx: &mut Tx, approval: &ApprovalRow, input_digest: Digest, input: Slot) -> Result<Pending> {
    let &ApprovalRow { id: approval_id, call: tool_call_id, expires_at, .. } = approval;
    let fact =
        Fact::ApprovalRequested { approval_id, tool_call_id, tool: approval.tool.clone(), input_digest, expires_at };
    tx.save_approval(approval)?;
    outbox::tell(tx, approval.task_id, Occasion::ApprovalRequested, About::Approval(approval_id))?;
    tx.record(approval.task_id, fact, Some(input)).map(|()| Pending { approval: approval_id, expires_at })
}

/// Settles a pending approval by a person's word.
pub(crate) fn decide(tx: &mut Tx, mut approval: ApprovalRow, decide: Decide, author: &Author) -> Result<()> {
    let (task, denied) = (approval.task_id, decide.decision == Decision::Deny);
    let note = decide.note.filter(|note| !note.trim().is_empty());
    approval.decision = Some(decide.decision);
    approval.note = note.clone().map(|note| tx.set_aside(task, &Content::Note(note))).transpose()?;
    let index =
        close(tx, &mut approval, if denied { ApprovalStatus::Denied } else { ApprovalStatus::Approved }, author)?;
    match (&approval.subject, index) {
        (&Subject::Host(grant), _) => network::answered(tx, &approval, grant, note),
        (Subject::Cap(_), _) if denied => Ok(()),
        (&Subject::Cap(cap), _) => {
            let agent = tx.agent_of(task)?;
            agent.account.extra = agent.account.extra.max(cap - agent.budget.cap_micro_usd);
            let (cap, braked) = (agent.cap(), tx.task_ids(Some(approval.agent_id), Status::Braked)?);
            money::lift(tx, braked, Cap::Period, cap, author)
        }
        (Subject::Call { .. }, None) => Err(Error::internal("a pending approval has no call")),
        (Subject::Call { .. }, Some(index)) if denied => {
            let note = note.map(|note| format!(" Their note: {note}")).unwrap_or_default();
            let output = Output::error(format!("Denied: a person refused this call.{note}"));
            calls::answer(tx, task, index, output, CallOutcome::Denied)?;
            go_on(tx, task)
        }
        (Subject::Call { grants, .. }, Some(_)) => {
            if decide.decision == Decision::Task {
                remember(tx, approval.root_id, grants, author)?;
            }
            go_on(tx, task)
        }
    }
}

/// Remembers grants for a root task, and settles what else they cover that is already waiting.
pub(super) fn remember(tx: &mut Tx, root: TaskId, grants: &[Digest], author: &Author) -> Result<()> {
    let known = &mut tx.task(root)?.progress.grants;
    known.extend(grants.iter().take(MAX_GRANTS.saturating_sub(known.len())));
    let known = known.clone();
    for task in tx.family(root)? {
        for pending in tx.task(task)?.pending() {
            let mut other = tx.approval(pending.approval)?;
            if matches!(&other.subject, Subject::Call { grants, .. } if !grants.is_empty() && grants.iter().all(|grant| known.contains(grant)))
            {
                other.decision = Some(Decision::Task);
                close(tx, &mut other, ApprovalStatus::Approved, author)?;
                go_on(tx, task)?;
            }
        }
    }
    Ok(())
}

/// Silence only ever narrows: it denies the call or stops the task.
pub(crate) fn expire_due(tx: &mut Tx, task: TaskId) -> Result<()> {
    let now = tx.now;
    while let Some(pending) = tx.task(task)?.pending().into_iter().find(|pending| pending.expires_at <= now) {
        let mut approval = tx.approval(pending.approval)?;
        match (close(tx, &mut approval, ApprovalStatus::Expired, &Author::platform())?, &approval.subject) {
            (Some(index), _) => {
                let text = "Not run: the request for approval expired. Nobody refused it; nobody answered in time.";
                calls::answer(tx, task, index, Output::error(text), CallOutcome::Expired)?;
            }
            (None, &Subject::Host(grant)) => network::answered(tx, &approval, grant, None)?,
            (None, _) => continue,
        }
        if approval.stops {
            let message = format!(
                "nobody decided the approval of a {} call before it expired, and the policy then stops the task",
                approval.tool
            );
            return status::fail(tx, task, Status::Failed, "approval_expired", message);
        }
        go_on(tx, task)?;
    }
    Ok(())
}

pub(crate) fn withdraw_all(tx: &mut Tx, task: TaskId) -> Result<()> {
    tx.task(task)?.pending().into_iter().try_for_each(|pending| withdraw(tx, pending))
}

pub(crate) fn withdraw_budget(tx: &mut Tx, task: TaskId) -> Result<()> {
    tx.task(task)?.progress.budget_approval.map_or(Ok(()), |pending| withdraw(tx, pending))
}

fn withdraw(tx: &mut Tx, pending: Pending) -> Result<()> {
    let mut approval = tx.approval(pending.approval)?;
    close(tx, &mut approval, ApprovalStatus::Withdrawn, &Author::platform()).map(drop)
}

/// Records the end of an approval. Its call, whose index is returned, is left allowed: the caller answers it if not.
fn close(tx: &mut Tx, approval: &mut ApprovalRow, status: ApprovalStatus, author: &Author) -> Result<Option<usize>> {
    let (id, task) = (approval.id, approval.task_id);
    (approval.status, approval.decided_by, approval.decided_at) = (status, Some(author.clone()), Some(tx.now));
    tx.save_approval(approval)?;
    let fact = Fact::ApprovalDecided {
        approval_id: id,
        tool_call_id: approval.call,
        status,
        decision: approval.decision,
        author: author.clone(),
    };
    tx.record(task, fact, approval.note)?;
    let index =
        calls::position(tx, task, |state| matches!(state, CallState::Asked(pending) if pending.approval == id))?;
    let row = tx.task(task)?;
    match index {
        Some(index) => row.calls_mut()[index].state = CallState::Allowed,
        None if matches!(approval.subject, Subject::Host(_)) => {
            row.progress.host_approvals.retain(|(_, it)| it.approval != id)
        }
        None => row.progress.budget_approval = None,
    }
    Ok(index)
}

/// Wakes the task, unless its next call is one that still waits for a person.
pub(crate) fn go_on(tx: &mut Tx, task: TaskId) -> Result<()> {
    let row = tx.task(task)?;
    let next = row.calls().iter().map(|call| call.state).find(|state| *state != CallState::Done);
    let waits = match next {
        Some(CallState::Asked(_)) => row.blocked_reason == Some(BlockedReason::Approval),
        Some(CallState::Question | CallState::Client) => true,
        _ => false,
    };
    if waits { Ok(()) } else { status::wake(tx, task, "answered") }
}
