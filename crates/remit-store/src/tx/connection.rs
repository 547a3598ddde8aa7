//! Connections. Secrets and the snapshot of tools are kept beside the document, and never in it.

use remit_core::{
    Error, Result,
    connection::{Connection, Standing},
    id::{ConnectionId, MemberId},
    mcp::McpTool,
    page::{Page, Paging},
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Tx,
    db::{Row, Value, json, params},
    schema::{BY_ID, NARROW_BY_ID},
    tx::Select,
};

const SELECT: &str = "SELECT doc FROM connections WHERE org_id = $1";

/// Names are unique for the organisation, and apart from that for each member.
fn scope(member: Option<MemberId>) -> String {
    member.map(|member| member.to_string()).unwrap_or_default()
}

impl Tx<'_> {
    /// A revoked connection gives up its name.
    pub fn save_connection(&mut self, connection: &Connection, secrets: &impl Serialize) -> Result<()> {
        let Connection { id, member_id, .. } = *connection;
        let name = (connection.status != Standing::Revoked).then(|| connection.name.to_ascii_lowercase());
        let doc = json(&Connection { tools: None, authorization_url: None, ..connection.clone() });
        let sealed = self.keys.cipher.seal_json(&self.secrets_place(id), secrets);
        let sql = "INSERT INTO connections (org_id, id, scope, name, doc, sealed, tools) VALUES ($1, $2, $3, $4, $5, $6, '[]')
            ON CONFLICT (id) DO UPDATE SET name = $4, doc = $5, sealed = $6";
        self.execute(sql, params![id, scope(member_id), Value::optional(name), doc, sealed])
    }

    pub fn connection<S: DeserializeOwned>(&mut self, id: ConnectionId) -> Result<(Connection, S)> {
        let sql = "SELECT doc, sealed FROM connections WHERE org_id || '' = $1 AND id = $2";
        let row = self.one(sql, params![id], |row| Ok((row.document()?, row.bytes()?)))?;
        let (connection, sealed) = row.ok_or_else(|| Error::not_found("connection", id))?;
        Ok((connection, self.keys.cipher.open_json(&self.secrets_place(id), &sealed)?))
    }

    /// A member's own connection, or with none the organisation's. The name may be in any letter case.
    pub fn connection_named(&mut self, member: Option<MemberId>, name: &str) -> Result<Option<Connection>> {
        let sql = format!("{SELECT} AND scope = $2 AND name = $3");
        self.one(&sql, params![scope(member), name.to_ascii_lowercase()], Row::document)
    }

    /// Those that are not revoked: the organisation's and `member`'s, or `everyones`.
    pub fn connections(
        &mut self,
        member: Option<MemberId>,
        everyones: bool,
        paging: &Paging,
    ) -> Result<Page<Connection>> {
        let mut select = Select::new(&format!("{SELECT} AND name IS NOT NULL"));
        select.and("scope IN ('', ?)", (!everyones).then(|| scope(member)));
        // No index has a member's order, so theirs are found by scope, and other members' are not read.
        let order = if everyones { BY_ID } else { NARROW_BY_ID };
        self.page(select, order, paging, Row::document, |connection: &Connection| connection.id.to_string())
    }

    pub fn personal_connections(&mut self, member: MemberId) -> Result<Vec<Connection>> {
        self.all(&format!("{SELECT} AND scope = $2 AND name IS NOT NULL ORDER BY name"), params![member], Row::document)
    }

    pub fn connection_tools(&mut self, id: ConnectionId) -> Result<Vec<McpTool>> {
        let sql = "SELECT tools FROM connections WHERE org_id || '' = $1 AND id = $2";
        Ok(self.one(sql, params![id], Row::document)?.unwrap_or_default())
    }

    pub fn save_connection_tools(&mut self, id: ConnectionId, tools: &[McpTool]) -> Result<()> {
        self.execute("UPDATE connections SET tools = $3 WHERE org_id || '' = $1 AND id = $2", params![id, json(&tools)])
    }

    fn secrets_place(&self, id: ConnectionId) -> String {
        format!("the secrets of {id} in {}", self.org_id)
    }
}
