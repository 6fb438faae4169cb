//! Which episodes of a field can be read, so that one damaged file hides nothing in the others.

use std::ops::Range;

use tensormill_core::{Dataset, Environment, Error, Field, Result};

use crate::finding::Finding;

/// A field that fails in more episodes than this is given up.
const MOST_FAILURES: usize = 100;
const PIECE_BYTES: u64 = 16 << 20;

/// An episode's number and frames.
pub type Episode = (u64, Range<u64>);

/// The episodes that have frames and are not known to be damaged.
pub fn undamaged_episodes(dataset: &Dataset) -> Vec<Episode> {
    let ends = dataset.episode_ends();
    let all = (0..).zip([0].iter().chain(&ends).zip(&ends).map(|(&start, &end)| start..end));
    all.filter(|(at, it)| !it.is_empty() && !dataset.metadata().damaged.contains_key(at)).collect()
}

/// Reads each episode, reports those that fail, and returns the others.
pub fn readable_episodes(
    field: &Field,
    episodes: &[Episode],
    environment: &dyn Environment,
    findings: &mut Vec<Finding>,
) -> Result<Vec<Episode>> {
    let (task, mut sound) = (format!("seeking the damage in {}", field.name()), Vec::new());
    for (tried, (episode, frames)) in episodes.iter().enumerate() {
        if tried - sound.len() > MOST_FAILURES {
            return Ok(Vec::new());
        }
        match pieces(field, frames).try_for_each(|piece| field.read(piece).map(drop)) {
            Ok(()) => sound.push((*episode, frames.clone())),
            Err(error @ Error::Data { .. }) => {
                findings.push(Finding::of("unreadable", &error).in_episode(*episode))
            }
            Err(other) => return Err(other),
        }
        environment.progress(&task, frames.end, field.frames())?;
    }
    Ok(sound)
}

/// Cuts a range of frames into pieces that fit in memory.
pub fn pieces(field: &Field, frames: &Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
    let (step, end) = ((PIECE_BYTES / field.frame_bytes().max(1) as u64).max(1), frames.end);
    frames.clone().step_by(step as usize).map(move |start| start..end.min(start + step))
}
