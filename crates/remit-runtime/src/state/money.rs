//! Reserving before a call and settling after it, against credit, the period's cap and the root task's ceilings.

use remit_core::{
    Code, Micros, Result,
    delivery::Occasion,
    event::Fact,
    id::TaskId,
    label::{Author, Label},
    model::Usage,
    reserve::{Admission, Cap, Pot, Quote, Reserve, admit},
    spend::Component,
    task::{BlockedReason, Status},
};
use remit_store::{About, AgentRow, Open, Signal, Tx};

use super::{Run, approvals, outbox, status};

/// One call's entry in the record of money.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    pub(crate) component: Component,
    pub(crate) units: u64,
    pub(crate) cost: Micros,
}

/// The agent of a task, with its account in the current period.
fn payer<'a>(tx: &'a mut Tx, task: TaskId) -> Result<&'a mut AgentRow> {
    let now = tx.now;
    let agent = tx.agent_of(task)?;
    agent.turn_period(now);
    Ok(agent)
}

pub(crate) fn admission(tx: &mut Tx, run: &Run, quote: &Quote) -> Result<Admission> {
    let money = |cap, limit: Micros, spent: Micros, reserved: Micros| Pot {
        cap,
        limit: limit.0,
        spent: spent.0,
        reserved: reserved.0,
    };
    let agent = payer(tx, run.task)?;
    let period = money(Cap::Period, agent.cap(), agent.account.spent, agent.account.reserved);
    let credit = tx.org()?.credit.map(|credit| money(Cap::Credit, credit.granted, credit.spent, credit.reserved));
    let (used, budget) = (&tx.task(run.root)?.used, &run.spec.budget);
    let task = budget.max_task_micro_usd.map(|limit| money(Cap::Task, limit, used.spent, used.reserved));
    let count = |tokens: u64| tokens.min(i64::MAX as u64) as i64;
    let tokens = budget.max_tokens.map(|limit| Pot {
        cap: Cap::Tokens,
        limit: count(limit),
        spent: count(used.tokens),
        reserved: count(used.tokens_reserved),
    });
    Ok(admit(quote, &[credit, Some(period), task, tokens].into_iter().flatten().collect::<Vec<_>>()))
}

/// Sets aside what `admission` has just granted.
pub(crate) fn hold(tx: &mut Tx, run: &Run, reserve: Reserve, component: Component) -> Result<()> {
    let credit = tx.org()?.credit.as_mut().map(|credit| credit.reserved += reserve.amount);
    let model = (component == Component::Inference).then(|| run.spec.model.label());
    tx.task(run.task)?.progress.open = Some(Open { reserve, component, model, on_credit: credit.is_some() });
    payer(tx, run.task)?.account.reserved += reserve.amount;
    let used = &mut tx.task(run.root)?.used;
    used.reserved += reserve.amount;
    used.tokens_reserved += reserve.tokens;
    Ok(())
}

/// Records spend against both ceilings, with the reserve of the call that is about to be made.
pub(crate) fn announce(tx: &mut Tx, run: &Run, reserve: Micros) -> Result<()> {
    let task_micro_usd = tx.task(run.root)?.used.spent;
    let agent = payer(tx, run.task)?;
    let fact = Fact::Budget {
        spent_micro_usd: agent.account.spent,
        cap_micro_usd: agent.cap(),
        task_micro_usd,
        max_task_micro_usd: run.spec.budget.max_task_micro_usd.unwrap_or(Micros::MAX),
        reserve_micro_usd: reserve,
    };
    tx.record(run.task, fact, None)
}

/// Gives back the open reserve, if there is one, and charges what was really used.
pub(crate) fn settle(tx: &mut Tx, task: TaskId, charges: &[Charge]) -> Result<()> {
    let open = tx.task(task)?.progress.open.take();
    let model = open.as_ref().and_then(|open| open.model.as_ref()).map_or("", Label::as_str);
    for charge in charges {
        tx.add_spend(task, charge.component, model, charge.units, charge.cost)?;
    }
    let Some(Open { reserve, on_credit, .. }) = open else { return Ok(()) };
    let cost: Micros = charges.iter().map(|charge| charge.cost).sum();
    let inference = charges.iter().filter(|charge| charge.component == Component::Inference);
    let tokens: u64 = inference.map(|charge| charge.units).sum();

    if let Some(credit) = tx.org()?.credit.as_mut().filter(|_| on_credit) {
        credit.reserved -= reserve.amount;
        credit.spent += cost;
    }
    let root = &mut tx.root_of(task)?.used;
    root.reserved -= reserve.amount;
    root.tokens_reserved -= reserve.tokens;
    let mut next = Some(task);
    while let Some(row) = next.map(|id| tx.task(id)).transpose()? {
        row.used.spent += cost;
        row.used.tokens = row.used.tokens.saturating_add(tokens);
        next = row.parent;
    }
    let agent = payer(tx, task)?;
    agent.account.reserved -= reserve.amount;
    agent.account.spent += cost;
    let (spent_micro_usd, cap_micro_usd) = (agent.account.spent, agent.cap());
    let alerts =
        !agent.account.alerted && agent.budget.alert_threshold().is_some_and(|threshold| spent_micro_usd >= threshold);
    agent.account.alerted |= alerts;
    if alerts {
        tx.record(task, Fact::BudgetAlert { spent_micro_usd, cap_micro_usd }, None)?;
        outbox::tell(tx, task, Occasion::BudgetAlert, About::Budget { spent: spent_micro_usd, cap: cap_micro_usd })?;
    }
    if cost > reserve.amount {
        tx.record(task, Fact::CostDisagreement { reserved_micro_usd: reserve.amount, reported_micro_usd: cost }, None)?;
    }
    tx.signal(Signal::Freed);
    Ok(())
}

