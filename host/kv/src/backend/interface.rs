//! What keeps cells.

use std::collections::{BTreeMap, HashSet};

use super::{ClaimRequest, ClaimState, Settlement};
use crate::{Cell, Schema, parse_key};
use tensormill_core::{Error, Result};

/// What a store says of a cell that it took, such as where it lies. Only that store interprets it.
pub type BackendMeta = Option<String>;

/// Takes one part of a put: some cells, and the types of their fields.
pub type PartSink<'a> = &'a mut dyn FnMut(&Schema, &[(&str, Cell)]) -> Result<()>;
/// Hands each part of a put to a sink, in turn.
pub type Parts<'a> = &'a mut dyn FnMut(PartSink<'_>) -> Result<()>;

/// Cells under keys of the form `<index>@<field>`, in partitions that share nothing.
///
/// A schema may have entries whose names hold NUL. A backend keeps them like any other.
pub trait Backend: Send + Sync {
    /// The store's name in messages. It holds no password.
    fn name(&self) -> &str;

    /// Stores all of the cells or none, and adds `schema` to the partition's, with which it must
    /// pass [`check_types`]. Keys are distinct. May return metadata, and then one item for each key.
    fn put(
        &self,
        partition: &str,
        schema: &Schema,
        cells: &[(&str, Cell)],
    ) -> Result<Option<Vec<BackendMeta>>>;

    /// The cell under each key. `backend` is what `put` said of each, or empty if that is not known.
    fn get(
        &self,
        partition: &str,
        keys: &[&str],
        backend: &[BackendMeta],
    ) -> Result<Vec<Option<Cell>>>;

    /// The types of a partition's fields.
    fn schema(&self, partition: &str) -> Result<Schema>;

    /// The keys of a partition's cells, in any order.
    fn keys(&self, partition: &str) -> Result<Vec<String>>;

    /// Removes these cells, or else the whole partition with its schema. Counts the cells.
    fn clear(&self, partition: &str, keys: Option<&[&str]>) -> Result<u64>;

    /// The partitions that have a schema, in any order.
    fn partitions(&self) -> Result<Vec<String>>;

    /// Like [`put`](Self::put), for cells that arrive in parts. By default it gathers them first.
    fn put_parts(&self, partition: &str, parts: Parts<'_>) -> Result<()> {
        let (mut whole, mut all) = (Schema::new(), Vec::new());
        parts(&mut |schema, cells| {
            check_types(&whole, schema)?;
            whole.extend(schema.clone());
            all.extend(cells.iter().map(|(key, cell)| (String::from(*key), cell.clone())));
            Ok(())
        })?;
        let cells = Vec::from_iter(all.iter().map(|(key, cell)| (key.as_str(), cell.clone())));
        self.put(partition, &whole, &cells).map(drop)
    }

    /// The stored size of each cell, or 0 if there is none. By default it reads the cells.
    fn sizes(&self, partition: &str, keys: &[&str]) -> Result<Vec<usize>> {
        let cells = self.get(partition, keys, &[])?;
        Ok(cells.iter().map(|cell| cell.as_ref().map_or(0, |it| it.stored().len())).collect())
    }

    /// Whether there is a cell under each key. By default it lists the partition.
    fn has(&self, partition: &str, keys: &[&str]) -> Result<Vec<bool>> {
        let stored = HashSet::<_>::from_iter(self.keys(partition)?);
        Ok(keys.iter().map(|&key| stored.contains(key)).collect())
    }

    /// The lowest `count` samples that have all of these fields, or all if there are fewer. There
    /// is at least one field, and none repeats. By default it lists the partition.
    fn first_ready(&self, partition: &str, fields: &[&str], count: usize) -> Result<Vec<u64>> {
        Ok(first_ready_among(&self.keys(partition)?, fields, count))
    }

    /// Finds the lowest whole groups that are free for a task, up to the request's count, and
    /// returns their indexes. It claims them if there are that many. By default it refuses.
    fn claim(&self, _partition: &str, _request: &ClaimRequest<'_>) -> Result<Vec<u64>> {
        Err(Error::usage(format!("{} has no claims", self.name())))
    }

    /// Ends or extends a claim if it is held, and returns what it was before.
    fn settle(&self, _partition: &str, _id: &str, _settlement: Settlement) -> Result<ClaimState> {
        Ok(ClaimState::Gone)
    }
}

pub(super) fn first_ready_among(keys: &[String], fields: &[&str], count: usize) -> Vec<u64> {
    let mut found = BTreeMap::<u64, usize>::new();
    for (index, field) in keys.iter().filter_map(|key| parse_key(key)) {
        *found.entry(index).or_default() += usize::from(fields.contains(&field));
    }
    found.into_iter().filter(|&(_, has)| has == fields.len()).map(|it| it.0).take(count).collect()
}

/// Refuses to give a field another type than it has.
pub fn check_types(stored: &Schema, given: &Schema) -> Result<()> {
    given.iter().try_for_each(|(name, given)| match stored.get(name) {
        Some(stored) if stored != given => Err(Error::usage(format!(
            "field '{}' is {stored} until its partition is cleared, and cannot become {given}",
            name.split('\0').next().unwrap_or(name)
        ))),
        _ => Ok(()),
    })
}
