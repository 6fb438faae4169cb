//! Users in a SQLite file.

mod rows;
mod transaction;

use std::path::Path;
use std::sync::Arc;

use crate::UserState;
use rusqlite::TransactionBehavior;
use tensormill_core::{Observer, Result};

use super::sum::ExactSum;
use rows::{Header, TABLES};
use tensormill_sqlite::{Database, DatabasePath, Format};
pub use transaction::Users;

const FORMAT: Format = Format {
    kind: "user store",
    application: i32::from_be_bytes(*b"TMus"),
    version: 1,
    tables: TABLES,
};

/// A file of users' states, which any number of processes may share.
pub struct UserFile(Database);

impl UserFile {
    /// Makes a file with what `fill` puts in it, unless there is one by the time that it is whole.
    pub fn create(
        path: &Path,
        k: usize,
        observer: Arc<dyn Observer>,
        fill: impl FnOnce(&mut Users<'_>) -> Result<()>,
    ) -> Result<()> {
        UserState::check_k(k)?;
        let place = DatabasePath::new(path, observer)?;
        place.create(|connection| {
            FORMAT.write(connection)?;
            let sum = vec![ExactSum::default(); k];
            Header { revision: 0, count: 0, first: None, sum }.write(connection)?;
            Users::run(connection, &place, fill)
        })
    }

    /// Opens a file that exists, and reads no user. `observer` may stop a wait for a lock.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Self> {
        let place =
            DatabasePath::new(path, observer)?.hint(" (the name of an npz must end in .npz)");
        let mut database = Database::open(place)?;
        database.transact(TransactionBehavior::Deferred, |it, place| FORMAT.check(it, place))?;
        Ok(Self(database))
    }

    pub fn name(&self) -> &str {
        &self.0.place.name
    }

    /// Reads from one consistent view.
    pub fn read<T>(&mut self, work: impl FnOnce(&Users<'_>) -> Result<T>) -> Result<T> {
        self.0.transact(TransactionBehavior::Deferred, |connection, place| {
            Users::run(connection, place, |users| work(users))
        })
    }

    /// Reads and writes while other writers wait. If this succeeds, all of it is on the disk.
    pub fn write<T>(&mut self, work: impl FnOnce(&mut Users<'_>) -> Result<T>) -> Result<T> {
        self.0.transact(TransactionBehavior::Immediate, |connection, place| {
            Users::run(connection, place, work)
        })
    }
}
