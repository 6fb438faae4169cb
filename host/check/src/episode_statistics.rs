//! The stored statistics of single episodes, from which LeRobot makes those of a part.

use tensormill_core::Measures;
use tensormill_core::text::counted;

use crate::columns::Columns;
use crate::finding::{EpisodeFrame, Finding, format_number};
use crate::stored::{CODE, TOLERANCE, tolerance};
use crate::watch::Watch;

pub struct EpisodeComparison<'a> {
    columns: &'a Columns<'a>,
    origin: String,
    stored: Vec<Measures>,
    /// Each column's sums in this episode, taken from the field's mean to keep their digits.
    sums: Vec<Sums>,
    first: Option<Finding>,
    more: u64,
}

#[derive(Clone, Copy)]
struct Sums {
    sum: f64,
    squares: f64,
    min: f64,
    max: f64,
}

const EMPTY: Sums = Sums { sum: 0.0, squares: 0.0, min: f64::NAN, max: f64::NAN };

impl<'a> EpisodeComparison<'a> {
    pub fn new(columns: &'a Columns<'a>, (origin, stored): (String, Vec<Measures>)) -> Self {
        Self { columns, origin, stored, sums: vec![EMPTY; columns.count()], first: None, more: 0 }
    }

    fn fault(&self, last: EpisodeFrame) -> Option<String> {
        let (stored, frames) = (self.stored.get(last.episode as usize)?, (last.frame + 1) as f64);
        let mut all =
            self.sums.iter().enumerate().flat_map(|(at, Sums { sum, squares, min, max })| {
                let std = (squares / frames - (sum / frames).powi(2)).max(0.0).sqrt();
                let mean = self.columns.summary.mean[at] + sum / frames;
                [("mean", mean), ("std", std), ("min", *min), ("max", *max)]
                    .map(|(name, own)| (at, name, own, mean))
            });
        all.find_map(|(at, name, own, mean)| {
            let stored = stored.get(name).filter(|it| it.len() == self.sums.len())?[at];
            // A variance that was summed in float32 leaves this much of the mean in the deviation.
            let rounding = if name == "std" { 1e-3 * mean.abs() } else { 0.0 };
            let is_near =
                (stored - own).abs() <= tolerance(self.columns, at, own, TOLERANCE) + rounding;
            (own.is_finite() && !is_near).then(|| {
                let (label, stored, own) =
                    (self.columns.label(at), format_number(stored), format_number(own));
                format!(
                    "in {}, {name} of {label} is {stored}, but the episode has {own}",
                    self.origin
                )
            })
        })
    }
}

impl Watch for EpisodeComparison<'_> {
    fn frame(&mut self, _: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        for ((it, &value), mean) in self.sums.iter_mut().zip(values).zip(&self.columns.summary.mean)
        {
            let (sum, squares) = (it.sum + (value - mean), it.squares + (value - mean).powi(2));
            *it = Sums { sum, squares, min: it.min.min(value), max: it.max.max(value) };
        }
    }

    fn end_episode(&mut self, last: EpisodeFrame, _: &mut Vec<Finding>) {
        let has_only_numbers = self.sums.iter().all(|it| it.sum.is_finite());
        match (self.fault(last).filter(|_| has_only_numbers), &self.first) {
            (Some(fault), None) => {
                self.first = Some(Finding::warning(CODE, fault).in_episode(last.episode))
            }
            (fault, _) => self.more += u64::from(fault.is_some()),
        }
        self.sums.fill(EMPTY);
    }

    fn finish(&mut self, found: &mut Vec<Finding>) {
        found.extend(self.first.take().map(|mut first| {
            if self.more > 0 {
                first.message +=
                    &format!("; some are wrong in {} more", counted(self.more, "episode"));
            }
            first
        }));
    }
}
