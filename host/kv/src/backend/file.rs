//! Cells in a SQLite file.

use std::path::Path;
use std::sync::Arc;

use crate::{Backend, BackendMeta, Cell, Schema, check_types};
use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, OptionalExtension, Params};
use tensormill_core::{Observer, Result};
use twox_hash::XxHash3_128;

use super::pool::Pool;
use super::{check_sizes, read_schema, unreadable};
use tensormill_sqlite::{Database, DatabasePath, Format, Outcome};

const FORMAT: Format = Format {
    kind: "key-value store",
    application: i32::from_be_bytes(*b"TMkv"),
    version: 1,
    tables: [
        "CREATE TABLE fields (partition TEXT NOT NULL, name TEXT NOT NULL, type TEXT NOT NULL, \
            PRIMARY KEY (partition, name)) STRICT",
        "CREATE TABLE cells (partition TEXT NOT NULL, key TEXT NOT NULL, checksum BLOB NOT NULL, \
            cell BLOB NOT NULL, PRIMARY KEY (partition, key)) STRICT",
    ],
};

/// SQLite's limit on a row, less room for the other columns.
const MOST_CELL_BYTES: usize = 999_990_000;

/// A durable store, which the processes of one machine may share. Each call is a transaction.
pub struct FileBackend {
    place: DatabasePath,
    idle: Pool<Database>,
}

impl FileBackend {
    /// Opens a file, and makes it first if there is none. `observer` may stop a wait for a lock.
    pub fn open(path: &Path, observer: Arc<dyn Observer>) -> Result<Self> {
        let place = DatabasePath::new(path, observer)?;
        if !path.exists() {
            place.create(|connection| FORMAT.write(connection))?;
        }
        Ok(Self { idle: Pool::new(connect(&place)?), place })
    }

    fn transact<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce(&Connection) -> Outcome<T>,
    ) -> Result<T> {
        let mut database = self.idle.take().map_or_else(|| connect(&self.place), Ok)?;
        let outcome = database.transact(behavior, |connection, _| work(connection));
        self.idle.give_back(database);
        outcome
    }

    fn schema_in(&self, connection: &Connection, partition: &str) -> Outcome<Schema> {
        let mut select = connection.prepare("SELECT name, type FROM fields WHERE partition = ?")?;
        let fields = select.query_map([partition], |row| row.try_into())?;
        Ok(read_schema(self.name(), fields.collect::<Result<_, _>>()?)?)
    }

    fn names(&self, select: &str, parameters: impl Params) -> Result<Vec<String>> {
        self.transact(Deferred, |connection| {
            let mut select = connection.prepare(select)?;
            Ok(select.query_map(parameters, |row| row.get(0))?.collect::<Result<_, _>>()?)
        })
    }
}

fn connect(place: &DatabasePath) -> Result<Database> {
    let mut database = Database::open(place.clone())?;
    database.transact(Deferred, |connection, place| FORMAT.check(connection, place))?;
    Ok(database)
}

/// The checksum covers the names too, so that a damaged index cannot lead to another sample's cell.
fn checksum(partition: &str, key: &str, cell: &[u8]) -> [u8; 16] {
    let names = XxHash3_128::oneshot(format!("{partition}\0{key}").as_bytes());
    XxHash3_128::oneshot_with_seed(names as u64, cell).to_le_bytes()
}

impl Backend for FileBackend {
    fn name(&self) -> &str {
        &self.place.name
    }

    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        check_sizes(self.name(), cells, MOST_CELL_BYTES, "SQLite's limit")?;
        self.transact(Immediate, |connection| {
            check_types(&self.schema_in(connection, partition)?, schema)?;
            for (name, field_type) in schema {
                let declare = "INSERT OR IGNORE INTO fields VALUES (?, ?, ?)";
                connection.execute(declare, (partition, name, field_type.to_string()))?;
            }
            let mut insert = connection.prepare("REPLACE INTO cells VALUES (?, ?, ?, ?)")?;
            for (key, cell) in cells {
                let stored = cell.stored();
                insert.execute((partition, key, checksum(partition, key, stored), stored))?;
            }
            Ok(None)
        })
    }

    fn get(&self, partition: &str, keys: &[&str], _: &[BackendMeta]) -> Result<Vec<Option<Cell>>> {
        let verify = |key: &str, (expected, stored): (Vec<u8>, Vec<u8>)| {
            let is_whole = expected == checksum(partition, key, &stored);
            let cell =
                if is_whole { Cell::from_stored(stored) } else { Err("it is damaged".into()) };
            cell.map_err(|cause| unreadable(self.name(), partition, key, &cause))
        };
        self.transact(Deferred, |connection| {
            let select = "SELECT checksum, cell FROM cells WHERE partition = ? AND key = ?";
            let mut select = connection.prepare(select)?;
            let cell = |&key: &&str| {
                let row = select.query_row([partition, key], |row| row.try_into()).optional()?;
                Ok(row.map(|row| verify(key, row)).transpose()?)
            };
            keys.iter().map(cell).collect()
        })
    }

    fn schema(&self, partition: &str) -> Result<Schema> {
        self.transact(Deferred, |connection| self.schema_in(connection, partition))
    }

    fn keys(&self, partition: &str) -> Result<Vec<String>> {
        self.names("SELECT key FROM cells WHERE partition = ?", [partition])
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        let removed = self.transact(Immediate, |connection| {
            let Some(keys) = keys else {
                connection.execute("DELETE FROM fields WHERE partition = ?", [partition])?;
                return Ok(
                    connection.execute("DELETE FROM cells WHERE partition = ?", [partition])?
                );
            };
            let mut delete =
                connection.prepare("DELETE FROM cells WHERE partition = ? AND key = ?")?;
            Ok(keys.iter().map(|key| delete.execute([partition, key])).sum::<Result<_, _>>()?)
        });
        removed.map(|count| count as u64)
    }

    fn partitions(&self) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT partition FROM fields", [])
    }
}
