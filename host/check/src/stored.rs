//! Stored statistics against recomputed ones.

use tensormill_core::{Field, Measures, Pooling, StoredStatistics, is_bookkeeping, quantile_name};

use crate::columns::Columns;
use crate::finding::{EpisodeFrame, Finding, format_number};
use crate::watch::Watch;

pub const CODE: &str = "stored-statistics";
/// The share of a column's range by which a value may be off. Writers sum in float32, and take
/// quantiles from histograms.
pub const TOLERANCE: f64 = 0.002;
/// The tolerance for images, of which writers take only some frames and pixels.
const IMAGE_TOLERANCE: f64 = 0.05;

/// The tolerance for a video, as a share of white. Writers and this check both sample its frames.
const VIDEO_TOLERANCE: f64 = 0.1;

/// By how much a stored value may miss a column's `own`.
pub fn tolerance(columns: &Columns, at: usize, own: f64, share: f64) -> f64 {
    // An outlier widens the range, and must not hide a wrong deviation.
    let spread = columns.range(at).min(10.0 * columns.summary.std[at]);
    spread * share + 1e-5 * columns.summary.mean[at].abs().max(own.abs()) + 1e-7
}

/// Holds a video's stored mean and deviation against those of some of its frames.
pub fn of_video(field: &Field, all: &StoredStatistics, sampled: &[Vec<f64>; 2]) -> Option<Finding> {
    let stored = all.fields.get(field.name())?;
    ["mean", "std"].into_iter().zip(sampled).find_map(|(name, own)| {
        let pairs = stored.get(name).filter(|it| it.len() == own.len())?.iter().zip(own);
        let is_wrong = |stored: f64, own: f64| {
            (stored - own).abs() > VIDEO_TOLERANCE || (stored == 0.0 && own > 0.01)
        };
        let mut pairs = pairs.map(|(&stored, own)| (stored, own / 255.0)).enumerate();
        let (at, (stored, own)) = pairs.find(|(_, (stored, own))| {
            own.is_finite() && (stored.is_nan() || is_wrong(*stored, *own))
        })?;
        let (origin, stored) = (&all.origin, format_number(stored));
        let message = format!(
            "in {origin}, {name} of channel {at} is {stored}, but the video has about {own:.2}"
        );
        Some(Finding::error(CODE, message).in_field(field.name()).of_measure(name))
    })
}

pub struct Comparison<'a> {
    /// The recomputed statistics, pooled as the stored ones are.
    columns: &'a Columns<'a>,
    pooling: &'a Pooling,
    /// Whether LeRobot reads this set, and so needs every field in it.
    is_main: bool,
    origin: &'a str,
    stored: Option<&'a Measures>,
    /// The stored q01 and q99, if they fit the field.
    bounds: Option<(&'a [f64], &'a [f64])>,
    /// How many frames have a value outside `bounds`.
    outside: u64,
}

impl<'a> Comparison<'a> {
    /// Set `has_frames` if the comparison will be shown frames of these columns.
    pub fn new(
        columns: &'a Columns<'a>,
        pooling: &'a Pooling,
        all: &'a StoredStatistics,
        is_main: bool,
        has_frames: bool,
    ) -> Self {
        let stored = all.fields.get(columns.field.name());
        let bound = |name| Some(&stored?.get(name).filter(|it| it.len() == columns.count())?[..]);
        let bounds = bound("q01").zip(bound("q99")).filter(|_| has_frames);
        Self { columns, pooling, is_main, origin: &all.origin, stored, bounds, outside: 0 }
    }

