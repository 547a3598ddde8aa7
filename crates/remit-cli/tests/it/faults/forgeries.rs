//! The checker can fail: each way of breaking a promise is forged into the evidence of a real round.

use serde_json::{Value, json};

use super::{
    check::{Evidence, Promise, Promise::*, check},
    client::mark_of,
    endure,
    rig::{Fault, Rig},
};
use crate::support::*;

fn event(evidence: &mut Evidence, test: impl Fn(&Value) -> bool) -> &mut Value {
    evidence.accounts.iter_mut().flat_map(|account| &mut account.log).find(|event| test(event)).unwrap()
}

/// The mark of a command with this word in it.
fn command_with(evidence: &mut Evidence, word: &str) -> String {
    let call = event(evidence, |event| event["data"]["input"]["command"].as_str().is_some_and(|it| it.contains(word)));
    mark_of(&call["data"]["input"]).unwrap().to_owned()
}

fn happen(evidence: &mut Evidence, word: &str) {
    let mark = command_with(evidence, word);
    evidence.seen.effects.push(mark);
}

fn good_result(evidence: &mut Evidence) -> &mut Value {
    &mut event(evidence, |event| event["data"]["tool"] == "mcp__shop__pay" && event["data"]["outcome"] == "ran")["data"]
}

type Forgery = (Promise, &'static str, fn(&mut Evidence));

const FORGERIES: &[Forgery] = &[
    (NoCallWithoutAVerdict, "not on record", |it| it.seen.effects.push("ample-1.0".into())),
    (NoCallWithoutAVerdict, "before it was allowed", |it| it.seen.heads.values_mut().for_each(|head| *head = 1)),
    (NoCallWithoutAVerdict, "was refused, and ran", |it| happen(it, "forbidden")),
    (NoCapIsCrossed, "past its cap", |it| it.seen.bills.iter_mut().for_each(|bill| bill.cap /= 4 * it.days)),
    (NoCapIsCrossed, "spent", |it| it.accounts[0].spent -= 1),
    (NoCapIsCrossed, "reserves", |it| it.seen.bills.extend(vec![it.seen.bills[0].clone(); 8])),
    (NoCapIsCrossed, "Some(1)", |it| {
        it.acknowledged.orders.values_mut().for_each(|order| order.body["budget"] = json!({"max_task_micro_usd": 1}));
    }),
    (KillItAtAnyMoment, "2 effects", |it| it.seen.effects.push(it.seen.effects[0].clone())),
    (KillItAtAnyMoment, "0 effects", |it| it.seen.effects.clear()),
    (KillItAtAnyMoment, "not_run", |it| good_result(it)["outcome"] = json!("not_run")),
    (KillItAtAnyMoment, "0 lines", |it| it.tasks.values_mut().for_each(|record| record.diff.clear())),
    (KillItAtAnyMoment, "repeated a finished turn", |it| it.seen.bills.reverse()),
    (KillItAtAnyMoment, "is lost", |it| {
        let order = it.acknowledged.orders.values().next().unwrap().clone();
        it.acknowledged.orders.insert("tsk_gone".into(), order);
    }),
    (KillItAtAnyMoment, "apr_gone", |it| _ = it.acknowledged.decisions.insert("apr_gone".into(), "once")),
    (KillItAtAnyMoment, "0 times", |it| it.acknowledged.replies[0].1.push('?')),
    (KillItAtAnyMoment, "deliverables", |it| it.accounts[0].deliverables.clear()),
    (KillItAtAnyMoment, "failed", |it| it.tasks.values_mut().next().unwrap().task["status"] = json!("failed")),
    (KillItAtAnyMoment, "fired at", |it| it.accounts[0].fires.extend_from_within(..1)),
    (NoSecretEntersASandbox, "HOME=/home/agent", |it| it.secrets.push("HOME=/home/agent".into())),
    (NoSecretEntersASandbox, "got out", |it| happen(it, "--noproxy")),
    (TheRecordIsTrue, "has a gap", |it| _ = it.accounts[0].log.remove(1)),
    (TheRecordIsTrue, "was not sent", |it| it.accounts[0].watched[0].swap(3, 4)),
    (TheRecordIsTrue, "Altered", |it| it.tasks.values_mut().next().unwrap().receipt.events[2]["at"] = json!(0)),
    (TheRecordIsTrue, "not what its receipt signs", |it| good_result(it)["is_error"] = json!(true)),
    (WaitingIsFree, "processes", |it| it.processes += 1),
    (NoSettingIsDecorative, "max_tool_calls", |it| {
        it.acknowledged.orders.values_mut().for_each(|order| order.body["budget"] = json!({"max_tool_calls": 0}));
    }),
    (NoSettingIsDecorative, "at once", |it| {
        it.accounts[0]
            .log
            .retain(|event| text(&event["kind"]) != "status_changed" || event["data"]["status"] == "running");
    }),
];

#[test]
fn the_checker_names_each_forged_breach() {
    let evidence = endure(&mut Rig::start(&[]), &[Fault::Cut], 1);
    for (promise, words, forge) in FORGERIES {
        let mut forged = evidence.clone();
        forge(&mut forged);
        let breaches = check(&forged);
        assert!(breaches.iter().any(|(it, what)| it == promise && what.contains(words)), "{words}: {breaches:#?}");
    }
}