/// Settles a model call at what the provider reported.
pub(crate) fn settle_usage(tx: &mut Tx, task: TaskId, usage: Usage, cost: Micros, estimated: bool) -> Result<()> {
    let row = tx.task(task)?;
    let model = row.progress.open.as_ref().and_then(|open| open.model.clone()).unwrap_or(Label::new(""));
    let fact = Fact::Usage { turn: row.used.turns + 1, model, usage, cost_micro_usd: cost, estimated };
    tx.record(task, fact, None)?;
    settle(tx, task, &[Charge { component: Component::Inference, units: usage.total(), cost }])
}

/// Settles calls on anything but a model. Those that cost something are events too.
pub(crate) fn settle_charges(tx: &mut Tx, task: TaskId, charges: &[Charge], estimated: bool) -> Result<()> {
    for &Charge { component, units, cost } in charges.iter().filter(|charge| charge.cost > Micros::ZERO) {
        tx.record(task, Fact::Charged { component, units, cost_micro_usd: cost, estimated }, None)?;
    }
    settle(tx, task, charges)
}

/// Charges the whole of the open reserve, for a call whose real use will never be known.
pub(crate) fn forfeit(tx: &mut Tx, task: TaskId) -> Result<()> {
    let Some(Open { reserve, component, .. }) = tx.task(task)?.progress.open else { return Ok(()) };
    if component != Component::Inference {
        return settle_charges(tx, task, &[Charge { component, units: 0, cost: reserve.amount }], true);
    }
    let output_tokens = u64::from(reserve.max_output);
    let usage = Usage { input_tokens: reserve.tokens - output_tokens, output_tokens, ..Usage::default() };
    settle_usage(tx, task, usage, reserve.amount, true)
}

/// Parks a task at a cap that can be lifted, or ends it at one that cannot.
pub(crate) fn refuse(tx: &mut Tx, run: &Run, quote: &Quote, pot: Pot, needs: i64) -> Result<()> {
    let figure =
        |n: i64| if pot.cap == Cap::Tokens { format!("{n} tokens") } else { format!("{} ({n} micro-USD)", Micros(n)) };
    let (cause, name, advice) = match pot.cap {
        Cap::Credit => (Code::InsufficientCredits, "the organisation's credit", "It resumes when credit is granted"),
        Cap::Period => {
            (Code::BudgetExhausted, "the agent's cap", "It resumes when the cap is raised or the period turns")
        }
        Cap::Task => (Code::BudgetExhausted, "the task's ceiling", "Continue it with a higher max_task_micro_usd"),
        Cap::Tokens => (Code::BudgetExhausted, "the task's ceiling", "Continue it with a higher max_tokens"),
    };
    let (spent, reserve, limit) = (figure(pot.spent), figure(needs), figure(pot.limit));
    let message = format!(
        "{cause}: the spend of {spent} and the next call's reserve of {reserve} would cross {name} of {limit}. {advice}."
    );
    announce(tx, run, if pot.cap == Cap::Tokens { quote.input_cost } else { Micros(needs) })?;
    if !pot.cap.can_be_lifted() {
        return status::fail(tx, run.task, Status::BudgetExceeded, cause.as_str(), message);
    }
    tx.task(run.task)?.transcript.error = Some(status::error(tx, run.task, cause.as_str(), message, true)?);
    if pot.cap == Cap::Period {
        let agent = payer(tx, run.task)?;
        let (turns_at, hard) =
            (agent.account.period_start.and_then(|start| agent.budget.period.end(start)), agent.budget.hard);
        let shortfall = agent.account.spent + quote.reserve(quote.max_output).amount - agent.cap();
        let extra = shortfall.max(agent.budget.cap_micro_usd.for_units(1, 4));
        tx.task(run.task)?.times.resume_at = turns_at;
        if !hard {
            approvals::ask_for_money(tx, run, extra)?;
        }
    }
    status::park(tx, run.task, BlockedReason::Budget, cause.as_str())
}

/// Lets braked tasks try again, after `author` has moved a cap.
pub(crate) fn lift(tx: &mut Tx, tasks: Vec<TaskId>, cap: Cap, limit: Micros, author: &Author) -> Result<()> {
    for task in tasks {
        tx.record(task, Fact::CapLifted { cap, limit_micro_usd: Some(limit), author: author.clone() }, None)?;
        status::wake(tx, task, "cap_lifted")?;
    }
    tx.signal(Signal::Freed);
    Ok(())
}
