//! Cameras that are black or frozen, by a sample of their frames.

use std::collections::VecDeque;
use std::ops::Range;

use tensormill_core::{DType, Dataset, Environment, Error, Field, Result, Tensor};

use crate::finding::{EpisodeFrame, Finding};
use crate::movement::{Movement, is_long};
use crate::soundness::Episode;

const CODE: &str = "dead-camera";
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

pub struct Sampler<'a> {
    pub field: &'a Field,
    pub movement: Option<&'a Movement>,
    pub fps: f64,
    /// In a video of bytes, how many values of each channel were seen, their sum, and the sum of
    /// their squares.
    sums: Vec<[f64; 3]>,
}

/// Three channels tell a camera from a mask or a pad of touch sensors, which may well be empty.
pub fn is_camera(dataset: &Dataset, field: &Field) -> bool {
    let has_colours = field.is_image() && field.schema().columns()[0] == 3;
    dataset.metadata().cameras.contains(field.name()) || has_colours
}

impl<'a> Sampler<'a> {
    pub fn new(field: &'a Field, movement: Option<&'a Movement>, fps: f64) -> Self {
        let of_bytes = field.video().filter(|_| field.dtype() == DType::UInt8);
        let channels = of_bytes.and(field.shape().last()).copied().unwrap_or(0);
        Self { field, movement, fps, sums: vec![[0.0; 3]; channels] }
    }

    pub fn check(
        &mut self,
        episodes: &[Episode],
        environment: &dyn Environment,
    ) -> Result<Vec<Finding>> {
        let (task, mut findings, mut black) =
            (format!("sampling {}", self.field.name()), Vec::new(), 0);
        for (episode, frames) in episodes {
            match self.episode(*episode, frames) {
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
    fn episode(&mut self, episode: u64, frames: &Range<u64>) -> Result<Option<(Finding, bool)>> {
        let length = frames.end - frames.start;
        let stride = ((self.fps / SAMPLES_IN_A_SECOND) as u64).min(length / FEWEST_SAMPLES);
        let stride = stride.max(length.div_ceil(MOST_SAMPLES));
        // Each sample's frame, whether it is black, and the first sample that it equals.
        let (mut samples, mut recent) = (Vec::<(u64, bool, u64)>::new(), VecDeque::new());
        for frame in frames.clone().step_by(stride as usize) {
            let picture = self.field.read(frame..frame + 1)?;
            self.add(&picture);
            let equal = self.repeated(&recent, &picture).map(|back| samples.len() - 1 - back);
            samples.push((frame, is_black(&picture), frame));
            if let Some((first, later)) = equal.and_then(|at| samples[at..].split_first_mut()) {
                later.iter_mut().for_each(|sample| sample.2 = first.2);
            }
            recent.push_front(picture);
            recent.truncate(if self.sums.is_empty() { 1 } else { KEPT_SAMPLES });
        }
        let runs =
            samples.chunk_by(|a, b| a.1 == b.1 && (a.1 || a.2 == b.2)).filter(|run| run.len() > 2);
        let runs =
            runs.map(|run| (run[0].0..frames.end.min(run[run.len() - 1].0 + stride), run[0].1));
        let faults = runs.filter(|(run, is_black)| {
            // A scene in which nothing happens gives equal pictures too.
            let is_lively = || self.movement.map_or(run == frames, |it| it.moves_in(run));
            is_long(run.end - run.start, length, self.fps) && (*is_black || is_lively())
        });
        Ok(faults.max_by_key(|(run, _)| run.end - run.start).map(|(run, is_black)| {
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
        }))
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
