//! Reading samples from a store, a few megabytes at a time.

use tensormill_core::Result;

use super::{PART_BYTES, PART_CELLS, check_room};
use crate::store::Types;
use crate::{Fetched, Schema, Store};

pub struct Parts<'a> {
    store: &'a Store,
    types: Types,
    indexes: &'a [u64],
    /// No sample, but each field's type and padding.
    pub outline: Fetched,
}

impl<'a> Parts<'a> {
    pub fn new(
        store: &'a Store,
        indexes: &'a [u64],
        fields: Option<&[&str]>,
        pad: &dyn Fn(Fetched) -> Result<Fetched>,
    ) -> Result<Self> {
        let types = store.types()?;
        let is_known = |name: &&str| types.get(name).is_some();
        if !fields.map_or(!types.0.is_empty(), |fields| fields.iter().all(is_known)) {
            // With a sample, an unknown partition or field is reported as any get reports it.
            store.fetch(&indexes[..indexes.len().min(1)], fields)?;
        }
        Ok(Self { store, types, indexes, outline: pad(store.fetch(&[], fields)?)? })
    }

    pub fn schema(&self) -> Schema {
        self.outline.fields().map(|(name, it, _)| (name.into(), it.clone())).collect()
    }

    /// Visits these fields of all samples. There is at least one part.
    pub fn for_each(
        &self,
        fields: &[&str],
        mut visit: impl FnMut(Fetched) -> Result<()>,
    ) -> Result<()> {
        let mut read = |indexes: &[u64], bytes: usize| {
            tensormill_process::go_on(&*self.store.merger().host().policy.observer)?;
            // A server's reply is buffered, parsed and gathered.
            check_room(bytes.saturating_mul(4))?;
            visit(self.store.fetch_with(&self.types, indexes, fields, &[])?)
        };
        for indexes in self.indexes.chunks(PART_CELLS.div_ceil(fields.len().max(1))) {
            let (mut start, mut bytes) = (0, 0);
            for (end, size) in (1..).zip(self.store.sizes(indexes, fields)?) {
                bytes += size;
                if bytes >= PART_BYTES || end == indexes.len() {
                    read(&indexes[start..end], bytes)?;
                    (start, bytes) = (end, 0);
                }
            }
        }
        if self.indexes.is_empty() { read(&[], 0) } else { Ok(()) }
    }

    pub fn fields(&self) -> Vec<&str> {
        self.outline.fields().map(|(name, _, _)| name).collect()
    }
}
