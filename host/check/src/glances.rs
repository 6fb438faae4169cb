//! A few of an episode's pictures, and which of them are black or repeat another.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tensormill_core::{DType, Dataset, Environment, Error, Field, Result, Tensor};

use crate::soundness::Episode;

/// The kind of job that [`do_glances_job`] does.
pub const GLANCES_JOB: &str = "glances";
const SAMPLES_IN_A_SECOND: f64 = 2.0;
const FEWEST_SAMPLES: u64 = 8;
const MOST_SAMPLES: u64 = 64;
/// No value of a black picture of bytes is above this.
const BLACK: u8 = 12;
/// A codec changes a repeated picture by less than this many levels on average, and a sensor's
/// noise by more.
const CODEC_NOISE: f64 = 0.05;
/// A coarse codec changes a repeated picture by up to this much, but alike from each keyframe on.
/// So the same picture comes again within a few samples.
const COARSE_CODEC_NOISE: f64 = 1.5;
const KEPT_SAMPLES: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Glances {
    /// The frames from one sample to the next.
    pub stride: u64,
    /// Each sample's frame, whether it is black, and the first sample that it equals.
    pub samples: Vec<(u64, bool, u64)>,
    /// In a video of bytes, how many values of each channel were seen, their sum, and the sum of
    /// their squares. They are whole numbers, so they add up the same in any order.
    pub sums: Vec<[f64; 3]>,
}

#[derive(Serialize, Deserialize)]
struct Job {
    field: String,
    fps: f64,
    episodes: Vec<Range<u64>>,
}

pub fn no_sums(field: &Field) -> Vec<[f64; 3]> {
    let of_bytes = field.video().filter(|_| field.dtype() == DType::UInt8);
    vec![[0.0; 3]; of_bytes.and(field.shape().last()).copied().unwrap_or(0)]
}

/// Glances at some episodes for a check on another machine. That reads again any that fails here.
pub fn do_glances_job(dataset: &Dataset, job: &Value) -> Result<Vec<u8>> {
    let Job { field, fps, episodes } = Job::deserialize(job).map_err(Error::usage)?;
    let field = dataset.field(&field)?;
    let each = Vec::from_iter(episodes.iter().map(|frames| Glances::take(field, fps, frames).ok()));
    Ok(json!(each).to_string().into())
}

impl Glances {
    /// What the farm has seen of each episode. Without a farm, there is nothing.
    pub fn farmed<'a>(
        field: &Field,
        fps: f64,
        episodes: &[Episode],
        environment: &'a dyn Environment,
    ) -> impl Iterator<Item = Result<Option<Self>>> + use<'a> {
        let answers = environment.farm(field).map(|farm| {
            let jobs = episodes.chunks(episodes.len().div_ceil(farm.width()).max(1)).map(|own| {
                let episodes = own.iter().map(|(_, frames)| frames.clone()).collect();
                json!(Job { field: field.name().into(), fps, episodes })
            });
            farm.run(GLANCES_JOB, jobs.collect(), Vec::new())
        });
        answers.into_iter().flatten().flat_map(|answer| {
            match answer.and_then(|it| serde_json::from_slice::<Vec<_>>(&it).map_err(Error::usage))
            {
                Ok(each) => each.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        })
    }

    pub fn take(field: &Field, fps: f64, frames: &Range<u64>) -> Result<Self> {
        let length = frames.end - frames.start;
        let stride = ((fps / SAMPLES_IN_A_SECOND) as u64).min(length / FEWEST_SAMPLES);
        let stride = stride.max(length.div_ceil(MOST_SAMPLES));
        let (mut own, mut recent) =
            (Self { stride, samples: Vec::new(), sums: no_sums(field) }, VecDeque::new());
        for frame in frames.clone().step_by(stride as usize) {
            let picture = field.read(frame..frame + 1)?;
            own.add(&picture);
            let equal = own.repeated(&recent, &picture).map(|back| own.samples.len() - 1 - back);
            own.samples.push((frame, is_black(&picture), frame));
            if let Some((first, later)) = equal.and_then(|at| own.samples[at..].split_first_mut()) {
                later.iter_mut().for_each(|sample| sample.2 = first.2);
            }
            recent.push_front(picture);
            recent.truncate(if own.sums.is_empty() { 1 } else { KEPT_SAMPLES });
        }
        Ok(own)
    }

    /// Which of the recent samples, latest first, a picture repeats, with no movement between.
    fn repeated(&self, recent: &VecDeque<Tensor>, picture: &Tensor) -> Option<usize> {
        if self.sums.is_empty() {
            return recent.front().filter(|it| it.bytes() == picture.bytes()).map(|_| 0);
        }
        let change = |other: &Tensor| {
            let pairs = other.bytes().iter().zip(picture.bytes());
            pairs.map(|(a, b)| u64::from(a.abs_diff(*b))).sum::<u64>() as f64
                / picture.bytes().len() as f64
        };
        let mut near = recent.iter().map(change).take_while(|&it| it < COARSE_CODEC_NOISE);
        near.position(|change| change < CODEC_NOISE)
    }

    fn add(&mut self, picture: &Tensor) {
        // A prime, so that no column of the picture is favoured.
        const VALUE_STRIDE: usize = 13;
        if self.sums.is_empty() {
            return;
        }
        for pixel in picture.bytes().chunks(self.sums.len()).step_by(VALUE_STRIDE) {
            for ([n, sum, squares], value) in
                self.sums.iter_mut().zip(pixel.iter().map(|&it| f64::from(it)))
            {
                (*n, *sum, *squares) = (*n + 1.0, *sum + value, *squares + value * value);
            }
        }
    }
}

fn is_black(picture: &Tensor) -> bool {
    let most = if picture.dtype() == DType::UInt8 { BLACK } else { 0 };
    picture.bytes().iter().all(|&byte| byte <= most)
}
