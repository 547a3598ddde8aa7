//! An answer of the API, for a person or for a script.

use anyhow::Result;
use comfy_table::{Table, presets};
use remit_core::Micros;
use serde_json::{Value, json};

use crate::{
    client::Client,
    terminal::{brief, clean, print_json, say},
};

const CELL: usize = 60;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Limit {
    /// The most rows to show
    #[arg(long, default_value_t = 100, value_name = "N")]
    pub limit: usize,
}

impl Output {
    /// Each column is a heading and the JSON pointer of its field.
    pub async fn list(self, client: &Client, path: &str, limit: usize, columns: &[(&str, &str)]) -> Result<()> {
        self.table(client.list(path, limit).await?, columns);
        Ok(())
    }

    pub fn table(self, items: Vec<Value>, columns: &[(&str, &str)]) {
        if self.json {
            return print_json(&json!({"items": items}));
        }
        if items.is_empty() {
            return say!("None.");
        }
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(columns.iter().map(|(heading, _)| heading.to_uppercase()));
        for item in &items {
            table.add_row(
                columns.iter().map(|(_, field)| brief(&cell(field, item.pointer(field).unwrap_or_default()), CELL)),
            );
        }
        for column in table.column_iter_mut() {
            column.set_padding((0, 2));
        }
        say!("{}", table.trim_fmt());
    }

    /// One field a line, leaving out those that are null.
    pub fn object(self, object: &Value) {
        let Some(fields) = object.as_object().filter(|_| !self.json) else { return print_json(object) };
        let width = fields.keys().map(String::len).max().unwrap_or(0);
        for (key, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
            say!("{:width$}  {}", clean(key), clean(&cell(key, value)).replace('\n', &format!("\n{:width$}  ", "")));
        }
    }
}

fn cell(field: &str, value: &Value) -> String {
    let micros = value.as_i64().or_else(|| value.as_str()?.parse().ok()).filter(|_| field.ends_with("micro_usd"));
    match (value, micros) {
        (_, Some(micros)) => Micros(micros).to_string(),
        (Value::Null, _) => "-".to_owned(),
        (Value::String(time), _) if field.ends_with("_at") => format!("{}Z", time.get(..19).unwrap_or(time)),
        (Value::String(text), _) => text.clone(),
        _ => value.to_string(),
    }
}
