//! The statistics that come with a dataset.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tensormill_core::{Measures, StoredStatistics};

use super::info::Info;
use super::{episodes, read_lines};
use crate::parquet::Table;
use crate::source::Folder;

const OF_ALL: &str = "meta/stats.json";
const OF_EACH: &str = "meta/episodes_stats.jsonl";

/// The statistics that LeRobot would use. Their origin is their path in the dataset.
pub(super) fn read(root: &Folder, info: &Info) -> Result<Option<StoredStatistics>> {
    if has_lines(root, info)? {
        let read = |line: Value| Ok(StoredStatistics::from_json(OF_EACH, &line["stats"])?);
        return Ok(joined(read_lines(root, OF_EACH, read)?));
    }
    read_whole_dataset(root)
}

/// The statistics that GR00T reads, where LeRobot would use others.
pub(super) fn read_for_groot(root: &Folder, info: &Info) -> Result<Option<StoredStatistics>> {
    if has_lines(root, info)? { read_whole_dataset(root) } else { Ok(None) }
}

/// Where a field's statistics of single episodes are stored, and each episode's by `episode_index`.
pub(super) fn read_per_episode(
    root: &Folder,
    info: &Info,
    field: &str,
) -> Result<Option<(&'static str, BTreeMap<u64, Measures>)>> {
    if has_lines(root, info)? {
        let lines = read_lines(root, OF_EACH, |mut line| {
            let own = line.get_mut("stats").and_then(|all| all.get_mut(field)).map(Value::take);
            let own = own.map(|own| StoredStatistics::from_json(OF_EACH, &json!({ field: own })));
            let measures = own.transpose()?.and_then(|mut it| it.fields.remove(field));
            Ok(line["episode_index"].as_u64().zip(measures))
        })?;
        return Ok(Some((OF_EACH, lines.into_iter().flatten().collect())));
    }
    if info.has_a_file_for_each_episode() {
        return Ok(None);
    }
    let mut all = BTreeMap::<u64, Measures>::new();
    for list in episodes::lists(root)? {
        let mut read = || -> Result<()> {
            let table = Table::open(root.required(&list)?)?;
            let numbers = table.numbers("episode_index")?;
            for measure in ["mean", "std", "min", "max"] {
                let rows = table.lists(&format!("stats/{field}/{measure}")).unwrap_or_default();
                for (&number, values) in numbers.iter().zip(rows).filter(|it| !it.1.is_empty()) {
                    all.entry(number as u64).or_default().insert(measure.into(), values);
                }
            }
            Ok(())
        };
        read().with_context(|| list.clone())?;
    }
    Ok(Some(("meta/episodes", all)))
}

fn has_lines(root: &Folder, info: &Info) -> Result<bool> {
    Ok(info.version == "v2.1" && root.file(OF_EACH)?.is_some())
}

fn read_whole_dataset(root: &Folder) -> Result<Option<StoredStatistics>> {
    let Some(file) = root.file(OF_ALL)? else { return Ok(None) };
    Ok(Some(StoredStatistics::from_json(OF_ALL, &file.json().context(OF_ALL)?)?))
}

fn joined(episodes: Vec<StoredStatistics>) -> Option<StoredStatistics> {
    let mut by_field: BTreeMap<&String, Vec<&Measures>> = BTreeMap::new();
    for (name, measures) in episodes.iter().flat_map(|episode| &episode.fields) {
        by_field.entry(name).or_default().push(measures);
    }
    let mut all = episodes.first()?.clone();
    all.fields =
        by_field.iter().filter_map(|(&name, it)| Some((name.clone(), pooled(it)?))).collect();
    Some(all)
}

/// The moments and range of all episodes, unless some lack theirs. Quantiles cannot be pooled.
fn pooled(episodes: &[&Measures]) -> Option<Measures> {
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
