//! Fitting a model in steps, each of which is short enough for one call into the sandbox.

use super::band::{Band, Trial};
use super::family::Family;
use super::rows::{Rows, mean};
use super::space::Space;
use super::trend::Trend;
use super::tuning::{Fold, Settings, tune};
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

pub struct Fitting {
    family: Family,
    rows: Rows,
    shuffled: Rows,
    folds: Vec<Fold>,
    stage: Stage,
}

enum Stage {
    Folding,
    Tuned { settings: Settings, among: Vec<Trial> },
    Validated { settings: Settings, growth: Growth, band: Band },
}

impl Fitting {
    /// There must be a row, and no two at one point.
    pub fn new(family: Family, rows: Rows) -> Self {
        let shuffled = rows.shuffled(MOST_ROWS);
        Self { family, rows, shuffled, folds: Vec::new(), stage: Stage::Folding }
    }

    /// Does the next step. The last one returns the model.
    pub fn step(&mut self) -> Option<Model> {
        match &self.stage {
            Stage::Folding if self.needs_fold() => {
                let part = self.folds.len();
                let is_held = |row| row % PARTS == part && row / PARTS < MOST_HELD;
                let (kept, held) = self.shuffled.split(is_held);
                self.folds.push(Fold::new(self.family, kept, held));
            }
            Stage::Folding => {
                let settings = tune(self.family, &Space::new(&self.rows), &self.folds);
                let among = self.folds.drain(..).flat_map(|Fold { trend, kept, held, .. }| {
                    trials(&Model::new(trend, settings.clone(), &kept), &held)
                });
                self.stage = Stage::Tuned { among: among.collect(), settings };
            }
            Stage::Tuned { settings, among } => {
                let (growth, beyond) = self.try_beyond(settings);
                let band = Band::calibrate(among, &beyond);
                self.stage = Stage::Validated { settings: settings.clone(), growth, band };
            }
            Stage::Validated { settings, growth, band } => {
                let model = self.model_of(&self.rows, settings);
                return Some(Model { growth: *growth, band: band.clone(), ..model });
            }
        }
        None
    }

    fn needs_fold(&self) -> bool {
        let rows = self.shuffled.len();
        let held: usize = self.folds.iter().map(|fold| fold.held.len()).sum();
        rows > 2 && self.folds.len() < PARTS.min(rows) && held < ENOUGH_HELD
    }

    fn model_of(&self, rows: &Rows, settings: &Settings) -> Model {
        let trend = Trend::fit(self.family, rows, settings.trust_in_trees > 0.0);
        Model::new(trend, settings.clone(), rows)
    }

    /// Hides the far end of the axis with the most values, and sees which growth finds it again.
    fn try_beyond(&self, settings: &Settings) -> (Growth, Vec<Trial>) {
        let rows = &self.shuffled;
        let axes = (0..rows.axes).map(|axis| (rows.distinct(axis), axis));
        let Some((values, axis)) = axes.max_by_key(|it| it.0.len()).filter(|it| it.0.len() > 2)
        else {
            return (Growth::Roofline, Vec::new());
        };
        let first_hidden = values[values.len() - (values.len() / BEYOND_PARTS).max(1)];
        let (kept, held) = rows.split(|row| rows.point(row)[axis] >= first_hidden);
        let (mut model, held) = (self.model_of(&kept, settings), held.shuffled(MOST_HELD));
        let tried = [Growth::Roofline, Growth::Trend, Growth::Line].map(|growth| {
            model.growth = growth;
            (growth, trials(&model, &held))
        });
        let error = |trials: &[Trial]| mean(trials.iter().map(|trial| trial.error.abs()));
        let [first, others @ ..] = tried;
        others.into_iter().fold(first, |a, b| if error(&b.1) < error(&a.1) { b } else { a })
    }
}

fn trials(model: &Model, held: &Rows) -> Vec<Trial> {
    let possible = held.iter().filter(|(point, _)| model.impossible_axis(point).is_none());
    Vec::from_iter(possible.map(|(point, measured)| {
        let (log_us, doubt, _) = model.reckon(point);
        Trial { error: log_us - measured, doubt }
    }))
}
