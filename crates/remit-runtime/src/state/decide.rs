//! What a running task does next, judged from its stored state alone.

use std::time::Duration;

use remit_core::{
    Error, Micros, Result,
    deliverable::MAX_PER_TASK,
    delivery::Occasion,
    event::{CallOutcome, Fact},
    reserve::{Admission, Quote, Reserve},
    spend::Component,
    task::{BlockedReason, Status},
    tool::{Effect, Runner, Tool},
    transcript::Output,
};
use remit_store::{About, CallState, Content, Tx};

use super::{
    Run, calls, children, client, harness, money, outbox, status,
    step::{Job, Next, Step},
    transcript,
};
use crate::surface;

const LONGEST_SETUP: Duration = Duration::from_secs(30 * 60);
const LONGEST_POLL: Duration = Duration::from_secs(300);

/// None means that something changed, and the task must be looked at again.
pub(super) fn decide(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    if let Some(next) = step.hosting.as_ref().map_or(Ok(None), |host| harness::first(tx, run, step, host))? {
        return Ok(Some(next));
    }
    let row = tx.task(run.task)?;
    let used = row.used.clone();
    let answered = row.transcript.result.is_some() && row.transcript.inbox.is_empty();
    if let Some(ending) = row.progress.ending {
        if !row.children().is_empty() {
            return Ok(Some(Next::Children(Vec::new())));
        }
        return put_down(step, || status::finish(tx, run.task, ending));
    }
    if answered && !row.progress.background {
        return status::stop(tx, run.task, Status::Done, None).map(|()| None);
    }
    if used.wall_ms >= run.spec.wall_ms() {
        return exceed(
            tx,
            run,
            format!("it has run for {} ms, and its wall clock allows {} ms", used.wall_ms, run.spec.wall_ms()),
        );
    }
    if !used.slice.charged {
        return charge_wake(tx, run, step);
    }
    if step.needs_setup {
        return set_up(tx, run, step);
    }
    if answered {
        return poll(tx, run, step);
    }
    if let Some(host) = &step.hosting {
        return harness::decide(tx, run, step, host);
    }
    let row = tx.task(run.task)?;
    if !row.progress.host_approvals.is_empty() && row.children().is_empty() {
        return put_down(step, || status::park(tx, run.task, BlockedReason::Approval, "approval"));
    }
    if let Some(index) = calls::position(tx, run.task, |state| state != CallState::Done)? {
        return next_call(tx, run, step, index);
    }
    within_limits(tx, run, step, |tx| {
        transcript::deliver_inbox(tx, run.task)?;
        let next = tx.task(run.task)?.transcript.next;
        match step.offer.filter(|offer| offer.next == next) {
            Some(offer) => call_model(tx, run, step, &offer.quote),
            None => Ok(Some(Next::CatchUp)),
        }
    })
}

/// Goes on to `another_turn`, if the task and its slice have room for one.
pub(super) fn within_limits(
    tx: &mut Tx,
    run: &Run,
    step: &Step,
    another_turn: impl FnOnce(&mut Tx) -> Result<Option<Next>>,
) -> Result<Option<Next>> {
    let (used, limits) = (tx.task(run.task)?.used.clone(), &run.spec.limits);
    let calls_made = tx.task(run.root)?.used.tool_calls;
    if let Some(limit) = run.spec.budget.max_tool_calls.filter(|limit| calls_made > *limit) {
        return exceed(tx, run, format!("it asked for {calls_made} tool calls, and max_tool_calls allows {limit}"));
    }
    if used.turns >= limits.max_turns_per_task {
        return exceed(tx, run, format!("it has taken {} turns, which is all that maxTurnsPerTask allows", used.turns));
    }
    let slice = used.slice;
    if step.draining
        || slice.turns >= limits.max_turns_per_slice
        || slice.requests >= limits.max_subrequests_per_slice
        || slice.wall_ms >= limits.slice_wall_ms
    {
        return end_slice(tx, run, step);
    }
    another_turn(tx)
}

/// A task leaves `running` only once its sandbox has stopped, so that its files are whole when anyone hears of it.
pub(super) fn put_down(step: &Step, transition: impl FnOnce() -> Result<()>) -> Result<Option<Next>> {
    if step.at_rest { transition().map(|()| Some(Next::Stop)) } else { Ok(Some(Next::Rest)) }
}

fn exceed(tx: &mut Tx, run: &Run, why: String) -> Result<Option<Next>> {
    status::fail(tx, run.task, Status::BudgetExceeded, "budget_exhausted", format!("budget_exhausted: {why}"))
        .map(|()| None)
}

/// Yields if anyone is waiting for the slot. Otherwise the next slice starts in place, and keeps the sandbox.
pub(super) fn end_slice(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    let agent = tx.agent_of(run.task)?;
    let wanted = step.crowded || (agent.board.queued > 0 && agent.board.running >= agent.concurrency);
    if step.draining || (wanted && run.task == run.root) {
        return put_down(step, || {
            status::requeue(tx, run.task, if step.draining { "draining" } else { "slice_ended" })
        });
    }
    status::begin_slice(tx, run.task).map(|()| None)
}

