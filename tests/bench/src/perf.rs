//! The latency of operators, from profiles.

use anyhow::Result;

use crate::race::Line;

pub fn run() -> Result<Vec<Line>> {
    Ok(Vec::new())
}
