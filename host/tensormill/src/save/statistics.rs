//! The statistics of a dataset that is being saved. They come from its own files, so every frame is
//! read back once before the dataset appears.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use tensormill_core::pipeline::StatisticsOptions;
use tensormill_core::{
    Bound, DType, Dataset, Environment, Farm, Field, Measures, Observer, Result, StoredStatistics,
    Tensor, lerobot_entry, pooled_measures, quantile_name,
};
use tensormill_formats::{ByteSource, Cells, Column, Entry, Medium, open_with_cameras};

use super::jobs::{self, Job};
use super::{INFO, Output};
use crate::Host;
use crate::disk::source;
use crate::opening::OPEN_CAMERA;
use crate::resolve::HostEnvironment;

const MOMENTS: [&str; 4] = ["mean", "std", "min", "max"];
const LEVELS: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];
/// How often each level occurs in each colour.
pub type Counts = [[u64; 256]; 3];

/// The folder as it will be, with an `info.json` that is not on the disk yet.
struct Finished {
    folder: Arc<dyn ByteSource>,
    info: Vec<u8>,
}

impl ByteSource for Finished {
    fn size(&self, key: &str) -> io::Result<Option<u64>> {
        if key == INFO { Ok(Some(self.info.len() as u64)) } else { self.folder.size(key) }
    }

    fn medium(&self) -> Medium {
        Medium::Fixed
    }

    fn read_at(&self, key: &str, offset: u64, into: &mut [u8]) -> io::Result<()> {
        match self.info.get(offset as usize..).filter(|_| key == INFO) {
            Some(mut rest) => io::Read::read_exact(&mut rest, into),
            None => self.folder.read_at(key, offset, into),
        }
    }

    fn list(&self, folder: &str) -> io::Result<Vec<Entry>> {
        self.folder.list(folder)
    }
}

/// For each episode that is saved, a camera's stored moments and range, if it has those.
pub fn stored(sources: &[&Dataset], camera: &str) -> Result<Vec<Option<Measures>>> {
    let mut all = Vec::new();
    for dataset in sources {
        let catalog = dataset.metadata().catalog.as_ref();
        let each = catalog.map(|it| it.episode_statistics(camera)).transpose()?.flatten();
        let each = each.map(|(_, each)| each).unwrap_or_default();
        for (at, length) in dataset.episode_lengths().into_iter().enumerate() {
            let measure = |name: &str| {
                let values = each.get(at)?.get(name).filter(|it| it.len() == 3)?;
                values
                    .iter()
                    .all(|it| (0.0..=1.0).contains(it))
                    .then(|| (name.into(), values.clone()))
            };
            all.extend((length > 0).then(|| MOMENTS.into_iter().map(measure).collect()));
        }
    }
    Ok(all)
}

/// The dataset in a hidden folder, under the name that it will have.
pub fn open_saved(folder: &Path, target: &Path, info: &str) -> Result<Dataset> {
    let files = Arc::new(Finished { folder: source(folder)?, info: info.into() });
    open_with_cameras(&target.display().to_string(), files, OPEN_CAMERA)
}

/// `stats.json`, and the columns with each episode's statistics. `kept` gives those of a camera's
/// episodes that need not be computed.
pub fn of_saved(
    out: &Output<'_>,
    info: &str,
    kept: &dyn Fn(&str) -> Result<Vec<Option<Measures>>>,
    host: &Host,
) -> Result<(Value, Vec<Column>)> {
    let dataset = open_saved(out.partial, out.target, info)?;
    dataset.faulty_fields().try_for_each(|(_, error)| Err(error.clone()))?;
    let (mut of_all, mut columns) = (Map::new(), Vec::new());
    for field in dataset.fields() {
        let is_camera = dataset.metadata().cameras.contains(field.name());
        let (all, each) = match (field.dtype(), field.shape().last()) {
            (DType::UInt8, Some(3)) if is_camera => {
                of_colours(&dataset, field, kept(field.name())?, (out.partial, info), host)?
            }
            _ => of_numbers(&dataset, field, host)?,
        };
        if all["mean"].to_string().contains("null") {
            let cause = "a dimension has no finite value, so LeRobot cannot normalize it";
            host.warn_or_refuse(field.error(cause))?;
        }
        columns.extend(as_columns(field.name(), &each)?);
        of_all.insert(field.name().into(), all);
    }
    Ok((of_all.into(), columns))
}