    /// For each measure, the values that each column has and between which a stored one may lie.
    fn expectations(&self) -> Vec<(String, [&'a [f64]; 3])> {
        let summary = &self.columns.summary;
        let moments = summary.measures().into_iter().take(if self.is_image() { 2 } else { 4 });
        let quantiles = summary.quantiles.as_chunks().0.iter().map(|[low, own, high]| {
            (quantile_name(own.level), [&own.values[..], &low.values, &high.values])
        });
        moments.map(|(name, values)| (name, [values; 3])).chain(quantiles).collect()
    }

    fn is_image(&self) -> bool {
        self.pooling.is_camera
    }

    /// The finding for the column in which a measure is most wrong, if any is wrong.
    fn fault(
        &self,
        name: &str,
        stored: &[f64],
        [own, low, high]: [&[f64]; 3],
    ) -> Option<(String, Option<usize>)> {
        let columns = self.columns;
        if stored.len() != own.len() && self.is_image() {
            // LeRobot may have taken a picture of one channel for one of three.
            return None;
        }
        if stored.len() != own.len() {
            let (given, wanted) = (stored.len(), own.len());
            return Some((format!("{name} has {given} values for {wanted} dimensions"), None));
        }
        // Depths in metres have been converted on reading.
        let scale = if self.pooling.divisor == 255.0 { 255.0 } else { 1.0 };
        let excess = |at: usize| {
            let share = if self.is_image() { IMAGE_TOLERANCE } else { TOLERANCE };
            let value = stored[at] * scale;
            let distance = if value.is_nan() {
                f64::INFINITY
            } else {
                (low[at] - value).max(value - high[at])
            };
            (at, distance / tolerance(columns, at, own[at], share))
        };
        let known = (0..own.len()).filter(|&at| own[at].is_finite());
        let wrong = Vec::from_iter(known.map(excess).filter(|&(_, excess)| excess > 1.0));
        let &(at, _) = wrong.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let (label, stored, own) =
            (columns.label(at), format_number(stored[at]), format_number(own[at] / scale));
        let others = match wrong.len() - 1 {
            0 => String::new(),
            count => format!(", and it is wrong in {count} more"),
        };
        Some((format!("{name} of {label} is {stored}, but the data has {own}{others}"), Some(at)))
    }
}

impl Watch for Comparison<'_> {
    fn needs_frames(&self) -> bool {
        self.bounds.is_some()
    }

    fn frame(&mut self, _: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        let Some((low, high)) = self.bounds else { return };
        // A constant column's bounds have been rounded, and may just miss its value.
        let is_outside = |(value, (low, high)): (&f64, (&f64, &f64))| {
            (low - value).max(value - high) > 1e-6 * value.abs()
        };
        self.outside += u64::from(values.iter().zip(low.iter().zip(high)).any(is_outside));
    }

    fn finish(&mut self, found: &mut Vec<Finding>) {
        let (origin, field) = (self.origin, self.columns.field);
        let Some(stored) = self.stored else {
            let message =
                format!("{origin} has none, so LeRobot would leave the field unnormalized");
            let matters = self.is_main && !is_bookkeeping(field.name());
            return found.extend(matters.then(|| Finding::warning(CODE, message)));
        };
        let faults = self.expectations().into_iter().filter_map(|(name, expected)| {
            let (fault, at) = self.fault(&name, stored.get(&name)?, expected)?;
            let percent = self.outside * 100 / field.frames().max(1);
            let fault = match (name.as_str(), self.bounds) {
                ("q01" | "q99", Some(_)) => {
                    format!(
                        "{fault}; {percent}% of the frames leave the stored q01 to q99 somewhere"
                    )
                }
                _ => fault,
            };
            Some((name, fault, at))
        });
        let count = stored.get("count").and_then(|count| count.first());
        let right = [field.frames(), self.columns.summary.used.first().copied().unwrap_or(0)]
            .map(|it| it as f64);
        let count = count.filter(|count| !right.contains(count) && !self.is_image());
        let count =
            count.map(|count| format!("count is {count}, but the data has {}", field.frames()));
        let faults = faults.chain(count.map(|fault| ("count".into(), fault, None))).map(
            |(name, fault, at)| {
                Finding::error(CODE, format!("in {origin}, {fault}"))
                    .of_measure(&name)
                    .in_dimension(at)
            },
        );
        // No policy normalizes the fields that number the frames, so one finding does for each.
        let matters = !is_bookkeeping(field.name());
        found.extend(faults.map(|it| it.warning_unless(matters)).take(if matters {
            usize::MAX
        } else {
            1
        }));
    }
}