/// Holds a reserve and goes on to `granted`, or says what happens in its place.
pub(super) fn with_reserve(
    tx: &mut Tx,
    run: &Run,
    step: &Step,
    (component, quote): (Component, &Quote),
    granted: impl FnOnce(&mut Tx, Reserve) -> Result<Option<Next>>,
) -> Result<Option<Next>> {
    if *quote == Quote::default() {
        return granted(tx, Reserve::default());
    }
    match (money::admission(tx, run, quote)?, step.behind) {
        (Admission::Refused { pot, needs }, _) if pot.cap.can_be_lifted() => {
            put_down(step, || money::refuse(tx, run, quote, pot, needs))
        }
        (Admission::Refused { pot, needs }, _) => money::refuse(tx, run, quote, pot, needs).map(|()| None),
        (Admission::Wait(cap), _) | (_, Some(cap)) => Ok(Some(Next::Wait(cap))),
        (Admission::Granted(reserve), None) => {
            money::hold(tx, run, reserve, component).and_then(|()| granted(tx, reserve))
        }
    }
}

fn charge_wake(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    let charge = run.charge(Component::Wakes, 1);
    with_reserve(tx, run, step, (charge.component, &Quote::flat(charge.cost)), |tx, _| {
        tx.task(run.task)?.used.slice.charged = true;
        money::settle_charges(tx, run.task, &[charge], false).map(|()| None)
    })
}

fn set_up(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    if step.draining {
        return end_slice(tx, run, step);
    }
    let worst = run.charge(Component::Sandbox, LONGEST_SETUP.as_millis() as u64);
    with_reserve(tx, run, step, (worst.component, &Quote::flat(worst.cost)), |_, _| {
        Ok(Some(Next::SetUp(LONGEST_SETUP)))
    })
}

pub(super) fn call_model(tx: &mut Tx, run: &Run, step: &Step, quote: &Quote) -> Result<Option<Next>> {
    with_reserve(tx, run, step, (Component::Inference, quote), |tx, Reserve { amount, max_output, .. }| {
        let row = tx.task(run.task)?;
        row.used.slice.requests += 1;
        let (turn, first) = (row.used.turns + 1, row.used.turns == 0 && row.progress.failures == 0);
        money::announce(tx, run, amount)?;
        tx.record(run.task, Fact::TurnStarted { turn, max_output }, None)?;
        if first {
            tx.record(
                run.task,
                Fact::ToolsOffered { turn, tools: run.spec.tools.iter().map(Tool::label).collect() },
                None,
            )?;
        }
        Ok(Some(Next::Model { max_output, turn, task_seq: tx.task(run.task)?.log.task_seq }))
    })
}

/// The model has finished and background commands have not, so the task waits for them with no model call.
fn poll(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    let polls = tx.task(run.task)?.progress.polls;
    if step.draining {
        return end_slice(tx, run, step);
    }
    // The last tenth of the wall clock is the model's, or a server left running would cost the task its result.
    let patience = (run.spec.wall_ms() / 10 * 9).saturating_sub(tx.task(run.task)?.used.wall_ms);
    if polls >= run.spec.limits.max_poll_attempts || patience == 0 {
        return Ok(Some(Next::KillBackground));
    }
    let wait = Duration::from_secs(1 << polls.min(16)).min(LONGEST_POLL).min(Duration::from_millis(patience));
    let worst = run.charge(Component::Sandbox, wait.as_millis() as u64);
    with_reserve(tx, run, step, (worst.component, &Quote::flat(worst.cost)), |tx, _| {
        tx.task(run.task)?.progress.polls += 1;
        Ok(Some(Next::Poll(wait)))
    })
}

