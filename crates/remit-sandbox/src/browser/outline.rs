//! A page as text, from its accessibility tree: what a person could see, with a number on whatever they could use.

use std::{collections::HashMap, fmt::Write};

use remit_core::transcript::clip;
use serde::Deserialize;
use serde_json::Value;

use super::devtools::text;

const CONTROLS: &str = "link button textbox searchbox combobox checkbox radio switch slider spinbutton tab option \
    menuitem menuitemcheckbox menuitemradio treeitem DisclosureTriangle Date DateTime InputTime";
const INLINE: &str = "StaticText InlineTextBox strong emphasis code mark time subscript superscript Abbr LabelText \
    ListMarker cell gridcell columnheader rowheader LayoutTableCell none";
const STATES: [&str; 6] = ["checked", "selected", "expanded", "disabled", "required", "invalid"];
const MAX_REFS: usize = 200_000;

fn is_one_of(roles: &str, role: &str) -> bool {
    roles.split(' ').any(|known| known == role)
}

/// The numbers of a document's elements. None is given twice, so a stale one never reaches another element.
#[derive(Default)]
pub(super) struct Refs {
    given: u64,
    by_node: HashMap<u64, u64>,
    /// The pieces of plain text at the last reading, since scripts make controls of what the tree does not know as one.
    pub(super) texts: Vec<(String, u64)>,
}

impl Refs {
    pub(super) fn forget(&mut self) {
        self.by_node.clear();
        self.texts.clear();
    }

    pub(super) fn node(&self, number: u64) -> Option<u64> {
        self.by_node.iter().find(|(_, given)| **given == number).map(|(node, _)| *node)
    }

    fn of(&mut self, node: u64) -> u64 {
        if self.by_node.len() >= MAX_REFS {
            self.forget();
        }
        *self.by_node.entry(node).or_insert_with(|| {
            self.given += 1;
            self.given
        })
    }
}

#[derive(Deserialize)]
pub(super) struct Tree {
    /// The root is first.
    nodes: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    node_id: String,
    ignored: bool,
    #[serde(default)]
    role: Field,
    #[serde(default)]
    name: Field,
    #[serde(default)]
    value: Field,
    #[serde(default)]
    properties: Vec<Property>,
    #[serde(default)]
    child_ids: Vec<String>,
    #[serde(rename = "backendDOMNodeId")]
    element: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Field {
    value: Value,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Field,
}

impl Tree {
    pub(super) fn title(&self) -> &str {
        self.nodes.first().map_or("", |root| text(&root.name.value))
    }
}

fn property<'a>(node: &'a Node, name: &str) -> &'a Value {
    node.properties.iter().find(|property| property.name == name).map_or(&Value::Null, |found| &found.value.value)
}

pub(super) fn outline(Tree { nodes }: &Tree, refs: &mut Refs) -> String {
    let mut unseen: HashMap<_, _> = nodes.iter().map(|node| (node.node_id.as_str(), node)).collect();
    // None stands for the end of a block.
    let (mut stack, mut page) = (vec![nodes.first().map(|root| root.node_id.as_str())], String::new());
    while let Some(next) = stack.pop() {
        let Some(node) = next.and_then(|id| unseen.remove(id)) else {
            page.extend(next.is_none().then_some('\n'));
            continue;
        };
        let role = if node.ignored { "none" } else { text(&node.role.value) };
        let (name, editable) = (text(&node.name.value), !property(node, "editable").is_null());
        let is_control = is_one_of(CONTROLS, role) || (role != "RootWebArea" && property(node, "focusable") == true);
        if !is_control && !is_one_of(INLINE, role) {
            page.push('\n');
            stack.push(None);
        }
        match (role, node.element) {
            ("MenuListPopup" | "none", _) => {}
            (_, Some(element)) if is_control => {
                page += &control(node, role, refs.of(element));
                // Its name or value already holds its words.
                if editable || (!name.is_empty() && role != "combobox" && is_one_of(CONTROLS, role)) {
                    continue;
                }
            }
            ("StaticText" | "ListMarker", element) => {
                let room = refs.texts.len() < MAX_REFS && name.len() <= 200;
                refs.texts.extend(element.filter(|_| room).map(|element| (name.trim().to_owned(), element)));
                page += name;
                continue;
            }
            ("heading", _) => page += "# ",
            ("image", _) if !name.is_empty() => _ = write!(page, "[image {:?}]", clip(name, 200)),
            ("cell" | "gridcell" | "columnheader" | "rowheader" | "LayoutTableCell", _) => page += " | ",
            _ => {}
        }
        stack.extend(node.child_ids.iter().rev().map(|id| Some(id.as_str())));
    }
    page.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

fn control(node: &Node, role: &str, number: u64) -> String {
    let mut shown = format!("[{number} {role} {:?}", clip(text(&node.name.value).trim(), 500));
    match &node.value.value {
        Value::String(value) if !value.is_empty() => _ = write!(shown, " = {:?}", clip(value, 2000)),
        Value::Number(value) => _ = write!(shown, " = {value}"),
        _ => {}
    }
    for state in STATES.into_iter().filter(|state| property(node, state) == true || property(node, state) == "true") {
        _ = write!(shown, " {state}");
    }
    shown + "]"
}
