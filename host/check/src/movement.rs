//! Whether the robot moves, and a state that stands still although it is told to.

use std::ops::Range;

use tensormill_core::{Field, Result, Summary};

use crate::finding::{EpisodeFrame, Finding};
use crate::soundness::{self, Episode};

/// A dimension moves if it crosses this share of its range.
const MOVING_SHARE: f64 = 0.05;
const LONG_SECONDS: f64 = 2.0;
const FEWEST_FRAMES: u64 = 5;

/// The state or the action, in the episodes in which it can be read.
pub struct Movement {
    pub field: Field,
    pub episodes: Vec<Episode>,
    ranges: Vec<f64>,
    is_zero: bool,
}

/// Whether so many frames of an episode are enough to call a sensor dead.
pub fn is_long(frames: u64, of: u64, fps: f64) -> bool {
    frames >= FEWEST_FRAMES && (frames as f64 >= LONG_SECONDS * fps || frames * 2 >= of)
}

impl Movement {
    pub fn new(field: &Field, episodes: &[Episode], summary: &Summary) -> Self {
        let ranges = summary.max.iter().zip(&summary.min).map(|(max, min)| max - min).collect();
        let is_zero = summary.min.iter().chain(&summary.max).all(|&bound| bound == 0.0);
        Self { field: field.clone(), episodes: episodes.into(), ranges, is_zero }
    }

    /// Whether several dimensions move in these frames. One alone may be a gripper's, which a
    /// sensor need not notice.
    pub fn moves_in(&self, frames: &Range<u64>) -> bool {
        let mut bounds = vec![(f64::NAN, f64::NAN); self.ranges.len()];
        for piece in soundness::pieces(&self.field, frames).flat_map(|it| self.field.read(it)) {
            for row in piece.to_f64().chunks(bounds.len()) {
                bounds
                    .iter_mut()
                    .zip(row)
                    .for_each(|(it, &new)| *it = (it.0.min(new), it.1.max(new)));
            }
        }
        let moving =
            bounds.iter().zip(&self.ranges).filter(|(it, all)| it.1 - it.0 > MOVING_SHARE * **all);
        moving.count() >= self.ranges.iter().filter(|&&range| range > 0.0).count().clamp(1, 2)
    }

    /// In each episode, the first long run of equal frames during which `action` moves.
    pub fn stuck(&self, action: &Self, fps: f64) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for (episode, frames) in &self.episodes {
            let length = frames.end - frames.start;
            let is_stuck = |run: &Range<u64>| {
                is_long(run.end - run.start, length, fps) && action.moves_in(run)
            };
            let Some(run) = self.equal_runs(frames)?.into_iter().find(is_stuck) else { continue };
            let (count, name) = (run.end - run.start, action.field.name());
            let message =
                format!("it is exactly the same for {count} frames, while '{name}' moves");
            let place = EpisodeFrame { episode: *episode, frame: run.start - frames.start };
            let finding =
                Finding::error("stuck-state", message).warning_unless(count * 2 >= length);
            findings.push(finding.in_field(self.field.name()).at(place));
        }
        if findings.is_empty() || self.ranges.iter().any(|&range| range > 0.0) {
            return Ok(findings);
        }
        let message = format!("it never changes, while '{}' moves", action.field.name());
        // Zeros are a placeholder for a state.
        let finding = Finding::error("stuck-state", message).warning_unless(!self.is_zero);
        let place = EpisodeFrame { episode: self.episodes[0].0, frame: 0 };
        Ok(vec![finding.in_field(self.field.name()).at(place)])
    }

    fn equal_runs(&self, frames: &Range<u64>) -> Result<Vec<Range<u64>>> {
        let (mut runs, mut since, mut previous) = (Vec::new(), frames.start, Vec::new());
        for piece in soundness::pieces(&self.field, frames) {
            let values = self.field.read(piece.clone())?;
            for (frame, row) in piece.zip(values.bytes().chunks(self.field.frame_bytes())) {
                if row != previous {
                    runs.extend((frame - since >= FEWEST_FRAMES).then_some(since..frame));
                    since = frame;
                    row.clone_into(&mut previous);
                }
            }
        }
        runs.push(since..frames.end);
        Ok(runs)
    }
}
