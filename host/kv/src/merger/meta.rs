//! Operations on batches' metadata.

use crate::{BatchMeta, CellMeta};
use tensormill_core::{Error, Result};

use super::Merger;

impl Merger {
    /// Each cell's element type, shape and metadata from the store, in the order of the keys.
    pub fn cells(&self, batch: &BatchMeta) -> Result<Vec<CellMeta>> {
        partition_of(&[batch])?;
        let cells = self.call(|it| it.cells(batch))?;
        self.check_count("cells", cells.len(), batch.columns.len() * batch.indexes.len())?;
        Ok(cells)
    }

    /// The samples at these positions in a batch, with these of its fields.
    pub fn select(
        &self,
        batch: &BatchMeta,
        positions: &[u64],
        fields: &[&str],
    ) -> Result<BatchMeta> {
        let partition = partition_of(&[batch])?;
        let selected = self.call(|it| it.select(batch, positions, fields))?;
        self.check_count("samples", selected.indexes.len(), positions.len())?;
        self.checked_result(selected, partition)
    }

    /// The samples of batches with the same fields, one batch after another.
    pub fn concat(&self, batches: &[&BatchMeta]) -> Result<BatchMeta> {
        let partition = partition_of(batches)?;
        let whole = self.call(|it| it.concat(batches))?;
        self.check_count("samples", whole.indexes.len(), samples(batches.iter().copied()))?;
        self.checked_result(whole, partition)
    }

    /// The fields of two batches with the same samples. A field of both is the second's.
    pub fn union(&self, first: &BatchMeta, second: &BatchMeta) -> Result<BatchMeta> {
        let partition = partition_of(&[first, second])?;
        let united = self.call(|it| it.union(first, second))?;
        self.check_count("samples", united.indexes.len(), first.indexes.len())?;
        self.checked_result(united, partition)
    }

    /// Cuts a batch into `count` parts, whose sizes differ by one at most, the larger first.
    pub fn chunk(&self, batch: &BatchMeta, count: u32) -> Result<Vec<BatchMeta>> {
        let partition = partition_of(&[batch])?;
        let parts = self.call(|it| it.chunk(batch, count))?;
        self.check_count("parts", parts.len(), count as usize)?;
        self.check_count("samples", samples(&parts), batch.indexes.len())?;
        parts.into_iter().map(|part| self.checked_result(part, partition)).collect()
    }

    fn check_count(&self, what: &str, given: usize, wanted: usize) -> Result<()> {
        if given != wanted {
            return Err(self.breach(format!("it gave {given} {what}, not {wanted}")));
        }
        Ok(())
    }

    fn checked_result(&self, batch: BatchMeta, partition: &str) -> Result<BatchMeta> {
        batch.check().map_err(|cause| self.breach(cause))?;
        Ok(BatchMeta { partition: partition.into(), ..batch })
    }
}

fn samples<'a>(batches: impl IntoIterator<Item = &'a BatchMeta>) -> usize {
    batches.into_iter().map(|batch| batch.indexes.len()).sum()
}

/// Checks batches on their way into the component, which knows nothing of partitions.
fn partition_of<'a>(batches: &[&'a BatchMeta]) -> Result<&'a str> {
    batches.iter().try_for_each(|batch| batch.check()).map_err(Error::usage)?;
    let mut partitions = batches.iter().map(|batch| batch.partition.as_str());
    let first = partitions.next().unwrap_or_default();
    match partitions.find(|&other| other != first) {
        Some(other) => Err(Error::usage(format!(
            "one batch is in partition '{first}', and another in '{other}'"
        ))),
        None => Ok(first),
    }
}
