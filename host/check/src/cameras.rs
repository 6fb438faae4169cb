//! Cameras that are black or frozen, by a sample of their frames.

use std::ops::Range;

use tensormill_core::{Dataset, Environment, Error, Field, Result};

use crate::finding::{EpisodeFrame, Finding};
use crate::glances::{Glances, no_sums};
use crate::movement::{Movement, is_long};
use crate::soundness::Episode;

const CODE: &str = "dead-camera";

pub struct Sampler<'a> {
    pub field: &'a Field,
    pub movement: Option<&'a Movement>,
    pub fps: f64,
    /// Those of all [`Glances`] so far.
    sums: Vec<[f64; 3]>,
}

/// Three channels tell a camera from a mask or a pad of touch sensors, which may well be empty.
pub fn is_camera(dataset: &Dataset, field: &Field) -> bool {
    let has_colours = field.is_image() && field.schema().columns()[0] == 3;
    dataset.metadata().cameras.contains(field.name()) || has_colours
}

impl<'a> Sampler<'a> {
    pub fn new(field: &'a Field, movement: Option<&'a Movement>, fps: f64) -> Self {
        Self { field, movement, fps, sums: no_sums(field) }
    }

    pub fn check(
        &mut self,
        episodes: &[Episode],
        environment: &dyn Environment,
    ) -> Result<Vec<Finding>> {
        let (task, mut findings, mut black) =
            (format!("sampling {}", self.field.name()), Vec::new(), 0);
        let (field, fps) = (self.field, self.fps);
        let mut farmed = Glances::farmed(field, fps, episodes, environment);
        for (episode, frames) in episodes {
            let glances = farmed.next().transpose()?.flatten();
            let glances = glances.map_or_else(|| Glances::take(field, fps, frames), Ok);
            match glances.map(|it| self.episode(*episode, frames, it)) {
                Ok(None) => {}
                Ok(Some((finding, is_all_black))) => {
                    findings.push(finding.in_field(self.field.name()));
                    black += usize::from(is_all_black);
                }
                Err(error @ Error::Data { .. }) => {
                    findings.push(Finding::of("unreadable", &error).in_episode(*episode))
                }
                Err(other) => return Err(other),
            }
            environment.progress(&task, frames.end, self.field.frames())?;
        }
        if black > 1 && black == episodes.len() {
            let message = "it is black in every episode, as a placeholder for a camera is";
            let place = EpisodeFrame { episode: episodes[0].0, frame: 0 };
            return Ok(vec![Finding::warning(CODE, message).in_field(self.field.name()).at(place)]);
        }
        Ok(findings)
    }

    /// The mean and the deviation of each channel of a video, in the frames that were seen.
    pub fn moments(&self) -> [Vec<f64>; 2] {
        let std = |[n, sum, squares]: &[f64; 3]| (squares / n - (sum / n).powi(2)).max(0.0).sqrt();
        [self.sums.iter().map(|[n, sum, _]| sum / n).collect(), self.sums.iter().map(std).collect()]
    }

    /// The episode's longest fault, and whether the fault is that every frame is black.
    fn episode(
        &mut self,
        episode: u64,
        frames: &Range<u64>,
        glances: Glances,
    ) -> Option<(Finding, bool)> {
        let length = frames.end - frames.start;
        let Glances { stride, samples, sums } = glances;
        self.sums
            .as_flattened_mut()
            .iter_mut()
            .zip(sums.as_flattened())
            .for_each(|(all, own)| *all += own);
        let runs =
            samples.chunk_by(|a, b| a.1 == b.1 && (a.1 || a.2 == b.2)).filter(|run| run.len() > 2);
        let runs =
            runs.map(|run| (run[0].0..frames.end.min(run[run.len() - 1].0 + stride), run[0].1));
        let faults = runs.filter(|(run, is_black)| {
            // A scene in which nothing happens gives equal pictures too.
            let is_lively = || self.movement.map_or(run == frames, |it| it.moves_in(run));
            is_long(run.end - run.start, length, self.fps) && (*is_black || is_lively())
        });
        faults.max_by_key(|(run, _)| run.end - run.start).map(|(run, is_black)| {
            let (count, is_whole) = (run.end - run.start, run == *frames);
            let how = if is_black { "black" } else { "frozen" };
            let when =
                if is_whole { "the whole episode".into() } else { format!("about {count} frames") };
            let moving = self
                .movement
                .filter(|_| !is_black)
                .map(|it| format!(", while '{}' moves", it.field.name()));
            let finding = Finding::error(
                CODE,
                format!("it is {how} for {when}{}", moving.unwrap_or_default()),
            );
            let place = EpisodeFrame { episode, frame: run.start - frames.start };
            let matters = count * 2 >= length && (is_black || self.movement.is_some());
            (finding.warning_unless(matters).at(place), is_black && is_whole)
        })
    }
}
