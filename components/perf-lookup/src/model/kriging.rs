//! How much each of the nearest rows says about a point.

use libm::{exp, log};
use serde::{Deserialize, Serialize};
use wide::f32x8;

use super::family::tiles;
use super::nearest::{Index, NEIGHBOURS, Nearest, Position};
use super::rows::{MOST_AXES, mean};
use super::space::Coordinates;

/// What makes rows near.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Metric {
    /// The axes that vary, each with the weight of its logarithm.
    pub scales: Vec<(usize, f64)>,
    /// An axis on which the sizes within one tile lie close together, and that tile.
    pub tile: Option<(usize, f64)>,
}

impl Metric {
    pub fn position(&self, point: &[f64], coordinates: &Coordinates) -> Position {
        let mut position = [0.0; MOST_AXES];
        for (place, &(axis, scale)) in position.iter_mut().zip(&self.scales) {
            let coordinate = match self.tile {
                Some((tiled, tile)) if tiled == axis => {
                    0.2 * coordinates[axis] + 0.8 * log(tiles(point[axis], tile))
                }
                _ => coordinates[axis],
            };
            *place = (scale * coordinate) as f32;
        }
        position
    }

    /// The scale of a usual axis, by which distances turn back into logarithms.
    pub fn unit(&self) -> f64 {
        exp(mean(self.scales.iter().map(|&(_, scale)| log(scale))))
    }

    pub fn index(&self, positions: &[Position]) -> Index {
        Index::new(positions, self.scales.len().max(1))
    }
}

/// The covariance of what the trend leaves unexplained.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Covariance {
    /// The distance at which it has halved.
    pub reach: f32,
    /// The variance that rows do not share however near they are, where they share 1.
    pub noise: f32,
}

pub struct Weights {
    pub of_neighbours: [f32; NEIGHBOURS],
    /// The variance that remains, which rises with the distance from them.
    pub variance: f32,
}

impl Covariance {
    /// Simple kriging, by elimination with a whole equation in each vector.
    pub fn weights(self, index: &Index, nearest: &Nearest) -> Weights {
        let reach = f32x8::splat(self.reach);
        let present = f32x8::from_array(nearest.squares).simd_lt(f32x8::splat(f32::INFINITY));
        let shared = |squares: f32x8| (reach / (reach + squares.sqrt())) & present;
        let mut equations = [f32x8::ZERO; NEIGHBOURS];
        for values in index.gather(&nearest.slots) {
            for (squares, own) in equations.iter_mut().zip(values) {
                let gaps = f32x8::from_array(values) - own;
                *squares += gaps * gaps;
            }
        }
        let mut equations = equations.map(shared);
        let with_point = shared(f32x8::from_array(nearest.squares));

        // The matrix is symmetric, so these are its columns too.
        let mut solution = with_point;
        for at in 0..NEIGHBOURS {
            let mut unit = [0.0; NEIGHBOURS];
            unit[at] = 1.0;
            let unit = f32x8::from_array(unit);
            let column = match nearest.squares[at].is_finite() {
                true => equations[at] + unit * self.noise,
                false => unit,
            };
            let step = (column - unit) / lane(column, at);
            for later in &mut equations[at + 1..] {
                *later -= step * lane(*later, at);
            }
            solution -= step * lane(solution, at);
        }
        let explained: f32 = (solution * with_point).to_array().iter().sum();
        Weights { of_neighbours: solution.to_array(), variance: 1.0 + self.noise - explained }
    }
}

fn lane(vector: f32x8, at: usize) -> f32 {
    vector.to_array()[at]
}
