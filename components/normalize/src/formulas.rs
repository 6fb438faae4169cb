//! From a column's statistics to its line, as each tool draws it.

use serde::Deserialize;
use tensormill_sdk::{Error, Result, Summary};

/// How a field is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// Not at all.
    None,
    /// To mean 0 and deviation 1.
    MeanStd,
    /// So that the smallest value is -1 and the largest 1.
    MinMax,
    /// So that the 1st percentile is -1 and the 99th 1. Nothing is clipped.
    Quantile,
    /// So that the 10th percentile is -1 and the 90th 1.
    Quantile10,
}

impl Mode {
    pub(crate) fn quantiles(self) -> &'static [f64] {
        match self {
            Self::Quantile => &[0.01, 0.99],
            Self::Quantile10 => &[0.1, 0.9],
            _ => &[],
        }
    }
}

/// Whose formulas to follow. They differ in how they keep from dividing by 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Formulas {
    #[default]
    Tensormill,
    Lerobot,
    Openpi,
    DiffusionPolicy,
}

/// One column's constants.
pub struct Line {
    pub center: f64,
    pub spread: f64,
    /// LeRobot's inverse leaves out what it has added to the spread.
    pub spread_back: f64,
}

impl Formulas {
    /// What is added after scaling. Adding -0 changes no value, not even a zero's sign.
    pub fn shift(self, mode: Mode) -> f64 {
        if matches!(self, Self::Lerobot | Self::Openpi) && mode != Mode::MeanStd {
            -1.0
        } else {
            -0.0
        }
    }

    pub fn lines(self, mode: Mode, summary: &Summary) -> Result<Vec<Line>> {
        let widest = match measures(mode, summary) {
            Ok((_, _, std)) if mode == Mode::MeanStd => std.iter().copied().fold(0.0, f64::max),
            Ok((_, low, high)) => {
                low.iter().zip(high).map(|(low, high)| high / 2.0 - low / 2.0).fold(0.0, f64::max)
            }
            Err(_) => 0.0,
        };
        let still = (widest * 1e-3).min(1e-4);
        (0..summary.used.len()).map(|column| self.line(mode, summary, column, still)).collect()
    }

    /// A column whose spread is at most `still` only jittered, beside the field's others. It may
    /// yet move, so Tensormill only shifts it.
    fn line(self, mode: Mode, summary: &Summary, column: usize, still: f64) -> Result<Line> {
        let count = summary.used[column] as f64;
        if count == 0.0 {
            let cause = "has no finite value to normalize by: all are NaN, infinite or masked";
            return Err(Error::new(format!("column {column} {cause}")));
        }
        let (names, first, second) = measures(mode, summary)?;
        let (first, second) = (first[column], second[column]);
        let (center, spread) = match mode {
            Mode::MeanStd => (first, self.deviation(second, count, still)),
            _ => self.center_and_half_range(first, second, still),
        };
        if !(center.is_finite() && spread.is_finite() && first.is_finite() && second.is_finite()) {
            return Err(Error::new(format!(
                "the statistics of column {column} overflow, or lack the {names}"
            )));
        }
        let is_bare = self == Self::Lerobot && mode == Mode::MeanStd;
        Ok(Line { center, spread, spread_back: if is_bare { second } else { spread } })
    }

    fn deviation(self, std: f64, count: f64, still: f64) -> f64 {
        match self {
            Self::Tensormill if std <= still.max(1e-6) => 1.0,
            Self::Tensormill => std,
            Self::Lerobot => std + 1e-8,
            Self::Openpi => std + 1e-6,
            Self::DiffusionPolicy => {
                let unbiased = if count > 1.0 { std * (count / (count - 1.0)).sqrt() } else { std };
                if unbiased < 1e-4 { 1.0 } else { unbiased }
            }
        }
    }

    fn center_and_half_range(self, low: f64, high: f64, still: f64) -> (f64, f64) {
        // Halved first, which cannot overflow.
        let half = high / 2.0 - low / 2.0;
        match self {
            Self::Tensormill => {
                // A column whose range is no more than rounding is only shifted, to 0.
                let has_range = half > low.abs() * 4.0 * f64::EPSILON && half.recip().is_finite();
                (low + half, if has_range && half > still { half } else { 1.0 })
            }
            Self::Lerobot => (low, if half == 0.0 { 0.5e-8 } else { half }),
            Self::Openpi => (low, half + 0.5e-6),
            Self::DiffusionPolicy if half < 0.5e-4 => (low, 1.0),
            Self::DiffusionPolicy => (low + half, half),
        }
    }
}

/// The two measures that a mode goes by, and what a message calls them.
fn measures(mode: Mode, summary: &Summary) -> Result<(&'static str, &[f64], &[f64])> {
    match (mode, &summary.quantiles[..]) {
        (Mode::MeanStd, _) => Ok(("mean or std", &summary.mean, &summary.std)),
        (Mode::MinMax | Mode::None, _) => Ok(("min or max", &summary.min, &summary.max)),
        (_, [low, high]) => Ok(("quantiles", &low.values, &high.values)),
        _ => Err(Error::new("its statistics lack the quantiles")),
    }
}
