//! Shuffled pictures of which many share a page. The cache keeps a note of each, and not its pixels,
//! so that no page is read again for one picture.

use std::sync::Arc;

use super::shelf::Shelf;
use super::{Shared, claim_each, spans};
use crate::cache::weight;
use crate::pipeline::frames::{Frames, Stage};
use crate::plan::Runs;
use crate::{Pages, Result, Tensor};

pub struct Pictures {
    frames: Frames,
    pages: Arc<dyn Pages>,
    is_brief: bool,
    note_bytes: usize,
}

impl Pictures {
    /// Takes the longer kind of note for which `budget` has room, if the field has pages.
    pub fn new(frames: &Frames, budget: u64) -> Option<Self> {
        let pages = frames.stored().reader().pages()?;
        [false, true].into_iter().find_map(|is_brief| {
            let note_bytes = pages.note_bytes(is_brief)? as usize;
            let fits = weight(note_bytes).saturating_mul(frames.stored().frames()) <= budget;
            fits.then(|| Self {
                frames: frames.clone(),
                pages: pages.clone(),
                is_brief,
                note_bytes,
            })
        })
    }

    pub fn kept_bytes(&self) -> usize {
        self.note_bytes
    }

    /// What stands for the notes in every process.
    pub fn identity(&self) -> Option<u128> {
        Some(crate::sharing::key(self.frames.stored().identity()?, self.is_brief.into()))
    }

    pub fn gather(
        &self,
        shelf: Shelf<'_>,
        runs: Runs<'_>,
        shared: &Shared,
        out: &mut [u8],
    ) -> Result<()> {
        let frames =
            spans(runs).flatten().filter_map(|it| self.frames.selection().stored_frame(it));
        let jobs = frames.zip(out.chunks_mut(self.frames.schema_at(Stage::Framed).frame_bytes()));
        claim_each(shared.readers(&self.frames), jobs.collect(), |(frame, out), waits| {
            let (mut pixels, mut buffer) = (Vec::new(), Vec::new());
            let kept = |buffer: &mut _| shelf.with(frame, buffer, <[u8]>::to_vec);
            let mut note = kept(&mut buffer);
            if note.is_none() {
                let group = self.pages.group(frame)?;
                let Some(_claim) = shelf.claim(group.start, waits) else {
                    return Ok(Some((frame, out)));
                };
                note = kept(&mut buffer);
                if note.is_none() {
                    // Damage to another picture is an error once that is wanted.
                    let _ = self.pages.read_notes(group, self.is_brief, &mut |at, own| {
                        note = note.take().or_else(|| (at == frame).then(|| own.into()));
                        let _ = shelf.put(at, own);
                    });
                }
            }
            let stored = self.frames.stored();
            match note {
                Some(note) => self.pages.decode(frame, &note, &mut pixels)?,
                None => pixels = stored.read(frame..frame + 1)?.into_bytes(),
            }
            let picture =
                Tensor::from_bytes(stored.dtype(), stored.schema().frames_shape(1), pixels)?;
            out.copy_from_slice(
                self.frames.advance(picture, Stage::Stored, Stage::Framed)?.bytes(),
            );
            Ok(None)
        })
    }
}
