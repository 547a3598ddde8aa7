//! Verdicts on connections out of a sandbox. Children share their root's sandbox, so all of this is the root's.

use remit_connect::proxy::Target;
use remit_core::{
    Error, Result,
    approval::{ApprovalStatus, Decision, NETWORK_TOOL},
    connection::Binding,
    digest::Digest,
    event::Fact,
    id::TaskId,
    label::{Author, Label},
    policy::{Autonomy, OnExpiry},
    task::Trust,
    verdict::{Ask, Verdict},
};
use remit_store::{ApprovalRow, CallState, Content, Findings, HostAnswer, Subject, Tx, mint};
use serde_json::json;

use super::{Run, approvals, status, transcript};

const MAX_ASKING: usize = 8;
const RULE: Label = Label::new("network.otherwise");

#[derive(Clone)]
pub(crate) struct Ruling {
    pub(crate) verdict: Verdict,
    /// What the policy said, before a person or autonomy answered.
    pub(crate) original: Verdict,
    pub(crate) reason: Label,
}

impl Ruling {
    pub(crate) fn plain(verdict: Verdict, reason: &'static str) -> Self {
        Self { verdict, original: verdict, reason: Label::new(reason) }
    }

    fn asked(verdict: Verdict, reason: &'static str) -> Self {
        Self { verdict, original: Verdict::Approve, reason: Label::new(reason) }
    }
}

/// What the frozen spec says.
pub(crate) fn rule(run: &Run, target: &Target) -> Ruling {
    let policy = run.gate.policy();
    match policy.host(&target.host, target.port) {
        _ if run.spec.trust == Trust::ReadOnly => Ruling::plain(Verdict::Deny, "the task has read-only trust"),
        Verdict::Allow => Ruling::plain(Verdict::Allow, "the policy allows it"),
        Verdict::Deny => Ruling::plain(Verdict::Deny, "it is not in the policy's network.allow"),
        Verdict::Approve if !run.spec.autonomous => waiting(),
        Verdict::Approve if policy.autonomous == Autonomy::Allow => {
            Ruling::asked(Verdict::Allow, "the task is autonomous")
        }
        Verdict::Approve => {
            Ruling::asked(Verdict::Deny, "it is not in the policy's network.allow, and nobody is watching")
        }
    }
}

fn waiting() -> Ruling {
    Ruling::asked(Verdict::Approve, "a person has been asked, and has not answered yet")
}

fn question(run: &Run, Target { host, port }: &Target) -> (Ask, Digest) {
    let ask = Ask { rule: RULE, subject: format!("{host}:{port}"), span: None };
    let grant = approvals::grant(&run.key, &ask);
    (ask, grant)
}

/// What a person has said of this host, if it still holds.
pub(crate) fn answer(tx: &mut Tx, run: &Run, target: &Target) -> Result<Option<Ruling>> {
    let (row, (_, grant)) = (tx.task(run.root)?, question(run, target));
    let recent = row.progress.host_answers.iter().find(|it| it.grant == grant && it.through_turn >= row.used.turns);
    let allowed = row.progress.grants.contains(&grant).then_some(true).or(recent.map(|answer| answer.allowed));
    Ok(allowed.map(|allowed| match allowed {
        true => Ruling::asked(Verdict::Allow, "a person approved it"),
        false => Ruling::asked(Verdict::Deny, "a person was asked, and did not approve it"),
    }))
}