fn of_numbers(dataset: &Dataset, field: &Field, host: &Host) -> Result<(Value, Vec<Value>)> {
    let entry = |options| {
        let mut entry = lerobot_entry(dataset, field, None, &options, &HostEnvironment::new(host))?;
        // LeRobot has a list even where a frame is one number.
        let measures = entry.as_object_mut().into_iter().flat_map(Map::values_mut);
        measures.filter(|it| !it.is_array()).for_each(|it| *it = json!([it.take()]));
        Ok(entry)
    };
    let episodes = 0..dataset.episode_ends().len() as u64;
    let each = episodes.map(|episode| entry(StatisticsOptions::new().episodes(vec![episode])));
    Ok((entry(StatisticsOptions::new())?, each.collect::<Result<_>>()?))
}

/// Exact quantiles would otherwise take several passes, each of which decodes every frame.
fn of_colours(
    dataset: &Dataset,
    field: &Field,
    kept: Vec<Option<Measures>>,
    (folder, info): (&Path, &str),
    host: &Host,
) -> Result<(Value, Vec<Value>)> {
    let (ends, lengths) = (dataset.episode_ends(), dataset.episode_lengths());
    let kept_of = |episode: usize| kept.get(episode).cloned().flatten();
    let unknown =
        |at: usize| if kept_of(at).is_some() { 0..0 } else { ends[at] - lengths[at]..ends[at] };
    let episodes = Vec::from_iter((0..ends.len()).map(unknown));
    let counted = match host.farms.first() {
        Some(farm) => {
            let jobs = episodes.chunks(episodes.len().div_ceil(farm.width())).map(|episodes| {
                Job::Levels {
                    folder: folder.into(),
                    info: info.into(),
                    field: field.name().into(),
                    episodes: episodes.into(),
                }
            });
            Box::new(
                jobs::run::<Vec<u64>>(farm, jobs)
                    .map(|counts| Tensor::from_slice(&[3, 256], &counts?)),
            ) as jobs::Farmed<'_, Tensor>
        }
        None => {
            let (own, observer) = (field.clone(), host.policy.observer.clone());
            let work = Arc::new(move |episode: usize| {
                let counts = count_levels(&own, episodes[episode].clone(), &*observer)?;
                Tensor::from_slice(&[3, 256], counts.as_flattened())
            });
            HostEnvironment::new(host).read_ahead(
                ends.len(),
                size_of::<Counts>(),
                Bound::Processor,
                work,
            )
        }
    };
    let (mut all, mut each, task) =
        ([[0; 256]; 3], Vec::new(), format!("statistics of {}", field.name()));
    for (episode, counts) in counted.enumerate() {
        let mut own = [[0; 256]; 3];
        own.as_flattened_mut().copy_from_slice(counts?.as_slice()?);
        all.as_flattened_mut()
            .iter_mut()
            .zip(own.as_flattened())
            .for_each(|(all, own)| *all += own);
        let mut measures = kept_of(episode).unwrap_or_else(|| of_counts(&own));
        measures.insert("count".into(), vec![lengths[episode] as f64]);
        each.push(measures);
        host.progress(&task, ends[episode], field.frames())?;
    }
    let whole = if kept.iter().any(Option::is_some) {
        each.iter_mut().for_each(|it| it.retain(|name, _| !name.starts_with('q')));
        pooled_measures(&Vec::from_iter(&each)).unwrap_or_default()
    } else {
        of_counts(&all)
    };
    let entries = each.iter().zip(lengths).map(|(measures, frames)| entry(measures, frames));
    Ok((entry(&whole, field.frames()), entries.collect()))
}

