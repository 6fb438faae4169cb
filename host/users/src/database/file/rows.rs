//! The two kinds of row, and their checksums.

use crate::UserState;
use rusqlite::{Connection, OptionalExtension, Row, params};

use crate::database::record::{checksum, decode, encode};
use crate::database::sum::ExactSum;
use tensormill_sqlite::{Failure, Outcome};

pub const TABLES: [&str; 2] = [
    "CREATE TABLE store (revision INTEGER, count INTEGER, first TEXT, sum BLOB, checksum BLOB)",
    "CREATE TABLE users (id TEXT PRIMARY KEY, revision INTEGER, next TEXT, state BLOB, checksum BLOB)",
];

/// The one row of `store`.
pub struct Header {
    /// How many transactions have changed the store.
    pub revision: i64,
    pub count: i64,
    /// The lowest id.
    pub first: Option<String>,
    /// The sum of all users' `z_long`. Its length is k.
    pub sum: Vec<ExactSum>,
}

impl Header {
    pub fn read(connection: &Connection) -> Outcome<Self> {
        let select = "SELECT revision, count, first, sum, checksum FROM store WHERE rowid = 1";
        let (revision, count, first, sum, stored): (_, _, _, Vec<u8>, [u8; 16]) =
            connection.query_row(select, [], |row| row.try_into())?;
        let sums = sum.as_chunks().0.iter().map(ExactSum::from_bytes).collect();
        let header = Self { revision, count, first, sum: sums };
        if header.checksum(&sum) != stored || UserState::check_k(header.sum.len()).is_err() {
            return Err(Failure::Damaged("its count and sum fail their checksum".into()));
        }
        Ok(header)
    }

    pub fn write(&self, connection: &Connection) -> Outcome<()> {
        let sum = Vec::from_iter(self.sum.iter().flat_map(|sum| sum.to_bytes())).into_flattened();
        connection.execute(
            "REPLACE INTO store (rowid, revision, count, first, sum, checksum) \
             VALUES (1, ?, ?, ?, ?, ?)",
            params![self.revision, self.count, self.first, sum, self.checksum(&sum)],
        )?;
        Ok(())
    }

    fn checksum(&self, sum: &[u8]) -> [u8; 16] {
        checksum([&self.revision.to_le_bytes(), &self.count.to_le_bytes(), link(&self.first), sum])
    }
}

/// A row of `users`.
#[derive(Clone, Debug)]
pub struct UserRow {
    /// The user's state.
    pub state: UserState,
    /// The store's revision when that was written.
    pub revision: i64,
    /// The next higher id. It proves that no user lies between, so that one whom damage has hidden
    /// is not taken for new.
    pub(super) next: Option<String>,
}

impl UserRow {
    pub(super) const SELECT: &str = "SELECT id, revision, next, state, checksum FROM users";

    /// The last user whose id compares with `id` in this way.
    pub(super) fn last(
        connection: &Connection,
        operator: &'static str,
        id: &str,
        k: usize,
    ) -> Outcome<Option<Self>> {
        let select = format!("{} WHERE id {operator} ? ORDER BY id DESC LIMIT 1", Self::SELECT);
        connection.query_row(&select, [id], |row| Ok(Self::read(row, k))).optional()?.transpose()
    }

    pub(super) fn read(row: &Row<'_>, k: usize) -> Outcome<Self> {
        let (user_id, revision, next, bytes, stored): (String, _, _, Vec<u8>, [u8; 16]) =
            row.try_into()?;
        let damaged = format!("user '{user_id}' fails its checksum");
        let record = decode(user_id, &bytes, k).map(|state| Self { state, revision, next });
        record.filter(|record| record.checksum(&bytes) == stored).ok_or(Failure::Damaged(damaged))
    }

    /// Returns its `rowid`.
    pub(super) fn write(&self, connection: &Connection) -> Outcome<i64> {
        let bytes = encode(&self.state);
        Ok(connection.query_one(
            "INSERT INTO users VALUES (?1, ?2, ?3, ?4, ?5) \
             ON CONFLICT DO UPDATE SET revision = ?2, next = ?3, state = ?4, checksum = ?5 \
             RETURNING rowid",
            params![self.state.user_id, self.revision, self.next, bytes, self.checksum(&bytes)],
            |row| row.get(0),
        )?)
    }

    fn checksum(&self, state: &[u8]) -> [u8; 16] {
        let id = self.state.user_id.as_bytes();
        checksum([id, &self.revision.to_le_bytes(), link(&self.next), state])
    }
}

/// No id is empty, so that can stand for none.
fn link(id: &Option<String>) -> &[u8] {
    id.as_deref().unwrap_or_default().as_bytes()
}
