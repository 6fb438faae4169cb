//! The frames at an episode's start in which the robot is told to stand still.

use std::ops::Range;

use crate::{Dataset, Error, Field, Result};

/// A shorter rest is no idle start.
pub const IDLE_SECONDS: f64 = 1.0;
/// An action is idle while each dimension stays within this share of its range.
pub const IDLE_SHARE: f64 = 0.01;
/// Durations are in frames of this rate, where a dataset has none.
pub const USUAL_FPS: f64 = 30.0;
const FRAMES_PER_READ: u64 = 1 << 14;

/// The first of these frames for which `is_found` holds, counted from their start.
fn find(
    field: &Field,
    frames: Range<u64>,
    mut is_found: impl FnMut(&[f64]) -> bool,
) -> Result<Option<u64>> {
    let width = field.shape().iter().product::<usize>().max(1);
    for start in frames.clone().step_by(FRAMES_PER_READ as usize) {
        let values = field.read(start..frames.end.min(start + FRAMES_PER_READ))?.to_f64();
        if let Some(at) = values.chunks(width).position(&mut is_found) {
            return Ok(Some(start - frames.start + at as u64));
        }
    }
    Ok(None)
}

/// For each episode, the frame at which it starts to move. One that never does has 0.
pub fn starts(dataset: &Dataset) -> Result<Vec<u64>> {
    let no_action =
        || Error::file(dataset.origin(), "it has no field 'action' to find idle starts by");
    let action = dataset.action().ok_or_else(no_action)?;
    dataset.check_length(action)?;
    let episodes = (0..).zip(dataset.episode_ends()).zip(dataset.episode_lengths());
    let episodes = Vec::from_iter(episodes.map(|((episode, end), length)| {
        let is_sound = !dataset.metadata().damaged.contains_key(&episode);
        if is_sound { end - length..end } else { 0..0 }
    }));
    let mut bounds = vec![[f64::INFINITY, f64::NEG_INFINITY]; action.shape().iter().product()];
    for frames in &episodes {
        find(action, frames.clone(), |values| {
            for ([low, high], &value) in bounds.iter_mut().zip(values).filter(|it| it.1.is_finite())
            {
                (*low, *high) = (low.min(value), high.max(value));
            }
            false
        })?;
    }
    let fewest = (IDLE_SECONDS * dataset.metadata().fps.unwrap_or(USUAL_FPS)).max(2.0);
    let start = |frames| {
        let mut first = None;
        let moves = find(action, frames, |values| {
            let first = first.get_or_insert_with(|| values.to_vec()).iter();
            let mut steps = values.iter().zip(first).zip(&bounds);
            steps.any(|((now, first), [low, high])| (now - first).abs() > IDLE_SHARE * (high - low))
        });
        Ok(moves?.filter(|&frame| frame as f64 >= fewest).unwrap_or(0))
    };
    episodes.into_iter().map(start).collect()
}
