//! Values that normalization cannot cope with.

use super::{Tally, Watch};
use crate::columns::Columns;
use crate::finding::{EpisodeFrame, Finding, format_number};

/// A value that quantile normalization takes beyond `FAR` is a warning, and beyond `EXPLODED` an
/// error.
const FAR: f64 = 20.0;
const EXPLODED: f64 = 100.0;

pub struct NonFinite<'a> {
    /// The field's statistics, if each cell of a frame is one of their columns.
    columns: Option<&'a Columns<'a>>,
    tally: Tally,
}

impl<'a> NonFinite<'a> {
    pub fn new(columns: &'a Columns<'a>, is_vector: bool) -> Self {
        Self { columns: is_vector.then_some(columns), tally: Tally::default() }
    }
}

impl Watch for NonFinite<'_> {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        if let Some(at) = values.iter().position(|value| !value.is_finite()) {
            self.tally.add(|| {
                let label = self.columns.map_or(format!("cell {at}"), |columns| columns.label(at));
                Finding::error("non-finite", format!("{label} is {}", values[at]))
                    .at(place)
                    .in_dimension(self.columns.map(|_| at))
            });
        }
    }

    fn end_episode(&mut self, _: EpisodeFrame, found: &mut Vec<Finding>) {
        self.tally.flush(found);
    }
}

/// Columns that never change, and those whose rare values lie far from their usual ones.
pub struct Extremes<'a> {
    columns: &'a Columns<'a>,
    is_motion: bool,
    /// Each column's value that is farthest from its usual ones, and where that first comes.
    farthest: Vec<(f64, Option<EpisodeFrame>)>,
}

impl<'a> Extremes<'a> {
    pub fn new(columns: &'a Columns<'a>, is_motion: bool) -> Self {
        let farthest = (0..columns.count()).map(|at| {
            let ((low, high), min, max) =
                (columns.usual(at), columns.summary.min[at], columns.summary.max[at]);
            (if low - min > max - high { min } else { max }, None)
        });
        Self { columns, is_motion, farthest: farthest.collect() }
    }

    fn constant(&self) -> Option<Finding> {
        let columns = self.columns;
        let mut constant = (0..columns.count()).filter(|&at| columns.range(at) == 0.0);
        let first = constant.next().filter(|_| columns.field.frames() > 1)?;
        let others = Vec::from_iter(constant.map(|at| at.to_string()));
        let mut message = format!(
            "{} is always {}",
            columns.label(first),
            format_number(columns.summary.min[first])
        );
        if !others.is_empty() {
            message += &format!(", and {} never change either", others.join(", "));
        }
        Some(Finding::warning("constant-dimension", message).in_dimension(first))
    }

    fn narrow(&self, at: usize) -> Option<Finding> {
        let ((low, high), (value, place)) = (self.columns.usual(at), self.farthest[at]);
        // A rare flag or reward has no usual range at all, and nobody scales it by one.
        if self.columns.range(at) == 0.0
            || (!self.is_motion && (low == high || !self.columns.field.dtype().is_float()))
        {
            return None;
        }
        // LeRobot's divisor for an empty range.
        let normalized = 2.0 * (value - low) / if low == high { 1e-8 } else { high - low } - 1.0;
        let (label, [low, high, value, result]) =
            (self.columns.label(at), [low, high, value, normalized.round()].map(format_number));
        let message = format!(
            "{label} has q01 {low} and q99 {high}, so quantile normalization takes its {value} to {result}"
        );
        let matters = self.is_motion && normalized.abs() > EXPLODED;
        (normalized.abs() > FAR).then(|| {
            Finding::error("narrow-range", message)
                .warning_unless(matters)
                .at(place)
                .in_dimension(at)
        })
    }
}

impl Watch for Extremes<'_> {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        for ((farthest, first), value) in self.farthest.iter_mut().zip(values) {
            if value == farthest {
                first.get_or_insert(place);
            }
        }
    }

    fn finish(&mut self, found: &mut Vec<Finding>) {
        found.extend(self.constant());
        found.extend((0..self.columns.count()).filter_map(|at| self.narrow(at)));
    }
}