/// Asks a person, unless that has been done.
pub(crate) fn ask(tx: &mut Tx, run: &Run, target: &Target) -> Result<Ruling> {
    check_awake(tx, run)?;
    if let Some(ruling) = answer(tx, run, target)? {
        return Ok(ruling);
    }
    let (row, (ask, grant)) = (tx.task(run.root)?, question(run, target));
    if row.progress.host_approvals.iter().any(|(asked, _)| *asked == grant) {
        return Ok(waiting());
    }
    if row.progress.host_approvals.len() >= MAX_ASKING {
        return Ok(Ruling::asked(Verdict::Deny, "too many other hosts already wait for a person"));
    }
    let running = row.calls().iter().find(|call| matches!(call.state, CallState::Started { .. }));
    let call = running.map_or_else(mint, |call| call.id);
    let input = json!({"host": target.host, "port": target.port});
    let digest = run.key.digest(input.to_string());
    let findings = Findings { asks: vec![ask.into()], input: Some(input), ..Findings::default() };
    let findings = tx.set_aside(run.root, &Content::Findings(findings))?;
    let approval = ApprovalRow {
        rule: Some(RULE),
        reason: Label::new("the host is not in network.allow"),
        stops: run.gate.policy().approvals.on_expiry == OnExpiry::Stop,
        ..approvals::blank(tx, run, call, Label::new(NETWORK_TOOL), Subject::Host(grant), findings)?
    };
    let pending = approvals::request(tx, &approval, digest, findings)?;
    tx.task(run.root)?.progress.host_approvals.push((grant, pending));
    Ok(waiting())
}

/// Acts on an approval that has just been decided or has expired. An answer holds for the turn that asked, or for the
/// next one if that is over, since one command may connect many times.
pub(crate) fn answered(tx: &mut Tx, approval: &ApprovalRow, grant: Digest, note: Option<String>) -> Result<()> {
    let (task, allowed) = (approval.task_id, approval.status == ApprovalStatus::Approved);
    let row = tx.task(task)?;
    let held = row.calls().iter().any(|call| matches!(call.state, CallState::Started { .. } | CallState::Child(_)))
        && row.is_running();
    let turn = row.used.turns;
    let answers = &mut row.progress.host_answers;
    answers.retain(|answer| answer.grant != grant && answer.through_turn >= turn);
    answers.push(HostAnswer { grant, allowed, through_turn: turn + u64::from(!held) });
    if approval.decision == Some(Decision::Task) {
        approvals::remember(tx, task, &[grant], approval.decided_by.as_ref().unwrap_or(&Author::platform()))?;
    }
    if (!held || note.is_some())
        && let Some(Content::Findings(findings)) = tx.content(task, approval.findings)?
    {
        let host = findings.asks.first().map_or("", |ask| &ask.subject);
        let outcome = if allowed { "was approved. What needed it can be run again" } else { "was not approved" };
        let note = note.map(|note| format!(" Their note: {note}")).unwrap_or_default();
        transcript::notice(
            tx,
            task,
            format!("A person was asked about the connection to {host}, and it {outcome}.{note}"),
        )?;
    }
    if tx.task(task)?.progress.host_approvals.is_empty() { status::wake(tx, task, "answered") } else { Ok(()) }
}

/// The model chose the host, so the ledger has only its digest.
pub(crate) fn record(tx: &mut Tx, run: &Run, target: &Target, ruling: Ruling, connection: Option<Label>) -> Result<()> {
    check_awake(tx, run)?;
    let (host_digest, slot) =
        (run.key.digest(&target.host), tx.set_aside(run.root, &Content::Note(target.host.clone()))?);
    let Ruling { verdict, original: original_verdict, reason } = ruling;
    let fact = Fact::Network { host_digest, port: target.port, verdict, original_verdict, reason, connection };
    tx.record(run.root, fact, Some(slot))
}

/// Records, once for each task, who revoked a connection that it went on to use.
pub(crate) fn note_revoked(tx: &mut Tx, task: TaskId, binding: &Binding, author: Author) -> Result<()> {
    let (row, connection_id) = (tx.task(task)?, binding.connection_id);
    if row.status.has_ended() || row.progress.revoked.contains(&connection_id) {
        return Ok(());
    }
    row.progress.revoked.push(connection_id);
    tx.record(task, Fact::ConnectionRevoked { connection_id, connection: binding.label(), author }, None)
}

fn check_awake(tx: &mut Tx, run: &Run) -> Result<()> {
    if !status::is_leased(tx, run.root, run.lease)? {
        return Err(Error::conflict("the sandbox has outlived its wake"));
    }
    tx.lend_key(run.root, run.key.clone());
    Ok(())
}
