//! Where users' states are kept. `docs/reference/file-formats.md` has the formats.

mod file;
mod record;
mod server;
mod sum;

use std::collections::BTreeMap;

use crate::{Population, UserState};
use tensormill_core::Result;

pub use file::{UserFile, Users};
pub use record::Record;
pub use server::UserServer;

/// Users that any number of processes may share.
pub enum UserDatabase {
    File(UserFile),
    Server(Box<UserServer>),
}

/// Some users as they were at one moment.
pub struct Snapshot {
    /// The record of each user that was asked for, if there is one.
    pub records: Vec<Option<Record>>,
    /// The stored users. It is there if a record is absent, or no user was asked for.
    pub population: Option<Population>,
    /// The store's revision. No record's is higher, and that of any later change is.
    pub revision: i64,
}

/// What a write does to each user that it has read.
pub enum Change {
    Keep,
    Put(UserState),
    Delete,
}

impl UserDatabase {
    /// Its name in messages. It holds no password.
    pub fn name(&self) -> &str {
        match self {
            Self::File(file) => file.name(),
            Self::Server(server) => server.name(),
        }
    }

    /// The store's revision at some time since it was opened.
    pub fn revision(&mut self) -> Result<i64> {
        match self {
            Self::File(file) => file.read(|users| Ok(users.revision())),
            Self::Server(server) => Ok(server.opened_at),
        }
    }

    pub fn read(&mut self, ids: &[&str]) -> Result<Snapshot> {
        ids.iter().try_for_each(|id| UserState::check_id(id))?;
        match self {
            Self::File(file) => file.read(|users| users.snapshot(ids)),
            Self::Server(server) => server.read(ids),
        }
    }

    /// Reads distinct users, and makes all the changes that `decide` returns for them or none,
    /// while their other writers wait. Returns those changes and the store's revision.
    ///
    /// On a server, `decide` is called again if it took so long that another writer went first.
    pub fn write(
        &mut self,
        ids: &[&str],
        mut decide: impl FnMut(Snapshot) -> Result<Vec<Change>>,
    ) -> Result<(Vec<Change>, i64)> {
        ids.iter().try_for_each(|id| UserState::check_id(id))?;
        match self {
            Self::File(file) => file.write(|users| {
                let changes = decide(users.snapshot(ids)?)?;
                for (id, change) in ids.iter().zip(&changes) {
                    match change {
                        Change::Keep => {}
                        Change::Put(state) => users.put(state)?,
                        Change::Delete => drop(users.delete(id)?),
                    }
                }
                Ok((changes, users.revision()))
            }),
            Self::Server(server) => server.write(ids, &mut decide),
        }
    }

    /// Something of every user, in the order of their ids' bytes. `pick` also gets their number.
    pub fn collect<T>(
        &mut self,
        mut pick: impl FnMut(UserState, u64) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut picked = BTreeMap::new();
        let mut visit = |state: UserState, count| {
            picked.insert(state.user_id.clone(), pick(state, count)?);
            Ok(())
        };
        match self {
            Self::File(file) => file.read(|users| {
                let count = users.population().count;
                users.for_each(|state| visit(state, count))
            }),
            Self::Server(server) => server.for_each(|state, count| visit(state?, count)),
        }?;
        Ok(picked.into_values().collect())
    }
}
