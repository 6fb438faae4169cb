//! The text of each sample, such as its task.

use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::fingerprint::hash_texts;
use super::selection::Selection;
use crate::cache::Cache;
use crate::task::TextRuns;
use crate::workers::{Workers, spread};
use crate::{Bound, Dataset, Environment, Result};

const CACHE_BYTES: u64 = 16_000_000;

pub enum Texts {
    /// Those of all chosen frames.
    Loaded(TextRuns),
    Lazy(Box<Lazy>),
}

/// Texts that are read from a server, each episode's when it is first wanted.
pub struct Lazy {
    dataset: Dataset,
    name: String,
    ends: Vec<u64>,
    selection: Selection,
    episodes: Cache<usize, TextRuns>,
    fetchers: Arc<dyn Workers>,
}

impl Texts {
    pub fn new(
        dataset: &Dataset,
        name: &str,
        selection: &Selection,
        is_lazy: bool,
        environment: &dyn Environment,
    ) -> Result<Self> {
        if !is_lazy {
            return dataset.read_text(name, selection.ranges()).map(Self::Loaded);
        }
        Ok(Self::Lazy(Box::new(Lazy {
            dataset: dataset.clone(),
            name: name.into(),
            ends: dataset.episode_ends(),
            selection: selection.clone(),
            episodes: Cache::new(CACHE_BYTES),
            fetchers: environment.workers(Bound::Network),
        })))
    }

    /// The texts of some of the chosen frames.
    pub fn at(&self, frames: impl Iterator<Item = u64>) -> Result<Vec<Arc<str>>> {
        match self {
            Self::Loaded(runs) => Ok(frames.map(|frame| runs.at(frame)).collect()),
            Self::Lazy(lazy) => lazy.at(frames),
        }
    }

    pub fn hash(&self, hash: &mut XxHash3_128) {
        match self {
            Self::Loaded(runs) => hash_texts(runs, hash),
            Self::Lazy(lazy) => {
                hash.write(serde_json::json!(lazy.dataset.metadata().tasks).to_string().as_bytes())
            }
        }
    }
}

impl Lazy {
    fn at(&self, frames: impl Iterator<Item = u64>) -> Result<Vec<Arc<str>>> {
        let places = frames.filter_map(|index| self.selection.stored_frame(index));
        let places = Vec::from_iter(
            places.map(|frame| (self.ends.partition_point(|&end| end <= frame), frame)),
        );
        let mut lacking = Vec::from_iter(places.iter().map(|(episode, _)| *episode));
        lacking.sort_unstable();
        lacking.dedup();
        lacking.retain(|&episode| !self.episodes.for_this_process().holds(episode));
        spread(&*self.fetchers, lacking, |episode| self.of_episode(episode).map(|_| None))?;
        places
            .into_iter()
            .map(|(episode, frame)| Ok(self.of_episode(episode)?.at(frame - self.start(episode))))
            .collect()
    }

    fn start(&self, episode: usize) -> u64 {
        episode.checked_sub(1).map_or(0, |earlier| self.ends[earlier])
    }

    fn of_episode(&self, episode: usize) -> Result<Arc<TextRuns>> {
        let cache = self.episodes.for_this_process();
        if let Some(runs) = cache.get(episode) {
            return Ok(runs);
        }
        let frames = self.start(episode)..self.ends[episode];
        let runs = Arc::new(self.dataset.read_text(&self.name, &[frames])?);
        let bytes = runs.runs().iter().map(|run| size_of_val(run) + run.1.len()).sum();
        cache.insert(episode, runs.clone(), bytes);
        Ok(runs)
    }
}
