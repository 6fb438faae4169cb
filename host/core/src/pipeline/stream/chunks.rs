//! An array that does not fit the memory budget, read in pieces of whole chunks.

use std::ops::Range;
use std::sync::Arc;

use super::shelf::Shelf;
use super::{Shared, claim_each, spans};
use crate::pipeline::frames::{Frames, REMOTE_READ_FRAMES, Stage};
use crate::plan::Runs;
use crate::sharing::key;
use crate::{Bound, Result, Tensor};

/// A piece has about this many bytes, or more where the store's chunks are larger.
const PIECE_BYTES: usize = 1 << 16;
/// The size of a slice of a piece.
const SLICE_BYTES: usize = 1 << 12;
/// Pieces grow where there would be more than this, since each is listed.
const MOST_PIECES: u64 = 1 << 20;

pub struct Chunks {
    frames: Frames,
    stage: Stage,
    frame_bytes: usize,
    /// The stored frames of each piece.
    pieces: Vec<Vec<Range<u64>>>,
    /// Where each piece ends among the chosen frames.
    ends: Vec<u64>,
    piece_frames: u64,
}

/// Frames to copy from a piece into a batch.
struct Excerpt<'a> {
    piece: usize,
    rows: Range<usize>,
    out: &'a mut [u8],
}

impl Chunks {
    pub fn new(frames: Frames) -> Self {
        let stage = frames.smallest_stage();
        let frame_bytes = frames.schema_at(stage).frame_bytes();
        let most = if frames.bound() == Bound::Network { REMOTE_READ_FRAMES } else { u64::MAX };
        let wanted =
            most.min((PIECE_BYTES / frame_bytes.max(1)) as u64).max(frames.len() / MOST_PIECES);
        let piece_frames = frames.whole_chunks(wanted);
        let pieces = frames.selection().reads(piece_frames);
        let ends = pieces.iter().scan(0, |end, parts| {
            *end += parts.iter().map(|part| part.end - part.start).sum::<u64>();
            Some(*end)
        });
        Self { ends: ends.collect(), frames, stage, frame_bytes, pieces, piece_frames }
    }

    /// The stage at which frames are cached and gathered.
    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn kept_bytes(&self) -> usize {
        self.frame_bytes
    }

    /// How many frames are read together.
    pub fn piece_frames(&self) -> u64 {
        self.piece_frames
    }

    pub fn piece_bytes(&self) -> usize {
        usize::try_from(self.piece_frames).unwrap_or(usize::MAX).saturating_mul(self.frame_bytes)
    }

    /// What stands for the pieces in every process.
    pub fn identity(&self) -> Option<u128> {
        Some(key(self.frames.identity(self.stage)?, self.piece_frames))
    }

    pub fn gather(
        &self,
        shelf: Shelf<'_>,
        runs: Runs<'_>,
        shared: &Shared,
        out: &mut [u8],
    ) -> Result<()> {
        let (bytes, mut excerpts) = (out.len(), self.excerpts(runs, out));
        let is_held = |excerpts: &[Excerpt<'_>]| match shelf {
            Shelf::Own(..) => shelf.holds(excerpts[0].piece as u64),
            Shelf::Shared(..) => shelf.holds(self.slice_of(&excerpts[0], excerpts[0].rows.start)),
        };
        let mut jobs = Vec::from_iter(excerpts.chunk_by_mut(|a, b| a.piece == b.piece));
        // Cached pieces come first, since reading the others may push them out.
        jobs.sort_by_cached_key(|excerpts| !is_held(excerpts));
        let reads = jobs.last().is_some_and(|excerpts| !is_held(excerpts));
        let workers = if reads { shared.readers(&self.frames) } else { shared.copiers(bytes) };
        claim_each(workers, jobs, |excerpts, waits| {
            if self.copy_kept(shelf, excerpts) {
                return Ok(None);
            }
            let Some(_claim) = shelf.claim(excerpts[0].piece as u64, waits) else {
                return Ok(Some(excerpts));
            };
            if !self.copy_kept(shelf, excerpts) {
                let piece = self.read_piece(shelf, &excerpts[0])?;
                self.copy(piece.bytes(), excerpts);
            }
            Ok(None)
        })
    }

