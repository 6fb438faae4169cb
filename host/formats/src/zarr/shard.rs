//! Shards: files that hold many chunks, and an index of where each one lies.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tensormill_core::DType;

use crate::array::checked_bytes;
use crate::codec::Chain;
use crate::recent::Recent;
use crate::source::File;

const MAX_INDEX_BYTES: u64 = 1 << 28;
const CACHED_INDEXES: u64 = 64;
const CACHE_BYTES: u64 = 1 << 26;
/// The offset and length of a chunk that was never written.
const ABSENT: [u64; 2] = [u64::MAX; 2];

pub(super) struct Sharding {
    /// How many chunks a shard holds along each axis.
    chunks_per_shard: Vec<u64>,
    is_index_first: bool,
    index_codecs: Chain,
    /// Decoded indexes, by their shard's key.
    indexes: Recent<(String, Vec<u8>)>,
}

impl Sharding {
    /// `index_codecs` makes the codecs for an index of the shape that it is given.
    pub fn new(
        shard_shape: &[u64],
        chunk_shape: &[u64],
        is_index_first: bool,
        index_codecs: impl FnOnce(&[usize]) -> Result<Chain>,
    ) -> Result<Self> {
        let axes = || shard_shape.iter().zip(chunk_shape);
        ensure!(
            shard_shape.len() == chunk_shape.len()
                && axes().all(|(&shard, &chunk)| shard > 0 && shard.is_multiple_of(chunk)),
            "chunk shape {chunk_shape:?} does not divide shard shape {shard_shape:?}"
        );
        let mut chunks_per_shard: Vec<u64> = axes().map(|(shard, chunk)| shard / chunk).collect();
        let index_shape = [&chunks_per_shard[..], &[2]].concat();
        let index_bytes = checked_bytes(DType::UInt64, &index_shape).unwrap_or(u64::MAX);
        ensure!(index_bytes <= MAX_INDEX_BYTES, "shard shape {shard_shape:?} has too many chunks");
        let index_shape: Vec<usize> = index_shape.iter().map(|&axis| axis as usize).collect();
        if chunks_per_shard.is_empty() {
            chunks_per_shard.push(1);
        }
        Ok(Self {
            chunks_per_shard,
            is_index_first,
            index_codecs: index_codecs(&index_shape)?,
            indexes: Recent::new((CACHE_BYTES / index_bytes).clamp(1, CACHED_INDEXES) as usize),
        })
    }

    pub fn chunks_per_shard(&self) -> &[u64] {
        &self.chunks_per_shard
    }

    /// The position of the shard that holds a chunk.
    pub fn shard_of(&self, chunk: &[u64]) -> Vec<u64> {
        chunk.iter().zip(&self.chunks_per_shard).map(|(index, count)| index / count).collect()
    }

    /// Where a chunk lies in its shard, unless it is absent.
    pub fn locate(&self, shard: &File, chunk: &[u64]) -> Result<Option<Range<u64>>> {
        let index = match self.indexes.find(|index| index.0 == shard.key()) {
            Some(index) => index,
            None => self.indexes.insert((shard.key().into(), self.read_index(shard)?)),
        };
        let axes = chunk.iter().zip(&self.chunks_per_shard);
        let slot = axes.fold(0, |slot, (index, count)| slot * count + index % count) as usize;
        let numbers = index.1.as_chunks().0;
        let [offset, len] = [numbers[2 * slot], numbers[2 * slot + 1]].map(u64::from_le_bytes);
        if [offset, len] == ABSENT {
            return Ok(None);
        }
        shard.check_range(offset, len)?;
        Ok(Some(offset..offset + len))
    }

    fn read_index(&self, shard: &File) -> Result<Vec<u8>> {
        let len = self.index_codecs.max_stored_bytes();
        let start = if self.is_index_first { 0 } else { shard.size().saturating_sub(len) };
        let mut index = Vec::new();
        self.index_codecs
            .read(shard, start..start + len, &mut index)
            .context("the shard's index")?;
        Ok(index)
    }
}
