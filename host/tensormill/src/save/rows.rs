//! The data files: every field but the videos, with new indexes and merged tasks.

use std::collections::HashMap;
use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::sync::Arc;

use tensormill_core::{DType, Field, Result, TASK, Tensor};
use tensormill_formats::{Cells, Column, TableWriter};

use super::features::{Feature, Features, Kind};
use super::jobs::{self, Farmed};
use super::{Episode, Output, SaveOptions, numbered_file, numbers, pictures};
use crate::Host;

/// A file ends with the episode that brings it to this size.
pub const MOST_FILE_BYTES: u64 = 100_000_000;
/// The most that a group of rows holds before it is encoded. Encoding takes several times that.
const MOST_GROUP_BYTES: u64 = 32_000_000;

/// What the list of episodes says of the rows.
#[derive(Default)]
pub struct SavedRows {
    /// Each episode's file.
    pub files: Vec<u64>,
    /// Each episode's tasks.
    pub episode_tasks: Vec<Vec<Arc<str>>>,
    /// The texts by their `task_index`.
    pub tasks: Vec<Arc<str>>,
    task_indexes: HashMap<Arc<str>, i64>,
}

pub struct Rows<'a> {
    out: &'a Output<'a>,
    features: Vec<&'a Feature>,
    /// The files of each camera that is embedded.
    farmed: HashMap<&'a String, Farmed<'a, Vec<u8>>>,
    fps: f64,
    usual_task: Arc<str>,
    group_rows: u64,
    table: Option<TableWriter<BufWriter<File>>>,
    file: u64,
    saved: SavedRows,
}

impl SavedRows {
    fn task_index(&mut self, text: Arc<str>) -> i64 {
        *self.task_indexes.entry(text).or_insert_with_key(|text| {
            self.tasks.push(text.clone());
            self.tasks.len() as i64 - 1
        })
    }
}

/// The texts of some rows, from the runs of their episode.
fn texts(runs: &[(u64, Arc<str>)], rows: Range<u64>) -> Vec<Arc<str>> {
    rows.map(|row| runs[runs.partition_point(|(end, _)| *end <= row)].1.clone()).collect()
}