    fn copy(&self, piece: &[u8], excerpts: &mut [Excerpt<'_>]) {
        for Excerpt { rows, out, .. } in excerpts {
            out.copy_from_slice(&piece[rows.start * self.frame_bytes..rows.end * self.frame_bytes]);
        }
    }

    /// The shared cache copies a value to check it, so it keeps a piece in slices of this many rows.
    fn slice_rows(&self) -> usize {
        (SLICE_BYTES / self.frame_bytes).max(1)
    }

    /// A slice is named after its first frame.
    fn slice_of(&self, excerpt: &Excerpt<'_>, row: usize) -> u64 {
        let first = excerpt.piece.checked_sub(1).map_or(0, |earlier| self.ends[earlier]);
        first + (row - row % self.slice_rows()) as u64
    }

    /// Whether the cache has filled these excerpts of one piece.
    fn copy_kept(&self, shelf: Shelf<'_>, excerpts: &mut [Excerpt<'_>]) -> bool {
        let (piece, mut buffer) = (excerpts[0].piece as u64, Vec::new());
        if let Shelf::Own(..) = shelf {
            return shelf.with(piece, &mut buffer, |piece| self.copy(piece, excerpts)).is_some();
        }
        excerpts.iter_mut().all(|excerpt| {
            let mut done = 0;
            while done < excerpt.out.len() {
                let row = excerpt.rows.start + done / self.frame_bytes;
                let (index, skipped) =
                    (self.slice_of(excerpt, row), row % self.slice_rows() * self.frame_bytes);
                let copied = shelf.with(index, &mut buffer, |slice| {
                    let len = (slice.len() - skipped).min(excerpt.out.len() - done);
                    excerpt.out[done..][..len].copy_from_slice(&slice[skipped..][..len]);
                    len
                });
                let Some(len) = copied else { return false };
                done += len;
            }
            true
        })
    }

    fn read_piece(&self, shelf: Shelf<'_>, excerpt: &Excerpt<'_>) -> Result<Arc<Tensor>> {
        let read = || self.frames.read(&self.pieces[excerpt.piece], self.stage).map(Arc::new);
        if let Shelf::Own(cache, window) = shelf {
            cache.make_room(self.piece_bytes());
            let piece = read()?;
            cache.insert((window, excerpt.piece as u64), piece.clone(), piece.bytes().len());
            return Ok(piece);
        }
        let (piece, rows) = (read()?, self.slice_rows());
        for (row, slice) in (0..).step_by(rows).zip(piece.bytes().chunks(rows * self.frame_bytes)) {
            shelf.put(self.slice_of(excerpt, row), slice)?;
        }
        Ok(piece)
    }

    /// The runs, cut where pieces end, in the order of the pieces.
    fn excerpts<'a>(&self, runs: Runs<'_>, mut rest: &'a mut [u8]) -> Vec<Excerpt<'a>> {
        let mut excerpts = Vec::new();
        for Range { mut start, end } in spans(runs) {
            while start < end {
                let piece = self.ends.partition_point(|&end| end <= start);
                let first = piece.checked_sub(1).map_or(0, |earlier| self.ends[earlier]);
                let stop = end.min(self.ends[piece]);
                let rows = (start - first) as usize..(stop - first) as usize;
                let (out, later) = rest.split_at_mut(rows.len() * self.frame_bytes);
                excerpts.push(Excerpt { piece, rows, out });
                (start, rest) = (stop, later);
            }
        }
        excerpts.sort_by_key(|excerpt| excerpt.piece);
        excerpts
    }
}
