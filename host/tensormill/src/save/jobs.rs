//! The parts of saving that a cluster can do: encoding episodes, and reading them back.

use std::ops::Range;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tensormill_core::{Dataset, Error, Farm, Result};

use super::features::{Feature, Kind};
use super::{Episode, pictures, statistics, videos};
use crate::Host;

pub const KIND: &str = "saving";
/// A job encodes this many single pictures at most.
const MOST_PICTURES: usize = 256;

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Its answer is an [`Encoded`].
    Video { feature: Feature, fps: f64, frames: Range<u64> },
    /// Its answer is a file for each frame.
    Pictures { feature: Feature, frames: Range<u64> },
    /// Its answer is the counts of each episode's colours in what has been written.
    Levels { folder: PathBuf, info: String, field: String, episodes: Vec<Range<u64>> },
}

/// An episode's video.
#[derive(Serialize, Deserialize)]
pub struct Encoded {
    /// Each with whether it is a keyframe.
    pub packets: Vec<(Vec<u8>, bool)>,
    pub header: videos::Header,
}

/// What a farm gives, in order. It is empty where there is none.
pub type Farmed<'a, T> = Box<dyn Iterator<Item = Result<T>> + 'a>;

pub fn do_job(dataset: &Dataset, job: &Value, host: &Host) -> Result<Vec<u8>> {
    let answer = match Job::deserialize(job).map_err(Error::usage)? {
        Job::Video { feature, fps, frames } => {
            let mut packets = Vec::new();
            let mut sink = |packet: &[u8], is_key| {
                packets.push((packet.to_vec(), is_key));
                Ok(())
            };
            let header =
                videos::encode(dataset.field(&feature.field)?, &feature, fps, frames, &mut sink)?;
            postcard::to_allocvec(&[Encoded { packets, header }][..])
        }
        Job::Pictures { feature, frames } => postcard::to_allocvec(&pictures::encode(
            dataset.field(&feature.field)?,
            &feature,
            frames,
        )?),
        Job::Levels { folder, info, field, episodes } => {
            let saved = statistics::open_saved(&folder, &folder, &info)?;
            let count = |frames| {
                statistics::count_levels(saved.field(&field)?, frames, &*host.policy.observer)
            };
            let each =
                episodes.into_iter().map(|frames| Ok(count(frames)?.as_flattened().to_vec()));
            postcard::to_allocvec(&each.collect::<Result<Vec<_>>>()?)
        }
    };
    answer.map_err(Error::usage)
}

/// The items of some jobs' answers, each of which is a list.
pub fn run<'a, T: DeserializeOwned + 'a>(
    farm: &'a dyn Farm,
    jobs: impl Iterator<Item = Job>,
) -> Farmed<'a, T> {
    let answers = farm.run(KIND, jobs.map(|job| json!(job)).collect(), Vec::new());
    Box::new(answers.flat_map(|answer| {
        match answer.and_then(|bytes| postcard::from_bytes::<Vec<T>>(&bytes).map_err(Error::usage))
        {
            Ok(items) => items.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }
    }))
}

/// A camera's videos or pictures for all the episodes that have no video of it to copy.
pub fn encoded<'a, T: DeserializeOwned + 'a>(
    feature: &'a Feature,
    episodes: &'a [Episode<'a>],
    fps: f64,
    host: &'a Host,
) -> Farmed<'a, T> {
    let sources = episodes.chunk_by(|a, b| std::ptr::eq(a.dataset, b.dataset));
    Box::new(sources.flat_map(move |episodes| {
        let field =
            episodes[0].dataset.field(&feature.field).ok().filter(|it| it.video().is_none());
        let jobs = episodes.iter().flat_map(|Episode { frames, .. }| match feature.kind {
            Kind::Video => {
                vec![Job::Video { feature: feature.clone(), fps, frames: frames.clone() }]
            }
            _ => Vec::from_iter(frames.clone().step_by(MOST_PICTURES).map(|start| Job::Pictures {
                feature: feature.clone(),
                frames: start..frames.end.min(start + MOST_PICTURES as u64),
            })),
        });
        field
            .and_then(|field| host.farm_for(field))
            .map(|farm| run(farm, jobs))
            .into_iter()
            .flatten()
    }))
}
