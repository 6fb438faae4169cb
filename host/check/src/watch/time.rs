//! The field that times the frames.

use tensormill_core::DType;

use super::{Tally, Watch};
use crate::finding::{EpisodeFrame, Finding, format_number};

/// LeRobot's tolerance.
const TOLERANCE_SECONDS: f64 = 1e-4;
/// Steps that nearly all miss the frame rate by this share show that it is wrong.
const RATE_SHARE: f64 = 0.05;
/// Without a frame rate, this many steps must have been seen before one can be too long.
const STEPS_TO_LEARN: f64 = 3.0;

pub struct Timestamps {
    fps: Option<f64>,
    /// The relative error of a stored time.
    rounding: f64,
    previous: f64,
    /// The sum and the number of the steps that were no gaps.
    usual: (f64, f64),
    /// How many steps were much longer or shorter than the frame rate has them, and of how many.
    off_rate: (u64, u64),
    gaps: Tally,
    jitter: Tally,
}

impl Timestamps {
    pub fn new(fps: Option<f64>, dtype: DType) -> Self {
        let rounding = if dtype == DType::Float32 { f32::EPSILON.into() } else { f64::EPSILON };
        let (previous, usual, off_rate, gaps, jitter) = Default::default();
        // Whole numbers count something else than seconds.
        let fps = fps.filter(|_| dtype.is_float());
        Self { fps, rounding, previous, usual, off_rate, gaps, jitter }
    }
}

impl Watch for Timestamps {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        let (time, (sum, count)) = (values[0], self.usual);
        let step = time - std::mem::replace(&mut self.previous, time);
        if place.frame == 0 || !step.is_finite() {
            return;
        }
        let learned = if count >= STEPS_TO_LEARN { sum / count } else { step.abs() };
        let expected = self.fps.map_or(learned, f64::recip);
        let finding = |matters| {
            let (step, expected) = (format_number(step), format_number(expected));
            let message =
                format!("{step} passes since the frame before, in the place of {expected}");
            Finding::error("timestamp-gap", message).warning_unless(matters).at(place)
        };
        let error = (step - expected).abs() - 2.0 * self.rounding * time.abs();
        self.off_rate =
            (self.off_rate.0 + u64::from(error > expected * RATE_SHARE), self.off_rate.1 + 1);
        if error > expected / 2.0 {
            return self.gaps.add(|| finding(self.fps.is_some()));
        }
        if error > TOLERANCE_SECONDS && self.fps.is_some() {
            self.jitter.add(|| finding(false));
        }
        self.usual = (sum + step, count + 1.0);
    }

    fn end_episode(&mut self, _: EpisodeFrame, found: &mut Vec<Finding>) {
        self.gaps.flush(found);
        self.jitter.flush(found);
    }

    fn finish(&mut self, found: &mut Vec<Finding>) {
        let (off, all) = self.off_rate;
        if let Some(fps) = self.fps.filter(|_| off * 10 > all * 9) {
            let message = format!("hardly a step fits the frame rate of {fps}, so that is wrong");
            found.retain(|finding| finding.code != "timestamp-gap");
            found.push(Finding::error("metadata", message));
        }
    }
}
