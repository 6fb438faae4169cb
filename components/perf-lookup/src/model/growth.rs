//! How the latency grows past the end of an axis.

use libm::{exp, log};
use serde::{Deserialize, Serialize};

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
}

impl Growth {
    pub const ALL: [Self; 3] = [Self::Roofline, Self::Trend, Self::Line];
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

    fn grow_by(&self, growth: Growth, point: &[f64], edge: &[f64], local: &Local) -> f64 {
        let (trend, space) = (&self.trend, &self.trend.space);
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
