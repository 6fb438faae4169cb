//! How well a source predicts rows that it has not seen.

use std::path::Path;

use crate::Call;
use crate::{Profile, Timed};
use serde::Serialize;
use tensormill_core::{Error, Result, sha256};

use super::Source;
use super::files::{import, read};
use crate::Lookup;
use tensormill_sandbox::Sandbox;

/// Without a test file, one in this many of the distinct calls is held out.
const PARTS: usize = 5;

/// How well a source predicts, in percentages. The errors and the coverage are of the rows that
/// were answered, if any were.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    /// The mean absolute error, relative to the measurement.
    pub mape: Option<f64>,
    /// The median absolute error, relative to the measurement.
    pub median_ape: Option<f64>,
    /// The 95th percentile of the absolute error, relative to the measurement.
    pub p95_ape: Option<f64>,
    /// The rows that lie within their 90% interval.
    pub coverage90: Option<f64>,
    /// The rows that got a whole answer.
    pub answered: f64,
    /// How many rows were asked for.
    pub rows: usize,
}

/// Fits to `train` and predicts `test`, or else a fifth of `train`'s calls from the others.
pub fn validate(train: &Path, test: Option<&Path>, host: &Sandbox) -> Result<Accuracy> {
    let measured = |path: &Path| {
        let rows = read(path, host)?.measured(&path.display().to_string())?.rows.into_iter();
        Ok(Vec::from_iter(rows.filter_map(|Timed { call, latency_us }| Some((call, latency_us?)))))
    };
    let (profile, held) = match test {
        Some(test) => (import(&[train], host)?.0, measured(test)?),
        None => hold_out(measured(train)?).ok_or_else(|| {
            Error::file(train.display(), "it has only one distinct row, so none can be held out")
        })?,
    };
    let (calls, latencies): (Vec<_>, Vec<_>) = held.into_iter().unzip();
    let answers = Source::from_profile(profile, host)?.lookup_many(&calls)?;

    let whole =
        answers.iter().zip(latencies).filter(|(answer, _)| answer.missing().next().is_none());
    let pairs = Vec::from_iter(whole.filter_map(|(answer, took)| Some((answer.estimate?, took))));
    let mut errors =
        Vec::from_iter(pairs.iter().map(|(it, took)| (it.latency_us / took - 1.0).abs()));
    errors.sort_by(f64::total_cmp);
    let share = |sum: f64| (!pairs.is_empty()).then(|| 100.0 * sum / pairs.len() as f64);
    let percentile = |level: f64| {
        let place = level * errors.len().checked_sub(1)? as f64;
        let (below, above) = (errors[place as usize], errors[place.ceil() as usize]);
        Some(100.0 * (below + place.fract() * (above - below)))
    };
    Ok(Accuracy {
        mape: share(errors.iter().sum()),
        median_ape: percentile(0.5),
        p95_ape: percentile(0.95),
        coverage90: share(pairs.iter().filter(|(it, took)| it.covers(*took)).count() as f64),
        answered: 100.0 * pairs.len() as f64 / calls.len() as f64,
        rows: calls.len(),
    })
}

/// Splits the rows by a hash of each call, so that its repeats stay together and the order of rows
/// does not matter.
fn hold_out(rows: Vec<(Call, f64)>) -> Option<(Profile, Vec<(Call, f64)>)> {
    let hash = |call: &Call| sha256(serde_json::json!(call).to_string().as_bytes());
    let mut rows = Vec::from_iter(rows.into_iter().map(|row| (hash(&row.0), row)));
    rows.sort_by(|a, b| a.0.cmp(&b.0));
    let calls = Vec::from_iter(rows.chunk_by(|a, b| a.0 == b.0).map(<[_]>::len));
    let kept = rows.split_off(calls[..calls.len().div_ceil(PARTS)].iter().sum());
    let without_hash = |rows: Vec<_>| rows.into_iter().map(|(_, row)| row);
    (!kept.is_empty())
        .then(|| (Profile::from_rows(without_hash(kept)), without_hash(rows).collect()))
}
