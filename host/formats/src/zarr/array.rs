//! Reads frames from a grid of chunks.

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use tensormill_core::{AbsentChunks, DType, text};

use super::keys::ChunkKeys;
use super::shard::Sharding;
use crate::array::{Array, checked_bytes, grow};
use crate::codec::{Chain, MAX_CHUNK_BYTES};
use crate::source::Folder;
use crate::strided::{self, Axis};

/// Chunks that are long and narrow make a row of them too large to hold, so a band may be less.
const MAX_BAND_BYTES: u64 = 1 << 28;

/// What both versions of Zarr say about an array.
pub(super) struct Metadata {
    pub dtype: DType,
    pub shape: Vec<u64>,
    /// The shape of what is decoded at once: in a sharded array, an inner chunk.
    pub chunk_shape: Vec<usize>,
    pub fill: Vec<u8>,
    pub keys: ChunkKeys,
    pub codecs: Chain,
    pub sharding: Option<Sharding>,
}

/// Checks an array's shape and that of its chunks, and returns the latter.
pub(super) fn check_chunk_shape(dtype: DType, shape: &[u64], chunk: &[u64]) -> Result<Vec<usize>> {
    checked_bytes(dtype, shape)?;
    ensure!(
        chunk.len() == shape.len() && chunk.iter().zip(shape).all(|(&len, &of)| len > 0 || of == 0),
        "chunk shape {chunk:?} does not suit shape {shape:?}"
    );
    let chunk: Vec<u64> = chunk.iter().map(|&len| len.max(1)).collect();
    let bytes = checked_bytes(dtype, &chunk).map_err(|cause| anyhow!("chunk {cause}"))?;
    let (claimed, limit) = (text::bytes(bytes), text::bytes(MAX_CHUNK_BYTES));
    ensure!(
        bytes <= MAX_CHUNK_BYTES,
        "chunk shape {chunk:?} claims {claimed}, and the limit is {limit}"
    );
    Ok(chunk.iter().map(|&len| len as usize).collect())
}

pub(super) struct ZarrArray {
    folder: Folder,
    meta: Metadata,
    /// How many chunks there are along each axis.
    grid: Vec<u64>,
}

impl ZarrArray {
    pub fn new(folder: &Folder, mut meta: Metadata) -> Self {
        if meta.shape.is_empty() {
            (meta.shape, meta.chunk_shape) = (vec![1], vec![1]);
        }
        let axes = meta.shape.iter().zip(&meta.chunk_shape);
        let grid = axes.map(|(len, &chunk)| len.div_ceil(chunk as u64)).collect();
        Self { folder: folder.clone(), meta, grid }
    }

    fn chunk_frames(&self) -> u64 {
        self.meta.chunk_shape[0] as u64
    }

    /// Appends frames that all lie in one row of the grid, counted from the start of that row.
    fn read_row(&self, row: u64, frames: Range<usize>, out: &mut Vec<u8>) -> Result<()> {
        let (chunk_shape, size) = (&self.meta.chunk_shape, self.dtype().size());
        let mut position = vec![0; self.grid.len()];
        position[0] = row;
        let mut shape: Vec<usize> = self.shape().iter().map(|&len| len as usize).collect();
        shape[0] = frames.len();
        if shape == *chunk_shape && self.read_chunk(&position, out)? {
            return Ok(());
        }

        let (chunk_strides, to) =
            (strided::strides(chunk_shape, size), strided::strides(&shape, size));
        let fill_strides = vec![0; shape.len()];
        let band = grow(out, shape[0] * to[0])?;
        let mut chunk = Vec::new();
        loop {
            chunk.clear();
            let (source, from) = match self.read_chunk(&position, &mut chunk)? {
                true => (&chunk[frames.start * chunk_strides[0]..], &chunk_strides),
                false => (&self.meta.fill[..], &fill_strides),
            };
            let mut axes = vec![Axis { len: shape[0], from_stride: from[0], to_stride: to[0] }];
            let mut corner = 0;
            for axis in 1..shape.len() {
                let start = position[axis] as usize * chunk_shape[axis];
                let len = chunk_shape[axis].min(shape[axis] - start);
                axes.push(Axis { len, from_stride: from[axis], to_stride: to[axis] });
                corner += start * to[axis];
            }
            strided::copy(source, &mut band[corner..], &axes, size);
            if !advance(&mut position[1..], &self.grid[1..]) {
                return Ok(());
            }
        }
    }

    /// Appends the chunk at a position in the grid, and tells whether the store has it.
    fn read_chunk(&self, position: &[u64], out: &mut Vec<u8>) -> Result<bool> {
        let path = match &self.meta.sharding {
            Some(sharding) => self.meta.keys.path(&sharding.shard_of(position)),
            None => self.meta.keys.path(position),
        };
        let read = self.read_chunk_from(&path, position, out);
        read.with_context(|| format!("chunk {}", self.folder.key_of(&path)))
    }

    fn read_chunk_from(&self, path: &str, position: &[u64], out: &mut Vec<u8>) -> Result<bool> {
        let Some(file) = self.folder.file(path)? else { return Ok(false) };
        let range = match &self.meta.sharding {
            Some(sharding) => sharding.locate(&file, position)?,
            None => Some(0..file.size()),
        };
        let Some(range) = range else { return Ok(false) };
        self.meta.codecs.read(&file, range, out)?;
        Ok(true)
    }
}

/// Steps to the next position of a grid in C order, and tells whether there is one.
fn advance(position: &mut [u64], grid: &[u64]) -> bool {
    position.iter_mut().zip(grid).rev().any(|(index, len)| {
        *index = (*index + 1) % len;
        *index != 0
    })
}

impl Array for ZarrArray {
    fn dtype(&self) -> DType {
        self.meta.dtype
    }

    fn shape(&self) -> &[u64] {
        &self.meta.shape
    }

    fn band_frames(&self) -> u64 {
        let most_bytes = MAX_BAND_BYTES.max(self.meta.codecs.decoded_bytes() as u64);
        (most_bytes / self.frame_bytes().max(1)).clamp(1, self.chunk_frames())
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let chunk_frames = self.chunk_frames();
        for row in frames.start / chunk_frames..frames.end.div_ceil(chunk_frames) {
            let first = row * chunk_frames;
            let within = |frame: u64| frame.saturating_sub(first).min(chunk_frames) as usize;
            self.read_row(row, within(frames.start)..within(frames.end), out)?;
        }
        Ok(())
    }

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        let mut files = self.grid.clone();
        if let Some(sharding) = &self.meta.sharding {
            let axes = files.iter_mut().zip(sharding.chunks_per_shard());
            axes.for_each(|(len, &per_shard)| *len = len.div_ceil(per_shard));
        }
        let total: u64 = files.iter().product();
        let absent = total.saturating_sub(self.meta.keys.count_present(&self.folder, &files)?);
        Ok((absent > 0).then_some(AbsentChunks { absent, total }))
    }
}
