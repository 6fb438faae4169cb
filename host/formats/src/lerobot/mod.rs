//! LeRobot's datasets, in the versions 2.0, 2.1 and 3.0.

mod catalog;
mod columns;
mod correction;
mod episodes;
mod info;
mod listing;
mod rows;
mod scan;
mod statistics;
mod tasks;
mod template;
pub mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::Value;
use tensormill_core::{Clip, Metadata, json, text};

use crate::array::ends_of;
use crate::parquet::Series;
use crate::recognize::Described;
use crate::source::Folder;
use crate::{Recording, parallel};
use catalog::Files;
pub use correction::corrected_lists;
use episodes::Paths;
pub(crate) use info::INFO;
use info::Info;
use rows::{LocatedEpisode, Rows};

/// The largest JSON Lines file. With statistics on each episode's line, such a file grows large.
const MOST_LINES_BYTES: u64 = 1_000_000_000;

pub(crate) fn open(origin: &str, root: &Folder) -> Result<Described> {
    let info = Info::read(root).context(INFO)?;
    let mut metadata = Metadata::default();
    metadata.task_texts = tasks::texts(root, &info)?;
    let paths = Paths::new(root, &info)?;
    let Rows { episodes, parts, runs, typical_parts, strays } =
        rows::find(root, &info, &paths, episodes::read(&paths)?)?;
    let series = Arc::new(Series::new(root.clone(), parts, runs));
    series.first()?;
    let (arrays, mixed) = columns::open(origin, &info, &series, &typical_parts, &mut metadata);

    metadata.format = Some(format!("lerobot-{}", info.version));
    metadata.fps = info.fps;
    metadata.tasks = episodes.iter().map(|episode| episode.listed.tasks.clone()).collect();
    metadata.episode_numbers = episodes.iter().map(|episode| episode.listed.index).collect();
    if (0..).zip(&metadata.episode_numbers).any(|(place, &number)| number != place) {
        let numbers = metadata.episode_numbers.iter();
        metadata.episode_names = numbers.map(|it| format!("episode_index {it}")).collect();
    }
    let with_frames = (0..).zip(&episodes).filter(|(_, episode)| episode.length > 0);
    metadata.damaged =
        with_frames.filter_map(|(at, it)| Some((at, it.part.clone().err()?))).collect();
    metadata.videos = videos(&info, &episodes);
    let named = |is_meant: fn(&info::Feature) -> bool| {
        info.features.iter().filter(|it| is_meant(it.1)).map(|it| it.0.clone()).collect()
    };
    metadata.cameras = named(info::Feature::is_camera);
    metadata.in_metres = named(info::Feature::has_statistics_in_metres);
    let cameras = info.features.iter().filter(|(_, feature)| feature.is_camera());
    metadata.camera_notes = cameras.map(|(name, it)| (name.clone(), it.notes())).collect();
    metadata.robot.clone_from(&info.robot);
    let lengths = Vec::from_iter(episodes.iter().map(|episode| episode.length));
    let recordings = recordings(origin, root, &info, &metadata, &lengths);
    let shapes = arrays.iter().filter_map(|(name, array)| {
        Some((name.clone(), (array.as_ref().ok()?.dtype(), array.as_ref().ok()?.shape().to_vec())))
    });
    let tasks = metadata.task_texts.len() as u64;
    let (origin, root, found) = (origin.into(), root.clone(), shapes.collect());
    let files = Files { origin, root, info, episodes, series, tasks, found, mixed, strays };
    metadata.catalog = Some(Arc::new(files));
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

/// An episode that the list lacks has a clip with no file.
fn videos(info: &Info, episodes: &[LocatedEpisode]) -> BTreeMap<String, Vec<Clip>> {
    let clip = |episode: &LocatedEpisode, camera: usize| match episode.listed.clips.get(camera) {
        None if !episode.is_listed => Some(Clip::new("(not in the list of episodes)".into(), 0.0)),
        clip => clip?.clone(),
    };
    let clips = |camera| episodes.iter().map(|episode| clip(episode, camera)).collect();
    let cameras = info.cameras().enumerate();
    cameras.filter_map(|(at, name)| Option::zip(Some(name.into()), clips(at))).collect()
}

/// Reads a file with a JSON value on each line. An error gives the file and the line.
fn read_lines<T: Send>(
    root: &Folder,
    path: &str,
    read: impl Sync + Fn(Value) -> Result<T>,
) -> Result<Vec<T>> {
    let read_all = || -> Result<_> {
        let bytes = root.required(path)?.metadata(MOST_LINES_BYTES)?;
        let text = text::decode(&bytes).map_err(anyhow::Error::msg)?;
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        let items = parallel::map(
            &Vec::from_iter(lines),
            parallel::SHORT_ITEMS,
            |&(number, line): &(u64, &str)| {
                let value = json::parse(line.as_bytes()).map_err(anyhow::Error::msg);
                value.and_then(&read).with_context(|| format!("line {number}"))
            },
        );
        items.into_iter().collect()
    };
    read_all().with_context(|| path.to_owned())
}
