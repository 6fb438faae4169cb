//! How a field's values are spread: the statistics component's summary, and histograms.

use serde::Serialize;
use tensormill_core::pipeline::{StatisticsOptions, summarize};
use tensormill_core::{Dataset, Environment, Result};

use crate::series::each_frame;

const BINS: usize = 48;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    count: u64,
    non_finite: u64,
    mean: f64,
    std: f64,
    min: f64,
    max: f64,
    q01: f64,
    q10: f64,
    median: f64,
    q90: f64,
    q99: f64,
    /// The counts in bins of equal width, from `min` to `max`.
    bins: Vec<u64>,
}

#[derive(Serialize)]
pub struct Distribution {
    /// How many columns there are, shown or not.
    total: usize,
    columns: Vec<Column>,
}

pub fn of(
    dataset: &Dataset,
    name: &str,
    most_columns: usize,
    environment: &dyn Environment,
) -> Result<Distribution> {
    let options = StatisticsOptions::new().quantiles([0.01, 0.1, 0.5, 0.9, 0.99]);
    let summary = summarize(dataset, name, &options, environment)?;
    let total = summary.used.len();
    let mut columns = Vec::from_iter((0..total.min(most_columns)).map(|at| {
        let [q01, q10, median, q90, q99] =
            [0, 1, 2, 3, 4].map(|level| summary.quantiles[level].values[at]);
        let (count, non_finite) = (summary.used[at], summary.non_finite[at]);
        let [mean, std, min, max] =
            [&summary.mean, &summary.std, &summary.min, &summary.max].map(|values| values[at]);
        Column {
            count,
            non_finite,
            mean,
            std,
            min,
            max,
            q01,
            q10,
            median,
            q90,
            q99,
            bins: vec![0; BINS],
        }
    }));

    // Where channels come first, a whole plane of cells belongs to one column.
    let run = match (&summary.shape[..], dataset.field(name)?.shape()) {
        ([_, 1, 1], [.., height, width]) => (height * width).max(1),
        _ => 1,
    };
    let ranges = options.ranges(dataset)?;
    each_frame(dataset.field(name)?, &ranges, "histograms of", environment, |cells| {
        for (at, values) in (0..total).cycle().zip(cells.chunks(run)) {
            if let Some(column) = columns.get_mut(at) {
                values.iter().for_each(|&value| column.add(value));
            }
        }
    })?;
    Ok(Distribution { total, columns })
}

impl Column {
    fn add(&mut self, value: f64) {
        if value.is_finite() {
            let bin = (value - self.min) / (self.max - self.min) * BINS as f64;
            self.bins[(bin as usize).min(BINS - 1)] += 1;
        }
    }
}