impl<'a> Rows<'a> {
    pub fn new(
        out: &'a Output<'a>,
        features: &'a Features,
        fps: f64,
        options: &SaveOptions,
        episodes: &'a [Episode<'a>],
        host: &'a Host,
    ) -> Self {
        let budget = host.budgets(0).1;
        let features = Vec::from_iter(features.all.iter().filter(|it| it.kind != Kind::Video));
        let row_bytes: usize = features
            .iter()
            .map(|it| it.shape.iter().product::<usize>() * it.dtype.size().max(4))
            .sum();
        let group_rows = (MOST_GROUP_BYTES.min(budget / 8) / (row_bytes as u64 + 36)).max(1);
        let usual_task = options.task.as_deref().unwrap_or_default().into();
        let embedded =
            features.iter().filter(|it| it.kind == Kind::Embedded && it.shape.len() == 3);
        Self {
            farmed: embedded
                .map(|&it| (&it.name, jobs::encoded(it, episodes, fps, host)))
                .collect(),
            out,
            features,
            fps,
            usual_task,
            group_rows,
            table: None,
            file: 0,
            saved: SavedRows::default(),
        }
    }

    pub fn add(
        &mut self,
        episode: &Episode<'_>,
        progress: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let Episode { dataset, frames, start } = episode;
        let mut tasks = match dataset.has_tasks() {
            true => dataset.text_runs(TASK, frames.clone())?,
            false => vec![(episode.len(), "".into())],
        };
        tasks
            .iter_mut()
            .filter(|(_, it)| it.is_empty())
            .for_each(|(_, it)| *it = self.usual_task.clone());
        let number = self.saved.files.len() as i64;
        for first in (0..episode.len()).step_by(self.group_rows as usize) {
            let rows = first..episode.len().min(first + self.group_rows);
            let indexes = Vec::from_iter(
                texts(&tasks, rows.clone()).into_iter().map(|it| self.saved.task_index(it)),
            );
            let mut columns = Vec::new();
            for feature in self.features.clone() {
                columns.push((feature.name.clone(), self.cells(feature, episode, rows.clone())?));
            }
            columns.extend([
                numbers("timestamp", rows.clone().map(|row| (row as f64 / self.fps) as f32))?,
                numbers("frame_index", rows.clone().map(|row| row as i64))?,
                numbers("episode_index", rows.clone().map(|_| number))?,
                numbers("index", rows.clone().map(|row| (start + row) as i64))?,
                numbers("task_index", indexes)?,
            ]);
            self.write(columns)?;
            progress(first)?;
        }
        let mut seen = std::collections::HashSet::new();
        self.saved.episode_tasks.push(
            tasks.into_iter().map(|(_, it)| it).filter(|it| seen.insert(it.clone())).collect(),
        );
        self.saved.files.push(self.file);
        if self.table.as_ref().is_some_and(|table| table.bytes() >= MOST_FILE_BYTES) {
            self.close_file()?;
        }
        Ok(())
    }

    fn cells(
        &mut self,
        feature: &Feature,
        episode: &Episode<'_>,
        rows: Range<u64>,
    ) -> Result<Cells> {
        let (dataset, frames) =
            (episode.dataset, episode.frames.start + rows.start..episode.frames.start + rows.end);
        if feature.kind == Kind::Text {
            return Ok(Cells::Texts(texts(
                &dataset.text_runs(&feature.field, frames)?,
                0..rows.end - rows.start,
            )));
        }
        let field = dataset.field(&feature.field)?;
        if let Some(farmed) = self.farmed.get_mut(&feature.name) {
            let files = farmed
                .by_ref()
                .take((rows.end - rows.start) as usize)
                .collect::<Result<Vec<_>>>()?;
            let files =
                if files.is_empty() { pictures::encode(field, feature, frames)? } else { files };
            return Ok(Cells::Pictures(files));
        }
        let values = field.read(frames)?;
        let shape = [&values.shape()[..1], &feature.shape].concat();
        Ok(Cells::Numbers(self.with_new_tasks(feature, field, values, episode)?.reshape(shape)?))
    }

    /// GR00T's annotations are numbers of tasks, and so change with those.
    fn with_new_tasks(
        &mut self,
        feature: &Feature,
        field: &Field,
        values: Tensor,
        episode: &Episode<'_>,
    ) -> Result<Tensor> {
        let texts = &episode.dataset.metadata().task_texts;
        let is_index = matches!(field.dtype(), DType::Int32 | DType::Int64);
        if !feature.is_annotation || !is_index || texts.is_empty() {
            return Ok(values);
        }
        let renumbered = values.to_f64().into_iter().map(|old| {
            match texts.get(&(old as u64)).filter(|_| old >= 0.0) {
                Some(text) => self.saved.task_index(text[..].into()),
                None => old as i64,
            }
        });
        let bytes =
            renumbered.flat_map(|index| index.to_le_bytes().into_iter().take(field.dtype().size()));
        Tensor::from_bytes(field.dtype(), values.shape().into(), bytes.collect())
    }

    fn write(&mut self, columns: Vec<Column>) -> Result<()> {
        let table = match self.table.take() {
            Some(table) => table,
            None => {
                let file = self.out.create(&numbered_file("data", self.file, "parquet"))?;
                TableWriter::new(file, &columns).map_err(|cause| self.out.fault(cause))?
            }
        };
        self.table.insert(table).write(columns).map_err(|cause| self.out.fault(cause))
    }

    fn close_file(&mut self) -> Result<()> {
        let Some(table) = self.table.take() else { return Ok(()) };
        self.file += 1;
        self.out.close(table.finish().map_err(|cause| self.out.fault(cause))?)
    }

    pub fn finish(mut self) -> Result<SavedRows> {
        self.close_file().map(|()| self.saved)
    }
}
