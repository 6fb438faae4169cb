//! Chunks that a Zarr store lacks.

use tensormill_core::text::grouped;
use tensormill_core::{AbsentChunks, Dataset, Field, Result};

use crate::finding::{EpisodeFrame, Finding};

/// Without other evidence, one absent chunk in this many is taken for a black picture or a pause.
const CHUNKS_PER_HARMLESS_GAP: u64 = 20;

pub fn check(dataset: &Dataset, field: &Field) -> Result<Option<Finding>> {
    let Some(AbsentChunks { absent, total }) = field.reader().absent_chunks()? else {
        return Ok(None);
    };
    let are_many = absent.saturating_mul(CHUNKS_PER_HARMLESS_GAP) > total;
    let (absent, total) = (grouped(absent), grouped(total));
    let message = format!("{absent} of {total} chunks are absent, and read as the fill value");
    let gap = field.reader().worst_gap()?;
    let place = gap.and_then(|gap| EpisodeFrame::of(&dataset.episode_ends(), gap.frame));
    // zarr-python leaves out a chunk of nothing but the fill value, as one of rewards may well be.
    let is_scalar = field.shape().iter().all(|&axis| axis == 1);
    let is_motion = crate::scan::is_motion(dataset, field);
    let is_loss = match gap.and_then(|gap| gap.looks_lost) {
        Some(looks_lost) => looks_lost && (is_motion || !is_scalar),
        None => are_many && (is_motion || field.is_image()),
    };
    Ok(Some(
        Finding::error("absent-chunks", message)
            .warning_unless(is_loss)
            .in_field(field.name())
            .at(place),
    ))
}
