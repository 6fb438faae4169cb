//! Saving any dataset, view or mixture as LeRobot v3.0.
//!
//! The files are assembled in a hidden folder that gets its `info.json` last, so that nothing opens
//! as a dataset until it is whole.

mod features;
pub mod jobs;
mod pictures;
mod rows;
mod statistics;
mod videos;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tensormill_core::{Dataset, Environment, Error, Result, Tensor};
use tensormill_files::{At, folder_of, partial_folder_in, refuse_address, sync_folder};
use tensormill_formats::{Cells, Column, TableWriter, tasks_table};

use crate::Host;
use crate::resolve::HostEnvironment;
use features::Features;
use rows::Rows;
use videos::Videos;

const INFO: &str = "meta/info.json";
const EPISODES: &str = "meta/episodes/chunk-000/file-000.parquet";
const FILES_PER_CHUNK: u64 = 1000;

/// How pictures that are no video yet are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pictures {
    /// As H.264, which loses a little. Those that a LeRobot dataset embeds stay embedded.
    #[default]
    Video,
    /// As PNG in the Parquet files, which loses nothing.
    Embed,
}

/// How a dataset is saved.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct SaveOptions {
    /// The frame rate, for a dataset that does not have one.
    pub fps: Option<f64>,
    /// How pictures are stored.
    pub pictures: Pictures,
    /// The task of episodes that have none.
    pub task: Option<String>,
    /// Takes a camera's stored statistics of each whole episode unchecked, and so decodes less.
    pub keep_camera_statistics: bool,
}

/// One episode to save.
pub struct Episode<'a> {
    dataset: &'a Dataset,
    frames: Range<u64>,
    /// Its first frame in what is saved.
    start: u64,
}

impl Episode<'_> {
    fn len(&self) -> u64 {
        self.frames.end - self.frames.start
    }
}

/// The hidden folder, under the name that it will have.
struct Output<'a> {
    partial: &'a Path,
    target: &'a Path,
}

impl Output<'_> {
    fn fault(&self, cause: impl Into<anyhow::Error>) -> Error {
        Error::file(self.target.display(), format!("{:#}", cause.into()))
    }

    fn create(&self, name: &str) -> Result<BufWriter<File>> {
        let path = self.partial.join(name);
        fs::create_dir_all(folder_of(&path))
            .and_then(|()| File::create(path))
            .at(self.target)
            .map(BufWriter::new)
    }

    fn close(&self, mut file: BufWriter<File>) -> Result<()> {
        file.flush().and_then(|()| file.get_ref().sync_all()).at(self.target)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut file = self.create(name)?;
        file.write_all(bytes).at(self.target).and_then(|()| self.close(file))
    }

    fn write_table(&self, name: &str, columns: Vec<Column>) -> Result<()> {
        let mut table =
            TableWriter::new(self.create(name)?, &columns).map_err(|it| self.fault(it))?;
        self.close(table.write(columns).and_then(|()| table.finish()).map_err(|it| self.fault(it))?)
    }
}

fn numbered_file(folder: &str, number: u64, extension: &str) -> String {
    format!(
        "{folder}/chunk-{:03}/file-{:03}.{extension}",
        number / FILES_PER_CHUNK,
        number % FILES_PER_CHUNK
    )
}

fn numbers<T: tensormill_core::Element>(
    name: &str,
    values: impl IntoIterator<Item = T>,
) -> Result<Column> {
    let values = Vec::from_iter(values);
    Ok((name.into(), Cells::Numbers(Tensor::from_slice(&[values.len()], &values)?)))
}

/// The two columns that say which file each episode is in.
fn file_columns(prefix: &str, files: impl Iterator<Item = u64> + Clone) -> Result<[Column; 2]> {
    Ok([
        numbers(
            &format!("{prefix}/chunk_index"),
            files.clone().map(|it| (it / FILES_PER_CHUNK) as i64),
        )?,
        numbers(&format!("{prefix}/file_index"), files.map(|it| (it % FILES_PER_CHUNK) as i64))?,
    ])
}