/// Acts on the first call without a result. Those after it wait for it.
pub(super) fn next_call(tx: &mut Tx, run: &Run, step: &Step, index: usize) -> Result<Option<Next>> {
    let row = tx.task(run.task)?;
    let (call, out_of_time) = (row.calls()[index].clone(), row.used.slice.wall_ms >= run.spec.limits.slice_wall_ms);
    let tool = run.spec.tool_labelled(&call.tool).ok_or_else(|| Error::internal("an open call has no tool"))?;
    if let (CallState::Allowed, Some(grant)) = (call.state, calls::withdrawn(tx, tool)?) {
        let output = Output::error(format!("Denied: forbidden: the organisation is no longer granted {grant}."));
        return calls::answer(tx, run.task, index, output, CallOutcome::Denied).map(|()| None);
    }
    match (call.state, tool.runner) {
        (CallState::Asked(_), _) => put_down(step, || status::park(tx, run.task, BlockedReason::Approval, "approval")),
        (CallState::Allowed, Runner::User) => put_down(step, || {
            let input = calls::stored(tx, run.task, index)?.input().unwrap_or_default();
            let question =
                tx.set_aside(run.task, &Content::Note(input["text"].as_str().unwrap_or_default().to_owned()))?;
            let row = tx.task(run.task)?;
            (row.calls_mut()[index].state, row.transcript.question) = (CallState::Question, Some(question));
            outbox::tell(tx, run.task, Occasion::QuestionAsked, About::Question(run.task, question))?;
            status::park(tx, run.task, BlockedReason::NeedsInput, "question")
        }),
        (CallState::Question, _) => {
            put_down(step, || status::park(tx, run.task, BlockedReason::NeedsInput, "question"))
        }
        (CallState::Allowed, Runner::Client) | (CallState::Client, _) => put_down(step, || client::hand_over(tx, run)),
        (CallState::Child(_), _) | (CallState::Allowed, Runner::Child) => await_children(tx, run, step),
        (CallState::Allowed, Runner::Deliver | Runner::PullRequest)
            if tx.task(run.task)?.used.deliverables >= MAX_PER_TASK =>
        {
            let output = Output::error(format!(
                "Not delivered: a task may have {MAX_PER_TASK} deliverables, and this one has them."
            ));
            calls::answer(tx, run.task, index, output, CallOutcome::NotRun).map(|()| None)
        }
        (CallState::Allowed, runner)
            if step.draining || out_of_time || (runner.is_brokered() && requests_left(tx, run)? == 0) =>
        {
            end_slice(tx, run, step)
        }
        (CallState::Allowed, _) => start_wave(tx, run, step, index),
        (CallState::Started { .. } | CallState::Done, _) => Err(Error::internal("a started call was never reported")),
    }
}

fn requests_left(tx: &mut Tx, run: &Run) -> Result<u64> {
    Ok(run.spec.limits.max_subrequests_per_slice.saturating_sub(tx.task(run.task)?.used.slice.requests))
}

fn await_children(tx: &mut Tx, run: &Run, step: &Step) -> Result<Option<Next>> {
    children::start_next(tx, run)?;
    let (mut queued, mut running, mut reason) = (Vec::new(), false, None);
    for child in tx.task(run.task)?.children() {
        let row = tx.task(child)?;
        queued.extend((row.status == Status::Queued && !step.draining).then_some(child));
        running |= row.is_running();
        reason = reason.into_iter().chain(row.blocked_reason).min();
    }
    match reason {
        _ if running || !queued.is_empty() => Ok(Some(Next::Children(queued))),
        Some(reason) if !step.draining => put_down(step, || status::park(tx, run.task, reason, "children_parked")),
        _ => end_slice(tx, run, step),
    }
}

/// Starts the next call, and with it those that follow, if neither it nor they can change anything.
fn start_wave(tx: &mut Tx, run: &Run, step: &Step, first: usize) -> Result<Option<Next>> {
    let calls = tx.task(run.task)?.calls().to_vec();
    let tool = |index: usize| run.spec.tool_labelled(&calls[index].tool);
    let reads = |index: usize| tool(index).is_some_and(|tool| tool.effect == Effect::Read);
    // A wave has one runner, and so one grant and one meter.
    let alike =
        |index: usize| reads(index) && tool(index).map(|tool| tool.runner) == tool(first).map(|tool| tool.runner);
    let open = (first..calls.len()).filter(|&index| calls[index].state != CallState::Done);
    let beside =
        |&index: &usize| index == first || (reads(first) && alike(index) && calls[index].state == CallState::Allowed);
    let brokered = tool(first).is_some_and(|tool| tool.runner.is_brokered());
    let most = u64::from(run.spec.strategy.fan_out).min(if brokered { requests_left(tx, run)? } else { u64::MAX });
    let wave: Vec<_> = open.take_while(beside).take(most as usize).collect();

    let worst: Vec<_> = wave.iter().filter_map(|&index| surface::worst_use(tool(index)?, &run.spec.limits)).collect();
    let cost: Micros = worst.iter().map(|&(component, units)| run.charge(component, units).cost).sum();
    let component = worst.first().map_or(Component::Sandbox, |(component, _)| *component);
    with_reserve(tx, run, step, (component, &Quote::flat(cost)), |tx, _| {
        if wave.len() > 1 {
            tx.record(
                run.task,
                Fact::ParallelDispatch { tool_call_ids: wave.iter().map(|&index| calls[index].id).collect() },
                None,
            )?;
        }
        let mut jobs = Vec::new();
        for &index in &wave {
            let repeatable = reads(index) || tool(index).is_some_and(surface::takes_effect_once);
            tx.task(run.task)?.calls_mut()[index].state = CallState::Started { repeatable };
            tx.task(run.task)?.used.slice.requests += u64::from(brokered);
            jobs.push(Job { index, links: calls::findings(tx, run.task, index)?.links });
        }
        Ok(Some(Next::Tools(jobs)))
    })
}
