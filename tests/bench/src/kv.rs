//! Ragged batches in a key-value store.

use anyhow::Result;

use crate::race::Line;

pub fn run() -> Result<Vec<Line>> {
    Ok(Vec::new())
}
