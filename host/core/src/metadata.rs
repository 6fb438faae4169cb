//! What a dataset says of itself, beside its frames.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::{DType, Measures, Result, Storage, StoredStatistics, TextReader};

/// The fields in which LeRobot numbers and times its frames.
const BOOKKEEPING: [&str; 5] = ["episode_index", "frame_index", "index", "task_index", "timestamp"];

/// Whether a field only numbers or times the frames, and so measures nothing.
pub fn is_bookkeeping(field: &str) -> bool {
    BOOKKEEPING.contains(&field)
}

/// Whether a field's name says that it holds indexes or times, as LeRobot's or any other.
pub(crate) fn is_index_or_time(field: &str, dtype: DType) -> bool {
    let last_word = field.rsplit(['/', '.', '_']).next().unwrap_or(field);
    // An index finger is measured in floats, and GR00T's annotations are numbers of tasks.
    let is_index = ["index", "indexes", "indices", "idx", "id"].contains(&last_word)
        || field.starts_with("annotation.");
    is_bookkeeping(field)
        || (is_index && !dtype.is_float())
        || field.split(['/', '.', '_']).any(|it| ["timestamp", "timestamps"].contains(&it))
}

/// A dataset's description. A format that lacks a part leaves it empty.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metadata {
    /// The layout that was recognized, such as `lerobot-v3.0` or `aloha`.
    pub format: Option<String>,
    /// Frames in a second.
    pub fps: Option<f64>,
    /// For each field that has them, the names of its dimensions.
    pub names: BTreeMap<String, Vec<String>>,
    /// What each episode is called in the files, such as `demo_10`.
    pub episode_names: Vec<String>,
    /// Each episode's `episode_index`, where the format has one.
    pub episode_numbers: Vec<u64>,
    /// What the robot was told to do, for each episode.
    pub tasks: Vec<Vec<String>>,
    /// The text that each value of the field `task_index` stands for.
    pub task_texts: BTreeMap<u64, String>,
    /// Named sets of episodes, such as robomimic's `train` and `valid`.
    pub splits: BTreeMap<String, Vec<u64>>,
    /// For each camera that was recorded as video, each episode's clip.
    pub videos: BTreeMap<String, Vec<Clip>>,
    /// The features that are described as cameras, whether or not they can be read.
    #[doc(hidden)]
    #[serde(skip)]
    pub cameras: BTreeSet<String>,
    /// The unreadable fields that are no fault, such as text and videos that were not downloaded.
    #[doc(hidden)]
    #[serde(skip)]
    pub passed_over: BTreeSet<String>,
    /// The cameras of which no video is there.
    #[doc(hidden)]
    #[serde(skip)]
    pub without_videos: BTreeSet<String>,
    /// The cameras whose depths come in millimetres, and are stored in metres.
    #[doc(hidden)]
    #[serde(skip)]
    pub in_metres: BTreeSet<String>,
    /// What the description notes of each camera, such as how its depths are encoded.
    #[doc(hidden)]
    #[serde(skip)]
    pub camera_notes: BTreeMap<String, serde_json::Value>,
    /// Where its bytes are.
    #[doc(hidden)]
    #[serde(skip)]
    pub storage: Storage,
    /// In a view of some episodes, the place of each in the files.
    #[doc(hidden)]
    #[serde(skip)]
    pub stored_episodes: Vec<u64>,
    /// The kind of robot.
    #[doc(hidden)]
    #[serde(skip)]
    pub robot: Option<String>,
    /// In a view of some frames, how many have been cut from each episode's start.
    #[doc(hidden)]
    #[serde(skip)]
    pub first_frames: Vec<u64>,
    /// The columns of text.
    #[doc(hidden)]
    #[serde(skip)]
    pub texts: BTreeMap<String, Arc<dyn TextReader>>,
    /// The episodes whose rows are known to be out of reach, each with its file and the cause.
    #[doc(hidden)]
    #[serde(skip)]
    pub damaged: BTreeMap<u64, String>,
    /// What is read only when it is asked for.
    #[doc(hidden)]
    #[serde(skip)]
    pub catalog: Option<Arc<dyn Catalog>>,
}

impl Metadata {
    /// The place in the files of one of a view's episodes.
    pub(crate) fn stored_episode(&self, episode: u64) -> u64 {
        self.stored_episodes.get(episode as usize).copied().unwrap_or(episode)
    }
}

/// One episode's part of a video file, which need not exist.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Clip {
    /// The file's path inside the dataset.
    pub file: String,
    /// The time of the episode's first frame in it.
    pub start_seconds: f64,
    /// The time at which its last frame ends, where a file holds several episodes.
    pub end_seconds: Option<f64>,
}

impl Clip {
    /// The part of a file from this time on.
    pub fn new(file: String, start_seconds: f64) -> Self {
        Self { file, start_seconds, end_seconds: None }
    }
}

/// The parts of a dataset's description that cost more than opening it should.
pub trait Catalog: Send + Sync {
    /// The statistics that came with the dataset, if any did.
    fn statistics(&self) -> Result<Option<StoredStatistics>>;

    /// A second set of statistics, which tools other than the format's own read.
    fn other_statistics(&self) -> Result<Option<StoredStatistics>> {
        Ok(None)
    }

    /// Where a field's statistics of single episodes are stored, and each episode's.
    fn episode_statistics(&self, _field: &str) -> Result<Option<(String, Vec<Measures>)>> {
        Ok(None)
    }

    /// GR00T's `meta/modality.json`, if there is one.
    fn modality(&self) -> Result<Option<serde_json::Value>> {
        Ok(None)
    }

    /// Every way in which the description disagrees with the files.
    fn discrepancies(&self) -> Vec<Discrepancy>;
}

impl fmt::Debug for dyn Catalog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Catalog")
    }
}

/// A claim of a dataset's description that its files do not bear out.
#[derive(Clone, Debug, PartialEq)]
pub struct Discrepancy {
    /// The field that it concerns, if just one.
    pub field: Option<String>,
    /// The first episode that it concerns, if not all.
    pub episode: Option<u64>,
    /// Whether the fields' frames are right in spite of it.
    pub is_harmless: bool,
    /// The claim and the fact.
    pub message: String,
}
