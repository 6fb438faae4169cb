//! LeRobot's datasets, in the versions 2.0, 2.1 and 3.0.

mod catalog;
mod episodes;
mod info;
mod statistics;
mod template;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use serde_json::Value;
use tensormill_core::{Metadata, json, text};

use crate::Recording;
use crate::array::ends_of;
use crate::parquet::{Series, open_column};
use crate::recognize::{Arrays, Described};
use crate::source::Folder;
use catalog::Files;
use episodes::Episode;
pub(crate) use info::INFO;
use info::Info;

/// A line for each episode, with statistics in it, adds up.
const MOST_LINES_BYTES: u64 = 1_000_000_000;

pub(crate) fn open(origin: &str, root: &Folder) -> Result<Described> {
    let info = Info::read(root).context(INFO)?;
    let task_texts = episodes::task_texts(root, &info)?;
    let episodes = episodes::read(root, &info)?;
    let files = episodes.chunk_by(|a, b| a.file == b.file).map(|run| {
        (run[0].file.clone(), run.iter().fold(0u64, |sum, it| sum.saturating_add(it.length)))
    });
    let series = Arc::new(Series::new(root.clone(), files.collect()));
    series.first()?;

    let (mut arrays, mut metadata) = (Arrays::new(), Metadata::default());
    for (name, feature) in info.features.iter().filter(|(_, feature)| !feature.is_video()) {
        let opened = open_column(&series, name, &feature.shape).map(|it| it.ok_or("it holds text"));
        if let Ok(Err(_)) = opened {
            metadata.passed_over.insert(name.clone());
        }
        let array = opened.and_then(|array| array.map_err(|cause| anyhow!(cause)));
        if let (Ok(array), Some(names)) = (&array, feature.names())
            && array.shape()[1..] == [names.len() as u64]
        {
            metadata.names.insert(name.clone(), names);
        }
        arrays.insert(name.clone(), array);
    }

    metadata.format = Some(format!("lerobot-{}", info.version));
    metadata.fps = info.fps;
    metadata.task_texts = task_texts;
    metadata.tasks = episodes.iter().map(|episode| episode.tasks.clone()).collect();
    if (0..).zip(&episodes).any(|(place, episode)| episode.index != place) {
        metadata.episode_names =
            episodes.iter().map(|it| format!("episode_index {}", it.index)).collect();
    }
    metadata.episode_numbers = episodes.iter().map(|episode| episode.index).collect();
    metadata.videos = videos(&info, &episodes);
    let cameras = info.features.iter().filter(|(_, it)| it.is_video() || it.dtype == "image");
    metadata.cameras = cameras.map(|(name, _)| name.clone()).collect();
    let lengths = Vec::from_iter(episodes.iter().map(|episode| episode.length));
    let recordings = recordings(origin, root, &info, &metadata, &lengths);
    let shapes = arrays.iter().filter_map(|(name, array)| {
        Some((name.clone(), (array.as_ref().ok()?.dtype(), array.as_ref().ok()?.shape().to_vec())))
    });
    let tasks = metadata.task_texts.len() as u64;
    let (origin, root, found) = (origin.into(), root.clone(), shapes.collect());
    metadata.catalog = Some(Arc::new(Files { origin, root, info, episodes, series, tasks, found }));
    Ok(Described { arrays, lengths, metadata, recordings })
}

fn recordings(
    origin: &str,
    root: &Folder,
    info: &Info,
    metadata: &Metadata,
    lengths: &[u64],
) -> Vec<Recording> {
    let episode_ends: Arc<[u64]> = ends_of(lengths.iter().copied()).into();
    let episode_numbers: Arc<[u64]> = metadata.episode_numbers[..].into();
    let cameras = info.features.iter().filter(|(_, feature)| feature.is_video());
    let recordings = cameras.map(|(name, feature)| {
        let mut clips = metadata.videos.get(name).cloned().unwrap_or_default();
        clips.iter_mut().for_each(|clip| clip.file = root.key_of(&clip.file));
        Recording {
            origin: origin.into(),
            name: name.clone(),
            source: root.source(),
            clips,
            episode_ends: episode_ends.clone(),
            episode_numbers: episode_numbers.clone(),
            times: None,
            fps: info.fps,
            shape: feature.shape.clone(),
            depth: feature.depth(),
        }
    });
    recordings.collect()
}

fn videos(info: &Info, episodes: &[Episode]) -> BTreeMap<String, Vec<tensormill_core::Clip>> {
    let clips = |camera: usize| episodes.iter().map(|it| it.clips.get(camera)?.clone()).collect();
    let cameras = info.cameras().enumerate();
    cameras.filter_map(|(at, name)| Option::zip(Some(name.into()), clips(at))).collect()
}

/// Reads a file with a JSON value on each line. An error gives the file and the line.
fn read_lines<T>(root: &Folder, path: &str, read: impl Fn(Value) -> Result<T>) -> Result<Vec<T>> {
    let read_all = || -> Result<_> {
        let bytes = root.required(path)?.metadata(MOST_LINES_BYTES)?;
        let text = text::decode(&bytes).map_err(anyhow::Error::msg)?;
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let items = lines.map(|(number, line): (u64, _)| {
            let value = json::parse(line.as_bytes()).map_err(anyhow::Error::msg);
            value.and_then(&read).with_context(|| format!("line {number}"))
        });
        items.collect()
    };
    read_all().with_context(|| path.to_owned())
}
