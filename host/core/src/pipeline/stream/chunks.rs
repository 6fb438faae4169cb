//! An array that does not fit the memory budget, read in pieces of whole chunks.

use std::ops::Range;
use std::sync::Arc;

use super::{Shared, claim_each, spans};
use crate::Result;
use crate::pipeline::frames::{Frames, Stage};
use crate::plan::Runs;

/// A piece has about this many bytes, or more where the store's chunks are larger.
const PIECE_BYTES: usize = 1 << 16;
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
        let wanted = ((PIECE_BYTES / frame_bytes.max(1)) as u64).max(frames.len() / MOST_PIECES);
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

    pub fn gather(
        &self,
        window: usize,
        runs: Runs<'_>,
        shared: &Shared,
        out: &mut [u8],
    ) -> Result<()> {
        let (cache, bytes, mut parts) = (shared.cache.here(), out.len(), self.parts(runs, out));
        let key = |parts: &[Excerpt<'_>]| (window, parts[0].piece as u64);
        let mut jobs = Vec::from_iter(parts.chunk_by_mut(|a, b| a.piece == b.piece));
        // Cached pieces come first, since reading the others may push them out.
        jobs.sort_by_cached_key(|parts| !cache.holds(key(parts)));
        let reads = jobs.last().is_some_and(|parts| !cache.holds(key(parts)));
        claim_each(shared.workers(reads, bytes), jobs, |parts, waits| {
            let piece = match cache.get(key(parts)) {
                Some(piece) => piece,
                None => {
                    let Some(_claim) = cache.claim(key(parts), waits) else {
                        return Ok(Some(parts));
                    };
                    cache.get(key(parts)).map(Ok).unwrap_or_else(|| {
                        cache.make_room(self.piece_bytes());
                        let stored = &self.pieces[parts[0].piece];
                        let piece = Arc::new(self.frames.read(stored, self.stage)?);
                        cache.insert(key(parts), piece.clone(), piece.bytes().len());
                        Ok::<_, crate::Error>(piece)
                    })?
                }
            };
            parts
                .iter_mut()
                .for_each(|it| it.out.copy_from_slice(piece.rows(it.rows.clone()).bytes));
            Ok(None)
        })
    }

    /// The runs, cut where pieces end, in the order of the pieces.
    fn parts<'a>(&self, runs: Runs<'_>, mut rest: &'a mut [u8]) -> Vec<Excerpt<'a>> {
        let mut parts = Vec::new();
        for Range { mut start, end } in spans(runs) {
            while start < end {
                let piece = self.ends.partition_point(|&end| end <= start);
                let first = piece.checked_sub(1).map_or(0, |earlier| self.ends[earlier]);
                let stop = end.min(self.ends[piece]);
                let rows = (start - first) as usize..(stop - first) as usize;
                let (out, later) = rest.split_at_mut(rows.len() * self.frame_bytes);
                parts.push(Excerpt { piece, rows, out });
                (start, rest) = (stop, later);
            }
        }
        parts.sort_by_key(|part| part.piece);
        parts
    }
}
