//! What keeps cells.

use crate::{Cell, Schema};
use tensormill_core::{Error, Result};

/// What a store says of a cell that it took, such as where it lies. Only that store interprets it.
pub type BackendMeta = Option<String>;

/// Cells under keys of the form `<index>@<field>`, in partitions that share nothing.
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
}

/// Refuses to give a field another type than it has.
pub fn check_types(stored: &Schema, given: &Schema) -> Result<()> {
    given.iter().try_for_each(|(name, given)| match stored.get(name) {
        Some(stored) if stored != given => Err(Error::usage(format!(
            "field '{name}' is {stored} until its partition is cleared, and cannot become {given}"
        ))),
        _ => Ok(()),
    })
}
