//! Choosing a table's settings by the error on rows that were held out.

use serde::{Deserialize, Serialize};

use super::family::Family;
use super::kriging::{Covariance, Metric};
use super::nearest::{Index, Nearest};
use super::rows::{Rows, mean};
use super::space::{Coordinates, Space};
use super::trend::{Terms, Trend};

const TRUSTS_IN_TREES: [f64; 3] = [0.0, 0.6, 1.0];
const TILES: [f64; 2] = [64.0, 128.0];
const MOST_SWEEPS: usize = 2;
/// The fewest held-out rows that can tell settings apart.
const FEWEST_ROWS: usize = 12;

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    pub metric: Metric,
    pub covariance: Covariance,
    pub trust_in_trees: f64,
}

/// A trend that has seen only some of the rows.
pub struct Fold {
    pub trend: Trend,
    pub kept: Rows,
    pub held: Rows,
    /// For the kept rows, and then the held ones.
    placed: Vec<(Coordinates, Terms)>,
}

/// A fold's index under one metric, and each held row's neighbours in it.
type Neighbourhoods = (Index, Vec<Nearest>);

impl Fold {
    pub fn new(family: Family, kept: Rows, held: Rows) -> Self {
        let trend = Trend::fit(family, &kept, true);
        let held = held.split(|row| trend.space.impossible_axis(held.point(row)).is_some()).0;
        let placed = Vec::from_iter(kept.iter().chain(held.iter()).map(|(point, _)| {
            let coordinates = trend.space.coordinates(point);
            (coordinates, trend.terms(point))
        }));
        Self { trend, kept, held, placed }
    }

    fn neighbourhoods(&self, metric: &Metric) -> Neighbourhoods {
        let rows = self.kept.iter().chain(self.held.iter()).zip(&self.placed);
        let positions =
            Vec::from_iter(rows.map(|((point, _), (at, _))| metric.position(point, at)));
        let (kept, held) = positions.split_at(self.kept.len());
        let index = metric.index(kept);
        let nearest = held.iter().map(|position| index.nearest(position)).collect();
        (index, nearest)
    }

    /// Each held row's error, for each trust in the trees.
    fn errors(
        &self,
        (index, nearest): &Neighbourhoods,
        covariance: Covariance,
    ) -> impl Iterator<Item = [f64; 3]> {
        let held = self.held.logs.iter().zip(&self.placed[self.kept.len()..]);
        held.zip(nearest).map(move |((log, (_, terms)), nearest)| {
            let (mut ratio, mut trees) = (log - terms.roofline, terms.trees);
            let weights = covariance.weights(index, nearest).of_neighbours.map(f64::from);
            for (&slot, weight) in nearest.slots.iter().zip(weights) {
                let row = index.rows[slot as usize] as usize;
                ratio -= weight * (self.kept.logs[row] - self.placed[row].1.roofline);
                trees -= weight * self.placed[row].1.trees;
            }
            TRUSTS_IN_TREES.map(|trust| (ratio - trust * trees).abs())
        })
    }
}

/// A search that changes one setting at a time, for as long as that helps.
pub struct Tuning {
    pub best: Settings,
    /// The best one's, once it is known.
    error: f64,
    /// How many settings have had their turn, over all sweeps.
    turns: usize,
    turns_without_gain: usize,
}

impl Tuning {
    pub fn new(space: &Space) -> Self {
        let varying = space.axes.iter().enumerate().filter(|(_, axis)| axis.varies());
        let metric = Metric { scales: varying.map(|(at, _)| (at, 1.0)).collect(), tile: None };
        let covariance = Covariance { reach: 2.0, noise: 1.0 / 256.0 };
        let best = Settings { metric, covariance, trust_in_trees: 0.0 };
        Self { best, error: f64::INFINITY, turns: 0, turns_without_gain: 0 }
    }

    pub fn is_over(&self, folds: &[Fold]) -> bool {
        let sweep = 1 + self.best.metric.scales.len();
        let held: usize = folds.iter().map(|fold| fold.held.len()).sum();
        held < FEWEST_ROWS || self.turns == MOST_SWEEPS * sweep || self.turns_without_gain == sweep
    }

    /// Gives the next setting its turn: the tile, and then each axis's scale.
    pub fn step(&mut self, family: Family, folds: &[Fold]) {
        let (before, dimensions) = (self.error, self.best.metric.scales.len());
        if self.turns == 0 {
            self.attempt(folds, |_| ());
        }
        match (self.turns % (1 + dimensions)).checked_sub(1) {
            None => {
                for tile in TILES.iter().filter_map(|&tile| Some((family.tiled_axis()?, tile))) {
                    self.attempt(folds, |metric| metric.tile = Some(tile));
                }
            }
            Some(at) if dimensions > 1 => {
                for factor in [3.0, 1.0 / 3.0] {
                    let scale = |metric: &mut Metric| metric.scales[at].1 *= factor;
                    if (0..3).take_while(|_| self.attempt(folds, scale)).count() > 0 {
                        break;
                    }
                }
            }
            Some(_) => {}
        }
        self.turns += 1;
        self.turns_without_gain = if self.error < before { 0 } else { self.turns_without_gain + 1 };
    }

    /// Keeps a change if it helps, and says whether it did.
    fn attempt(&mut self, folds: &[Fold], change: impl Fn(&mut Metric)) -> bool {
        let mut settings = self.best.clone();
        change(&mut settings.metric);
        let (error, settings) = with_best_covariance(settings, folds);
        let is_better = is_clearly_less(error, self.error);
        if is_better {
            (self.error, self.best) = (error, settings);
        }
        is_better
    }
}

fn with_best_covariance(settings: Settings, folds: &[Fold]) -> (f64, Settings) {
    let near = Vec::from_iter(folds.iter().map(|fold| fold.neighbourhoods(&settings.metric)));
    let score = |covariance: Covariance| {
        let errors = folds.iter().zip(&near).flat_map(|(fold, near)| fold.errors(near, covariance));
        let errors = Vec::from_iter(errors);
        let of_trust = |at: usize| (mean(errors.iter().map(|it| it[at])), TRUSTS_IN_TREES[at]);
        let better = |a: (f64, f64), b: (f64, f64)| if is_clearly_less(b.0, a.0) { b } else { a };
        let (error, trust_in_trees) = [1, 2].map(of_trust).into_iter().fold(of_trust(0), better);
        (error, Settings { covariance, trust_in_trees, metric: settings.metric.clone() })
    };
    let mut best = score(settings.covariance);
    for (more_reach, more_noise) in [(1.0, 4.0), (0.25, 1.0), (4.0, 1.0), (1.0, 0.25)] {
        for _ in 0..5 {
            let Covariance { reach, noise } = best.1.covariance;
            let noise = (noise * more_noise).max(1.0 / 4096.0);
            let tried = score(Covariance { reach: reach * more_reach, noise });
            if !is_clearly_less(tried.0, best.0) {
                break;
            }
            best = tried;
        }
    }
    best
}

/// A smaller gain is likely to be chance.
fn is_clearly_less(error: f64, than: f64) -> bool {
    error < 0.998 * than
}
