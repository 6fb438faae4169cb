//! The lists of episodes and tasks.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tensormill_core::Clip;

use super::info::{INFO, Info};
use super::{read_lines, template};
use crate::parquet::Table;
use crate::source::Folder;

pub(super) struct Episode {
    pub index: u64,
    pub length: u64,
    pub tasks: Vec<String>,
    /// Its `dataset_from_index` and `dataset_to_index`, in v3.0.
    pub rows: Option<Range<u64>>,
    /// The file with its frames.
    pub file: String,
    /// One for each camera that the list has.
    pub clips: Vec<Option<Clip>>,
}

/// The episodes, in the order of their numbers.
pub(super) fn read(root: &Folder, info: &Info) -> Result<Vec<Episode>> {
    let mut episodes =
        if info.has_a_file_for_each_episode() { of_v2(root, info)? } else { of_v3(root, info)? };
    episodes.sort_by_key(|episode| episode.index);
    let twice = episodes.windows(2).find(|pair| pair[0].index == pair[1].index);
    ensure!(
        twice.is_none(),
        "its metadata lists episode {} twice",
        twice.map_or(0, |it| it[0].index)
    );
    let start = |episode: &Episode| episode.rows.as_ref().map(|rows| rows.start);
    if let Some([first, second]) = episodes.windows(2).find(|it| start(&it[0]) > start(&it[1])) {
        let (first, second) = (first.index, second.index);
        bail!("episode {second} is stored before episode {first}, and that is not supported");
    }
    Ok(episodes)
}

fn of_v2(root: &Folder, info: &Info) -> Result<Vec<Episode>> {
    #[derive(Deserialize)]
    struct Line {
        episode_index: u64,
        length: u64,
        #[serde(default)]
        tasks: serde_json::Value,
    }
    let lines = read_lines(root, "meta/episodes.jsonl", |line| Ok(Line::deserialize(line)?))?;
    let episodes = lines.into_iter().map(|Line { episode_index: index, length, tasks }| {
        let chunk = index / info.chunks_size.unwrap_or(1000).max(1);
        let path = |template: &str, camera: &str| {
            let values: [(_, &dyn Display); 3] =
                [("episode_index", &index), ("episode_chunk", &chunk), ("video_key", &camera)];
            template::fill(template, &values).context(INFO)
        };
        let clips = info.video_path.iter().flat_map(|template| {
            info.cameras().map(|camera| Ok(Some(Clip::new(path(template, camera)?, 0.0))))
        });
        let tasks = tasks.as_array().map_or(std::slice::from_ref(&tasks), Vec::as_slice);
        let tasks = tasks.iter().filter_map(|task| Some(task.as_str()?.into())).collect();
        let clips = clips.collect::<Result<_>>()?;
        Ok(Episode { index, length, tasks, rows: None, file: path(&info.data_path, "")?, clips })
    });
    episodes.collect()
}

/// The files are numbered in turn, so they are found without a listing, which servers may lack.
fn of_v3(root: &Folder, info: &Info) -> Result<Vec<Episode>> {
    let path =
        |chunk: u64, file: u64| format!("meta/episodes/chunk-{chunk:03}/file-{file:03}.parquet");
    let (mut episodes, mut next) = (Vec::new(), Some((0, 0)));
    while let Some((chunk, file)) = next {
        let table = root.required(&path(chunk, file)).and_then(Table::open);
        episodes
            .extend(table.and_then(|it| in_table(&it, info)).with_context(|| path(chunk, file))?);
        let is_there =
            |&(chunk, file): &_| root.file(&path(chunk, file)).is_ok_and(|it| it.is_some());
        next = [(chunk, file + 1), (chunk + 1, 0)].into_iter().find(is_there);
    }
    Ok(episodes)
}

fn in_table(table: &Table, info: &Info) -> Result<Vec<Episode>> {
    let counts = |name: &str| -> Result<Vec<u64>> {
        let numbers = table.numbers(name)?;
        let is_count = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
        ensure!(numbers.iter().all(is_count), "column '{name}' is not all counts");
        Ok(numbers.into_iter().map(|number| number as u64).collect())
    };
    let paths = |prefix: &str, template: &str, camera: &str| -> Result<Vec<String>> {
        let chunks = counts(&format!("{prefix}/chunk_index"))?;
        let paths =
            chunks.iter().zip(counts(&format!("{prefix}/file_index"))?).map(|(chunk, file)| {
                let values: [(_, &dyn Display); 3] =
                    [("chunk_index", chunk), ("file_index", &file), ("video_key", &camera)];
                template::fill(template, &values)
            });
        paths.collect()
    };
    let mut cameras = Vec::new();
    if let Some(template) = &info.video_path {
        for camera in info.cameras() {
            let prefix = format!("videos/{camera}");
            let times = |name| table.numbers(&format!("{prefix}/{name}_timestamp")).ok();
            let (mut clips, ends) = (Vec::new(), times("to").unwrap_or_default());
            // A camera that the list lacks must not hinder the other fields.
            if let Some(starts) = times("from") {
                let files = paths(&prefix, template, camera)?;
                clips.extend(files.into_iter().zip(starts).map(|(file, at)| Clip::new(file, at)));
            }
            clips.iter_mut().zip(ends).for_each(|(clip, end)| clip.end_seconds = Some(end));
            cameras.push(clips);
        }
    }
    let (indexes, lengths) = (counts("episode_index")?, counts("length")?);
    let ranges = counts("dataset_from_index").ok().zip(counts("dataset_to_index").ok());
    let (files, tasks) =
        (paths("data", &info.data_path, "")?, table.texts("tasks").unwrap_or_default());
    let episodes = files.into_iter().enumerate().map(|(row, file)| {
        let tasks = tasks.get(row).cloned().unwrap_or_default();
        let clips = cameras.iter().map(|clips| clips.get(row).cloned());
        Episode {
            index: indexes[row],
            rows: ranges.as_ref().map(|(from, to)| from[row]..to[row]),
            length: lengths[row],
            tasks,
            file,
            clips: clips.collect(),
        }
    });
    Ok(episodes.collect())
}

/// The text of each task by its number. A dataset may lack the list.
pub(super) fn task_texts(root: &Folder, info: &Info) -> Result<BTreeMap<u64, String>> {
    #[derive(Deserialize)]
    struct Line {
        task_index: u64,
        task: String,
    }
    let is_lines = info.has_a_file_for_each_episode();
    let path = if is_lines { "meta/tasks.jsonl" } else { "meta/tasks.parquet" };
    let Some(file) = root.file(path)? else { return Ok(BTreeMap::new()) };
    if is_lines {
        let lines = read_lines(root, path, |line| Ok(Line::deserialize(line)?))?;
        return Ok(lines.into_iter().map(|line| (line.task_index, line.task)).collect());
    }
    let read = || -> Result<_> {
        let table = Table::open(file)?;
        // pandas keeps the text as the table's index, which has this name unless it was given one.
        let texts = table.texts("task").or_else(|_| table.texts("__index_level_0__"))?;
        let tasks = table.numbers("task_index")?.into_iter().zip(texts);
        Ok(tasks.map(|(index, text)| (index as u64, text.concat())).collect())
    };
    read().context(path)
}
