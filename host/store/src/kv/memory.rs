//! Cells in this process's memory.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use tensormill_core::Result;
use tensormill_core::kv::{BackendMeta, Cell, Schema, Store, check_types};

/// A store that threads may share, and that ends with its process.
#[derive(Default)]
pub struct MemoryStore(RwLock<HashMap<String, Partition>>);

#[derive(Default)]
struct Partition {
    schema: Schema,
    cells: HashMap<Box<str>, Cell>,
}

impl MemoryStore {
    fn read<T>(&self, partition: &str, read: impl FnOnce(&Partition) -> T) -> Result<T> {
        let partitions = self.0.read().unwrap_or_else(PoisonError::into_inner);
        Ok(read(partitions.get(partition).unwrap_or(&Partition::default())))
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<String, Partition>> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for MemoryStore {
    fn name(&self) -> &str {
        "the store in memory"
    }

    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>> {
        let mut partitions = self.write();
        let partition = partitions.entry(partition.into()).or_default();
        check_types(&partition.schema, schema)?;
        partition.schema.extend(schema.clone());
        partition.cells.extend(cells.iter().map(|(key, cell)| (Box::from(*key), cell.clone())));
        Ok(None)
    }

    fn get(&self, partition: &str, keys: &[&str], _: &[BackendMeta]) -> Result<Vec<Option<Cell>>> {
        self.read(partition, |partition| {
            // Counting a reference is a barrier, which would keep the lookups' cache misses apart.
            let found = Vec::from_iter(keys.iter().map(|&key| partition.cells.get(key)));
            found.into_iter().map(|cell| cell.cloned()).collect()
        })
    }

    fn schema(&self, partition: &str) -> Result<Schema> {
        self.read(partition, |partition| partition.schema.clone())
    }

    fn keys(&self, partition: &str) -> Result<Vec<String>> {
        self.read(partition, |partition| {
            partition.cells.keys().map(|key| key.to_string()).collect()
        })
    }

    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64> {
        let mut partitions = self.write();
        let removed = match keys {
            None => partitions.remove(partition).map(|partition| partition.cells.len()),
            Some(keys) => partitions.get_mut(partition).map(|partition| {
                keys.iter().filter(|&&key| partition.cells.remove(key).is_some()).count()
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
