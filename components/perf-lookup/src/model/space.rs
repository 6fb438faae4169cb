//! Where a table's rows lie, on logarithmic axes.

use libm::log;
use serde::{Deserialize, Serialize};

use super::rows::{MOST_AXES, Rows};

/// Differences of logarithms below this are rounding.
const ROUNDING: f64 = 1e-12;

/// A value for each axis, followed by zeros.
pub type Coordinates = [f64; MOST_AXES];

#[derive(Clone, Serialize, Deserialize)]
pub struct Axis {
    pub least: f64,
    pub most: f64,
    /// What makes every row's value positive, so that it has a logarithm.
    pub shift: f64,
}

impl Axis {
    pub fn varies(&self) -> bool {
        self.least < self.most
    }
}

/// The range over the rows of `coordinates[first] + sign × coordinates[second]`.
#[derive(Clone, Serialize, Deserialize)]
struct Slab {
    first: usize,
    second: usize,
    sign: f64,
    least: f64,
    most: f64,
}

/// The rows' hull, as bounds on each axis and on each product and ratio of two. Those are the
/// limits that sweeps have, such as a budget of tokens or `kv_heads ≤ heads`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Space {
    pub axes: Vec<Axis>,
    slabs: Vec<Slab>,
}

/// How far a point lies outside the hull.
#[derive(Clone, Copy, Default)]
pub struct Excess {
    /// In any direction.
    pub outside: f64,
    /// In a direction in which the rows do not vary at all.
    pub blind: f64,
}

impl Space {
    pub fn new(rows: &Rows) -> Self {
        let axes = Vec::from_iter((0..rows.axes).map(|axis| {
            let values = rows.distinct(axis);
            let (least, most) = (values[0], values[values.len() - 1]);
            let step = values.get(1).map_or(1.0, |second| second - least);
            Axis { least, most, shift: if least > 0.0 { 0.0 } else { step - least } }
        }));
        let mut slabs = Vec::new();
        for first in 0..axes.len() {
            let slab = |second, sign| Slab { first, second, sign, least: f64::MAX, most: f64::MIN };
            slabs.push(slab(first, 0.0));
            for second in (0..first).filter(|&it| axes[it].varies() && axes[first].varies()) {
                slabs.extend([slab(second, 1.0), slab(second, -1.0)]);
            }
        }
        let mut space = Self { axes, slabs };
        for (point, _) in rows.iter() {
            let coordinates = space.coordinates(point);
            for slab in &mut space.slabs {
                let value = slab.value(&coordinates);
                (slab.least, slab.most) = (slab.least.min(value), slab.most.max(value));
            }
        }
        space
    }

    /// The first axis on which a point has no logarithm.
    pub fn impossible_axis(&self, point: &[f64]) -> Option<usize> {
        let mut values = point.iter().zip(&self.axes);
        values.position(|(value, axis)| !(value.is_finite() && value + axis.shift > 0.0))
    }

    pub fn coordinates(&self, point: &[f64]) -> Coordinates {
        let mut coordinates = [0.0; MOST_AXES];
        for ((coordinate, value), axis) in coordinates.iter_mut().zip(point).zip(&self.axes) {
            *coordinate = log(value + axis.shift);
        }
        coordinates
    }

    /// The nearest point within the range of every axis.
    pub fn clamp(&self, point: &[f64]) -> [f64; MOST_AXES] {
        let mut clamped = [0.0; MOST_AXES];
        for ((clamped, value), axis) in clamped.iter_mut().zip(point).zip(&self.axes) {
            *clamped = value.clamp(axis.least, axis.most);
        }
        clamped
    }

    pub fn excess(&self, coordinates: &Coordinates) -> Excess {
        let mut excess = Excess::default();
        for slab in &self.slabs {
            let value = slab.value(coordinates);
            let beyond = (value - value.clamp(slab.least, slab.most)).abs();
            if beyond > ROUNDING {
                excess.outside = excess.outside.max(beyond);
                if slab.most - slab.least < ROUNDING {
                    excess.blind = excess.blind.max(beyond);
                }
            }
        }
        excess
    }
}

impl Slab {
    fn value(&self, coordinates: &Coordinates) -> f64 {
        coordinates[self.first] + self.sign * coordinates[self.second]
    }
}
