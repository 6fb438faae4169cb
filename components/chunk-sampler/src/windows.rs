//! Where windows lie among the frames.
//!
//! A window's index counts windows. Its id is its anchor's frame, which an unpadded plan can use as
//! it is. Where anchors overhang their episodes, ids leave room for that.

use std::ops::Range;

use tensormill_sdk::sampler::Window;
use tensormill_sdk::{Error, Result};

use crate::locator::Locator;
use crate::{Config, Pad};

/// Keeps every sum of a frame and an offset far from overflow.
const FARTHEST_OFFSET: u64 = 1 << 40;

/// Which frames of an episode can anchor a window.
#[derive(Clone, Copy, Default)]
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
    frames: Range<i64>,
    ids: Range<u64>,
    first_index: u64,
    first_anchor: i64,
}

/// All windows, episode after episode.
pub struct Windows {
    episodes: Vec<Episode>,
    by_index: Locator,
    by_id: Locator,
    /// Whether every id is its anchor's frame, which lies inside its episode.
    pub has_plain_ids: bool,
}

impl Windows {
    pub fn new(lengths: &[u64], reach: Reach) -> Self {
        let [lead, trail] = [reach.skipped_first, reach.skipped_last].map(|skip| (-skip).max(0));
        let (mut episodes, mut index_ends) = (Vec::new(), Vec::new());
        let (mut start, mut windows, mut overhang) = (0, 0, 0);
        for &length in lengths {
            let frames = start..start + length as i64;
            start = frames.end;
            if length >= reach.shortest_episode() {
                let anchors = frames.start + reach.skipped_first..frames.end - reach.skipped_last;
                let [first_id, end_id] =
                    [anchors.start, anchors.end].map(|a| (a + overhang + lead) as u64);
                let ids = first_id..end_id;
                episodes.push(Episode {
                    frames,
                    ids,
                    first_index: windows,
                    first_anchor: anchors.start,
                });
                (windows, overhang) = (windows + end_id - first_id, overhang + lead + trail);
                index_ends.push(windows);
            }
        }
        let by_id = Locator::new(episodes.iter().map(|episode| episode.ids.end).collect());
        Self {
            episodes,
            by_index: Locator::new(index_ends),
            by_id,
            has_plain_ids: lead + trail == 0,
        }
    }

    pub fn len(&self) -> u64 {
        self.by_index.end()
    }

    /// One past the largest id.
    pub fn id_bound(&self) -> u64 {
        self.by_id.end()
    }

    /// The ids of each episode that has windows.
    pub fn id_ranges(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.episodes.iter().map(|episode| episode.ids.clone())
    }

    /// The indexes of the windows whose anchors lie in each block. Blocks have `frames` frames,
    /// unless they are `listed` as pairs of a count and a length.
    pub fn blocks(&self, frames: u64, listed: Option<&[(u64, u64)]>) -> Vec<Range<u64>> {
        let length = |frames: u64| frames.min(FARTHEST_OFFSET) as i64;
        // The first frame of each run of blocks, and their length.
        let mut runs = Vec::new();
        listed.unwrap_or_default().iter().fold(0, |start, &(count, frames)| {
            runs.push((start, length(frames)));
            start + length(count.saturating_mul(frames))
        });
        let block_of = |anchor: i64| {
            let run = runs.partition_point(|&(start, _)| start <= anchor).saturating_sub(1);
            let (first, frames) = runs.get(run).copied().unwrap_or((0, length(frames)));
            let start = anchor - (anchor - first).rem_euclid(frames);
            start..start + frames
        };
        let (mut blocks, mut last) = (Vec::<Range<u64>>::new(), None);
        for Episode { ids, first_index, first_anchor, .. } in &self.episodes {
            let (mut index, end) = (*first_index, first_index + ids.end - ids.start);
            while index < end {
                let anchor = first_anchor + (index - first_index) as i64;
                let frames = block_of(anchor);
                let next = end.min(index + (frames.end - anchor) as u64);
                let block = Some(frames.start);
                match blocks.last_mut() {
                    Some(earlier) if last == block => earlier.end = next,
                    _ => blocks.push(index..next),
                }
                (index, last) = (next, block);
            }
        }
        blocks
    }

    pub fn ids(&self, indexes: &[u64]) -> Vec<u64> {
        let episodes = &self.episodes[..];
        self.by_index
            .map(indexes, |index, at| episodes[at].ids.start + index - episodes[at].first_index)
    }

    /// How many of `length` frames from each plain id on lie beyond its episode.
    pub fn overhangs(&self, ids: &[u64], length: u32) -> Vec<u32> {
        let episodes = &self.episodes[..];
        let beyond = |id: u64, at: usize| id as i64 + i64::from(length) - episodes[at].frames.end;
        self.by_id.map(ids, |id, at| beyond(id, at).max(0) as u32)
    }

    pub fn anchors(&self, ids: &[u64]) -> Vec<Anchor> {
        let episodes = &self.episodes[..];
        self.by_id.map(ids, |id, at| {
            let Episode { frames, ids, first_anchor, .. } = &episodes[at];
            let frame = first_anchor + (id - ids.start) as i64;
            Anchor { frame, episode_start: frames.start, episode_end: frames.end }
        })
    }
}
