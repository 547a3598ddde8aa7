//! Clicking and typing, with real input events wherever a person would make them.

use remit_core::{Code, Error, Result, transcript::clip};
use serde_json::{Value, json};

use super::{Browser, devtools::text};

/// An option of a closed list has no place on the screen to click.
const CHOOSE: &str = "function () {
    const list = this.localName === 'option' && this.closest('select');
    if (!list || list.matches(':disabled') || this.matches(':disabled')) return false;
    this.selected = !(list.multiple && this.selected);
    for (const kind of ['input', 'change']) list.dispatchEvent(new Event(kind, { bubbles: true }));
    return true;
}";
/// Scrolls to where a click will land, and names whatever would take the click in its place.
const AIM: &str = "function () {
    const element = this.nodeType === Node.TEXT_NODE ? this.parentElement : this;
    element.scrollIntoView({ block: 'center', inline: 'center', behavior: 'instant' });
    const range = new Range();
    range.selectNode(this);
    const box = (element === this ? this : range).getClientRects()[0];
    const hit = box && element.getRootNode().elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    if (!hit || element.contains(hit) || hit.contains(element) || hit.closest('label')?.control === element) return null;
    return hit.innerText || hit.localName;
}";
/// Selects a field's text so that typing replaces it. A field that takes no typing, such as a date, is set.
const PREPARE: &str = "function (text) {
    if (this.readOnly || this.matches(':disabled')) return 'no';
    this.focus();
    if (/^(date|time|month|week|range|color)/.test(this.type)) {
        Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, 'value').set.call(this, text);
        for (const kind of ['input', 'change']) this.dispatchEvent(new Event(kind, { bubbles: true }));
        return 'set';
    }
    if (!this.matches(':read-write')) return 'no';
    if (this.select) this.select(); else this.ownerDocument.getSelection().selectAllChildren(this);
    return 'ready';
}";

impl Browser {
    /// The element with this number, as DevTools names it.
    pub(super) fn element(&self, number: u64) -> Result<Value> {
        let node = self.refs.node(number).filter(|_| !self.devtools.page.replaced);
        let stale = || Error::conflict(format!("This page has no ref {number}. Read it again."));
        Ok(json!({"backendNodeId": node.ok_or_else(stale)?}))
    }

    /// Runs one of our own functions on an element. The model's text travels as an argument, never as code.
    async fn apply(&mut self, element: Value, function: &str, text: &str) -> Result<Value> {
        let object = self.devtools.page("DOM.resolveNode", element).await?;
        let call = json!({
            "objectId": object["object"]["objectId"],
            "functionDeclaration": function,
            "arguments": [{"value": text}],
        });
        Ok(self.devtools.page("Runtime.callFunctionOn", call).await?["result"]["value"].clone())
    }

    /// The one piece of text that reads so.
    pub(super) fn wording(&self, words: &str) -> Result<Value> {
        let texts = self.refs.texts.iter().filter(|(text, _)| text == words.trim() && !self.devtools.page.replaced);
        match texts.collect::<Vec<_>>()[..] {
            [(_, node)] => Ok(json!({"backendNodeId": node})),
            ref found => Err(Error::conflict(format!(
                "Give a ref, or text that stands alone just once. This does {} times.",
                found.len()
            ))),
        }
    }

    pub(super) async fn click(&mut self, element: Value) -> Result<()> {
        if self.apply(element.clone(), CHOOSE, "").await? == true {
            return Ok(());
        }
        if let Some(cover) = self.apply(element.clone(), AIM, "").await?.as_str() {
            return Err(Error::conflict(format!("Not clicked: something else lies over it: {:?}", clip(cover, 200))));
        }
        let shape = self.devtools.page("DOM.getContentQuads", element).await?;
        let corners = shape["quads"][0].as_array().ok_or_else(|| Error::conflict("Not clicked: it is not on show."))?;
        let [x, y] =
            [0, 1].map(|axis| corners.iter().skip(axis).step_by(2).filter_map(Value::as_f64).sum::<f64>() / 4.0);
        for (kind, button) in [("mouseMoved", "none"), ("mousePressed", "left"), ("mouseReleased", "left")] {
            self.input(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": button, "clickCount": 1}),
            )
            .await?;
        }
        Ok(())
    }

    pub(super) async fn fill(&mut self, number: u64, words: &str, submit: bool) -> Result<()> {
        match text(&self.apply(self.element(number)?, PREPARE, words).await?) {
            "set" => {}
            "ready" => self.input("Input.insertText", json!({"text": words})).await?,
            _ => return Err(Error::conflict(format!("Ref {number} takes no text."))),
        }
        for (kind, typed) in [("keyDown", "\r"), ("keyUp", "")].into_iter().filter(|_| submit) {
            let key =
                json!({"type": kind, "key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13, "text": typed});
            self.input("Input.dispatchKeyEvent", key).await?;
        }
        Ok(())
    }

    /// A tab may close in answer to input, which is no failure of the input.
    async fn input(&mut self, method: &str, event: Value) -> Result<()> {
        match self.devtools.page(method, event).await {
            Err(error) if error.code == Code::Unavailable || !self.follow_tabs().await? => Err(error),
            _ => Ok(()),
        }
    }
}
