//! The tool calls of one reply: each gets a verdict, then a start, then exactly one result.

use remit_core::{
    Error, Result,
    event::{CallOutcome, Fact},
    gate::Request,
    grant::Grantable,
    id::TaskId,
    label::Label,
    tool::{Runner, Tool},
    transcript::{Entry, Output, Reply, ToolCall, ToolResult},
    verdict::{Ask, Stage, Verdict},
};
use remit_store::{Call, CallState, Content, Findings, Slot, Turn, Tx};

use super::{Run, approvals};

/// A call that keeps meeting new links is being led in circles.
pub(crate) const MAX_LINKS: usize = 32;

/// What is known of an outside harness's call before it is judged.
#[derive(Clone, Default)]
pub(crate) struct Sight {
    pub(crate) links: Vec<(String, String)>,
    /// Why it cannot be judged at all.
    pub(crate) flaw: Option<&'static str>,
}

/// Records the calls of the reply in `slot`, and judges each. With a `refusal`, none of them may run.
pub(crate) fn open(tx: &mut Tx, run: &Run, slot: Slot, reply: &Reply, refusal: Option<(Stage, Label)>) -> Result<()> {
    open_seen(tx, run, slot, reply, refusal, &[])
}

pub(crate) fn open_seen(
    tx: &mut Tx,
    run: &Run,
    slot: Slot,
    reply: &Reply,
    refusal: Option<(Stage, Label)>,
    sights: &[Sight],
) -> Result<()> {
    let mut calls = Vec::new();
    for call in &reply.calls {
        calls.push(Call {
            id: call.id.ok_or_else(|| Error::internal("a call has no id"))?,
            provider_id: call.provider_id.clone(),
            // A name that the model made up is its own words, which the ledger does not take.
            tool: run.spec.tool(&call.name).map_or(Label::new("unknown"), |tool| tool.label()),
            state: CallState::Allowed,
            findings: None,
            expires_at: None,
        });
    }
    let row = tx.task(run.task)?;
    let turn = row.used.turns;
    row.transcript.next += calls.len() as Slot;
    row.progress.turn = Some(Turn { slot, calls: calls.clone() });
    if calls.len() > 1 {
        tx.record(run.task, Fact::BatchPlanned { turn, calls: calls.len() }, None)?;
    }
    for (index, (call, Call { id: tool_call_id, tool, .. })) in reply.calls.iter().zip(calls).enumerate() {
        let input_digest = run.key.digest(&call.arguments);
        tx.record(run.task, Fact::ToolCall { turn, tool_call_id, tool: tool.clone(), input_digest }, Some(slot))?;
        let Sight { links, flaw } = sights.get(index).cloned().unwrap_or_default();
        if let Some((stage, reason)) = refusal.clone().or(flaw.map(|flaw| (Stage::Schema, Label::new(flaw)))) {
            let output = Output::error(format!("Not run: {reason}."));
            let (verdict, original_verdict) = (Verdict::Deny, Verdict::Deny);
            tx.record(
                run.task,
                Fact::Verdict { tool_call_id, tool, verdict, original_verdict, stage, rule: None, reason },
                None,
            )?;
            answer(tx, run.task, index, output, CallOutcome::NotRun)?;
            continue;
        }
        let used = &mut tx.task(run.root)?.used.tool_calls;
        *used += 1;
        let calls_used = *used - 1;
        judge(tx, run, index, call, calls_used, links)?;
    }
    Ok(())
}

/// Judges a call again, now that the sandbox has found where one of its paths really leads.
pub(crate) fn follow_link(tx: &mut Tx, run: &Run, index: usize, link: (String, String)) -> Result<()> {
    let mut links = findings(tx, run.task, index)?.links;
    links.push(link);
    if links.len() > MAX_LINKS {
        return answer(
            tx,
            run.task,
            index,
            Output::error("Not run: its paths lead through too many links."),
            CallOutcome::NotRun,
        );
    }
    let call = stored(tx, run.task, index)?;
    // It was counted when it was first judged.
    judge(tx, run, index, &call, 0, links)
}

