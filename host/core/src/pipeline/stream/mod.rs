//! A field that does not fit the memory budget, read a piece at a time as batches need it.

mod cache;

use std::ops::Range;

use super::frames::Frames;
use crate::plan::{Run, Runs};
use crate::{DType, FieldSchema, Result, Tensor, float16, try_zeros};
use cache::Cache;

/// A piece has about this many bytes, or more where the store's chunks are larger.
const PIECE_BYTES: usize = 1 << 16;
/// Pieces grow where there would be more than this, since each is listed.
const MOST_PIECES: u64 = 1 << 20;

pub struct Stream {
    frames: Frames,
    narrows: bool,
    /// The stored frames of each piece.
    pieces: Vec<Vec<Range<u64>>>,
    /// Where each piece ends among the chosen frames.
    ends: Vec<u64>,
    piece_frames: u64,
    cache: Cache,
}

/// Frames to copy from a piece into a batch.
struct Part {
    piece: usize,
    from: usize,
    to: usize,
    frames: usize,
}

impl Stream {
    /// With `narrows`, the field is kept as float16.
    pub fn new(frames: Frames, narrows: bool, cache_bytes: u64) -> Self {
        let frame_bytes = (frames.schema().frame_bytes() >> usize::from(narrows)).max(1);
        let wanted = ((PIECE_BYTES / frame_bytes) as u64).max(frames.len() / MOST_PIECES);
        let piece_frames = frames.whole_chunks(wanted);
        let pieces = frames.selection().reads(piece_frames);
        let ends = pieces.iter().scan(0, |end, parts| {
            *end += parts.iter().map(|part| part.end - part.start).sum::<u64>();
            Some(*end)
        });
        let capacity = cache_bytes / piece_frames.saturating_mul(frame_bytes as u64);
        let cache = Cache::new(capacity.try_into().unwrap_or(usize::MAX));
        Self { ends: ends.collect(), frames, narrows, pieces, piece_frames, cache }
    }

    /// How many frames are read together.
    pub fn piece_frames(&self) -> u64 {
        self.piece_frames
    }

    /// How many frames the cache has room for.
    pub fn cached_frames(&self) -> u64 {
        self.piece_frames.saturating_mul(self.cache.capacity() as u64)
    }

    /// Gives what [`Device::gather`](crate::Device::gather) would, and reads no piece twice.
    pub fn gather(&self, field: &FieldSchema, runs: Runs<'_>) -> Result<Tensor> {
        let frame_bytes = field.frame_bytes() >> usize::from(self.narrows);
        let steps = runs.samples().saturating_mul(field.steps.unwrap_or(1));
        let mut out = try_zeros(steps.saturating_mul(frame_bytes))?;
        let (cache, parts) = (self.cache.here(), self.parts(runs));
        let mut pending = Vec::from_iter(parts.chunk_by(|a, b| a.piece == b.piece));
        // What is there comes first, since reading the rest may push it out.
        pending.sort_by_cached_key(|parts| !cache.holds(parts[0].piece));
        // Threads with batches from the same pieces would otherwise take turns at waiting.
        for waits in [false, true] {
            for parts in std::mem::take(&mut pending) {
                let piece = parts[0].piece;
                let Some(frames) = cache.get(piece, waits, || self.read(piece))? else {
                    pending.push(parts);
                    continue;
                };
                for part in parts {
                    let bytes = frames.rows(part.from..part.from + part.frames).bytes;
                    out[part.to * frame_bytes..][..bytes.len()].copy_from_slice(bytes);
                }
            }
        }
        let shape = field.batch_shape(runs.samples());
        match self.narrows {
            true => float16::widen(&Tensor::from_bytes(DType::Float16, shape, out)?),
            false => Tensor::from_bytes(field.dtype, shape, out),
        }
    }

    fn read(&self, piece: usize) -> Result<Tensor> {
        self.frames.narrowed_if(self.narrows, self.frames.read(&self.pieces[piece])?)
    }

    /// The runs, cut where pieces end, in the order of the pieces.
    fn parts(&self, runs: Runs<'_>) -> Vec<Part> {
        let (mut parts, mut to) = (Vec::new(), 0);
        let mut add = |Range { mut start, end }: Range<u64>| {
            while start < end {
                let piece = self.ends.partition_point(|&end| end <= start);
                let first = piece.checked_sub(1).map_or(0, |earlier| self.ends[earlier]);
                let frames = (end.min(self.ends[piece]) - start) as usize;
                parts.push(Part { piece, from: (start - first) as usize, to, frames });
                (start, to) = (start + frames as u64, to + frames);
            }
        };
        for run @ Run { start, before, real, after } in runs.iter() {
            (0..before).for_each(|_| add(start..start + 1));
            add(start..start + real as u64);
            (0..after).for_each(|_| add(run.last()..run.last() + 1));
        }
        parts.sort_by_key(|part| part.piece);
        parts
    }
}
