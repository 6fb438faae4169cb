//! Reading samples from a store, a few megabytes at a time.

use tensormill_core::Result;

use super::{PART_BYTES, check_room};
use crate::store::Types;
use crate::{Fetched, Schema, Store};

/// The size of a sample is known only once it is read, so this bounds a part whose samples are
/// much larger than those before it.
const MOST_SAMPLES: usize = 256;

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
        // With a sample, an unknown partition or field is reported as any get reports it.
        store.fetch(&indexes[..indexes.len().min(1)], fields)?;
        Ok(Self { store, types: store.types()?, indexes, outline: pad(store.fetch(&[], fields)?)? })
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
        let (mut rest, mut samples) = (self.indexes, 1);
        loop {
            let indexes;
            (indexes, rest) = rest.split_at(rest.len().min(samples));
            let part = self.store.fetch_with(&self.types, indexes, fields, &[])?;
            let cells = part.fields().flat_map(|(_, _, cells)| cells);
            let bytes = cells.map(|cell| cell.stored().len()).sum::<usize>();
            check_room(bytes)?;
            visit(part)?;
            if rest.is_empty() {
                return Ok(());
            }
            let fitting = PART_BYTES * indexes.len() / bytes.max(1);
            samples = fitting.clamp(1, MOST_SAMPLES.min(samples * 2));
            tensormill_process::go_on(&*self.store.merger().host().policy.observer)?;
        }
    }

    pub fn fields(&self) -> Vec<&str> {
        self.outline.fields().map(|(name, _, _)| name).collect()
    }
}
