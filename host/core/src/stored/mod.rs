//! Statistics in the files of other tools: LeRobot's `stats.json` and openpi's `norm_stats.json`.

mod export;
mod fitting;
mod pooling;

use std::collections::BTreeMap;

use serde_json::Value;

use crate::named_enum;
use crate::{Error, Result, json};
pub use export::{export_frozen_statistics, export_statistics, lerobot_entry};
pub(crate) use fitting::Units;
pub use pooling::Pooling;

named_enum! {
    /// A layout of a file of statistics.
    pub enum StatisticsFormat("format of statistics") {
        /// LeRobot's `stats.json`. An image's statistics are by channel, over values from 0 to 1.
        LeRobot = "lerobot",
        /// openpi's `norm_stats.json`, whose fields are `state` and `actions`.
        OpenPi = "openpi",
    }
}

impl StatisticsFormat {
    /// The format that a file of this name is expected to have.
    pub fn of_file(name: &str) -> Self {
        if name.ends_with("norm_stats.json") { Self::OpenPi } else { Self::LeRobot }
    }
}

/// One field's values under names such as `mean` and `q01`. Each list is flat.
pub type Measures = BTreeMap<String, Vec<f64>>;

/// Statistics that were computed elsewhere. Nothing says that they are right.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct StoredStatistics {
    /// The file that they came from.
    pub origin: String,
    /// The file's layout.
    pub format: StatisticsFormat,
    /// The measures of each field.
    pub fields: BTreeMap<String, Measures>,
}

/// What both tools call a quantile, such as `q01`.
pub fn quantile_name(level: f64) -> String {
    let percent = (level * 1e8).round() / 1e6;
    format!("q{}{percent}", if percent < 10.0 { "0" } else { "" })
}

impl StoredStatistics {
    /// Reads a file of either format. `origin` names it in messages.
    pub fn parse(origin: &str, bytes: &[u8]) -> Result<Self> {
        Self::from_json(origin, &json::parse(bytes).map_err(|cause| Error::file(origin, cause))?)
    }

    /// Like [`parse`](Self::parse), for JSON that has been read.
    #[doc(hidden)]
    pub fn from_json(origin: &str, json: &Value) -> Result<Self> {
        let (format, fields) = match json.get("norm_stats") {
            Some(fields) => (StatisticsFormat::OpenPi, fields),
            None => (StatisticsFormat::LeRobot, json),
        };
        let not_statistics = "it is neither LeRobot's stats.json nor openpi's norm_stats.json";
        let fields = fields.as_object().ok_or_else(|| Error::file(origin, not_statistics))?;
        // Other tools keep notes of their own here, as GR00T does its `__fingerprints__`.
        let has_measures = fields.values().any(is_measures);
        let fields = fields.iter().filter(|(_, it)| !has_measures || is_measures(it)).map(
            |(name, measures)| {
                let measures =
                    measures_of(measures).map_err(|it| Error::field(origin, name, it))?;
                Ok((name.clone(), measures))
            },
        );
        Ok(Self { origin: origin.into(), format, fields: fields.collect::<Result<_>>()? })
    }
}

const MOMENTS: [&str; 5] = ["mean", "std", "min", "max", "count"];

fn is_measure(name: &str) -> bool {
    MOMENTS.contains(&name) || name.strip_prefix('q').is_some_and(|it| it.parse::<f64>().is_ok())
}

fn is_measures(json: &Value) -> bool {
    json.as_object().is_some_and(|table| table.keys().any(|name| is_measure(name)))
}

fn measures_of(json: &Value) -> Result<Measures, String> {
    let measures = json.as_object().ok_or("it has no table of measures such as mean and std")?;
    // openpi writes null for the quantiles that it lacks.
    let is_known = |name, values| is_measure(name) || flatten(values, &mut Vec::new()).is_some();
    let given =
        measures.iter().filter(|(name, values)| !values.is_null() && is_known(name, values));
    given
        .map(|(name, values)| {
            let mut flat = Vec::new();
            flatten(values, &mut flat).ok_or_else(|| format!("its {name} is not all numbers"))?;
            Ok((name.clone(), flat))
        })
        .collect()
}

fn flatten(json: &Value, flat: &mut Vec<f64>) -> Option<()> {
    match json {
        Value::Array(items) => return items.iter().try_for_each(|item| flatten(item, flat)),
        Value::Number(number) => flat.push(number.as_f64()?),
        Value::Bool(flag) => flat.push(f64::from(*flag)),
        Value::Null => flat.push(f64::NAN),
        Value::String(text) => flat.push(text.parse().ok()?),
        Value::Object(_) => return None,
    }
    Some(())
}

/// The moments and range of all episodes, unless some lack theirs. Quantiles cannot be pooled.
pub fn pooled_measures(episodes: &[&Measures]) -> Option<Measures> {
    let width = episodes.first()?.get("mean")?.len();
    let each = |name: &str, width: usize| -> Option<Vec<&Vec<f64>>> {
        episodes.iter().map(|it| it.get(name).filter(|values| values.len() == width)).collect()
    };
    let counts = Vec::from_iter(each("count", 1)?.iter().map(|count| count[0]));
    let total: f64 = counts.iter().sum();
    let (means, stds) = (each("mean", width)?, each("std", width)?);
    let average = |value: &dyn Fn(usize, usize) -> f64| -> Vec<f64> {
        let weighted = |column| counts.iter().enumerate().map(move |(at, n)| n * value(at, column));
        (0..width).map(|column| weighted(column).sum::<f64>() / total).collect()
    };
    let mean = average(&|at, column| means[at][column]);
    let variance = average(&|at, column| {
        stds[at][column].powi(2) + (means[at][column] - mean[column]).powi(2)
    });
    let bound = |name, pick: fn(f64, f64) -> f64| {
        let all = each(name, width)?;
        Some(Vec::from_iter((0..width).map(|at| all.iter().map(|it| it[at]).fold(f64::NAN, pick))))
    };
    let measures = [
        ("count", vec![total]),
        ("std", variance.into_iter().map(f64::sqrt).collect()),
        ("mean", mean),
        ("min", bound("min", f64::min)?),
        ("max", bound("max", f64::max)?),
    ];
    Some(measures.map(|(name, values)| (name.into(), values)).into())
}
