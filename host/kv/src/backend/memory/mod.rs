//! Cells in this process's memory.

mod ledger;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use crate::{Backend, BackendMeta, Cell, Schema, check_types, parse_key};
use tensormill_core::Result;

use super::claims::{Ledger, first_ready};
use super::{ClaimRequest, ClaimState, Settlement, places};

/// A store that threads may share, and that ends with its process.
#[derive(Default)]
pub struct MemoryBackend(RwLock<HashMap<String, Partition>>);

#[derive(Default)]
struct Partition {
    schema: Schema,
    /// By field and index. Cells are then freed in the order of their making, and keys take no room.
    cells: BTreeMap<String, BTreeMap<u64, Cell>>,
    claims: ledger::Claims,
}

impl Partition {
    fn get(&self, key: &str) -> Option<&Cell> {
        parse_key(key).and_then(|(index, field)| self.cells.get(field)?.get(&index))
    }

    fn remove(&mut self, keys: &[&str]) -> Result<usize> {
        let remove = |(index, field)| self.cells.get_mut(field)?.remove(&index).map(|_| index);
        let removed =
            Vec::from_iter(keys.iter().filter_map(|key| parse_key(key)).filter_map(remove));
        let fields = Vec::from_iter(self.cells.keys().cloned());
        let samples = BTreeSet::from_iter(removed.iter().copied());
        self.forget(&samples, &Vec::from_iter(fields.iter().map(String::as_str)))?;
        Ok(removed.len())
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
        let places = places(cells)?;
        let mut partitions = self.write();
        let partition = partitions.entry(partition.into()).or_default();
        check_types(&partition.schema, schema)?;
        partition.schema.extend(schema.clone());
        let mut cells = cells.iter().map(|(_, cell)| cell.clone());
        for run in places.chunk_by(|(_, field), (_, next)| field == next) {
            let column = partition.cells.entry(run[0].1.into()).or_default();
            column.extend(run.iter().map(|&(index, _)| index).zip(&mut cells));
        }
        partition.announce(&places).map(|()| None)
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

    fn has(&self, partition: &str, keys: &[&str]) -> Result<Vec<bool>> {
        self.read(partition, |it| keys.iter().map(|key| it.get(key).is_some()).collect())
    }

    fn first_ready(&self, partition: &str, fields: &[&str], count: usize) -> Result<Vec<u64>> {
        self.read(partition, |it| first_ready(fields, count, |name, at| it.next_with(name, at)))?
    }

    fn claim(&self, partition: &str, request: &ClaimRequest<'_>) -> Result<Vec<u64>> {
        self.write().entry(partition.into()).or_default().claim(request)
    }

    fn settle(&self, partition: &str, id: &str, settlement: Settlement) -> Result<ClaimState> {
        self.write().get_mut(partition).map_or(Ok(ClaimState::Gone), |it| it.settle(id, settlement))
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        let mut partitions = self.write();
        let removed = match keys {
            None => {
                partitions.remove(partition).map(|it| it.cells.values().map(BTreeMap::len).sum())
            }
            Some(keys) => partitions.get_mut(partition).map(|it| it.remove(keys)).transpose()?,
        };
        Ok(removed.unwrap_or(0) as u64)
    }

    fn partitions(&self) -> Result<Vec<String>> {
        let partitions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let in_use = partitions.iter().filter(|(_, partition)| !partition.schema.is_empty());
        Ok(in_use.map(|(name, _)| name.clone()).collect())
    }
}
