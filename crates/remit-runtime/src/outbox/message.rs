//! What a webhook says. It is put together as it is sent, so content that has been erased is not in it.

use remit_core::{
    Result,
    delivery::{Delivery, Occasion},
    task::Task,
    transcript::clip,
};
use remit_store::{About, DeliveryRow, Tx};
use serde_json::{Value, json};

use crate::state::view;

/// Bytes of each quotation in a chat message. Escaped, it is still within Slack's 40,000 characters.
const QUOTED: usize = 2500;

fn data(tx: &mut Tx, row: &DeliveryRow, task: &Task, link: Option<&str>) -> Result<Value> {
    let mut data = json!({
        "agent": tx.agent(task.agent_id)?.name,
        "task": task,
        "url": link,
    });
    match row.about {
        About::Task => {}
        About::Approval(id) => data["approval"] = json!(tx.approval(id).and_then(|row| view::approval(tx, row))?),
        About::Question(asker, slot) => data["question"] = json!(tx.text_at(asker, Some(slot))?),
        About::Budget { spent, cap } => data["budget"] = json!({"spent_micro_usd": spent, "cap_micro_usd": cap}),
    }
    Ok(data)
}

pub(super) fn webhook(tx: &mut Tx, row: &DeliveryRow, link: Option<&str>) -> Result<Value> {
    let Delivery { event, created_at, task_id, .. } = row.delivery;
    let task = view::task(tx, task_id)?;
    Ok(json!({"type": event, "timestamp": created_at, "data": data(tx, row, &task, link)?}))
}

pub(super) fn slack(tx: &mut Tx, row: &DeliveryRow, link: Option<&str>) -> Result<Value> {
    let task = view::task(tx, row.delivery.task_id)?;
    let data = data(tx, row, &task, link)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (news, words) = match row.about {
        About::Approval(_) => {
            let asked = &data["approval"];
            (format!("needs an approval for {}", text(&asked["tool"])), Some(asked["input"].to_string()))
        }
        About::Question(..) => ("asks a question".to_owned(), Some(text(&data["question"]))),
        About::Budget { spent, cap } => (format!("has spent {spent} of its cap of {cap}"), None),
        About::Task if row.delivery.event == Some(Occasion::Braked) => ("is braked at a cap".to_owned(), task.error),
        About::Task => {
            (format!("ended a task as {}, for {}", task.status, task.spent_micro_usd), task.result.or(task.error))
        }
    };
    let mut lines = vec![format!("*{}* {}", escape(&text(&data["agent"])), escape(&news))];
    // A channel has readers who may not see a personal task.
    let words = words.filter(|words| !words.is_empty() && task.erased_at.is_none() && task.personal_to.is_none());
    // As code, so that nothing in it is read as formatting, a link or a mention.
    lines.extend(words.map(|words| format!("```{}```", escape(&clip(&words, QUOTED)).replace('`', "\u{2cb}"))));
    lines.push(link.map_or_else(|| task.id.to_string(), |link| format!("<{}|Open the task>", escape(link))));
    Ok(json!({"text": lines.join("\n"), "unfurl_links": false, "unfurl_media": false}))
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
