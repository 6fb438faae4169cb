//! A table's latency at any point: a trend, corrected by the nearest rows, with a calibrated band.

mod band;
mod boosting;
pub mod family;
mod fitting;
mod forest;
mod growth;
mod kriging;
mod nearest;
mod roofline;
mod rows;
mod space;
mod trend;
mod tuning;

use serde::{Deserialize, Serialize};

pub use band::REPEATABILITY;
use band::{Band, Doubt};
use family::Family;
pub use fitting::Fitting;
use growth::Growth;
use nearest::Index;
use rows::mean;
pub use rows::{MOST_AXES, Rows, scramble};
use space::Coordinates;
use trend::{Terms, Trend};
use tuning::Settings;

/// Within this distance of a row, in logarithms, an estimate bends to meet its value.
const PULL_REACH: f64 = 0.005;

#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    trend: Trend,
    settings: Settings,
    index: Index,
    /// What the trend leaves unexplained, in each of the index's slots.
    residuals: Vec<f32>,
    usual_residual: f32,
    unit: f64,
    /// One for each axis.
    growths: Vec<Growth>,
    band: Band,
}

pub struct Prediction {
    pub log_us: f64,
    pub half_width: f64,
    pub is_outside: bool,
    /// Whether it is too near to a row to be told from it.
    pub touches_row: bool,
    pub nearest_row: usize,
}

/// What the rows say of a point within the range of every axis.
struct Local {
    /// The trend alone.
    trend: f64,
    /// With the nearest rows, whose noise is averaged out.
    smooth: f64,
    /// What that lacks to be the nearest row's own value. It is 0 halfway to the next row.
    pull: f64,
    gap: f64,
    scatter: f64,
    nearest_row: usize,
}

impl Model {
    fn new(trend: Trend, settings: Settings, rows: &Rows) -> Self {
        let (positions, residuals): (Vec<_>, Vec<_>) = (rows.iter())
            .map(|(point, log_us)| {
                let coordinates = trend.space.coordinates(point);
                let explained = trend.terms(point).sum(settings.trust_in_trees);
                (settings.metric.position(point, &coordinates), log_us - explained)
            })
            .unzip();
        let index = settings.metric.index(&positions);
        // A few rows can be fitted far better than others can be predicted.
        let usual = mean(residuals.iter().map(|it| it.abs())) + 1.0 / rows.len() as f64;
        Self {
            usual_residual: usual as f32,
            unit: settings.metric.unit(),
            residuals: index.rows.iter().map(|&row| residuals[row as usize] as f32).collect(),
            growths: vec![Growth::Roofline; rows.axes],
            band: Band::default(),
            trend,
            settings,
            index,
        }
    }

    /// Its parts, for people to read.
    pub fn method(&self) -> &'static str {
        match self.trend.has_trees() && self.settings.trust_in_trees > 0.0 {
            true => "roofline, trees and kriging",
            false => "roofline and kriging",
        }
    }

    /// The first axis whose value is not a size.
    pub fn impossible_axis(&self, point: &[f64]) -> Option<usize> {
        self.trend.space.impossible_axis(point)
    }

    pub fn predict(&self, points: &[f64]) -> impl Iterator<Item = Prediction> {
        let terms = self.trend.terms_within(points);
        points.chunks(self.growths.len()).zip(terms).map(|(point, terms)| {
            let (log_us, doubt, nearest_row) = self.reckon(point, terms);
            let (half_width, is_outside) =
                (self.band.half_width(&doubt), doubt.excess.outside > 0.0);
            Prediction {
                log_us,
                half_width,
                is_outside,
                touches_row: doubt.gap == 0.0,
                nearest_row,
            }
        })
    }

    /// `terms` are those that [`Trend::terms_within`] gives for the point.
    fn reckon(&self, point: &[f64], terms: Terms) -> (f64, Doubt, usize) {
        let space = &self.trend.space;
        let (coordinates, edge) = (space.coordinates(point), space.clamp(point));
        let edge = &edge[..point.len()];
        let mut beyond = [0.0; MOST_AXES];
        let (local, growth, past_edge) = if edge == point {
            (self.local(point, &coordinates, terms), 0.0, 0.0)
        } else {
            let at_edge = space.coordinates(edge);
            beyond = std::array::from_fn(|axis| (coordinates[axis] - at_edge[axis]).abs());
            let local = self.local(edge, &at_edge, terms);
            let growth = self.grow(point, edge, &beyond, &local);
            (local, growth, beyond.iter().sum())
        };
        let Local { smooth, pull, gap, scatter, nearest_row, .. } = local;
        let nearness = (1.0 - (gap + past_edge) / PULL_REACH).max(0.0);
        let mut excess = space.excess(&coordinates);
        if self.trend.family == Family::Unknown {
            // There it is not even known whether the latency rises or falls.
            excess.blind *= 4.0;
        }
        (
            smooth + growth + nearness * nearness * pull,
            Doubt { scatter, gap, excess, beyond },
            nearest_row,
        )
    }

    fn local(&self, point: &[f64], coordinates: &Coordinates, terms: Terms) -> Local {
        let Settings { metric, covariance, trust_in_trees } = &self.settings;
        let nearest = self.index.nearest(&metric.position(point, coordinates));
        let weights = covariance.weights(&self.index, &nearest);
        let residuals = nearest.slots.map(|slot| self.residuals[slot as usize]);
        let correction: f32 = residuals.iter().zip(weights.of_neighbours).map(|(r, w)| r * w).sum();

        // Each neighbour's say fades to nothing before another takes its place.
        let farthest = nearest.squares[nearest.squares.len() - 1].clamp(1e-30, 1e30);
        let usual = self.usual_residual;
        let (mut spread, mut say) = (usual, 1.0);
        for (residual, square) in residuals.into_iter().zip(nearest.squares) {
            let weight = (1.0 - square / farthest).max(0.0);
            (spread, say) = (spread + weight * residual.abs(), say + weight);
        }
        let trend = terms.sum(*trust_in_trees);
        let [first, second] = [0, 1].map(|at| nearest.squares[at].clamp(1e-30, 1e30).sqrt());
        let uncertainty = weights.variance.max(1e-6).sqrt().sqrt();
        Local {
            trend,
            smooth: trend + f64::from(correction),
            pull: f64::from((residuals[0] - correction) * (1.0 - first / second)),
            gap: f64::from(nearest.squares[0].sqrt()) / self.unit,
            scatter: f64::from((spread / say + usual / 2.0) * uncertainty),
            nearest_row: self.index.rows[nearest.slots[0] as usize] as usize,
        }
    }
}
