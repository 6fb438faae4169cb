//! Count, mean, deviation and range, in a form that merges.

use serde::{Deserialize, Serialize};

/// Sums run in this many independent lanes, which SIMD speeds up without changing a bit.
const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    pub count: u64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
    pub min: f64,
    pub max: f64,
}

impl Moments {
    /// The moments of a run of values. The mean is found first, so that nothing cancels.
    pub fn of(values: &[f64]) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        let add = |a, b| a + b;
        let mean = reduce(values, 0.0, add, add) / values.len() as f64;
        Self {
            count: values.len() as u64,
            mean,
            squares: reduce(values, 0.0, |sum, x| sum + (x - mean) * (x - mean), add),
            min: reduce(values, f64::INFINITY, lesser, lesser),
            max: reduce(values, f64::NEG_INFINITY, greater, greater),
        }
    }

    /// False if a value was NaN or infinite.
    pub fn is_finite(&self) -> bool {
        self.mean.is_finite()
    }

    /// Chan, Golub and LeVeque's pairwise update.
    pub fn merge(&mut self, other: Self) {
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            let distance = other.mean - self.mean;
            let share = other.count as f64 / (self.count + other.count) as f64;
            self.mean += distance * share;
            self.squares += other.squares + distance * distance * share * self.count as f64;
            self.count += other.count;
            self.min = lesser(self.min, other.min);
            self.max = greater(self.max, other.max);
        }
    }

    /// Rounding never moves the mean out of the range, so a constant column's is that constant.
    pub fn mean(&self) -> f64 {
        if self.is_finite() || self.min == self.max {
            self.mean.max(self.min).min(self.max)
        } else {
            self.mean
        }
    }

    pub fn std(&self) -> f64 {
        if self.min == self.max { 0.0 } else { (self.squares / self.count as f64).sqrt() }
    }
}

/// Unlike `f64::min`, this is one instruction.
fn lesser(a: f64, b: f64) -> f64 {
    if b < a { b } else { a }
}

fn greater(a: f64, b: f64) -> f64 {
    if a < b { b } else { a }
}

#[inline(always)]
fn reduce(
    values: &[f64],
    start: f64,
    step: impl Fn(f64, f64) -> f64,
    join: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (groups, rest) = values.as_chunks::<LANES>();
    let mut lanes = [start; LANES];
    for group in groups {
        lanes = std::array::from_fn(|lane| step(lanes[lane], group[lane]));
    }
    rest.iter().fold(lanes.into_iter().fold(start, join), |total, &value| step(total, value))
}
