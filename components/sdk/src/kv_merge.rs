//! The kv-merge role: planning how batches split into cells, and how cells merge.

use std::marker::PhantomData;

use crate::bindings::kv_merge::exports::tensormill::data::kv_merge as wit;
pub use crate::bindings::types::Blobs;
use crate::log::report_panics;
use crate::{Field, Result};
pub use wit::{BatchMeta, CellMeta, ColumnMeta, Padding, Plan, Side};

/// The calls of `wit/kv-merge.wit`, which documents each. The host has checked that a batch has
/// one entry for each sample in every list, and that a ragged axis is one of its field's.
pub trait Merger {
    /// `<index>@<field>` for each cell, in key order.
    fn keys(fields: Vec<String>, indexes: &[u64]) -> Result<Blobs>;

    /// Describes each cell, in key order.
    fn cells(batch: BatchMeta) -> Result<Vec<CellMeta>>;

    /// Finds the cells in a tensor of this shape.
    fn split(field: &Field, shape: &[u64], offsets: &[u64]) -> Result<Plan>;

    /// Places cells of these lengths in a new tensor.
    fn merge(field: &Field, lengths: &[u64], padding: Option<Padding>) -> Result<Plan>;

    /// These fields of the samples at these positions.
    fn select(batch: &BatchMeta, positions: &[u64], fields: Vec<String>) -> Result<BatchMeta>;

    /// The samples of batches with the same fields.
    fn concat(batches: Vec<BatchMeta>) -> Result<BatchMeta>;

    /// The fields of two batches with the same samples.
    fn union(first: BatchMeta, second: BatchMeta) -> Result<BatchMeta>;

    /// Cuts a batch into parts of nearly one size.
    fn chunk(batch: &BatchMeta, count: usize) -> Result<Vec<BatchMeta>>;
}

/// Makes a [`Merger`] the component's export.
#[macro_export]
macro_rules! export_kv_merge {
    ($merger:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::kv_merge::Export<$merger>;
    $crate::bindings::kv_merge::export!(Export with_types_in $crate::bindings::kv_merge);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::kv_merge::Export<$merger>> = None;
    };
}

#[doc(hidden)]
pub struct Export<M>(PhantomData<M>);

/// No call is sure to come first, so each must ask for panics to be reported.
fn reported<T>(call: impl FnOnce() -> T) -> T {
    report_panics();
    call()
}

impl<M: Merger> wit::Guest for Export<M> {
    fn keys(fields: Vec<String>, indexes: Vec<u64>) -> Result<Blobs> {
        reported(|| M::keys(fields, &indexes))
    }

    fn cells(batch: BatchMeta) -> Result<Vec<CellMeta>> {
        reported(|| M::cells(batch))
    }

    fn split(field: Field, shape: Vec<u64>, offsets: Vec<u64>) -> Result<Plan> {
        reported(|| M::split(&field, &shape, &offsets))
    }

    fn merge(field: Field, lengths: Vec<u64>, padding: Option<Padding>) -> Result<Plan> {
        reported(|| M::merge(&field, &lengths, padding))
    }

    fn select(batch: BatchMeta, positions: Vec<u64>, fields: Vec<String>) -> Result<BatchMeta> {
        reported(|| M::select(&batch, &positions, fields))
    }

    fn concat(batches: Vec<BatchMeta>) -> Result<BatchMeta> {
        reported(|| M::concat(batches))
    }

    fn union(first: BatchMeta, second: BatchMeta) -> Result<BatchMeta> {
        reported(|| M::union(first, second))
    }

    fn chunk(batch: BatchMeta, count: u32) -> Result<Vec<BatchMeta>> {
        reported(|| M::chunk(&batch, count as usize))
    }
}
