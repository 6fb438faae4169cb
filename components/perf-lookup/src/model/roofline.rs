//! A launch's overhead, plus the time to compute and to move data. It carries the estimate across
//! orders of magnitude, so that the rest of the model need only learn a ratio to it.

use libm::{exp, log};
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::rows::{Rows, mean};
use super::space::{Coordinates, Space};

/// What holds until rows say otherwise, as it roughly does on any accelerator.
const USUAL_LAUNCH_US: f64 = 5.0;
const USUAL_US_PER_ELEMENT: f64 = 4e-6;
const USUAL_US_PER_BLOCK: f64 = 0.005;
const USUAL_MULTIPLY_ADDS_PER_ELEMENT: f64 = 128.0;
/// The weight of the assumptions about the launch and about the rest. Each row has about 30.
const PRIOR_WEIGHTS: [f64; 2] = [0.05, 0.005];
const MOST_ROWS: usize = 1024;
const STEPS: usize = 30;

#[derive(Clone, Serialize, Deserialize)]
pub struct Roofline {
    family: Family,
    launch_us: f64,
    us_per_element: f64,
    us_per_multiply_add: f64,
    us_per_block: f64,
    /// Whether computing hides most of the moving, or comes after it.
    overlaps: bool,
    /// For an unknown family, each axis's.
    powers: Vec<Power>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Power {
    centre: f64,
    /// An axis that never varies has none. The whole latency is taken to be proportional to it.
    exponent: Option<f64>,
}

impl Roofline {
    pub fn fit(family: Family, space: &Space, rows: &Rows) -> Self {
        let rows = rows.shuffled(MOST_ROWS);
        let coordinates = Vec::from_iter(rows.iter().map(|(point, _)| space.coordinates(point)));
        let axes = space.axes.iter().enumerate().filter(|_| family == Family::Unknown);
        let powers = Vec::from_iter(axes.map(|(at, axis)| Power {
            centre: mean(coordinates.iter().map(|it| it[at])),
            exponent: axis.varies().then_some(1.0),
        }));
        let errors = |roofline: &Self| {
            let rows = rows.iter().zip(&coordinates);
            Vec::from_iter(rows.map(|((point, y), at)| y - log(roofline.latency_us(point, at))))
        };
        let fastest = exp(rows.logs.iter().copied().fold(f64::MAX, f64::min));
        let fit = |overlaps| {
            let with = |parameters: &[f64]| Self::with(family, overlaps, &powers, parameters);
            let mut start = vec![f64::MIN, 0.0, -log(USUAL_MULTIPLY_ADDS_PER_ELEMENT), f64::MIN];
            start.extend(powers.iter().filter_map(|power| power.exponent));
            start[1] = mean(errors(&with(&start)));
            start[0] = log(USUAL_LAUNCH_US.min(fastest / 2.0));
            start[3] = log(USUAL_US_PER_BLOCK);
            let mut prior = start.clone();
            if family != Family::Unknown {
                [prior[0], prior[1]] = [USUAL_LAUNCH_US, USUAL_US_PER_ELEMENT].map(log);
            }
            // From one start the work explains the rows, and from the other the launch may.
            let [a, b] = [&start, &prior].map(|it| minimize(it, &prior, |it| errors(&with(it))));
            let (cost, parameters) = if b.0 < a.0 { b } else { a };
            (cost, with(&parameters))
        };
        let (serial, overlapping) = (fit(false), fit(true));
        if overlapping.0 < 0.99 * serial.0 { overlapping.1 } else { serial.1 }
    }

    /// The parameters are logarithms, of the four costs, and then the exponents.
    fn with(family: Family, overlaps: bool, powers: &[Power], parameters: &[f64]) -> Self {
        let mut powers = powers.to_vec();
        let exponents = powers.iter_mut().filter_map(|power| power.exponent.as_mut());
        exponents.zip(&parameters[4..]).for_each(|(exponent, fitted)| *exponent = *fitted);
        let [launch_us, us_per_element, us_per_multiply_add, us_per_block] =
            [parameters[0], parameters[1], parameters[1] + parameters[2], parameters[3]].map(exp);
        Self {
            family,
            launch_us,
            us_per_element,
            us_per_multiply_add,
            us_per_block,
            overlaps,
            powers,
        }
    }

