//! The fields in which LeRobot numbers its frames, against its lists of episodes and tasks.

use tensormill_core::Metadata;

use super::{Tally, Watch};
use crate::finding::{EpisodeFrame, Finding};

pub struct Numbering<'a> {
    field: &'a str,
    metadata: &'a Metadata,
    previous: f64,
    tally: Tally,
}

impl<'a> Numbering<'a> {
    pub fn new(field: &'a str, metadata: &'a Metadata) -> Self {
        Self { field, metadata, previous: -1.0, tally: Tally::default() }
    }

    fn fault(&self, place: EpisodeFrame, found: f64) -> Option<String> {
        let tasks = &self.metadata.task_texts;
        let expected = match self.field {
            "frame_index" => {
                place.frame + self.metadata.first_frames.get(place.episode as usize).unwrap_or(&0)
            }
            "episode_index" => *self.metadata.episode_numbers.get(place.episode as usize)?,
            "task_index" => {
                let Some(text) = tasks.get(&(found as u64)).filter(|_| found >= 0.0) else {
                    return (!tasks.is_empty())
                        .then(|| format!("it is {found}, and there is no such task"));
                };
                let own = self.metadata.tasks.get(place.episode as usize)?;
                let first =
                    own.first().filter(|_| own.iter().all(|it| it.trim() != text.trim()))?;
                return Some(format!(
                    "it is {found}, which is '{text}', and the episode's task is '{first}'"
                ));
            }
            _ => {
                return (found <= self.previous)
                    .then(|| format!("it is {found}, after {}", self.previous));
            }
        };
        (found != expected as f64)
            .then(|| format!("it is {found}, where the list of episodes calls for {expected}"))
    }
}

impl Watch for Numbering<'_> {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], _: &mut Vec<Finding>) {
        if let Some(message) = self.fault(place, values[0]) {
            self.tally.add(|| Finding::error("metadata", message).at(place));
        }
        self.previous = values[0];
    }

    fn end_episode(&mut self, _: EpisodeFrame, found: &mut Vec<Finding>) {
        self.tally.flush(found);
    }
}
