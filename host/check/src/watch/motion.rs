//! Robots that stand still, and joints that leap.

use std::f64::consts::TAU;

use tensormill_core::{IDLE_SECONDS, IDLE_SHARE};

use super::Watch;
use crate::columns::Columns;
use crate::finding::{EpisodeFrame, Finding, format_number};

const FROZEN_SECONDS: f64 = 2.0;
/// A jump crosses at least this share of a dimension's usual range in one frame.
const JUMP_SHARE: f64 = 0.5;
/// A jump is also at least this many times the mean of the episode's other steps.
const JUMP_STEPS: f64 = 20.0;

/// Actions that repeat exactly, and episodes that start with the robot at rest.
pub struct Stillness<'a> {
    columns: &'a Columns<'a>,
    fps: f64,
    first: Vec<f64>,
    /// How many frames have stayed near the first, once one has not.
    idle: Option<u64>,
    previous: Vec<f64>,
    /// The frame from which the action has not changed.
    since: u64,
}

impl<'a> Stillness<'a> {
    pub fn new(columns: &'a Columns<'a>, fps: f64) -> Self {
        Self { columns, fps, first: Vec::new(), idle: None, previous: Vec::new(), since: 0 }
    }

    /// The run of equal actions that ends before `end`. One at the start is an idle start, unless
    /// it is the whole episode.
    fn frozen(&self, end: EpisodeFrame, is_last: bool) -> Option<Finding> {
        let (frames, is_whole) = (end.frame - self.since, self.since == 0 && is_last);
        let is_long = self.since > 0 && frames as f64 >= (FROZEN_SECONDS * self.fps).max(2.0);
        (is_long || (is_whole && frames > 2)).then(|| {
            let message = format!("it is exactly the same for {frames} frames");
            let place = EpisodeFrame { frame: self.since, ..end };
            let kept = (is_last && !is_whole).then_some(0..self.since + 1);
            Finding::warning("frozen-action", message).at(place).mended_by(kept)
        })
    }
}

impl Watch for Stillness<'_> {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], found: &mut Vec<Finding>) {
        if place.frame == 0 {
            (self.first, self.idle, self.since) = (values.into(), None, 0);
        } else if values != self.previous {
            found.extend(self.frozen(place, false));
            self.since = place.frame;
        }
        values.clone_into(&mut self.previous);
        let has_moved =
            |at: usize| (values[at] - self.first[at]).abs() > IDLE_SHARE * self.columns.range(at);
        if self.idle.is_none() && (0..values.len()).any(has_moved) {
            self.idle = Some(place.frame);
        }
    }

    fn end_episode(&mut self, last: EpisodeFrame, found: &mut Vec<Finding>) {
        found.extend(self.frozen(EpisodeFrame { frame: last.frame + 1, ..last }, true));
        let idle = self.idle.unwrap_or(if self.since == 0 { 0 } else { last.frame + 1 });
        if idle as f64 >= (IDLE_SECONDS * self.fps).max(2.0) {
            let message = format!("the robot is told to stand still for the first {idle} frames");
            found.push(
                Finding::warning("idle-start", message)
                    .at(EpisodeFrame { frame: 0, ..last })
                    .mended_by(Some(idle..last.frame + 1)),
            );
        }
    }
}

/// The largest leap of an episode.
pub struct Jumps<'a> {
    columns: &'a Columns<'a>,
    previous: Vec<f64>,
    steps: Vec<Steps>,
}

/// One dimension's steps in one episode.
#[derive(Clone, Copy, Default)]
struct Steps {
    /// The sum of the steps that are too small to be a jump.
    sum: f64,
    small: u64,
    large: u64,
    largest: Option<(EpisodeFrame, f64, f64)>,
}

impl<'a> Jumps<'a> {
    pub fn new(columns: &'a Columns<'a>) -> Self {
        Self { columns, previous: Vec::new(), steps: vec![Steps::default(); columns.count()] }
    }

    fn is_large(&self, at: usize, from: f64, to: f64) -> bool {
        let (columns, step) = (self.columns, (to - from).abs());
        let (low, high) = columns.usual(at);
        // An angle that wraps around has not moved far, and a switch has only its two ends.
        let wraps =
            [TAU, 360.0].iter().any(|turn| step > 0.85 * turn && columns.range(at) <= 1.001 * turn);
        step > JUMP_SHARE * (high - low) && !wraps && step < columns.range(at)
    }
}

impl Watch for Jumps<'_> {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        for at in (0..values.len()).filter(|_| place.frame > 0) {
            let (from, to) = (self.previous[at], values[at]);
            let is_large = self.is_large(at, from, to);
            let (steps, step) = (&mut self.steps[at], (to - from).abs());
            if is_large {
                steps.large += 1;
                if steps.largest.is_none_or(|(_, from, to)| step > 1.1 * (to - from).abs()) {
                    steps.largest = Some((place, from, to));
                }
            } else if step.is_finite() {
                (steps.sum, steps.small) = (steps.sum + step, steps.small + 1);
            }
        }
        values.clone_into(&mut self.previous);
    }

    fn end_episode(&mut self, _: EpisodeFrame, found: &mut Vec<Finding>) {
        let jumps =
            self.steps.iter_mut().map(std::mem::take).enumerate().filter_map(|(at, steps)| {
                let (place, from, to) = steps.largest?;
                let times = (to - from).abs() / (steps.sum / steps.small as f64);
                // Where large steps are common, they are the way that the dimension moves.
                let is_rare = steps.large <= 2.max(steps.small / 50);
                (times > JUMP_STEPS && is_rare).then_some((times, at, place, from, to))
            });
        if let Some((_, at, place, from, to)) = jumps.max_by(|a, b| a.0.total_cmp(&b.0)) {
            let (label, from, to) =
                (self.columns.label(at), format_number(from), format_number(to));
            let message = format!("{label} goes from {from} to {to} in one frame");
            found.push(Finding::warning("joint-jump", message).at(place).in_dimension(at));
        }
    }
}
