//! From anchors to one field's runs of frames.

use tensormill_sdk::sampler::{Runs, Starts};

use crate::windows::{Anchor, Windows};

/// A field's offsets, as stretches of neighbouring frames.
pub struct Pattern {
    offsets: Vec<i64>,
    lengths: Vec<u32>,
}

impl Pattern {
    pub fn new(offsets: &[i64]) -> Self {
        let stretches = offsets.chunk_by(|earlier, later| earlier + 1 == *later);
        let (offsets, lengths) = stretches.map(|run| (run[0], run.len() as u32)).unzip();
        Self { offsets, lengths }
    }

    /// The runs of windows that lie inside their episodes, whose ids are their anchors.
    pub fn runs(&self, anchors: &[u64]) -> Runs {
        let starts = match self.offsets[..] {
            [offset] => Starts::FromIds(offset),
            _ => Starts::Listed(Vec::from_iter(anchors.iter().flat_map(|anchor| {
                self.offsets.iter().map(|&offset| anchor.wrapping_add_signed(offset))
            }))),
        };
        Runs { lengths: self.lengths.clone(), starts, before: Vec::new(), after: Vec::new() }
    }

    /// Whether it is one stretch from the anchor on, as a state or a chunk of actions is.
    pub fn starts_at_anchor(&self) -> bool {
        self.offsets == [0]
    }

    /// The padded runs of such a stretch, for ids that are anchors inside their episodes.
    pub fn runs_to_ends(&self, ids: &[u64], windows: &Windows) -> Runs {
        let (zeros, length) = (|| vec![0; ids.len()], self.lengths[0]);
        let after = if length == 1 { zeros() } else { windows.overhangs(ids, length) };
        Runs { lengths: vec![length], starts: Starts::FromIds(0), before: zeros(), after }
    }

    /// The runs with an episode's edge frame standing in for those beyond it.
    pub fn padded_runs(&self, anchors: &[Anchor]) -> Runs {
        let stride = self.offsets.len();
        let count = anchors.len() * stride;
        let (mut starts, mut before, mut after) = (vec![0; count], vec![0; count], vec![0; count]);
        for (run, (&offset, &length)) in self.offsets.iter().zip(&self.lengths).enumerate() {
            let length = i64::from(length);
            for (sample, anchor) in anchors.iter().enumerate() {
                let (at, first) = (sample * stride + run, anchor.frame + offset);
                starts[at] = first.max(anchor.episode_start).min(anchor.episode_end - 1) as u64;
                before[at] = (anchor.episode_start - first).clamp(0, length) as u32;
                after[at] = (first + length - anchor.episode_end).clamp(0, length) as u32;
            }
        }
        Runs { lengths: self.lengths.clone(), starts: Starts::Listed(starts), before, after }
    }
}
