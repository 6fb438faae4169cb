//! How the latency grows past the end of an axis.

use libm::{exp, log, round};
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::rows::median;
use super::space::Coordinates;
use super::{Local, Model};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Growth {
    /// As the roofline does.
    Roofline,
    /// As the roofline and the trees do.
    Trend,
    /// Along the straight line through the edge and a point halfway to it.
    Line,
    /// For a sweep of matrix products: as the trend does, but from the median of several noisy rows
    /// near the edge, and drawn towards measured products of the same size.
    Anchored,
}

/// The places of those rows, as shares of the axis's last value.
const ANCHORS: [f64; 8] = [1.0, 0.94, 0.88, 0.82, 0.76, 0.7, 0.64, 0.58];
/// A product of equal size that is further than this from the trend, in logarithms, has another kernel.
const MOST_FOLD_GAP: f64 = 0.15;

impl Growth {
    pub const ALL: [Self; 4] = [Self::Roofline, Self::Trend, Self::Line, Self::Anchored];
}

impl Model {
    /// The logarithm of the factor from the edge to a point beyond it. Each axis has a say in
    /// proportion to how far the point lies past its end.
    pub(super) fn grow(
        &self,
        point: &[f64],
        edge: &[f64],
        beyond: &Coordinates,
        local: &Local,
    ) -> f64 {
        let total: f64 = beyond.iter().sum();
        let shares = Growth::ALL.into_iter().map(|growth| {
            let axes = self.growths.iter().zip(beyond).filter(|(own, _)| **own == growth);
            match axes.map(|(_, distance)| distance).sum::<f64>() {
                0.0 => 0.0,
                say => say / total * self.grow_by(growth, point, edge, local),
            }
        });
        shares.sum()
    }

    fn anchored(&self, point: &[f64], edge: &[f64]) -> f64 {
        let (trend, space) = (&self.trend, &self.trend.space);
        let anchors = ANCHORS.map(|share| {
            let inner =
                |(&own, &edge): (&f64, &f64)| if own > edge { round(edge * share) } else { edge };
            space.clamp(&Vec::from_iter(point.iter().zip(edge).map(inner)))[..point.len()].to_vec()
        });
        let at = |inner: &[f64]| self.local(inner, &space.coordinates(inner), trend.terms(inner));
        let residuals = anchors.iter().map(|inner| at(inner)).map(|it| it.smooth - it.trend);
        let grown =
            trend.terms(point).sum(self.settings.trust_in_trees) + median(residuals).unwrap_or(0.0);

        // Halving m and doubling n leaves a product as many tiles, and may lead back among the rows.
        let Family::Gemm { axes: [m, n, _], .. } = trend.family else { return grown };
        let (long, short) = if point[m] > edge[m] { (m, n) } else { (n, m) };
        let folded = anchors.iter().filter(|_| point[long] > edge[long]).filter_map(|inner| {
            let mut folded = point.to_vec();
            folded[long] = round(inner[long] / 8.0).max(1.0) * 8.0;
            folded[short] = round(point[short] * point[long] / folded[long] / 8.0).max(1.0) * 8.0;
            folded[long] = folded[long].min(edge[long]);
            (space.clamp(&folded)[..point.len()] == folded).then(|| at(&folded).smooth)
        });
        grown
            + median(folded)
                .map_or(0.0, |it| (it - grown).clamp(-MOST_FOLD_GAP, MOST_FOLD_GAP) / 2.0)
    }

    fn grow_by(&self, growth: Growth, point: &[f64], edge: &[f64], local: &Local) -> f64 {
        let (trend, space) = (&self.trend, &self.trend.space);
        if growth == Growth::Anchored {
            return self.anchored(point, edge) - local.smooth;
        }
        if growth == Growth::Trend {
            let terms = trend.terms(point);
            return terms.sum(self.settings.trust_in_trees) - local.trend;
        }
        let at_edge = trend.roofline_us(edge);
        let ratio = trend.roofline_us(point) / at_edge;
        if growth == Growth::Roofline || ratio <= 1.0 {
            return log(ratio);
        }
        let halved = |(&own, &edge): (&f64, &f64)| if own > edge { edge / 2.0 } else { edge };
        let inner = space.clamp(&Vec::from_iter(point.iter().zip(edge).map(halved)));
        let inner = &inner[..point.len()];
        let expected = 1.0 - trend.roofline_us(inner) / at_edge;
        let within = self.local(inner, &space.coordinates(inner), trend.terms(inner));
        let found = 1.0 - exp(within.smooth - local.smooth);
        // Where the roofline is still flat, the rows' slope is mostly noise.
        let slope = if expected > 0.1 { (found / expected).clamp(0.5, 1.5) } else { 1.0 };
        log(1.0 + slope * (ratio - 1.0))
    }
}
