//! Streaming each field past the watches that concern it.

use tensormill_core::pipeline::{StatisticsOptions, read_through, summarize_quietly};
use tensormill_core::{Dataset, Environment, Field, Result, StoredStatistics, is_bookkeeping};

use crate::columns::{Columns, LEVELS};
use crate::episodes::Episodes;
use crate::finding::{Finding, Place};
use crate::stored::Comparison;
use crate::watch::{Extremes, Jumps, NonFinite, Numbering, Stillness, Timestamps, Watch};

/// A wider frame is taken for a picture or a cloud of points, whose columns mean little alone.
const WIDEST_VECTOR: usize = 1024;
/// Durations are in frames of this rate, where a dataset has none.
const USUAL_FPS: f64 = 30.0;

pub fn is_motion(dataset: &Dataset, field: &Field) -> bool {
    [dataset.state(), dataset.action()].iter().flatten().any(|it| it.name() == field.name())
}

pub struct Scan<'a> {
    dataset: &'a Dataset,
    ends: Vec<u64>,
    stored: Option<&'a StoredStatistics>,
    environment: &'a dyn Environment,
    episodes: Episodes,
}

impl<'a> Scan<'a> {
    pub fn new(
        dataset: &'a Dataset,
        stored: Option<&'a StoredStatistics>,
        environment: &'a dyn Environment,
    ) -> Self {
        let ends = dataset.episode_ends();
        Self { dataset, episodes: Episodes::new(&ends), ends, stored, environment }
    }

    pub fn field(&mut self, field: &Field, findings: &mut Vec<Finding>) -> Result<()> {
        let (name, width) = (field.name(), field.shape().iter().product::<usize>());
        if field.total_bytes() == 0 {
            return Ok(());
        }
        let is_vector = width <= WIDEST_VECTOR && !field.is_image();
        let options = StatisticsOptions::new().quantiles(if is_vector { &LEVELS[..] } else { &[] });
        let summary = summarize_quietly(self.dataset, name, &options, self.environment)?;
        let columns = &Columns { field, summary, names: self.dataset.metadata().names.get(name) };

        let mut watches = if is_vector { self.watches(columns) } else { Vec::new() };
        if columns.summary.non_finite.iter().any(|&count| count > 0) {
            watches.push(Box::new(NonFinite::new(columns, is_vector)));
        }
        if let Some(stored) = self.stored {
            watches.push(Box::new(Comparison::new(columns, stored, is_vector)));
        }
        let mut found = Vec::new();
        if is_vector || watches.iter().any(|watch| watch.needs_frames()) {
            self.stream(field, is_vector && !is_bookkeeping(name), &mut watches, &mut found)?;
        }
        watches.iter_mut().for_each(|watch| watch.finish(&mut found));
        findings.extend(found.into_iter().map(|finding| finding.in_field(name)));
        Ok(())
    }

    fn watches<'c>(&self, columns: &'c Columns<'c>) -> Vec<Box<dyn Watch + 'c>>
    where
        'a: 'c,
    {
        let (field, fps) = (columns.field, self.dataset.metadata().fps);
        let (name, is_scalar) = (field.name(), columns.summary.used.len() == 1);
        let is_action = self.dataset.action().is_some_and(|action| action.name() == name);
        let is_motion = is_motion(self.dataset, field);
        let mut watches: Vec<Box<dyn Watch>> = Vec::new();
        match name {
            "timestamp" if is_scalar => watches.push(Box::new(Timestamps::new(fps, field.dtype()))),
            _ if is_bookkeeping(name) => {
                let metadata = self.dataset.metadata();
                if is_scalar && !metadata.episode_numbers.is_empty() {
                    watches.push(Box::new(Numbering::new(name, metadata)));
                }
            }
            _ => watches.push(Box::new(Extremes::new(columns, is_motion))),
        }
        if is_action {
            watches.push(Box::new(Stillness::new(columns, fps.unwrap_or(USUAL_FPS))));
        }
        if is_motion || name.contains("joint_pos") {
            watches.push(Box::new(Jumps::new(columns)));
        }
        watches
    }

    fn stream(
        &mut self,
        field: &Field,
        tells_episodes_apart: bool,
        watches: &mut [Box<dyn Watch + '_>],
        found: &mut Vec<Finding>,
    ) -> Result<()> {
        let (task, mut done) = (format!("checking {}", field.name()), 0);
        for piece in read_through(field, self.environment) {
            let piece = piece?;
            for row in 0..piece.shape()[0] {
                let Some(place) = Place::of(&self.ends, done) else { break };
                let frame = piece.rows(row..row + 1);
                if tells_episodes_apart {
                    self.episodes.add(place.episode, frame.bytes);
                }
                let values = frame.to_tensor()?.to_f64();
                watches.iter_mut().for_each(|watch| watch.frame(place, &values, found));
                done += 1;
                if done == self.ends[place.episode as usize] {
                    watches.iter_mut().for_each(|watch| watch.end_episode(place, found));
                }
            }
            self.environment.progress(&task, done, field.frames())?;
        }
        Ok(())
    }

    /// What only shows once every field has been read.
    pub fn finish(self) -> Vec<Finding> {
        self.episodes.findings()
    }
}