    pub fn latency_us(&self, point: &[f64], coordinates: &Coordinates) -> f64 {
        if self.family == Family::Unknown {
            let (mut fitted, mut assumed) = (0.0, 0.0);
            for (Power { centre, exponent }, coordinate) in self.powers.iter().zip(coordinates) {
                match exponent {
                    Some(exponent) => fitted += exponent * (coordinate - centre),
                    None => assumed += coordinate - centre,
                }
            }
            return (self.launch_us + self.us_per_element * exp(fitted)) * exp(assumed);
        }
        let work = self.family.work(point);
        let computing = work.multiply_adds * self.us_per_multiply_add;
        let moving = work.elements_moved * self.us_per_element;
        let overhead = self.launch_us + work.blocks * self.us_per_block;
        match self.overlaps {
            true => overhead + (computing * computing + moving * moving).sqrt(),
            false => overhead + computing + moving,
        }
    }
}

/// Levenberg and Marquardt's method, reweighted so that it minimizes absolute errors.
fn minimize(start: &[f64], prior: &[f64], errors: impl Fn(&[f64]) -> Vec<f64>) -> (f64, Vec<f64>) {
    const NUDGE: f64 = 1e-5;
    let softened = |error: f64| (error * error + 1e-3).sqrt();
    let weight = |at: usize| PRIOR_WEIGHTS[at.min(1)];
    let cost = |parameters: &[f64], errors: &[f64]| {
        let strays = parameters.iter().zip(prior).map(|(own, usual)| own - usual).enumerate();
        let strain: f64 = strays.map(|(at, stray)| weight(at) * stray * stray).sum();
        errors.iter().map(|&error| softened(error)).sum::<f64>() + strain / 2.0
    };
    let (mut best, mut left, mut damping) = (start.to_vec(), errors(start), 1.0);
    for _ in 0..STEPS {
        let slopes = Vec::from_iter((0..best.len()).map(|at| {
            let mut nudged = best.clone();
            nudged[at] += NUDGE;
            Vec::from_iter(left.iter().zip(errors(&nudged)).map(|(old, new)| (old - new) / NUDGE))
        }));
        let product = |a: &[f64], b: &[f64]| {
            a.iter().zip(b).zip(&left).map(|((a, b), &error)| a * b / softened(error)).sum::<f64>()
        };
        let equations = Vec::from_iter(slopes.iter().enumerate().map(|(at, slope)| {
            let mut equation = Vec::from_iter(slopes.iter().map(|other| product(slope, other)));
            equation[at] += weight(at) + damping * left.len() as f64;
            equation.push(product(slope, &left) + weight(at) * (prior[at] - best[at]));
            equation
        }));
        let next = Vec::from_iter(best.iter().zip(solve(equations)).map(|(old, step)| old + step));
        let next_left = errors(&next);
        let gain = 1.0 - cost(&next, &next_left) / cost(&best, &left);
        if gain > 0.0 {
            (best, left, damping) = (next, next_left, damping / 4.0);
        } else {
            damping *= 8.0;
        }
        if gain.abs() < 1e-5 {
            break;
        }
    }
    (cost(&best, &left), best)
}

/// Gauss and Jordan's elimination. The matrix is positive definite, so it needs no pivots.
fn solve(mut equations: Vec<Vec<f64>>) -> Vec<f64> {
    let count = equations.len();
    for at in 0..count {
        let pivot = Vec::from_iter(equations[at].iter().map(|value| value / equations[at][at]));
        for equation in &mut equations {
            let factor = equation[at];
            equation.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        equations[at] = pivot;
    }
    equations.iter().map(|equation| equation[count]).collect()
}
