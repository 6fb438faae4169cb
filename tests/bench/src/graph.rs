//! Draws subgraphs, time windows and masks.

use anyhow::Result;

use crate::race::Line;

pub fn run() -> Result<Vec<Line>> {
    Ok(Vec::new())
}
