//! Cells in this process's memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use crate::{Backend, BackendMeta, Cell, Schema, check_types, parse_key};
use tensormill_core::{Error, Result};

/// A store that threads may share, and that ends with its process.
#[derive(Default)]
pub struct MemoryBackend(RwLock<HashMap<String, Partition>>);

#[derive(Default)]
struct Partition {
    schema: Schema,
    /// By field and index. Cells are then freed in the order of their making, and keys take no room.
    cells: BTreeMap<String, BTreeMap<u64, Cell>>,
}

impl Partition {
    fn get(&self, key: &str) -> Option<&Cell> {
        parse_key(key).and_then(|(index, field)| self.cells.get(field)?.get(&index))
    }

    fn remove(&mut self, key: &str) -> Option<Cell> {
        parse_key(key).and_then(|(index, field)| self.cells.get_mut(field)?.remove(&index))
    }
}

impl MemoryBackend {
    fn read<T>(&self, partition: &str, read: impl FnOnce(&Partition) -> T) -> Result<T> {
        let partitions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Ok(read(partitions.get(partition).unwrap_or(&Partition::default())))
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<String, Partition>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for MemoryBackend {
    fn name(&self) -> &str {
        "the store in memory"
    }

    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        let places = cells.iter().map(|(key, _)| {
            parse_key(key).ok_or_else(|| Error::usage(format!("'{key}' is no cell's key")))
        });
        let places = places.collect::<Result<Vec<_>>>()?;
        let mut partitions = self.write();
        let partition = partitions.entry(partition.into()).or_default();
        check_types(&partition.schema, schema)?;
        partition.schema.extend(schema.clone());
        let mut cells = cells.iter().map(|(_, cell)| cell.clone());
        for run in places.chunk_by(|(_, field), (_, next)| field == next) {
            let column = partition.cells.entry(run[0].1.into()).or_default();
            column.extend(run.iter().map(|&(index, _)| index).zip(&mut cells));
        }
        Ok(None)
    }

    fn get(&self, partition: &str, keys: &[&str], _: &[BackendMeta]) -> Result<Vec<Option<Cell>>> {
        self.read(partition, |partition| {
            // Clone only after all lookups: counting a reference is a memory barrier, which would
            // keep their cache misses from overlapping.
            let found = Vec::from_iter(keys.iter().map(|&key| partition.get(key)));
            found.into_iter().map(|cell| cell.cloned()).collect()
        })
    }

    fn schema(&self, partition: &str) -> Result<Schema> {
        self.read(partition, |partition| partition.schema.clone())
    }

    fn keys(&self, partition: &str) -> Result<Vec<String>> {
        self.read(partition, |partition| {
            let keys = partition.cells.iter().flat_map(|(field, column)| {
                column.keys().map(move |index| format!("{index}@{field}"))
            });
            keys.collect()
        })
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        let mut partitions = self.write();
        let removed = match keys {
            None => {
                partitions.remove(partition).map(|it| it.cells.values().map(BTreeMap::len).sum())
            }
            Some(keys) => partitions.get_mut(partition).map(|partition| {
                keys.iter().filter(|&&key| partition.remove(key).is_some()).count()
            }),
        };
        Ok(removed.unwrap_or(0) as u64)
    }

    fn partitions(&self) -> Result<Vec<String>> {
        let partitions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let in_use = partitions.iter().filter(|(_, partition)| !partition.schema.is_empty());
        Ok(in_use.map(|(name, _)| name.clone()).collect())
    }
}
