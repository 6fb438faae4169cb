//! The blocks of a local shuffle over video, which start at keyframes.

use super::selection::Selection;
use crate::video::VideoReader;
use crate::{Environment, Result};

/// Blocks that follow each other through the chosen frames.
pub struct Blocks {
    /// Pairs of a number of blocks and the frames in each.
    pub runs: Vec<(u64, u64)>,
}

impl Blocks {
    /// Whole groups of pictures, joined until a block has `fewest_frames`.
    pub fn at_keyframes(
        reader: &dyn VideoReader,
        selection: &Selection,
        fewest_frames: u64,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let (mut blocks, mut frames, mut done) = (Self { runs: Vec::new() }, 0, 0);
        for range in selection.ranges() {
            let mut start = range.start;
            while start < range.end {
                let end = reader.group(start)?.end;
                if (done + end - start) >> 16 != done >> 16 {
                    environment.progress("finding keyframes", done, selection.frames())?;
                }
                (frames, done, start) = (frames + end - start, done + end - start, end);
                if frames >= fewest_frames || done == selection.frames() {
                    blocks.push(std::mem::take(&mut frames));
                }
            }
        }
        Ok(blocks)
    }

    fn push(&mut self, frames: u64) {
        match self.runs.last_mut() {
            Some((count, last)) if *last == frames => *count += 1,
            _ => self.runs.push((1, frames)),
        }
    }

    pub fn mean_frames(&self) -> u64 {
        let blocks: u64 = self.runs.iter().map(|(count, _)| count).sum();
        let frames: u64 = self.runs.iter().map(|(count, frames)| count * frames).sum();
        frames.div_ceil(blocks.max(1))
    }
}
