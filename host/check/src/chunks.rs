//! Chunks that a Zarr store lacks.

use tensormill_core::text::grouped;
use tensormill_core::{AbsentChunks, Dataset, Field, Result};

use crate::finding::{Finding, Place};

pub fn check(dataset: &Dataset, field: &Field) -> Result<Option<Finding>> {
    let Some(AbsentChunks { absent, total }) = field.reader().absent_chunks()? else {
        return Ok(None);
    };
    let (absent, total) = (grouped(absent), grouped(total));
    let message = format!("{absent} of {total} chunks are absent, and read as the fill value");
    let first = field.reader().first_absent_frame()?;
    let place = first.and_then(|frame| Place::of(&dataset.episode_ends(), frame));
    // zarr-python leaves out a chunk of nothing but the fill value, as one of rewards may well be.
    let matters =
        !field.shape().iter().all(|&axis| axis == 1) || crate::scan::is_motion(dataset, field);
    Ok(Some(
        Finding::error("absent-chunks", message).only_if(matters).in_field(field.name()).at(place),
    ))
}
