//! Texts for each frame, such as the one that tells the robot what to do.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::{Field, Metadata, Result};

/// The name under which a recipe asks for each sample's task as text.
pub const TASK: &str = "task";
const FRAMES_PER_READ: u64 = 1 << 20;
const TEXTS_PER_READ: u64 = 1 << 12;

/// Reads a column of text.
pub trait TextReader: Send + Sync {
    /// One text for each of these frames.
    fn read(&self, frames: Range<u64>) -> Result<Vec<String>>;
}

impl fmt::Debug for dyn TextReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TextReader")
    }
}

/// Where a text comes from.
#[derive(Clone, Debug)]
pub(crate) enum TextSource {
    /// Each row's `task_index` names one of the metadata's texts.
    ByRow(Field),
    /// Each episode has one text at most.
    ByEpisode,
    /// Each row has its own text.
    Column(Arc<dyn TextReader>),
}

/// The text of each of some frames, which are counted from 0 without gaps.
#[derive(Default)]
pub(crate) struct TextRuns {
    /// Where each run of frames with one text ends, and that text.
    runs: Vec<(u64, Arc<str>)>,
}

impl TextSource {
    pub fn of_tasks(indexes: Option<&Field>, metadata: &Metadata) -> Option<Self> {
        let is_scalar = |field: &&Field| field.frame_bytes() == field.dtype().size();
        match indexes.filter(is_scalar) {
            Some(indexes) if !metadata.task_texts.is_empty() => Some(Self::ByRow(indexes.clone())),
            _ => (metadata.tasks.iter().map(Vec::len).max() == Some(1)).then_some(Self::ByEpisode),
        }
    }

    /// `frames` are whole episodes.
    pub fn read(
        &self,
        frames: &[Range<u64>],
        ends: &[u64],
        metadata: &Metadata,
    ) -> Result<TextRuns> {
        let mut runs = TextRuns::default();
        match self {
            Self::ByRow(indexes) => {
                let texts = metadata.task_texts.iter().map(|(&index, it)| (index, it[..].into()));
                let texts = BTreeMap::from_iter(texts);
                frames.iter().try_for_each(|frames| runs.push_rows(indexes, frames, &texts))?;
            }
            Self::Column(column) => {
                for Range { start, end } in frames.iter().cloned() {
                    for start in (start..end).step_by(TEXTS_PER_READ as usize) {
                        let texts = column.read(start..end.min(start + TEXTS_PER_READ))?;
                        let same = texts.chunk_by(|a, b| a == b);
                        same.for_each(|run| runs.push(run.len() as u64, run[0][..].into()));
                    }
                }
            }
            Self::ByEpisode => {
                for Range { mut start, end } in frames.iter().cloned() {
                    while start < end {
                        let episode = ends.partition_point(|&end| end <= start);
                        let text = metadata.tasks.get(episode).and_then(|tasks| tasks.first());
                        runs.push(ends[episode] - start, text.map_or("", String::as_str).into());
                        start = ends[episode];
                    }
                }
            }
        }
        Ok(runs)
    }
}

impl TextRuns {
    /// The text of a frame, which must be in bounds.
    pub fn at(&self, frame: u64) -> Arc<str> {
        self.runs[self.runs.partition_point(|(end, _)| *end <= frame)].1.clone()
    }

    pub fn runs(&self) -> &[(u64, Arc<str>)] {
        &self.runs
    }

    fn push(&mut self, frames: u64, text: Arc<str>) {
        match self.runs.last_mut() {
            Some((end, last)) if *last == text => *end += frames,
            last => {
                let start = last.map_or(0, |(end, _)| *end);
                self.runs.push((start + frames, text));
            }
        }
    }

    fn push_rows(
        &mut self,
        indexes: &Field,
        frames: &Range<u64>,
        texts: &BTreeMap<u64, Arc<str>>,
    ) -> Result<()> {
        for mut frame in frames.clone().step_by(FRAMES_PER_READ as usize) {
            let values = indexes.read(frame..frames.end.min(frame + FRAMES_PER_READ))?.to_f64();
            for run in values.chunk_by(|a, b| a == b) {
                let index = run[0];
                let text = texts.get(&(index as u64)).filter(|_| index as u64 as f64 == index);
                let text = text.ok_or_else(|| {
                    indexes.error(format!("frame {frame} has {index}, which the tasks do not list"))
                })?;
                self.push(run.len() as u64, text.clone());
                frame += run.len() as u64;
            }
        }
        Ok(())
    }
}
