//! Batches without their values.

use tensormill_sdk::kv_merge::{BatchMeta, CellMeta, ColumnMeta};
use tensormill_sdk::{Error, Layout, Result};

pub fn cells(batch: BatchMeta) -> Vec<CellMeta> {
    let of_column = |ColumnMeta { field, lengths, backend }| {
        lengths.into_iter().zip(backend).map(move |(length, backend)| {
            let mut shape = field.shape.clone();
            if let Layout::Ragged(axis) = field.layout {
                shape[axis as usize] = length;
            }
            let dtype = (field.layout != Layout::Bytes).then_some(field.dtype);
            CellMeta { dtype, shape, backend }
        })
    };
    batch.columns.into_iter().flat_map(of_column).collect()
}

pub fn select(batch: &BatchMeta, positions: &[u64], fields: &[String]) -> Result<BatchMeta> {
    let samples = batch.indexes.len();
    if let Some(outside) = positions.iter().find(|&&position| position >= samples as u64) {
        return Err(Error::new(format!("there is no position {outside} in a batch of {samples}")));
    }
    let column = |name: &String| {
        let found = batch.columns.iter().find(|column| column.field.name == *name);
        let ColumnMeta { field, lengths, backend } =
            found.ok_or_else(|| Error::new("the batch lacks it").in_field(name))?;
        let (lengths, backend) = (pick(lengths, positions), pick(backend, positions));
        Ok(ColumnMeta { field: field.clone(), lengths, backend })
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    Ok(BatchMeta { indexes: pick(&batch.indexes, positions), columns })
}

fn pick<T: Clone>(items: &[T], positions: &[u64]) -> Vec<T> {
    positions.iter().map(|&position| items[position as usize].clone()).collect()
}

pub fn concat(batches: Vec<BatchMeta>) -> Result<BatchMeta> {
    let mut batches = batches.into_iter();
    let mut whole = batches.next().ok_or_else(|| Error::new("there are no batches to join"))?;
    for batch in batches {
        let (expected, found) = (names(&whole), names(&batch));
        if found != expected {
            return Err(Error::new(format!(
                "one batch has the fields {expected:?}, another {found:?}"
            )));
        }
        whole.indexes.extend(batch.indexes);
        for (column, more) in whole.columns.iter_mut().zip(batch.columns) {
            if column.field != more.field {
                return Err(
                    Error::new("its type differs between batches").in_field(&more.field.name)
                );
            }
            column.lengths.extend(more.lengths);
            column.backend.extend(more.backend);
        }
    }
    Ok(whole)
}

pub fn union(mut first: BatchMeta, second: BatchMeta) -> Result<BatchMeta> {
    if first.indexes != second.indexes {
        return Err(Error::new("a union needs the same indexes, in the same order"));
    }
    let replaced = names(&second);
    first.columns.retain(|column| !replaced.contains(&column.field.name));
    first.columns.extend(second.columns);
    first.columns.sort_unstable_by(|a, b| a.field.name.cmp(&b.field.name));
    Ok(first)
}

pub fn chunk(batch: &BatchMeta, count: usize) -> Result<Vec<BatchMeta>> {
    let (samples, fields) = (batch.indexes.len(), names(batch));
    if !(1..=samples).contains(&count) {
        return Err(Error::new(format!("a batch of {samples} cannot be cut into {count} parts")));
    }
    let start = |part: usize| (part * (samples / count) + part.min(samples % count)) as u64;
    let part = |part| select(batch, &Vec::from_iter(start(part)..start(part + 1)), &fields);
    (0..count).map(part).collect()
}

fn names(batch: &BatchMeta) -> Vec<String> {
    batch.columns.iter().map(|column| column.field.name.clone()).collect()
}
