//! From a sample's id to its place among the frames.

use tensormill_sdk::sampler::Window;
use tensormill_sdk::{Error, Result};

use crate::{Config, Pad};

/// Keeps every sum of a frame and an offset far from overflow.
const FARTHEST_OFFSET: u64 = 1 << 40;

/// Which frames of an episode can anchor a window.
#[derive(Clone, Copy)]
pub struct Reach {
    /// How many are passed over at the start. If negative, anchors begin before the episode.
    skipped_first: i64,
    /// How many are passed over at the end. If negative, anchors go on after the episode.
    skipped_last: i64,
}

impl Reach {
    pub fn new(config: &Config, fields: &[Window]) -> Result<Self> {
        let (mut history, mut future) = (0, 0);
        for Window { field, offsets } in fields {
            for &offset in offsets {
                if offset.unsigned_abs() > FARTHEST_OFFSET {
                    return Err(Error::new(format!("offset {offset} is too far")).in_field(field));
                }
                (history, future) = (history.max(-offset), future.max(offset));
            }
        }
        // At least one frame of the whole span stays inside the episode.
        let most_padding = (history + future) as u64;
        let skipped = |reach: i64, padding: Option<u64>| match (config.pad, padding) {
            (Pad::None, _) => reach,
            (Pad::Edge, None) => 0,
            (Pad::Edge, Some(padding)) => reach - padding.min(most_padding) as i64,
        };
        Ok(Self {
            skipped_first: skipped(history, config.pad_before),
            skipped_last: skipped(future, config.pad_after),
        })
    }

    /// The fewest frames that give a window.
    pub fn shortest_episode(self) -> u64 {
        (self.skipped_first + self.skipped_last + 1).max(1) as u64
    }
}

/// The frame that a sample's offsets count from, and the bounds of its episode.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub frame: i64,
    pub episode_start: i64,
    pub episode_end: i64,
}

/// An episode that has windows.
struct Episode {
    /// One past the id of its last window.
    end_id: u64,
    /// What turns one of its ids into the anchor's frame.
    id_to_frame: i64,
    start: i64,
    end: i64,
}

/// All windows, numbered episode after episode.
pub struct Windows {
    episodes: Vec<Episode>,
    /// For each bucket of ids, the episode of the first. A binary search in its place would cost
    /// more than all else that is done for a sample.
    buckets: Vec<u32>,
    bucket_bits: u32,
}

impl Windows {
    pub fn new(lengths: &[u64], reach: Reach) -> Self {
        let mut episodes = Vec::new();
        let (mut start, mut ids) = (0, 0);
        for &length in lengths {
            let end = start + length as i64;
            if length >= reach.shortest_episode() {
                let id_to_frame = start + reach.skipped_first - ids;
                ids += length as i64 - reach.skipped_first - reach.skipped_last;
                episodes.push(Episode { end_id: ids as u64, id_to_frame, start, end });
            }
            start = end;
        }

        // With many buckets to an episode, few of them straddle two.
        let wanted_buckets = (episodes.len() as u64 * 32).clamp(1, 1 << 21);
        let bucket_bits = (ids as u64 / wanted_buckets).max(1).ilog2();
        let mut buckets = Vec::new();
        for (index, episode) in episodes.iter().enumerate() {
            buckets.resize(episode.end_id.div_ceil(1 << bucket_bits) as usize, index as u32);
        }
        Self { episodes, buckets, bucket_bits }
    }

    pub fn len(&self) -> u64 {
        self.episodes.last().map_or(0, |episode| episode.end_id)
    }

    /// How many episodes have windows.
    pub fn episodes(&self) -> usize {
        self.episodes.len()
    }

    #[inline]
    pub fn anchor(&self, id: u64) -> Anchor {
        let mut index = self.buckets[(id >> self.bucket_bits) as usize] as usize;
        while self.episodes[index].end_id <= id {
            index += 1;
        }
        let Episode { id_to_frame, start, end, .. } = self.episodes[index];
        Anchor { frame: id as i64 + id_to_frame, episode_start: start, episode_end: end }
    }
}
