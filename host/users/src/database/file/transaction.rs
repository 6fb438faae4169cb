//! Reading and writing users, so that their links, count and sum stay true.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Population, UserState};
use rusqlite::{Connection, OptionalExtension};
use tensormill_core::{Error, Result};

use super::rows::{Header, UserRow};
use crate::database::{Record, Snapshot};
use tensormill_sqlite::{DatabasePath, Failure, Outcome, PAGE_BYTES};

/// What a record takes in its page beyond its vectors, at the least.
const OVERHEAD_BYTES: usize = 32;
/// The least of a record that SQLite keeps in its page when the rest overflows.
const LOCAL_BYTES: usize = PAGE_BYTES / 9;

/// The users as one transaction sees them. All that it reads is verified, absences too.
pub struct Users<'a> {
    connection: &'a Connection,
    place: &'a DatabasePath,
    header: Header,
    has_changed: bool,
    /// The `rowid` of each row that was written or removed.
    touched: BTreeSet<i64>,
}

impl<'a> Users<'a> {
    pub(super) fn run<T>(
        connection: &'a Connection,
        place: &'a DatabasePath,
        work: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Outcome<T> {
        let header = Header::read(connection)?;
        let mut users =
            Self { connection, place, header, has_changed: false, touched: BTreeSet::new() };
        let done = work(&mut users)?;
        if users.has_changed {
            users.header.write(connection)?;
            users.check_neighbours()?;
        }
        Ok(done)
    }

    /// The length of every vector.
    pub fn k(&self) -> usize {
        self.header.sum.len()
    }

    /// The store's revision. It rises by one with each transaction's first change.
    pub fn revision(&self) -> i64 {
        self.header.revision
    }

    /// How many users there are, and the sum of their `z_long`.
    pub fn population(&self) -> Population {
        let sum = self.header.sum.iter().map(|sum| sum.to_f64()).collect();
        Population { sum, count: self.header.count as u64 }
    }

    /// A user's record, if there is one.
    pub fn get(&self, id: &str) -> Result<Option<Record>> {
        Ok(self.row(id)?.map(|UserRow { state, revision, .. }| Record { state, revision }))
    }

    pub fn snapshot(&self, ids: &[&str]) -> Result<Snapshot> {
        let records = ids.iter().map(|id| self.get(id)).collect::<Result<Vec<_>>>()?;
        let is_needed = records.is_empty() || records.iter().any(Option::is_none);
        let population = is_needed.then(|| self.population());
        Ok(Snapshot { records, population, revision: self.revision() })
    }

    /// The `stamp` or the `users` of the store's own npz, if they have ever been noted.
    pub fn npz(&self, column: &'static str) -> Result<Option<Vec<u8>>> {
        self.place.attempt(|| {
            let table = "SELECT 1 FROM sqlite_schema WHERE name = 'npz'";
            if !self.connection.prepare(table)?.exists([])? {
                return Ok(None);
            }
            let select = format!("SELECT {column} FROM npz");
            Ok(self.connection.query_row(&select, [], |row| row.get(0)).optional()?)
        })
    }

    pub fn set_npz(&self, stamp: &[u8], users: &[u8]) -> Result<()> {
        self.place.attempt(|| {
            self.connection
                .execute_batch("CREATE TABLE IF NOT EXISTS npz (stamp BLOB, users BLOB)")?;
            let replace = "REPLACE INTO npz (rowid, stamp, users) VALUES (1, ?, ?)";
            Ok(self.connection.execute(replace, [stamp, users]).map(drop)?)
        })
    }

    /// Adds or replaces a user.
    pub fn put(&mut self, state: &UserState) -> Result<()> {
        state.check(self.k())?;
        self.place.attempt(|| {
            let next = match self.at_or_before(&state.user_id)? {
                Some(old) if old.state.user_id == state.user_id => {
                    self.tally(&old.state, -1);
                    old.next
                }
                before => self.relink(before, Some(state.user_id.clone()))?,
            };
            self.tally(state, 1);
            self.write(&UserRow { state: state.clone(), revision: self.revision(), next })
        })
    }

    /// Removes a user, and tells whether there was one.
    pub fn delete(&mut self, id: &str) -> Result<bool> {
        let Some(old) = self.row(id)? else { return Ok(false) };
        self.place.attempt(|| {
            let before = UserRow::last(self.connection, "<", id, self.k())?;
            if self.relink(before, old.next)?.as_deref() != Some(id) {
                return Err(Failure::Damaged(format!("the user before '{id}' is missing")));
            }
            self.tally(&old.state, -1);
            let delete = "DELETE FROM users WHERE id = ? RETURNING rowid";
            self.touched.insert(self.connection.query_one(delete, [id], |row| row.get(0))?);
            Ok(true)
        })
    }

    /// Visits every user, in the order of their ids' bytes.
    pub fn for_each(&self, mut visit: impl FnMut(UserState) -> Result<()>) -> Result<()> {
        self.place.attempt(|| {
            let mut select =
                self.connection.prepare(&format!("{} ORDER BY id", UserRow::SELECT))?;
            let mut rows = select.query([])?;
            let mut next = self.header.first.clone();
            while let Some(id) = next {
                let record = rows.next()?.map(|row| UserRow::read(row, self.k())).transpose()?;
                let record = record.filter(|it| it.state.user_id == id).ok_or_else(|| lost(&id))?;
                next = record.next;
                visit(record.state)?;
            }
            Ok(())
        })
    }

    /// The users that a damaged file still holds whole, and an error that counts the others.
    pub fn salvage(&self) -> Result<(Vec<UserState>, Option<Error>)> {
        let mut states = BTreeMap::new();
        // A scan ends at a broken page, so the table and its index are each read from both ends.
        for order in ["rowid", "rowid DESC", "id", "id DESC"] {
            let select = format!("{} ORDER BY {order}", UserRow::SELECT);
            self.place.attempt(|| {
                let mut select = self.connection.prepare(&select)?;
                let rows = select.query_map([], |row| Ok(UserRow::read(row, self.k())))?;
                let whole = rows.map_while(Result::ok).flatten();
                states.extend(whole.map(|record| (record.state.user_id.clone(), record.state)));
                Ok(())
            })?;
        }
        let (count, lost) = (self.header.count, self.header.count - states.len() as i64);
        let cause = format!("{lost} of its {count} users cannot be read");
        let loss = (lost > 0).then(|| Error::file(&self.place.name, cause));
        Ok((states.into_values().collect(), loss))
    }

    fn row(&self, id: &str) -> Result<Option<UserRow>> {
        UserState::check_id(id)?;
        let nearest = self.place.attempt(|| self.at_or_before(id))?;
        Ok(nearest.filter(|record| record.state.user_id == id))
    }

    /// The user with this id, or else the one before, whose link must lead past it.
    fn at_or_before(&self, id: &str) -> Outcome<Option<UserRow>> {
        let nearest = UserRow::last(self.connection, "<=", id, self.k())?;
        let next = nearest.as_ref().map_or(&self.header.first, |record| &record.next);
        match (next.as_deref(), &nearest) {
            (Some(next), _) if next <= id => Err(lost(next)),
            (_, Some(record)) if record.state.user_id.as_str() > id => {
                Err(Failure::Damaged("its index is out of order".into()))
            }
            _ => Ok(nearest),
        }
    }

    /// Points a user, or else the header, to `next`. Returns what it pointed to before.
    fn relink(&mut self, from: Option<UserRow>, next: Option<String>) -> Outcome<Option<String>> {
        let Some(mut record) = from else {
            return Ok(std::mem::replace(&mut self.header.first, next));
        };
        let earlier = std::mem::replace(&mut record.next, next);
        self.write(&record).map(|()| earlier)
    }

    fn write(&mut self, record: &UserRow) -> Outcome<()> {
        self.touched.insert(record.write(self.connection)?);
        Ok(())
    }

    /// SQLite trusts a page's header about its free space. If that is damaged, a write lands on
    /// other users, so all who may share a page with a touched row are verified before the commit.
    fn check_neighbours(&self) -> Outcome<()> {
        let in_page = (PAGE_BYTES / (8 * self.k() + OVERHEAD_BYTES).min(LOCAL_BYTES)) as i64 + 1;
        let (stride, mut covered) = (in_page / 2, i64::MIN);
        for &rowid in &self.touched {
            if rowid <= covered {
                continue;
            }
            covered = rowid.saturating_add(stride);
            for (side, rows) in
                [("< ? ORDER BY rowid DESC", in_page), (">= ? ORDER BY rowid", in_page + stride)]
            {
                let select = format!("{} WHERE rowid {side} LIMIT ?", UserRow::SELECT);
                let mut select = self.connection.prepare(&select)?;
                let mut records =
                    select.query_and_then([rowid, rows], |row| UserRow::read(row, self.k()))?;
                records.try_for_each(|record| record.map(drop))?;
            }
        }
        Ok(())
    }

    /// Counts a user in with a `sign` of 1, or out with -1.
    fn tally(&mut self, state: &UserState, sign: i8) {
        self.header.revision += i64::from(!std::mem::replace(&mut self.has_changed, true));
        self.header.count += i64::from(sign);
        for (sum, &value) in self.header.sum.iter_mut().zip(&state.z_long) {
            sum.add(if sign < 0 { -value } else { value });
        }
    }
}

fn lost(id: &str) -> Failure {
    Failure::Damaged(format!("user '{id}' is missing"))
}
