//! Has zarrs decode an array's chunks one at a time, on the calling thread.

use std::fmt::Display;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use tensormill_core::AbsentChunks;
use zarrs::array::{ArrayBytes, ArrayPartialDecoderTraits, ArraySubset, CodecOptions};

use super::metadata::Metadata;
use super::store::Store;
use super::{keys, threadless};
use crate::recent::Recent;
use crate::source::{Folder, Medium};

const CACHED_SHARDS: u64 = 64;
const CACHE_BYTES: u64 = 1 << 26;

/// A shard's position, and a decoder that holds its index.
type Shard = (Vec<u64>, Arc<dyn ArrayPartialDecoderTraits>);

pub(super) struct Chunks {
    folder: Folder,
    array: zarrs::array::Array<Store>,
    options: CodecOptions,
    /// The shards that were read last, if the array has shards.
    shards: Option<Recent<Shard>>,
    /// Off a disk, the positions that had a file when that was first asked, in order.
    surveyed: OnceLock<Option<Vec<Vec<u64>>>>,
}

/// zarrs drops `Send` and `Sync` from its traits on wasm32.
#[cfg(all(target_arch = "wasm32", not(target_feature = "atomics")))]
#[allow(unsafe_code)]
const _: () = {
    // SAFETY: without atomics there is only one thread.
    unsafe impl Send for Chunks {}
    // SAFETY: as above.
    unsafe impl Sync for Chunks {}
};

/// The elements of a region of the array, in C order.
pub(super) struct Block {
    pub region: ArraySubset,
    pub bytes: Vec<u8>,
}

impl Chunks {
    pub fn open(folder: &Folder, metadata: Metadata) -> Result<Self> {
        let max_read_bytes = metadata.max_stored_bytes;
        let store = Store { folder: folder.clone(), opened: OnceLock::new(), max_read_bytes };
        let (array, options) = threadless::run(|| {
            let array = zarrs::array::Array::new_with_metadata(store.into(), "/", metadata.zarrs);
            // With a target of one, the sharding codec loops where it would call rayon.
            (array, CodecOptions::default().with_concurrent_target(1))
        })?;
        let shards = (metadata.index_bytes)
            .map(|bytes| Recent::new((CACHE_BYTES / bytes).clamp(1, CACHED_SHARDS) as usize));
        let array = array.map_err(message)?;
        if folder.medium() == Medium::Disk {
            let found =
                keys::versions(folder, array.chunk_key_encoding(), array.chunk_grid_shape())?;
            array.storage().opened.get_or_init(|| found);
        }
        Ok(Self { folder: folder.clone(), array, options, shards, surveyed: OnceLock::new() })
    }

    pub fn shape(&self) -> &[u64] {
        self.array.shape()
    }

    pub fn fill_value(&self) -> &[u8] {
        self.array.fill_value().as_ne_bytes()
    }

    /// A block that covers `part` of a chunk, unless the chunk's file is absent.
    pub fn read(&self, chunk: ArraySubset, part: &ArraySubset) -> Result<Option<Block>> {
        let position = self.array.chunk_grid().chunk_indices(self.own_axes(chunk.start()))?;
        let position = position.context("the chunk lies outside the array")?;
        if self.folder.has_server() {
            self.check_absence(&position).map_err(|cause| self.explain(&position, cause))?;
        }
        let (region, bytes) = match &self.shards {
            Some(shards) => (part.clone(), self.read_from_shard(shards, &position, part).map(Some)),
            None => (chunk, self.read_chunk(&position)),
        };
        let bytes = bytes.map_err(|cause| self.explain(&position, cause))?;
        Ok(bytes.map(|bytes| Block { region, bytes }))
    }

    /// How many of the array's files are absent, if any are known to be.
    pub fn absent(&self) -> Result<Option<AbsentChunks>> {
        let total: u64 = self.grid().iter().product();
        let absent = self.stored()?.map_or(0, |stored| total - stored.len() as u64);
        Ok((absent > 0).then_some(AbsentChunks { absent, total }))
    }

    /// How many files there could be along each axis.
    pub fn grid(&self) -> &[u64] {
        self.array.chunk_grid_shape()
    }

    /// The positions that have a file, if those are known.
    pub fn stored(&self) -> Result<Option<Vec<Vec<u64>>>> {
        let store = self.array.storage();
        let Some(opened) = store.opened.get() else { return self.surveyed().cloned() };
        Ok(opened.keys().map(|path| keys::first_position_at(path, self.grid())).collect())
    }

    fn surveyed(&self) -> Result<&Option<Vec<Vec<u64>>>> {
        if let Some(known) = self.surveyed.get() {
            return Ok(known);
        }
        let mut found = keys::stored(&self.folder, self.array.chunk_key_encoding(), self.grid())?;
        found.iter_mut().for_each(|positions| positions.sort());
        Ok(self.surveyed.get_or_init(|| found))
    }

    /// A chunk may read as the fill value only if it was among those that the user was told of.
    fn check_absence(&self, position: &[u64]) -> Result<()> {
        if self.folder.file(self.array.chunk_key(position).as_str())?.is_some() {
            return Ok(());
        }
        let stored = self.surveyed()?.as_ref().context(
            "it is absent, and so many chunks can be surveyed only on a server that lists folders",
        )?;
        let was_there = stored.binary_search_by(|it| it[..].cmp(position)).is_ok();
        ensure!(!was_there, "the file has been removed since it was opened");
        Ok(())
    }

    /// The elements of the file at a position.
    pub fn region(&self, position: &[u64]) -> Result<ArraySubset> {
        self.array.chunk_subset_bounded(position).map_err(message)
    }

    fn read_chunk(&self, position: &[u64]) -> Result<Option<Vec<u8>>> {
        let chunk = self.array.retrieve_chunk_if_exists_opt(position, &self.options);
        chunk.map_err(message)?.map(into_vec).transpose()
    }

    fn read_from_shard(
        &self,
        shards: &Recent<Shard>,
        position: &[u64],
        part: &ArraySubset,
    ) -> Result<Vec<u8>> {
        let shard = match shards.find(|shard| shard.0 == position) {
            Some(shard) => shard,
            None => {
                let decoder = self.array.partial_decoder_opt(position, &self.options);
                shards.insert((
                    position.into(),
                    decoder.map_err(message).context("the shard's index")?,
                ))
            }
        };
        let part = ArraySubset::new_with_ranges(self.own_axes(&part.to_ranges()));
        let within = part.relative_to(&self.array.chunk_origin(position).map_err(message)?)?;
        into_vec(shard.1.partial_decode(&within, &self.options).map_err(message)?)
    }

    /// Names a chunk's file. If that is a Git LFS pointer, this explains more than any symptom.
    fn explain(&self, position: &[u64], symptom: anyhow::Error) -> anyhow::Error {
        let key = self.array.chunk_key(position);
        let file = self.folder.file(key.as_str()).ok().flatten();
        let cause = file.and_then(|file| file.signature().err()).unwrap_or(symptom);
        cause.context(format!("chunk {}", self.folder.key_of(key.as_str())))
    }

    /// Drops the axis that an array with none is read as having.
    fn own_axes<'a, T>(&self, axes: &'a [T]) -> &'a [T] {
        &axes[..self.array.dimensionality()]
    }
}

/// An error of zarrs is not `Send` on wasm32, and its sources only repeat its message.
fn message(error: impl Display) -> anyhow::Error {
    anyhow!("{error}")
}

fn into_vec(bytes: ArrayBytes) -> Result<Vec<u8>> {
    Ok(bytes.into_fixed()?.into_owned())
}
