//! Fitting a model in steps, each of which is short enough for one call into the sandbox.

use super::band::{Band, Trial};
use super::family::Family;
use super::rows::{Rows, mean};
use super::space::Space;
use super::trend::Trend;
use super::tuning::{Fold, Settings, Tuning};
use super::{Growth, Model};

/// Each fold holds out one row in this many.
const PARTS: usize = 8;
/// Folds are added until they have held out this many rows.
const ENOUGH_HELD: usize = 1200;
const MOST_HELD: usize = 2500;
/// A larger table is validated on a sample.
const MOST_ROWS: usize = 50_000;
/// The trial of extrapolation holds out the largest values of an axis: one in this many.
const BEYOND_PARTS: usize = 8;
/// It fits no more rows than this, since each axis has one.
const MOST_ROWS_BEYOND: usize = 12_000;

/// The anchored growth takes many lookups, so it must bring the error down to this share.
const CLEAR_GAIN: f64 = 0.9;

pub struct Fitting {
    family: Family,
    rows: Rows,
    shuffled: Rows,
    folds: Vec<Fold>,
    tuning: Tuning,
    /// For each axis that has had its trial, the growth that won, and how that did.
    growths: Vec<Growth>,
    beyond: Vec<Vec<Trial>>,
}

impl Fitting {
    /// There must be a row, and no two at one point.
    pub fn new(family: Family, rows: Rows) -> Self {
        let (shuffled, tuning) = (rows.shuffled(MOST_ROWS), Tuning::new(&Space::new(&rows)));
        Self { family, rows, shuffled, folds: vec![], tuning, growths: vec![], beyond: vec![] }
    }

    /// Does the next step. The last one returns the model.
    pub fn step(&mut self) -> Option<Model> {
        let settings = &self.tuning.best;
        if self.needs_fold() {
            let part = self.folds.len();
            let (kept, held) =
                self.shuffled.split(|it| it % PARTS == part && it / PARTS < MOST_HELD);
            self.folds.push(Fold::new(self.family, kept, held));
        } else if !self.tuning.is_over(&self.folds) {
            self.tuning.step(self.family, &self.folds);
        } else if self.growths.len() < self.rows.axes {
            let (growth, trials) =
                try_beyond(self.family, &self.shuffled, self.growths.len(), settings);
            self.growths.push(growth);
            self.beyond.push(trials);
        } else {
            let among = self.folds.iter().flat_map(|Fold { trend, kept, held, .. }| {
                trials(&Model::new(trend.clone(), settings.clone(), kept), held)
            });
            let band = Band::calibrate(&Vec::from_iter(among), &self.beyond, self.family);
            let growths = self.growths.clone();
            return Some(Model { growths, band, ..fit(self.family, &self.rows, settings) });
        }
        None
    }

    fn needs_fold(&self) -> bool {
        let rows = self.shuffled.len();
        let held: usize = self.folds.iter().map(|fold| fold.held.len()).sum();
        rows > 2 && self.folds.len() < PARTS.min(rows) && held < ENOUGH_HELD
    }
}

fn fit(family: Family, rows: &Rows, settings: &Settings) -> Model {
    Model::new(Trend::fit(family, rows, settings.trust_in_trees > 0.0), settings.clone(), rows)
}

/// Hides the far end of an axis, and sees which growth finds it again.
fn try_beyond(
    family: Family,
    rows: &Rows,
    axis: usize,
    settings: &Settings,
) -> (Growth, Vec<Trial>) {
    let values = rows.distinct(axis);
    if values.len() < 3 {
        return (Growth::Roofline, Vec::new());
    }
    let first_hidden = values[values.len() - (values.len() / BEYOND_PARTS).max(1)];
    let (kept, held) = rows.split(|row| rows.point(row)[axis] >= first_hidden);
    let mut model = fit(family, &kept.shuffled(MOST_ROWS_BEYOND), settings);
    let held = held.shuffled(MOST_HELD);
    let is_sweep = matches!(family, Family::Gemm { .. }) && settings.metric.scales.len() > 1;
    let mut attempt = |growth| {
        model.growths[axis] = growth;
        (growth, trials(&model, &held))
    };
    let [first, others @ ..] = [Growth::Roofline, Growth::Trend, Growth::Line].map(&mut attempt);
    let error = |trials: &[Trial]| mean(trials.iter().map(|trial| trial.error.abs()));
    let plain =
        others.into_iter().fold(first, |a, b| if error(&b.1) < error(&a.1) { b } else { a });
    let anchored = is_sweep.then(|| attempt(Growth::Anchored));
    anchored.filter(|it| error(&it.1) < CLEAR_GAIN * error(&plain.1)).unwrap_or(plain)
}

fn trials(model: &Model, held: &Rows) -> Vec<Trial> {
    let possible = held.iter().filter(|(point, _)| model.impossible_axis(point).is_none());
    Vec::from_iter(possible.map(|(point, measured)| {
        let (log_us, doubt, _) = model.reckon(point, model.trend.terms_within(point)[0]);
        Trial { error: log_us - measured, doubt }
    }))
}