impl Host {
    /// Writes a dataset or a view as LeRobot v3.0, into a folder that is new or empty. A mixture's
    /// sources are merged, whatever their weights.
    pub fn save(
        &self,
        dataset: &Dataset,
        folder: impl AsRef<Path>,
        options: &SaveOptions,
    ) -> Result<()> {
        let (target, environment) = (folder.as_ref(), &HostEnvironment::new(self));
        let sources = match dataset.sources() {
            [] => vec![dataset],
            sources => sources.iter().map(|source| &source.dataset).collect(),
        };
        refuse_address(target)?;
        let place = checked_place(target, &sources)?;
        let fps = self.frame_rate(&sources, options)?;
        let features = Features::of(&sources, options, self)?;
        let episodes = episodes_of(&sources)?;
        let total: u64 = episodes.iter().map(Episode::len).sum();

        fs::create_dir_all(folder_of(&place)).at(target)?;
        let partial = partial_folder_in(folder_of(&place)).at(target)?;
        // A temporary folder is private, and the dataset is to be as any new folder is.
        let out = &Output { partial: &partial.item.path().join("dataset"), target };
        let mut rows = Rows::new(out, &features, fps, options, &episodes, self);
        let mut videos = Vec::from_iter(features.videos().map(|feature| {
            Videos::new(out, feature, fps, jobs::encoded(feature, &episodes, fps, self))
        }));
        for episode in &episodes {
            let progress = |frames| environment.progress("saving", episode.start + frames, total);
            rows.add(episode, &progress)?;
            videos.iter_mut().try_for_each(|videos| videos.add(episode, self, &progress))?;
        }
        let rows = rows.finish()?;
        let videos = videos.into_iter().map(Videos::finish).collect::<Result<Vec<_>>>()?;

        let list = || {
            let mut columns = vec![
                numbers("episode_index", 0..episodes.len() as i64)?,
                ("tasks".into(), Cells::TextLists(rows.episode_tasks.clone())),
                numbers("length", episodes.iter().map(|it| it.len() as i64))?,
                numbers("dataset_from_index", episodes.iter().map(|it| it.start as i64))?,
                numbers(
                    "dataset_to_index",
                    episodes.iter().map(|it| (it.start + it.len()) as i64),
                )?,
            ];
            columns.extend(file_columns("data", rows.files.iter().copied())?);
            columns.extend(file_columns("meta/episodes", episodes.iter().map(|_| 0))?);
            videos.iter().try_for_each(|it| it.columns(fps).map(|own| columns.extend(own)))?;
            Ok::<_, Error>(columns)
        };
        out.write_table(EPISODES, list()?)?;
        out.write(
            "meta/tasks.parquet",
            &tasks_table(rows.tasks.clone()).map_err(|it| out.fault(it))?,
        )?;
        let counts = [episodes.len() as u64, total, rows.tasks.len() as u64];
        let info = format!("{:#}\n", info(&sources, features.described(&videos), fps, counts));

        let kept = |name: &str| {
            let camera = features.all.iter().find(|it| it.name == name);
            let camera = camera.filter(|_| options.keep_camera_statistics);
            camera.map_or(Ok(Vec::new()), |it| statistics::stored(&sources, &it.field))
        };
        let (of_all, of_each) = statistics::of_saved(out, &info, &kept, self)?;
        out.write("meta/stats.json", format!("{of_all:#}\n").as_bytes())?;
        out.write_table(EPISODES, list()?.into_iter().chain(of_each).collect())?;
        if let Some(modality) = features.modality {
            out.write("meta/modality.json", format!("{modality:#}\n").as_bytes())?;
        }
        out.write(INFO, info.as_bytes())?;
        fs::rename(out.partial, &place).and_then(|()| sync_folder(folder_of(&place))).at(target)
    }

