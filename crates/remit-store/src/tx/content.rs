//! What people, models and tools said. It is sealed under the task's key and stored once.

use remit_core::{Error, Result, approval::Asked, id::TaskId, transcript::Entry};
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{
    TaskKey, Tx,
    db::{Row, Shape, params},
};

static CONTENT: Shape = Shape::insert("contents", "org_id, task_id, slot, sealed");

/// A place in a task's content. From 0 up is the transcript, in order; below 0 stands aside from it.
pub type Slot = i64;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Entry(Entry),
    /// Earlier tasks to remember. Their words are read when the transcript is, so erasing them reaches here too.
    Recall(Vec<TaskId>),
    Files(Vec<Attachment>),
    /// It takes the place of the transcript before it, once the context is full.
    Summary(String),
    /// An aside that has joined the transcript.
    Aside(Slot),
    Note(String),
    Findings(Findings),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub base64: String,
}

/// What the gate found in a call.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    pub asks: Vec<Asked>,
    /// Paths of the call, and where each really leads.
    pub links: Vec<(String, String)>,
    /// What is asked for, where that is no call of the model's.
    pub input: Option<Json>,
}

impl Content {
    pub fn text(&self) -> String {
        match self {
            Self::Entry(entry) => entry.text(),
            Self::Summary(text) | Self::Note(text) => text.clone(),
            Self::Files(files) => {
                files.iter().map(|file| format!("[file: {}]", file.name)).collect::<Vec<_>>().join("\n")
            }
            Self::Recall(_) | Self::Aside(_) | Self::Findings(_) => String::new(),
        }
    }
}

fn place(task: TaskId, slot: Slot) -> String {
    format!("slot {slot} of {task}")
}

impl Tx<'_> {
    pub(crate) fn add_task_key(&mut self, task: TaskId, key: TaskKey) -> Result<()> {
        let sealed = self.keys.cipher.seal(&format!("the key of {task}"), &key.secret);
        self.task_keys.insert(task, key);
        self.execute("INSERT INTO task_keys (org_id, task_id, sealed) VALUES ($1, $2, $3)", params![task, sealed])
    }

    /// Spares the look-up, for a caller that already holds the key of an unfinished task.
    pub fn lend_key(&mut self, task: TaskId, key: TaskKey) {
        self.task_keys.insert(task, key);
    }

    /// None once the task's content is erased.
    pub fn find_key(&mut self, task: TaskId) -> Result<Option<&TaskKey>> {
        if !self.task_keys.contains_key(&task)
            && let Some(sealed) =
                self.one("SELECT sealed FROM task_keys WHERE org_id = $1 AND task_id = $2", params![task], Row::bytes)?
        {
            let secret = self.keys.cipher.open(&format!("the key of {task}"), &sealed)?;
            let secret = secret.try_into().map_err(|_| Error::internal("a task's key has the wrong length"))?;
            self.task_keys.insert(task, TaskKey::new(secret));
        }
        Ok(self.task_keys.get(&task))
    }

    pub fn key(&mut self, task: TaskId) -> Result<&TaskKey> {
        self.find_key(task)?.ok_or_else(|| Error::conflict(format!("the content of {task} has been erased")))
    }

    pub fn put(&mut self, task: TaskId, slot: Slot, content: &Content) -> Result<()> {
        let sealed = self.key(task)?.cipher.seal_json(&place(task, slot), content);
        self.gather(&CONTENT, params![task, slot, sealed])
    }

    /// Adds to the end of the transcript.
    pub fn append(&mut self, task: TaskId, content: &Content) -> Result<Slot> {
        let transcript = &mut self.task(task)?.transcript;
        let slot = transcript.next;
        transcript.next += 1;
        self.put(task, slot, content).map(|()| slot)
    }

    pub fn set_aside(&mut self, task: TaskId, content: &Content) -> Result<Slot> {
        let transcript = &mut self.task(task)?.transcript;
        transcript.asides += 1;
        let slot = -transcript.asides;
        self.put(task, slot, content).map(|()| slot)
    }

    pub fn content(&mut self, task: TaskId, slot: Slot) -> Result<Option<Content>> {
        Ok(self.contents(task, slot, slot, 1)?.pop().map(|(_, content)| content))
    }

    pub fn text_at(&mut self, task: TaskId, slot: Option<Slot>) -> Result<Option<String>> {
        Ok(slot.map(|slot| self.content(task, slot)).transpose()?.flatten().map(|content| content.text()))
    }

    /// Up to `limit` contents from slot `first` to slot `last`. An erased task has none.
    pub fn contents(&mut self, task: TaskId, first: Slot, last: Slot, limit: u32) -> Result<Vec<(Slot, Content)>> {
        let Some(key) = self.find_key(task)?.cloned() else { return Ok(Vec::new()) };
        let sql = "SELECT slot, sealed FROM contents WHERE org_id = $1 AND task_id = $2 AND slot BETWEEN $3 AND $4
            ORDER BY slot LIMIT $5";
        self.all(sql, params![task, first, last, limit], |row| {
            let slot = row.int()?;
            Ok((slot, key.cipher.open_json(&place(task, slot), &row.bytes()?)?))
        })
    }

    /// Destroys a task's key and every row that holds its words. Its spec and ledger stay.
    pub fn erase(&mut self, task: TaskId) -> Result<()> {
        self.task_keys.remove(&task);
        self.unstore_files_of(task)?;
        for table in ["task_keys", "contents", "memories", "deliverables"] {
            self.execute(&format!("DELETE FROM {table} WHERE org_id = $1 AND task_id = $2"), params![task])?;
        }
        self.execute("DELETE FROM requests WHERE org_id || '' = $1 AND task_id = $2", params![task])
    }
}
