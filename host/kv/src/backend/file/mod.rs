//! Cells in a SQLite file.

mod ledger;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::{Backend, BackendMeta, Cell, Schema, check_types, parse_key};
use rusqlite::TransactionBehavior::{self, Deferred, Immediate};
use rusqlite::{Connection, OptionalExtension, Params, Row};
use tensormill_core::{Observer, Result, try_with_capacity};
use twox_hash::XxHash3_128;

use super::claims::{Ledger, first_ready};
use super::interface::first_ready_among;
use super::{ClaimRequest, ClaimState, Parts, Settlement};
use super::{check_sizes, places, read_schema, unreadable};
use ledger::Tables;
use tensormill_process::Pool;
use tensormill_sqlite::{Database, DatabasePath, Format, Outcome};

const FORMAT: Format = Format {
    kind: "key-value store",
    application: i32::from_be_bytes(*b"TMkv"),
    version: 2,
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
            place.create(|connection| {
                FORMAT.write(connection).and_then(|()| ledger::upgrade(connection))
            })?;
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

    /// Changes a partition while other writers wait. A file of version 1 is upgraded first.
    fn change<T>(
        &self,
        partition: &str,
        work: impl FnOnce(&mut Tables<'_>) -> Outcome<T>,
    ) -> Result<T> {
        self.transact(Immediate, |connection| {
            if !ledger::is_upgraded(connection)? {
                ledger::upgrade(connection)?;
            }
            work(&mut Tables::new(connection, partition))
        })
    }

    fn insert(
        &self,
        tables: &mut Tables<'_>,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Outcome<()> {
        let Tables { connection, partition, .. } = *tables;
        check_sizes(self.name(), cells, MOST_CELL_BYTES, "SQLite's limit")?;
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
        tables.announce(&places(cells)?)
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
        self.change(partition, |tables| self.insert(tables, schema, cells)).map(|()| None)
    }

    fn put_parts(&self, partition: &str, parts: Parts<'_>) -> Result<()> {
        self.change(partition, |tables| {
            Ok(parts(&mut |schema, cells| {
                self.place.attempt(|| self.insert(tables, schema, cells))
            })?)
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
                let copy = |row: &Row<'_>| {
                    let stored = row.get_ref(1)?.as_blob()?;
                    let copied = try_with_capacity(stored.len()).map(|mut copy| {
                        copy.extend_from_slice(stored);
                        copy
                    });
                    row.get(0).map(|checksum| copied.map(|copied| (checksum, copied)))
                };
                let row = select.query_row([partition, key], copy).optional()?.transpose()?;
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

    fn sizes(&self, partition: &str, keys: &[&str]) -> Result<Vec<usize>> {
        self.transact(Deferred, |connection| {
            let select = "SELECT length(cell) FROM cells WHERE partition = ? AND key = ?";
            let mut select = connection.prepare(select)?;
            let size = |&key: &&str| {
                let size = select.query_row([partition, key], |row| row.get::<_, u32>(0));
                Ok(size.optional()?.unwrap_or(0) as usize)
            };
            keys.iter().map(size).collect()
        })
    }

    fn has(&self, partition: &str, keys: &[&str]) -> Result<Vec<bool>> {
        Ok(self.sizes(partition, keys)?.into_iter().map(|size| size > 0).collect())
    }

    fn first_ready(&self, partition: &str, fields: &[&str], count: usize) -> Result<Vec<u64>> {
        let found = self.transact(Deferred, |connection| {
            let tables = Tables::new(connection, partition);
            let find = || first_ready(fields, count, |field, from| tables.next_with(field, from));
            ledger::is_upgraded(connection)?.then(find).transpose()
        })?;
        // A reader may have no right to upgrade the file.
        found.map_or_else(|| Ok(first_ready_among(&self.keys(partition)?, fields, count)), Ok)
    }

    fn claim(&self, partition: &str, request: &ClaimRequest<'_>) -> Result<Vec<u64>> {
        self.change(partition, |tables| tables.claim(request))
    }

    fn settle(&self, partition: &str, id: &str, settlement: Settlement) -> Result<ClaimState> {
        self.change(partition, |tables| tables.settle(id, settlement))
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        self.change(partition, |tables| {
            let connection = tables.connection;
            let Some(keys) = keys else {
                let empty = |table| {
                    connection
                        .execute(&format!("DELETE FROM {table} WHERE partition = ?"), [partition])
                };
                ledger::TABLES
                    .into_iter()
                    .chain(["fields"])
                    .try_for_each(|it| empty(it).map(drop))?;
                return Ok(empty("cells")? as u64);
            };
            let mut delete =
                connection.prepare("DELETE FROM cells WHERE partition = ? AND key = ?")?;
            let counts = keys.iter().map(|key| delete.execute([partition, key]));
            let removed = counts.sum::<Result<usize, _>>()?;
            let samples =
                BTreeSet::from_iter(keys.iter().filter_map(|key| Some(parse_key(key)?.0)));
            let schema = self.schema_in(connection, partition)?;
            tables.forget(&samples, &Vec::from_iter(schema.keys().map(String::as_str)))?;
            Ok(removed as u64)
        })
    }

    fn partitions(&self) -> Result<Vec<String>> {
        self.names("SELECT DISTINCT partition FROM fields", [])
    }
}
