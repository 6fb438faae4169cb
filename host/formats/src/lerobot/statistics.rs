//! The statistics that come with a dataset.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use tensormill_core::{Measures, StoredStatistics, pooled_measures};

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
    all.fields = by_field
        .iter()
        .filter_map(|(&name, it)| Some((name.clone(), pooled_measures(it)?)))
        .collect();
    Some(all)
}