pub fn count_levels(field: &Field, frames: Range<u64>, observer: &dyn Observer) -> Result<Counts> {
    // Neighbours are often equal, and counting them apart keeps one from waiting for the other.
    let (mut lanes, mut pixels) = ([[0u64; 256]; 12], Vec::with_capacity(field.frame_bytes()));
    for frame in frames {
        tensormill_process::go_on(observer)?;
        pixels.clear();
        field.reader().read(frame..frame + 1, &mut pixels)?;
        let (fours, rest) = pixels.as_chunks::<12>();
        let mut count = |values: &[u8]| {
            lanes.iter_mut().zip(values).for_each(|(lane, &it)| lane[usize::from(it)] += 1)
        };
        fours.iter().for_each(|four| count(four));
        count(rest);
    }
    Ok(std::array::from_fn(|colour| {
        std::array::from_fn(|level| lanes.iter().skip(colour).step_by(3).map(|it| it[level]).sum())
    }))
}

/// The measures of one colour, from 0 to 1. Quantiles follow NumPy's `linear` rule.
fn measures(counts: &[u64; 256]) -> BTreeMap<String, f64> {
    let total: u64 = counts.iter().sum();
    let mean_of = |value: &dyn Fn(f64) -> f64| {
        (0..=255).zip(counts).map(|(level, &count)| value(level.into()) * count as f64).sum::<f64>()
            / total as f64
    };
    let at_rank = |rank: u64| {
        let mut up_to =
            counts.iter().scan(0, |sum, count| Some(*sum + count).inspect(|&it| *sum = it));
        up_to.position(|count| count > rank.min(total - 1)).unwrap_or(255) as f64
    };
    let quantile = |level: f64| {
        let place = level * (total - 1) as f64;
        let [low, high] = [place as u64, place as u64 + 1].map(at_rank);
        low + (high - low) * place.fract()
    };
    let mean = mean_of(&|level| level);
    let std = mean_of(&|level| (level - mean).powi(2)).sqrt();
    let moments = [("mean", mean), ("std", std), ("min", quantile(0.0)), ("max", quantile(1.0))];
    let all = moments.map(|(name, value)| (name.into(), value)).into_iter();
    all.chain(LEVELS.map(|level| (quantile_name(level), quantile(level))))
        .map(|(name, it)| (name, it / 255.0))
        .collect()
}

fn of_counts(counts: &Counts) -> Measures {
    let colours = counts.each_ref().map(measures);
    colours[0]
        .keys()
        .map(|name| (name.clone(), colours.iter().map(|it| it[name]).collect()))
        .collect()
}

/// A camera's measures in LeRobot's shapes.
fn entry(measures: &Measures, frames: u64) -> Value {
    let mut entry = json!({});
    for (name, colours) in measures {
        entry[name] = colours.iter().map(|value| json!([[value]])).collect();
    }
    entry["count"] = json!([frames]);
    entry
}

/// A column for each measure, with a row for each episode.
fn as_columns(field: &str, entries: &[Value]) -> Result<Vec<Column>> {
    let flat = entries.iter().map(|entry| {
        Ok(StoredStatistics::from_json(field, &json!({ field: entry }))?.fields.remove(field))
    });
    let flat = flat.collect::<Result<Vec<_>>>()?;
    let column = |(name, first): (&String, &Value)| {
        let axes =
            std::iter::successors(first.as_array(), |list| list.first()?.as_array()).map(Vec::len);
        let shape = Vec::from_iter([entries.len()].into_iter().chain(axes));
        let values =
            flat.iter().flatten().filter_map(|measures| measures.get(name)).flatten().copied();
        let tensor = match name.as_str() {
            "count" => Tensor::from_slice(&shape, &Vec::from_iter(values.map(|it| it as i64))),
            _ => Tensor::from_slice(&shape, &Vec::from_iter(values)),
        };
        Ok((format!("stats/{field}/{name}"), Cells::Numbers(tensor?)))
    };
    entries[0].as_object().into_iter().flatten().map(column).collect()
}
