//! The sampling options.

use serde::Deserialize;
use tensormill_sdk::{Error, Result};

/// The sampling options of a recipe, and this process's share of the work.
#[derive(Clone, Debug, Deserialize)]
pub struct Config {
    /// Decides each epoch's order.
    pub seed: u64,
    /// Whether to shuffle at all.
    pub shuffle: bool,
    /// If set, the shuffle orders blocks of this many frames, and mixes a few of them at a time.
    pub shuffle_block: Option<u64>,
    /// How many. If unset, 8.
    pub shuffle_pool: Option<u64>,
    /// If set, the blocks themselves: pairs of a count and a length, through the chosen frames.
    pub shuffle_blocks: Option<Vec<(u64, u64)>>,
    /// The samples in a full batch.
    pub batch_size: u64,
    /// Whether to leave out a last batch that is not full.
    pub drop_last: bool,
    /// What stands in for frames outside the episode.
    pub pad: Pad,
    /// How many frames a window may reach before its episode.
    pub pad_before: Option<u64>,
    /// How many frames a window may reach after its episode.
    pub pad_after: Option<u64>,
    /// The episodes to use, as pairs of start and stop. All, if absent.
    pub episodes: Option<Vec<(u64, u64)>>,
    /// The fraction of all episodes that is held out.
    pub validation: f64,
    /// Decides which are held out.
    pub split_seed: u64,
    /// The side of the split to sample.
    pub part: Part,
    /// This process's number.
    pub rank: u64,
    /// The number of processes.
    pub world_size: u64,
}

/// What stands in for frames outside the episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pad {
    /// Nothing: windows stay inside.
    None,
    /// The episode's first or last frame.
    Edge,
}

/// A side of the split by episode.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    /// The episodes that are not held out.
    Train,
    /// The episodes that are held out.
    Validation,
}

impl Config {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { rank, world_size, .. } = self;
        let fault = if rank >= world_size {
            &format!("rank {rank} must be below the world size, {world_size}")
        } else if self.batch_size == 0 {
            "the batch size must be at least 1"
        } else if [self.shuffle_block, self.shuffle_pool].contains(&Some(0)) {
            "the shuffle's block and pool must each be at least 1"
        } else if self.shuffle_blocks.iter().flatten().any(|&(_, frames)| frames == 0) {
            "a block of the shuffle is empty"
        } else if self.shuffle_pool.is_some() && self.shuffle_block.is_none() {
            "shuffle_pool needs a shuffle_block"
        } else if !(0.0..1.0).contains(&self.validation) {
            "the validation fraction must be at least 0 and below 1"
        } else if self.part == Part::Validation && self.validation == 0.0 {
            "there is no validation part, since the validation fraction is 0"
        } else if self.pad == Pad::None && self.pad_before.max(self.pad_after) > Some(0) {
            "padding before or after an episode needs edge padding"
        } else {
            return Ok(());
        };
        Err(Error::new(fault))
    }

    /// The windows that are left over, and go to the first ranks. Only validation must see them.
    pub(crate) fn further_samples(&self, windows: u64) -> u64 {
        if self.part == Part::Validation && !self.drop_last { windows % self.world_size } else { 0 }
    }

    /// Those aside, every rank gets equally many, so that none waits for a step that the others
    /// never take.
    pub(crate) fn samples_per_rank(&self, windows: u64) -> Result<u64> {
        let Self { world_size, batch_size, .. } = self;
        match windows / world_size {
            0 => Err(Error::new(format!("fewer windows ({windows}) than ranks ({world_size})"))),
            samples if !self.drop_last => {
                Ok(samples + u64::from(self.rank < self.further_samples(windows)))
            }
            samples if samples >= *batch_size => Ok(samples - samples % batch_size),
            samples => Err(Error::new(format!(
                "no batches: {samples} samples do not fill one of {batch_size}, which is dropped"
            ))),
        }
    }
}
