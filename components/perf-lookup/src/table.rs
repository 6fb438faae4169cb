//! A table of measurements, and its model.

use std::cell::{OnceCell, RefCell};
use std::cmp::Ordering;

use libm::{exp, log};
use tensormill_sdk::perf_lookup::{self as wit, Estimate, Origin};
use tensormill_sdk::{Error, Result};

use crate::miss::{Miss, Reason};
use crate::model::family::Family;
use crate::model::{Fitting, Model, Prediction, REPEATABILITY, Rows, scramble};
use crate::names::value_of;

/// Raise it with any change to a model's layout or its meaning. Saved ones are then fitted anew.
const MODEL_VERSION: u64 = 1;
/// These keep an estimate finite, however absurd the point.
const LARGEST_LOG_US: f64 = 200.0;
const WIDEST: f64 = 50.0;
/// A factor of twenty either way.
const OTHER_LINKS: f64 = 3.0;
const USUAL_DEVICES_PER_NODE: f64 = 8.0;
/// Their bins and sums stay in the first-level cache, beside a grove.
const POINTS_AT_ONCE: usize = 512;

pub struct Table {
    pub rows: wit::Table,
    /// The least and the most on each axis.
    pub ranges: Vec<(f64, f64)>,
    /// For each row, the half-width that covers its repeats.
    scatters: Vec<f64>,
    model: OnceCell<Model>,
    fitting: RefCell<Option<Fitting>>,
}

impl Table {
    pub fn new(operator: String, keys: Vec<(String, String)>, axes: Vec<String>) -> Self {
        let ranges = vec![(f64::MAX, f64::MIN); axes.len()];
        let rows = wit::Table { operator, keys, axes, points: vec![], latencies_us: vec![] };
        Self {
            rows,
            ranges,
            scatters: Vec::new(),
            model: OnceCell::new(),
            fitting: RefCell::new(None),
        }
    }

    pub fn add(&mut self, point: &[f64], latency_us: f64) {
        for ((least, most), &value) in self.ranges.iter_mut().zip(point) {
            (*least, *most) = (least.min(value), most.max(value));
        }
        self.rows.points.extend_from_slice(point);
        self.rows.latencies_us.push(latency_us);
    }

    /// Sorts the rows, merges repeats, and takes up a model that was fitted to just these.
    pub fn finish(&mut self, models: &[Vec<u8>]) {
        let points = self.rows.points.chunks(self.rows.axes.len());
        let mut rows = Vec::from_iter(points.zip(self.rows.latencies_us.iter().copied()));
        rows.sort_by(|a, b| compare(a.0, b.0));
        let (mut points, mut latencies_us) = (Vec::new(), Vec::new());
        for repeats in rows.chunk_by(|a, b| a.0 == b.0) {
            points.extend_from_slice(repeats[0].0);
            let (latency_us, scatter) = match repeats {
                [(_, only)] => (*only, 0.0),
                _ => summarize(repeats.iter().map(|&(_, latency)| latency).collect()),
            };
            latencies_us.push(latency_us);
            self.scatters.push(scatter);
        }
        (self.rows.points, self.rows.latencies_us) = (points, latencies_us);

        let fingerprint = self.fingerprint();
        let saved = models.iter().find_map(|model| model.strip_prefix(&fingerprint));
        let model = saved.and_then(|bytes| postcard::from_bytes::<Model>(bytes).ok());
        self.model = model.map_or_else(OnceCell::new, OnceCell::from);
    }

    pub fn point(&self, row: usize) -> &[f64] {
        &self.rows.points[row * self.rows.axes.len()..][..self.rows.axes.len()]
    }

    /// Whether it has an axis or a key of this name.
    pub fn has(&self, name: &str) -> bool {
        self.rows.axes.iter().any(|own| own == name) || value_of(&self.rows.keys, name).is_some()
    }

    pub fn is_collective(&self) -> bool {
        let names = "all_reduce all_gather reduce_scatter alltoall all_to_all send_recv broadcast";
        self.has("size")
            && (self.has("devices") || names.split(' ').any(|it| it == self.rows.operator))
    }

    /// Such as `gemm dtype=bfloat16`.
    pub fn title(&self) -> String {
        let keys = self.rows.keys.iter().flat_map(|(name, value)| [" ", name, "=", value]);
        [self.rows.operator.as_str()].into_iter().chain(keys).collect()
    }

    pub fn fit_step(&self) -> Result<Option<Vec<u8>>> {
        let save = |model| postcard::to_extend(model, self.fingerprint().to_vec());
        self.advance().map(save).transpose().map_err(|error| Error::new(error.to_string()))
    }

    pub fn model(&self) -> &Model {
        loop {
            if let Some(model) = self.advance() {
                return model;
            }
        }
    }

    /// Refuses a point that is not made of sizes.
    pub fn check(&self, point: &[f64]) -> Result<(), Miss> {
        let Some(at) = self.model().impossible_axis(point) else { return Ok(()) };
        let (axis, value) = (&self.rows.axes[at], point[at]);
        Err(Reason::InvalidAxis.because(format!("{axis} cannot be {value}")))
    }