    fn frame_rate(&self, sources: &[&Dataset], options: &SaveOptions) -> Result<f64> {
        let mut stated = sources.iter().filter_map(|it| Some((it.origin(), it.metadata().fps?)));
        let Some(fps) = options.fps.or(stated.clone().next().map(|(_, fps)| fps)) else {
            let origin = sources[0].origin();
            return Err(Error::usage(format!(
                "{origin} has no frame rate, which LeRobot needs; give `fps`, or --fps"
            )));
        };
        match stated.find(|&(_, own)| own != fps) {
            Some((origin, own)) => {
                Err(Error::usage(format!("{origin} has {own} fps, and not {fps}")))
            }
            None if !(0.001..=1e6).contains(&fps) => {
                Err(Error::usage(format!("{fps} is no frame rate")))
            }
            None => Ok(fps),
        }
    }
}

/// Where the folder is once links are followed, if a dataset may be written there.
fn checked_place(target: &Path, sources: &[&Dataset]) -> Result<PathBuf> {
    let absolute = std::path::absolute(target).at(target)?;
    let mut existing = absolute
        .ancestors()
        .filter_map(|it| Some((it.canonicalize().ok()?, absolute.strip_prefix(it).ok()?)));
    let (base, rest) =
        existing.next().ok_or_else(|| Error::file(target.display(), "it has no place"))?;
    if rest.components().any(|it| it == std::path::Component::ParentDir) {
        return Err(Error::usage(format!("{}: `..` follows a missing folder", target.display())));
    }
    let place = PathBuf::from_iter(base.components().chain(rest.components()));
    let is_in = |source: &&&Dataset| {
        source.metadata().storage.location.as_ref().is_some_and(|it| place.starts_with(it))
    };
    if let Some(source) = sources.iter().find(is_in) {
        return Err(Error::usage(format!(
            "{}: it lies in the dataset {}",
            target.display(),
            source.origin()
        )));
    }
    if place.exists() && fs::read_dir(&place).map_or(true, |mut entries| entries.next().is_some()) {
        return Err(Error::usage(format!(
            "{}: it exists, and is no empty folder",
            target.display()
        )));
    }
    Ok(place)
}

/// LeRobot can have no episode without frames, so those are left out.
fn episodes_of<'a>(sources: &[&'a Dataset]) -> Result<Vec<Episode<'a>>> {
    let (mut episodes, mut start) = (Vec::new(), 0);
    for &dataset in sources {
        dataset.check_sound(std::slice::from_ref(&(0..dataset.frames())))?;
        for (end, length) in dataset.episode_ends().into_iter().zip(dataset.episode_lengths()) {
            episodes.extend((length > 0).then_some(Episode {
                dataset,
                frames: end - length..end,
                start,
            }));
            start += length;
        }
    }
    if episodes.is_empty() { Err(Error::usage("there is no frame to save")) } else { Ok(episodes) }
}

/// LeRobot has a whole frame rate as an integer.
fn rate(fps: f64) -> Value {
    if fps.fract() == 0.0 { json!(fps as u64) } else { json!(fps) }
}

fn info(
    sources: &[&Dataset],
    features: Value,
    fps: f64,
    [episodes, frames, tasks]: [u64; 3],
) -> Value {
    let robot = sources[0].metadata().robot.as_ref();
    json!({
        "codebase_version": "v3.0",
        "robot_type": robot.filter(|_| sources.iter().all(|it| it.metadata().robot.as_ref() == robot)),
        "fps": rate(fps),
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": tasks,
        "chunks_size": FILES_PER_CHUNK,
        "data_files_size_in_mb": rows::MOST_FILE_BYTES / 1_000_000,
        "video_files_size_in_mb": videos::MOST_FILE_BYTES / 1_000_000,
        "splits": { "train": format!("0:{episodes}") },
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
        "features": features,
    })
}
