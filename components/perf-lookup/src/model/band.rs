//! The 90% interval, as a half-width in the logarithm of the latency.

use libm::log;
use serde::{Deserialize, Serialize};

use super::family::Family;
use super::rows::quantile;
use super::space::{Coordinates, Excess};

const COVERAGE: f64 = 0.9;
/// How far apart two measurements of one call usually are, at most.
pub const REPEATABILITY: f64 = 0.025;
/// The half-width for each e-fold of distance, in a table that is too small to tell.
const UNTESTED_SLOPE: f64 = 0.25;
/// That assumption has half its weight left after this many held-out rows.
const ROWS_TO_HALVE: f64 = 4.0;
/// No trial reaches far beyond the rows, and there a new bottleneck grows ever more likely.
const FAR_CURVATURE: f64 = 0.03;
/// For each e-fold in a direction that was never measured, where the growth is only assumed.
const BLIND_SLOPE: f64 = 0.5;
/// No trial foresees a switch of kernels past the last row. This allows for a usual one.
const KERNEL_SWITCH: f64 = 0.35;

/// The grounds for doubting an estimate.
#[derive(Clone, Copy)]
pub struct Doubt {
    /// The error that the nearest rows lead one to expect, up to a factor.
    pub scatter: f64,
    /// The distance from the nearest row, in the logarithms of the axes.
    pub gap: f64,
    pub excess: Excess,
    /// How far it lies past the end of each axis.
    pub beyond: Coordinates,
}

/// An estimate of a row that was held out.
pub struct Trial {
    pub error: f64,
    pub doubt: Doubt,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Band {
    per_scatter: f64,
    /// The weight that is left to assumptions, for want of trials.
    untested: f64,
    /// The largest gap that trials have crossed with any regularity.
    tested_gap: f64,
    /// For each axis, the half-width at an e-fold past its end. It grows as the root of that distance.
    per_root_beyond: Vec<f64>,
}

impl Band {
    /// The narrowest band that covers 90% of the trials among the rows, and of those past each axis.
    pub fn calibrate(among: &[Trial], beyond: &[Vec<Trial>], family: Family) -> Self {
        let covering = |trials: &[Trial], needed: &dyn Fn(&Trial) -> f64| {
            quantile(trials.iter().map(needed).collect(), COVERAGE).unwrap_or(0.0).max(0.0)
        };
        let few = ROWS_TO_HALVE / (ROWS_TO_HALVE + among.len() as f64);
        let tested_gap = covering(among, &|trial| trial.doubt.gap);
        let assumed = Self { untested: few, tested_gap, ..Self::default() };
        let per_scatter = covering(among, &|Trial { error, doubt }| {
            (error.abs() - assumed.half_width(doubt)) / doubt.scatter
        });
        let within = Self { per_scatter, ..assumed };
        let of_axes = Vec::from_iter(beyond.iter().enumerate().map(|(axis, trials)| {
            let needed = covering(trials, &|Trial { error, doubt }| {
                (error.abs() - within.half_width(doubt)) / doubt.beyond[axis].max(1e-3).sqrt()
            });
            (!trials.is_empty()).then_some(needed)
        }));
        // An axis with too few values for a trial is taken to be as bad as the worst.
        let worst = of_axes.iter().flatten().copied().fold(0.0, f64::max);
        let rates = of_axes.iter().enumerate().map(|(axis, rate)| {
            rate.unwrap_or(worst).max(if family.switches_kernels(axis) {
                KERNEL_SWITCH
            } else {
                0.0
            })
        });
        Self { per_root_beyond: rates.collect(), ..within }
    }

    pub fn half_width(&self, &Doubt { scatter, gap, excess, ref beyond }: &Doubt) -> f64 {
        let Excess { outside, blind } = excess;
        let far = outside + (gap - self.tested_gap).max(0.0);
        let past_ends = self.per_root_beyond.iter().zip(beyond).map(|(rate, it)| rate * it.sqrt());
        let for_distance = past_ends.sum::<f64>()
            + REPEATABILITY * outside.sqrt()
            + self.untested * UNTESTED_SLOPE * (gap + outside)
            + FAR_CURVATURE * far * far
            + BLIND_SLOPE * blind;
        // Past a factor of e either way, a wider band would say no more and would swamp any sum.
        let for_distance = if for_distance > 1.0 { 1.0 + log(for_distance) } else { for_distance };
        self.untested * REPEATABILITY + self.per_scatter * scatter + for_distance
    }
}
