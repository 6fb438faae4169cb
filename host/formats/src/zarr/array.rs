//! Assembles frames from a grid of chunks.

use std::iter::zip;
use std::num::NonZeroU64;
use std::ops::Range;

use anyhow::{Context, Result};
use tensormill_core::{AbsentChunks, DType, Gap};
use zarrs::array::chunk_grid::RegularChunkGrid;
use zarrs::array::{ArraySubset, ChunkGridTraits, ChunkShapeTraits};

use super::chunks::Chunks;
use super::gaps;
use super::metadata::Metadata;
use crate::array::{Array, reserve};
use crate::source::Folder;
use crate::strided::{self, Axis};

/// Chunks that are long and narrow make a row of them too large to hold, so a part of a row may count as a chunk.
const MAX_CHUNK_BYTES: u64 = 1 << 28;

pub(super) struct ZarrArray {
    dtype: DType,
    /// The grid of what is decoded at once. It gives one axis to an array that has none.
    grid: RegularChunkGrid,
    chunks: Chunks,
}

impl ZarrArray {
    pub fn new(folder: &Folder, metadata: Metadata) -> Result<Self> {
        let with_an_axis = |shape: &[u64]| if shape.is_empty() { vec![1] } else { shape.to_vec() };
        let (dtype, chunk_shape) = (metadata.dtype, with_an_axis(&metadata.chunk_shape));
        let chunk_shape = chunk_shape.into_iter().filter_map(NonZeroU64::new).collect();
        let chunks = Chunks::open(folder, metadata)?;
        let grid = RegularChunkGrid::new(with_an_axis(chunks.shape()), chunk_shape)?;
        Ok(Self { dtype, grid, chunks })
    }

    fn grid_row_frames(&self) -> u64 {
        self.grid.chunk_shape()[0].get()
    }

    /// Appends frames that all lie in one row of the grid.
    fn read_row(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let other_axes = self.shape()[1..].iter().map(|&len| 0..len);
        let wanted = ArraySubset::from([frames].into_iter().chain(other_axes));
        let (start, size) = (out.len(), self.dtype.size());
        let len = usize::try_from(wanted.num_elements() * size as u64)?;
        reserve(out, len)?;
        let row = ChunkGridTraits::chunks_in_array_subset(&self.grid, &wanted)?;
        for position in row.context("the frames lie outside the array")?.indices() {
            let chunk = ChunkGridTraits::subset(&self.grid, &position)?;
            let chunk = chunk.context("the chunk lies outside the array")?;
            let part = chunk.overlap(&wanted)?;
            let mut block = self.chunks.read(chunk, &part)?;
            // Where the chunk is all that `out` has room for, it need not be copied.
            if let Some(block) = block.take_if(|it| it.region == wanted && out.capacity() == len) {
                *out = block.bytes;
                break;
            }
            let (source, from) = match &block {
                Some(block) if block.region == wanted => {
                    out.extend_from_slice(&block.bytes);
                    break;
                }
                Some(block) => {
                    let (corner, strides) = locate(&part, &block.region, size);
                    (&block.bytes[corner..], strides)
                }
                None => (self.chunks.fill_value(), vec![0; position.len()]),
            };
            let (corner, to) = locate(&part, &wanted, size);
            let axes: Vec<Axis> = zip(part.shape_usize(), zip(from, to))
                .map(|(len, (from_stride, to_stride))| Axis { len, from_stride, to_stride })
                .collect();
            out.resize(start + len, 0);
            strided::copy(source, &mut out[start + corner..], &axes, size);
        }
        Ok(())
    }
}

/// The byte at which `part` starts among the elements of `region`, and the strides there.
fn locate(part: &ArraySubset, region: &ArraySubset, element_bytes: usize) -> (usize, Vec<usize>) {
    let strides = strided::strides(&region.shape_usize(), element_bytes);
    let offsets = zip(part.start(), region.start()).map(|(part, region)| (part - region) as usize);
    (zip(offsets, &strides).map(|(offset, stride)| offset * stride).sum(), strides)
}

impl Array for ZarrArray {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[u64] {
        self.grid.array_shape()
    }

    fn chunk_frames(&self) -> u64 {
        let chunk_bytes = self.grid.chunk_shape().num_elements_u64() * self.dtype.size() as u64;
        (MAX_CHUNK_BYTES.max(chunk_bytes) / self.frame_bytes().max(1))
            .clamp(1, self.grid_row_frames())
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let row_frames = self.grid_row_frames();
        for row in frames.start / row_frames..frames.end.div_ceil(row_frames) {
            let first = row * row_frames;
            let end = first.saturating_add(row_frames).min(frames.end);
            self.read_row(first.max(frames.start)..end, out)?;
        }
        Ok(())
    }

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        self.chunks.absent()
    }

    fn worst_gap(&self) -> Result<Option<Gap>> {
        gaps::find_worst(self, &self.chunks)
    }
}
