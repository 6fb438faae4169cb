//! Plans how batches split into the cells of a key-value store, and how cells merge.

mod keys;
mod meta;
mod plans;

use tensormill_sdk::kv_merge::{BatchMeta, Blobs, CellMeta, Merger, Padding, Plan};
use tensormill_sdk::{Field, Result};

/// The built-in merger.
pub struct KvMerge;

tensormill_sdk::export_kv_merge!(KvMerge);

impl Merger for KvMerge {
    fn keys(fields: Vec<String>, indexes: &[u64]) -> Result<Blobs> {
        keys::generate(fields, indexes)
    }

    fn cells(batch: BatchMeta) -> Result<Vec<CellMeta>> {
        Ok(meta::cells(batch))
    }

    fn split(field: &Field, shape: &[u64], offsets: &[u64]) -> Result<Plan> {
        plans::split(field, shape, offsets).map_err(|error| error.in_field(&field.name))
    }

    fn merge(field: &Field, lengths: &[u64], padding: Option<Padding>) -> Result<Plan> {
        plans::merge(field, lengths, padding).map_err(|error| error.in_field(&field.name))
    }

    fn select(batch: &BatchMeta, positions: &[u64], fields: Vec<String>) -> Result<BatchMeta> {
        meta::select(batch, positions, &keys::sorted(fields)?)
    }

    fn concat(batches: Vec<BatchMeta>) -> Result<BatchMeta> {
        meta::concat(batches)
    }

    fn union(first: BatchMeta, second: BatchMeta) -> Result<BatchMeta> {
        meta::union(first, second)
    }

    fn chunk(batch: &BatchMeta, count: usize) -> Result<Vec<BatchMeta>> {
        meta::chunk(batch, count)
    }
}
