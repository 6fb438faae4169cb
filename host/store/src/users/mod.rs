//! A database of users' states.

mod rows;
mod sum;
mod transaction;

use std::path::Path;
use std::sync::Arc;

use rusqlite::{Connection, TransactionBehavior};
use tensormill_core::users::UserState;
use tensormill_core::{Error, Observer, Result};

use crate::sqlite::{Database, Failure, Outcome, Place};
pub use rows::Record;
use rows::{Header, TABLES};
use sum::ExactSum;
pub use transaction::Users;

/// "TMus", in SQLite's `application_id`.
const APPLICATION: i32 = 0x544d_7573;
/// In SQLite's `user_version`.
const VERSION: i32 = 1;

/// A file of users' states, which any number of processes may share.
pub struct UserDatabase(Database);

impl UserDatabase {
    /// Makes a file with these users, unless there is one by the time that it is whole.
    pub fn create(
        path: &Path,
        k: usize,
        states: &[UserState],
        observer: Arc<dyn Observer>,
    ) -> Result<()> {
        UserState::check_k(k)?;
        let place = Place::new(path, observer)?;
        place.create(|connection| {
            connection.pragma_update(None, "application_id", APPLICATION)?;
            connection.pragma_update(None, "user_version", VERSION)?;
            TABLES.iter().try_for_each(|table| connection.execute_batch(table))?;
            let sum = vec![ExactSum::default(); k];
            Header { revision: 0, count: 0, first: None, sum }.write(connection)?;
            Users::run(connection, &place, |users| states.iter().try_for_each(|it| users.put(it)))
        })
    }

    /// Opens a file that exists, and reads no user. `observer` may stop a wait for a lock.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Self> {
        let mut database = Database::open(Place::new(path, observer)?)?;
        database.transact(TransactionBehavior::Deferred, check_format)?;
        Ok(Self(database))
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

fn check_format(connection: &Connection, place: &Place) -> Outcome<()> {
    let pragma = |name| connection.pragma_query_value(None, name, |row| row.get::<_, i32>(0));
    let refuse = |cause: &str| Err(Error::file(&place.name, cause).into());
    match (pragma("application_id")?, pragma("user_version")?) {
        (APPLICATION, VERSION) => {}
        (APPLICATION, other) => {
            return refuse(&format!(
                "its format is version {other}, and this host reads {VERSION}"
            ));
        }
        _ => return refuse("it is a SQLite database, but no user store"),
    }
    let known = "SELECT count(*) FROM sqlite_schema WHERE sql IN (?, ?)";
    match connection.query_row(known, TABLES, |row| row.get(0))? {
        2 => Ok(()),
        _ => Err(Failure::Damaged("its tables are not those of its format".into())),
    }
}
