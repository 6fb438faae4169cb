//! A partition's claims, in the tables that version 2 of the file has added.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::time::SystemTime;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Statement};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tensormill_sqlite::{Failure, Outcome};

use crate::backend::claims::{Lease, Ledger, Queue, millis};

/// A cell's field and its index in 20 digits, which sort as text. SQLite's integers are signed.
macro_rules! field {
    () => {
        "substr(key, instr(key, '@') + 1)"
    };
}
macro_rules! sample {
    () => {
        "substr('00000000000000000000' || key, instr(key, '@'), 20)"
    };
}

const ADDITIONS: &str = concat!(
    "CREATE INDEX cells_in_order ON cells (partition, ",
    field!(),
    ", ",
    sample!(),
    "); CREATE TABLE queues (partition TEXT, id TEXT, queue TEXT, \
        PRIMARY KEY (partition, id)) STRICT, WITHOUT ROWID; \
    CREATE TABLE candidates (partition TEXT, queue TEXT, sample TEXT, \
        PRIMARY KEY (partition, queue, sample)) STRICT, WITHOUT ROWID; \
    CREATE TABLE taken (partition TEXT, task TEXT, sample TEXT, claim TEXT, \
        PRIMARY KEY (partition, task, sample)) STRICT, WITHOUT ROWID; \
    CREATE TABLE claims (partition TEXT, id TEXT, deadline INTEGER, lease TEXT, \
        PRIMARY KEY (partition, id)) STRICT; \
    CREATE INDEX claims_by_deadline ON claims (partition, deadline); \
    PRAGMA user_version = 2"
);
pub const TABLES: [&str; 4] = ["queues", "candidates", "taken", "claims"];

pub fn is_upgraded(connection: &Connection) -> Outcome<bool> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get::<_, i32>(0))? > 1)
}

/// An earlier release would put cells without telling the queues, so it refuses the file from now on.
pub fn upgrade(connection: &Connection) -> Outcome<()> {
    Ok(connection.execute_batch(ADDITIONS)?)
}

pub struct Tables<'a> {
    pub connection: &'a Connection,
    pub partition: &'a str,
    statements: RefCell<HashMap<&'static str, Statement<'a>>>,
}

fn digits(index: u64) -> String {
    format!("{index:020}")
}

fn damaged(cause: impl std::fmt::Display) -> Failure {
    Failure::Damaged(format!("in its claims, {cause}"))
}

fn read<T: DeserializeOwned>(json: &str) -> Outcome<T> {
    serde_json::from_str(json).map_err(damaged)
}

fn written(record: &impl Serialize) -> Outcome<String> {
    serde_json::to_string(record).map_err(damaged)
}

impl<'a> Tables<'a> {
    pub fn new(connection: &'a Connection, partition: &'a str) -> Self {
        Self { connection, partition, statements: RefCell::default() }
    }

    /// A claim runs a few statements hundreds of times, so each is prepared once.
    fn with<T>(
        &self,
        sql: &'static str,
        run: impl FnOnce(&mut Statement<'a>) -> rusqlite::Result<T>,
    ) -> Outcome<T> {
        Ok(run(match self.statements.borrow_mut().entry(sql) {
            Entry::Occupied(prepared) => prepared.into_mut(),
            Entry::Vacant(place) => place.insert(self.connection.prepare(sql)?),
        })?)
    }

    fn one<T: FromSql>(&self, select: &'static str, parameters: impl Params) -> Outcome<Option<T>> {
        self.with(select, |select| select.query_row(parameters, |row| row.get(0)).optional())
    }

    fn all(&self, select: &'static str, parameters: impl Params) -> Outcome<Vec<String>> {
        self.with(select, |select| select.query_map(parameters, |row| row.get(0))?.collect())
    }

    /// A sample from `from` up. A damaged index could give a lower one, and scans would never end.
    fn sample(&self, select: &'static str, name: &str, from: u64) -> Outcome<Option<u64>> {
        let found = self.one::<String>(select, (self.partition, name, digits(from)))?;
        let read = |found: String| found.parse().ok().filter(|&index| index >= from);
        found.map(|found| read(found).ok_or_else(|| damaged("an index is wrong"))).transpose()
    }

    fn run(&self, statement: &'static str, parameters: impl Params) -> Outcome<()> {
        self.with(statement, |statement| statement.execute(parameters).map(drop))
    }
}

impl Ledger for Tables<'_> {
    type Error = Failure;

    fn now(&self) -> i64 {
        millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
    }

    fn next_with(&self, field: &str, from: u64) -> Outcome<Option<u64>> {
        let select = concat!(
            concat!("SELECT ", sample!(), " FROM cells WHERE partition = ? AND "),
            concat!(field!(), " = ? AND ", sample!(), " >= ? ORDER BY 1 LIMIT 1"),
        );
        self.sample(select, field, from)
    }

    fn queues(&self) -> Outcome<Vec<Queue>> {
        let queues = self.all("SELECT queue FROM queues WHERE partition = ?", [self.partition])?;
        queues.iter().map(|queue| read(queue)).collect()
    }

    fn save_queue(&mut self, queue: &Queue) -> Outcome<()> {
        self.run(
            "REPLACE INTO queues VALUES (?, ?, ?)",
            (self.partition, &queue.id, written(queue)?),
        )
    }

    fn next_candidate(&self, queue: &str, from: u64) -> Outcome<Option<u64>> {
        let select = "SELECT sample FROM candidates \
            WHERE partition = ? AND queue = ? AND sample >= ? ORDER BY 1 LIMIT 1";
        self.sample(select, queue, from)
    }

    fn set_candidate(&mut self, queue: &str, first: u64, is_one: bool) -> Outcome<()> {
        let statement = match is_one {
            true => "INSERT OR IGNORE INTO candidates VALUES (?, ?, ?)",
            false => "DELETE FROM candidates WHERE partition = ? AND queue = ? AND sample = ?",
        };
        self.run(statement, (self.partition, queue, digits(first)))
    }

    fn taker(&self, task: &str, index: u64) -> Outcome<Option<String>> {
        let select = "SELECT claim FROM taken WHERE partition = ? AND task = ? AND sample = ?";
        self.one(select, (self.partition, task, digits(index)))
    }

    fn set_taker(&mut self, task: &str, index: u64, id: Option<&str>) -> Outcome<()> {
        let (partition, sample) = (self.partition, digits(index));
        match id {
            Some(id) => {
                self.run("REPLACE INTO taken VALUES (?, ?, ?, ?)", (partition, task, sample, id))
            }
            None => {
                let delete = "DELETE FROM taken WHERE partition = ? AND task = ? AND sample = ?";
                self.run(delete, (partition, task, sample))
            }
        }
    }

    fn lease(&self, id: &str) -> Outcome<Option<Lease>> {
        let select = "SELECT lease FROM claims WHERE partition = ? AND id = ?";
        self.one::<String>(select, (self.partition, id))?.map(|lease| read(&lease)).transpose()
    }

    fn set_lease(&mut self, id: &str, lease: Option<&Lease>) -> Outcome<()> {
        let Some(lease) = lease else {
            return self
                .run("DELETE FROM claims WHERE partition = ? AND id = ?", (self.partition, id));
        };
        let row = (self.partition, id, lease.deadline, written(lease)?);
        self.run("REPLACE INTO claims VALUES (?, ?, ?, ?)", row)
    }

    fn overdue(&self, now: i64) -> Outcome<Vec<String>> {
        self.all(
            "SELECT id FROM claims WHERE partition = ? AND deadline <= ?",
            (self.partition, now),
        )
    }
}
