//! A camera that was recorded as video, as its dataset describes it.

use std::sync::Arc;

use tensormill_core::{Clip, Field, Result};

use crate::{ByteSource, Medium, Version, parallel};

/// Makes a field of a recording. Decoders are not this crate's, so a front hands this in.
pub type OpenCamera = fn(Recording) -> Result<Field>;

/// All that is needed to find a camera's frames.
#[derive(Clone)]
pub struct Recording {
    /// Names the dataset in messages.
    pub origin: String,
    /// The camera's name.
    pub name: String,
    /// Holds the files.
    pub source: Arc<dyn ByteSource>,
    /// Each episode's clip, with the file's key in `source`.
    pub clips: Vec<Clip>,
    /// Where each episode ends, exclusive.
    pub episode_ends: Arc<[u64]>,
    /// Each episode's `episode_index`.
    pub episode_numbers: Arc<[u64]>,
    /// Each row's seconds from its episode's start.
    pub times: Option<Field>,
    /// Rows in a second.
    pub fps: Option<f64>,
    /// The shape that the description claims.
    pub shape: Vec<u64>,
    /// Set if the description calls it a depth map.
    pub depth: Option<Depth>,
}

/// Where each costs a request, so many files stand for all.
const MOST_ASKED: usize = 16;

impl Recording {
    /// Whether a file's version costs a request.
    pub fn asks_for_each_file(&self) -> bool {
        self.source.medium() == Medium::Remote
            && !self.source.server().is_some_and(|it| it.has_listing())
    }

    /// Every `n`th of so many files is worth looking for.
    pub fn search_stride(&self, files: usize) -> usize {
        if self.asks_for_each_file() { files.div_ceil(MOST_ASKED).max(1) } else { 1 }
    }

    /// The version of these episodes' files, unless it costs too much to ask for them all.
    pub fn versions(&self, episodes: &[usize]) -> Vec<Option<Version>> {
        if self.asks_for_each_file() {
            return vec![None; episodes.len()];
        }
        parallel::map(episodes, parallel::SMALL_ITEMS, |&episode| {
            self.source.version(&self.clips[episode].file).ok()?
        })
    }

    /// Many people download a dataset without its videos, so having none is no fault.
    pub(crate) fn has_files(&self) -> bool {
        self.clips
            .iter()
            .step_by(self.search_stride(self.clips.len()))
            .any(|clip| !matches!(self.source.size(&clip.file), Ok(None)))
    }
}

/// What the description says of a depth map.
#[derive(Clone, Copy, Debug)]
pub struct Depth {
    /// Set if the video holds codes, and not the depths themselves.
    pub quantizer: Option<Quantizer>,
}

/// How LeRobot has spread depths over 12 bits. Lengths are in metres.
#[derive(Clone, Copy, Debug)]
pub struct Quantizer {
    /// The depth of the lowest code.
    pub min: f64,
    /// The depth of the highest code.
    pub max: f64,
    /// What is added before the logarithm is taken.
    pub shift: f64,
    /// Whether the codes are spread over the logarithm of the depth.
    pub is_logarithmic: bool,
}
