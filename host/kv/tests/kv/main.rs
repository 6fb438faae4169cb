//! Ragged batches into key-value stores and back.

#![allow(clippy::unwrap_used)]

mod claims;
mod files;
mod merging;
mod metadata;
mod plugins;
mod servers;
mod stores;

use std::sync::LazyLock;

use tensormill::kv::{Cell, Column, MemoryBackend, Merger, Store};
use tensormill::{Element, Host, Result, Tensor};

static MERGER: LazyLock<Merger> = LazyLock::new(|| Merger::new(&Host::new()).unwrap());

fn memory() -> Store {
    Store::new(MemoryBackend::default(), &Host::new()).unwrap()
}

fn tensor<T: Element>(shape: &[usize], values: &[T]) -> Tensor {
    Tensor::from_slice(shape, values).unwrap()
}

fn cell<T: Element>(shape: &[usize], values: &[T]) -> Cell {
    Cell::tensor(&tensor(shape, values).view()).unwrap()
}

fn rows(rows: &[&[i64]]) -> Column {
    let offsets = (0..=rows.len()).map(|end| rows[..end].concat().len() as u64).collect();
    Column::Ragged { values: tensor(&[rows.concat().len()], &rows.concat()), axis: 0, offsets }
}

fn scalars<T: Element>(values: &[T]) -> Column {
    Column::Dense(tensor(&[values.len()], values))
}

fn put(store: &Store, indexes: &[u64], columns: &[(&str, &Column)]) -> Result<()> {
    store.put(indexes, columns.iter().map(|(name, column)| (*name, column.view()))).map(drop)
}

fn get(store: &Store, indexes: &[u64], field: &str) -> Column {
    store.get(indexes, Some(&[field])).unwrap().remove(field).unwrap()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, expected: &str) {
    let message = outcome.map(drop).expect_err(expected).to_string();
    assert!(message.contains(expected), "{message}");
}
