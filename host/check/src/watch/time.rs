//! The fields that time and number the frames.

use tensormill_core::DType;

use super::{Tally, Watch};
use crate::finding::{Finding, Place, shown};

/// LeRobot's tolerance.
const TOLERANCE_SECONDS: f64 = 1e-4;
/// Without a frame rate, this many steps must have been seen before one can be too long.
const STEPS_TO_LEARN: f64 = 3.0;

pub struct Timestamps {
    fps: Option<f64>,
    /// The relative error of a stored time.
    rounding: f64,
    previous: f64,
    /// The sum and the number of the steps that were no gaps.
    usual: (f64, f64),
    gaps: Tally,
    jitter: Tally,
}

impl Timestamps {
    pub fn new(fps: Option<f64>, dtype: DType) -> Self {
        let rounding = if dtype == DType::Float32 { f32::EPSILON.into() } else { f64::EPSILON };
        let (previous, usual, gaps, jitter) = Default::default();
        Self { fps, rounding, previous, usual, gaps, jitter }
    }
}

impl Watch for Timestamps {
    fn frame(&mut self, place: Place, values: &[f64], _: &mut Vec<Finding>) {
        let (time, (sum, count)) = (values[0], self.usual);
        let step = time - std::mem::replace(&mut self.previous, time);
        if place.frame == 0 || !step.is_finite() {
            return;
        }
        let learned = if count >= STEPS_TO_LEARN { sum / count } else { step.abs() };
        let expected = self.fps.map_or(learned, f64::recip);
        let finding = |matters| {
            let (step, expected) = (shown(step), shown(expected));
            let message =
                format!("{step} passes since the frame before, in the place of {expected}");
            Finding::error("timestamp-gap", message).only_if(matters).at(place)
        };
        let error = (step - expected).abs() - 2.0 * self.rounding * time.abs();
        if error > expected / 2.0 {
            return self.gaps.add(|| finding(self.fps.is_some()));
        }
        if error > TOLERANCE_SECONDS && self.fps.is_some() {
            self.jitter.add(|| finding(false));
        }
        self.usual = (sum + step, count + 1.0);
    }

    fn end_episode(&mut self, _: Place, found: &mut Vec<Finding>) {
        self.gaps.flush(found);
        self.jitter.flush(found);
    }
}

/// `frame_index` must count an episode's frames, and `episode_index` stay the same over them.
pub struct Numbering {
    counts: bool,
    first: f64,
    tally: Tally,
}

impl Numbering {
    pub fn new(counts: bool) -> Self {
        Self { counts, first: 0.0, tally: Tally::default() }
    }
}

impl Watch for Numbering {
    fn frame(&mut self, place: Place, values: &[f64], _: &mut Vec<Finding>) {
        if place.frame == 0 {
            self.first = values[0];
        }
        let (found, expected) =
            (values[0], if self.counts { place.frame as f64 } else { self.first });
        if found != expected {
            self.tally.add(|| {
                let message =
                    format!("it is {found}, where the list of episodes calls for {expected}");
                Finding::error("metadata", message).at(place)
            });
        }
    }

    fn end_episode(&mut self, _: Place, found: &mut Vec<Finding>) {
        self.tally.flush(found);
    }
}
