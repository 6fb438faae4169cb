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
        let (cache, bytes, mut excerpts) =
            (shared.cache.for_this_process(), out.len(), self.excerpts(runs, out));
        let key = |excerpts: &[Excerpt<'_>]| (window, excerpts[0].piece as u64);
        let mut jobs = Vec::from_iter(excerpts.chunk_by_mut(|a, b| a.piece == b.piece));
        // Cached pieces come first, since reading the others may push them out.
        jobs.sort_by_cached_key(|excerpts| !cache.holds(key(excerpts)));
        let reads = jobs.last().is_some_and(|excerpts| !cache.holds(key(excerpts)));
        claim_each(shared.workers(reads, bytes), jobs, |excerpts, waits| {
            let piece = match cache.get(key(excerpts)) {
                Some(piece) => piece,
                None => {
                    let Some(_claim) = cache.claim(key(excerpts), waits) else {
                        return Ok(Some(excerpts));
                    };
                    cache.get(key(excerpts)).map(Ok).unwrap_or_else(|| {
                        cache.make_room(self.piece_bytes());
                        let stored = &self.pieces[excerpts[0].piece];
                        let piece = Arc::new(self.frames.read(stored, self.stage)?);
                        cache.insert(key(excerpts), piece.clone(), piece.bytes().len());
                        Ok::<_, crate::Error>(piece)
                    })?
                }
            };
            excerpts
                .iter_mut()
                .for_each(|it| it.out.copy_from_slice(piece.rows(it.rows.clone()).bytes));
            Ok(None)
        })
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