    /// The estimate at each of these checked points, and its nearest row.
    pub fn estimate(&self, points: &[f64]) -> impl Iterator<Item = (Estimate, usize)> {
        let (model, axes) = (self.model(), self.rows.axes.len());
        let predicted = points.chunks(POINTS_AT_ONCE * axes).flat_map(|some| model.predict(some));
        points.chunks(axes).zip(predicted).map(|(point, predicted)| self.judge(point, predicted))
    }

    fn judge(&self, point: &[f64], predicted: Prediction) -> (Estimate, usize) {
        if let Some(row) = predicted.touches_row.then(|| self.find(point)).flatten() {
            let half_width = predicted.half_width.min(REPEATABILITY).max(self.scatters[row]);
            return (banded(self.rows.latencies_us[row], half_width, Origin::Measured), row);
        }
        let source = if predicted.is_outside { Origin::Extrapolated } else { Origin::Interpolated };
        let (log_us, half_width) = match predicted.log_us.abs() <= LARGEST_LOG_US {
            true => (predicted.log_us, predicted.half_width.min(WIDEST)),
            false => (log(self.rows.latencies_us[predicted.nearest_row]), WIDEST),
        };
        let half_width =
            if self.crosses_other_links(point) { half_width.max(OTHER_LINKS) } else { half_width };
        (banded(exp(log_us), half_width, source), predicted.nearest_row)
    }

    /// A collective crosses no link on one device, fast ones within a node, and slow ones between
    /// nodes. Rows of one kind say little of another.
    fn crosses_other_links(&self, point: &[f64]) -> bool {
        let Some(at) = self.rows.axes.iter().position(|axis| axis == "devices") else {
            return false;
        };
        let topology = value_of(&self.rows.keys, "topology");
        let per_node = topology.and_then(|it| it.strip_prefix("per-node-")?.parse::<u32>().ok());
        let per_node = per_node.map_or(USUAL_DEVICES_PER_NODE, f64::from);
        let links = |devices: f64| u8::from(devices >= 2.0) + u8::from(devices > per_node);
        let (least, most) = self.ranges[at];
        !(links(least)..=links(most)).contains(&links(point[at])) && self.is_collective()
    }

    fn find(&self, point: &[f64]) -> Option<usize> {
        let (mut first, mut end) = (0, self.rows.latencies_us.len());
        while first < end {
            let middle = first.midpoint(end);
            match compare(self.point(middle), point) {
                Ordering::Less => first = middle + 1,
                Ordering::Equal => return Some(middle),
                Ordering::Greater => end = middle,
            }
        }
        None
    }

    fn advance(&self) -> Option<&Model> {
        self.model.get().or_else(|| {
            let mut fitting = self.fitting.take().unwrap_or_else(|| {
                let logs = self.rows.latencies_us.iter().map(|&latency| log(latency)).collect();
                let (axes, points) = (self.rows.axes.len(), self.rows.points.clone());
                Fitting::new(self.family(), Rows { axes, points, logs })
            });
            let Some(model) = fitting.step() else {
                self.fitting.replace(Some(fitting));
                return None;
            };
            Some(self.model.get_or_init(|| model))
        })
    }

    fn family(&self) -> Family {
        if self.ranges.iter().any(|&(least, _)| least <= 0.0) {
            return Family::Unknown;
        }
        let window = value_of(&self.rows.keys, "window").and_then(|it| it.parse::<u32>().ok());
        Family::of(&self.rows.operator, &self.rows.axes, window.filter(|&it| it > 0).map(f64::from))
    }

    fn fingerprint(&self) -> [u8; 8] {
        let names = self.title() + &self.rows.axes.join(" ");
        let numbers = self.rows.points.iter().chain(&self.rows.latencies_us);
        let words = names.bytes().map(u64::from).chain(numbers.map(|number| number.to_bits()));
        words.fold(MODEL_VERSION, |hash, word| scramble(hash ^ word)).to_le_bytes()
    }
}

/// The interval spans the same factor on either side, and the confidence is that factor's inverse.
pub fn banded(latency_us: f64, half_width: f64, source: Origin) -> Estimate {
    let confidence = exp(-half_width);
    let (low_us, high_us) = (latency_us * confidence, latency_us / confidence);
    Estimate { latency_us, low_us, high_us, confidence, source }
}

/// The median of a call's repeats, and the half-width that covers them. Of many, one in twenty may
/// be a straggler and lie outside.
pub fn summarize(mut values: Vec<f64>) -> (f64, f64) {
    const ROUNDING: f64 = 1e-12;
    values.sort_unstable_by(f64::total_cmp);
    let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
    let mut factors = Vec::from_iter(values.iter().map(|it| (it / median).max(median / it)));
    factors.sort_unstable_by(f64::total_cmp);
    let factor = factors[factors.len() - 1 - (factors.len() - 1) / 20];
    (median, if factor > 1.0 { log(factor) + ROUNDING } else { 0.0 })
}

fn compare(a: &[f64], b: &[f64]) -> Ordering {
    a.partial_cmp(b).unwrap_or(Ordering::Equal)
}
