//! Which processes share the store, and how they wake each other.
//!
//! A process holds a lock for as long as it lives: on a file with SQLite, and in the database with PostgreSQL.

mod folder;
mod peers;
mod session;

use std::{path::Path, sync::Arc};

use remit_core::{Result, id::ProcessId};

pub use self::peers::{Inbox, Peers};
use self::{folder::Folder, session::Session};
use crate::{
    Keys, Signal,
    db::{Connection, Database},
    signal::Listener,
};

pub(crate) enum Presence {
    Folder(Folder),
    Session(Session),
}

impl Presence {
    pub(crate) fn join(database: &Database, data: &Path, me: ProcessId, listener: Listener) -> Result<Self> {
        match database {
            Database::Sqlite(_) => Folder::join(data.join("processes"), me, listener).map(Self::Folder),
            Database::Postgres(server) => Session::join(server.clone(), me, listener).map(Self::Session),
        }
    }

    pub(crate) fn tell(&self, signals: &[Signal]) {
        match self {
            Self::Folder(folder) => folder.tell(signals),
            Self::Session(session) => session.tell(signals),
        }
    }

    pub(crate) fn peers(&self, keys: Arc<Keys>) -> Option<Peers> {
        if let Self::Session(session) = self { Some(session.peers(keys)) } else { None }
    }

    pub(crate) fn departed(&self, connection: &mut dyn Connection, owners: Vec<ProcessId>) -> Result<Vec<ProcessId>> {
        let mut departed = Vec::new();
        for owner in owners {
            let alive = match self {
                Self::Folder(folder) => folder.is_alive(owner)?,
                Self::Session(session) => session.is_alive(connection, owner)?,
            };
            departed.extend((!alive).then_some(owner));
        }
        Ok(departed)
    }
}