fn judge(
    tx: &mut Tx,
    run: &Run,
    index: usize,
    call: &ToolCall,
    calls_used: u64,
    links: Vec<(String, String)>,
) -> Result<()> {
    let grants = tx.task(run.root)?.progress.grants.clone();
    let root_key = if grants.is_empty() { None } else { Some(tx.key(run.root)?) };
    let granted = |ask: &Ask| root_key.is_some_and(|key| grants.contains(&approvals::grant(key, ask)));
    let input = call.input().map_err(|cause| cause.to_string());
    let judgement = run.gate.judge(&Request {
        name: &call.name,
        input: input.as_ref().map_err(String::as_str),
        calls_used,
        index_in_turn: index as u64,
        links: &links,
        granted: &granted,
    });
    let judgement = super::released::carry_over(tx, run, call, judgement)?;
    let Call { id: tool_call_id, tool, .. } = tx.task(run.task)?.calls()[index].clone();
    let fact = Fact::Verdict {
        tool_call_id,
        tool,
        verdict: judgement.verdict,
        original_verdict: judgement.original,
        stage: judgement.stage,
        rule: judgement.rule.clone(),
        reason: judgement.reason.clone(),
    };
    tx.record(run.task, fact, None)?;
    if judgement.verdict == Verdict::Deny {
        return answer(
            tx,
            run.task,
            index,
            Output::error(format!("Denied: {}", judgement.explanation)),
            CallOutcome::Denied,
        );
    }
    let mut state = CallState::Allowed;
    if judgement.verdict == Verdict::Approve || !links.is_empty() {
        let asks = judgement.asks.iter().cloned().map(Into::into).collect();
        let findings = tx.set_aside(run.task, &Content::Findings(Findings { asks, links, input: None }))?;
        tx.task(run.task)?.calls_mut()[index].findings = Some(findings);
        if judgement.verdict == Verdict::Approve {
            state = CallState::Asked(approvals::ask(tx, run, index, call, &judgement, findings)?);
        }
    }
    tx.task(run.task)?.calls_mut()[index].state = state;
    Ok(())
}

/// Gives a call its one result.
pub(crate) fn answer(tx: &mut Tx, task: TaskId, index: usize, output: Output, outcome: CallOutcome) -> Result<()> {
    let open = &mut tx.task(task)?.progress.turn;
    let unanswered = |turn: &&mut Turn| turn.calls.get(index).is_some_and(|call| call.state != CallState::Done);
    let turn = open.as_mut().filter(unanswered).ok_or_else(|| Error::internal("a call was answered twice"))?;
    turn.calls[index].state = CallState::Done;
    let (slot, Call { id: tool_call_id, provider_id, tool, .. }) =
        (turn.slot + 1 + index as Slot, turn.calls[index].clone());
    open.take_if(|turn| turn.calls.iter().all(|call| call.state == CallState::Done));
    let digest = tx.key(task)?.digest(serde_json::to_vec(&output.parts).unwrap_or_default());
    let fact = Fact::ToolResult { tool_call_id, tool, outcome, is_error: output.is_error, digest };
    tx.put(task, slot, &Content::Entry(Entry::Tool(ToolResult { tool_call_id, provider_id, output })))?;
    tx.record(task, fact, Some(slot))
}

pub(crate) fn may_have_run(why: &str) -> Output {
    Output::error(format!(
        "This call may have run, in whole or in part: {why}. Check its effects before you repeat it."
    ))
}

/// The call at `index` of the open turn, as the model wrote it.
pub(crate) fn stored(tx: &mut Tx, task: TaskId, index: usize) -> Result<ToolCall> {
    let slot = tx.task(task)?.progress.turn.as_ref().map(|turn| turn.slot);
    match slot.map(|slot| tx.content(task, slot)).transpose()?.flatten() {
        Some(Content::Entry(Entry::Assistant(mut reply))) if index < reply.calls.len() => {
            Ok(reply.calls.swap_remove(index))
        }
        _ => Err(Error::internal("the open turn has no such call")),
    }
}

pub(crate) fn findings(tx: &mut Tx, task: TaskId, index: usize) -> Result<Findings> {
    let slot = tx.task(task)?.calls()[index].findings;
    match slot.map(|slot| tx.content(task, slot)).transpose()?.flatten() {
        Some(Content::Findings(findings)) => Ok(findings),
        _ => Ok(Findings::default()),
    }
}

/// The index of the open turn's first call that is in a state for which `test` holds.
pub(crate) fn position(tx: &mut Tx, task: TaskId, test: impl Fn(CallState) -> bool) -> Result<Option<usize>> {
    Ok(tx.task(task)?.calls().iter().position(|call| test(call.state)))
}

/// The grant that a frozen tool needs, if the organisation has lost it since.
pub(super) fn withdrawn(tx: &mut Tx, tool: &Tool) -> Result<Option<Grantable>> {
    let needs: &[Grantable] = match tool.runner {
        Runner::Sandbox | Runner::Bundle | Runner::Harness => &[Grantable::Sandbox],
        Runner::Browser => &[Grantable::Browser, Grantable::Sandbox],
        Runner::Child => &[Grantable::Delegation],
        Runner::Connection | Runner::PullRequest => &[Grantable::Connections],
        Runner::Search => &[Grantable::WebSearch],
        Runner::Storage => &[Grantable::Storage],
        Runner::User | Runner::Client | Runner::Deliver | Runner::Handoff => &[],
    };
    let withheld = &tx.org()?.withheld;
    Ok(needs.iter().copied().find(|grant| withheld.contains(grant)))
}
