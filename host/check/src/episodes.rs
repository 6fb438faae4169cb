//! Episodes that are too short, or copies of others.

use std::collections::{BTreeMap, BTreeSet};

use tensormill_core::Dataset;
use tensormill_core::text::counted;
use twox_hash::XxHash3_128;

use crate::finding::{EpisodeFrame, Finding};

const FEWEST_FRAMES: u64 = 3;
/// An episode is short if the median one is over this many times as long.
const SHORT_EPISODE_FACTOR: u64 = 10;

pub struct Episodes {
    lengths: Vec<u64>,
    /// For each episode, a hash of all the frames that were added.
    hashes: Vec<Option<u128>>,
    /// The episodes whose lengths are not known.
    damaged: BTreeSet<u64>,
}

impl Episodes {
    pub fn new(dataset: &Dataset) -> Self {
        let (ends, damaged) =
            (&dataset.episode_ends(), dataset.metadata().damaged.keys().copied().collect());
        let lengths = ends.iter().zip([0].iter().chain(ends)).map(|(end, start)| end - start);
        Self { lengths: lengths.collect(), hashes: vec![None; ends.len()], damaged }
    }

    pub fn add(&mut self, episode: u64, frame: &[u8]) {
        let hash = self.hashes[episode as usize].get_or_insert(0);
        let both = [*hash, XxHash3_128::oneshot(frame)].map(u128::to_le_bytes);
        *hash = XxHash3_128::oneshot(both.as_flattened());
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut sorted = self.lengths.clone();
        sorted.sort_unstable();
        let median = sorted.get(sorted.len() / 2).copied().unwrap_or(0);
        let (mut findings, mut first_with) = (Vec::new(), BTreeMap::new());
        for (episode, (&length, hash)) in (0..).zip(self.lengths.iter().zip(&self.hashes)) {
            let place = EpisodeFrame { episode, frame: 0 };
            let is_short =
                length < FEWEST_FRAMES || length.saturating_mul(SHORT_EPISODE_FACTOR) < median;
            if is_short && !self.damaged.contains(&episode) {
                let message =
                    format!("it has {}, and the median {median}", counted(length, "frame"));
                findings.push(Finding::warning("short-episode", message).at(place));
            }
            let first = hash.map_or(episode, |hash| *first_with.entry(hash).or_insert(episode));
            if first != episode {
                let message = format!("it is a copy of episode {first}");
                findings.push(Finding::warning("duplicate-episode", message).at(place));
            }
        }
        findings
    }
}
