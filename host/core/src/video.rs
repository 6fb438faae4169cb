//! What the pipeline needs of a camera that is stored as video. `host/video` provides it.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::Result;
use crate::recipe::Channels;

/// How a camera's first video is encoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Encoding {
    /// `av1`, `h264`, `hevc` or `mpeg4`.
    pub codec: &'static str,
    /// The most frames from one keyframe to the next.
    pub keyframe_distance: u64,
}

impl Encoding {
    /// Describes a stream.
    #[doc(hidden)]
    pub fn new(codec: &'static str, keyframe_distance: u64) -> Self {
        Self { codec, keyframe_distance }
    }
}

/// The work that a camera has cost a loader so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Decoding {
    /// The decoder's name and version.
    pub decoder: String,
    /// The frames that were decoded, whether a batch wanted them or not.
    pub frames: u64,
    /// How often a decoder started over at a keyframe.
    pub seeks: u64,
}

/// A camera's video files.
pub trait Video: Send + Sync {
    /// How they are encoded.
    fn encoding(&self) -> &Encoding;

    /// Fails if one of these frames lies in a file that is missing.
    fn check_files(&self, frames: &[Range<u64>]) -> Result<()>;

    /// Starts to download the indexes that these frames need, if those are on a server.
    fn fetch_indexes(&self, frames: &[Range<u64>]);

    /// Reads the index of an episode's video, and fails if that lacks a frame for some row.
    fn check_episode(&self, episode: usize) -> Result<()>;

    /// Fails if this machine has no decoder for an episode's video.
    fn check_decoder(&self, episode: usize) -> Result<()>;

    /// How the videos' size differs from the declared one, if it does.
    fn misdeclared_size(&self) -> Option<String>;

    /// Starts to read some episodes' frames. Their indexes are kept within `index_bytes`.
    fn open(&self, frames: &[Range<u64>], index_bytes: u64) -> Result<Arc<dyn VideoReader>>;

    /// The packets that some frames of one episode are decoded from, unless those frames skip or
    /// repeat pictures.
    fn footage(&self, frames: Range<u64>) -> Result<Option<Footage>>;
}

/// Coded pictures that start at a keyframe, and that need no others.
pub struct Footage {
    /// The name of their codec.
    pub codec: &'static str,
    /// The MP4 box that describes them.
    pub description: Vec<u8>,
    /// Equal for all footage that one decoder can play in turn, if the codec allows that.
    pub joins_with: Option<Vec<u8>>,
    /// In the order in which they are decoded: each one's place among the pictures, and whether it
    /// is a keyframe.
    pub packets: Vec<(u32, bool)>,
    /// The place of the first frame that was asked for.
    pub first: u32,
    /// Reads a packet by its number.
    pub read: Box<dyn Fn(usize) -> Result<Vec<u8>>>,
}

/// Receives a decoded picture, with the frame of the dataset that it belongs to.
pub type PictureSink<'a> = dyn FnMut(u64, &dyn Picture) -> Result<()> + 'a;

/// Open decoders over files that must stay as they were when it was made.
pub trait VideoReader: Send + Sync {
    /// A hash of the stored bytes, which is the same for a copy on another machine.
    fn identity(&self) -> u128;

    /// The [`Address::file`] of each file that it reads.
    fn files(&self) -> Vec<u128>;

    /// The usual size of a [packed](Picture::pack) picture.
    fn packed_bytes(&self) -> usize;

    /// Fails if the file of one of these frames has changed. The frames must be in ascending order.
    fn check_unchanged(&self, frames: &mut dyn Iterator<Item = u64>) -> Result<()>;

    /// The frames of one episode that are decoded from the same keyframe as this one.
    fn group(&self, frame: u64) -> Result<Range<u64>>;

    /// Starts to download what these frames are decoded from, if that is on a server.
    fn fetch_ahead(self: Arc<Self>, frames: &[Range<u64>]);

    /// Where a frame lies in a [`FrameStore`].
    fn address(&self, frame: u64) -> Result<Address>;

    /// Decodes some frames of one group. `sink` also gets the earlier ones that this passes.
    fn decode(&self, frames: Range<u64>, sink: &mut PictureSink<'_>) -> Result<()>;

    /// Like [`Picture::draw`], from what [`Picture::pack`] made.
    fn draw_packed(&self, packed: &[u8], channels: Channels, out: &mut [u8]) -> Result<()>;

    /// The work so far.
    fn decoding(&self) -> Decoding;
}

/// A picture as its decoder gives it.
pub trait Picture {
    /// Fills `out` with the field's pixels.
    fn draw(&self, channels: Channels, out: &mut [u8]) -> Result<()>;

    /// Appends the picture in its smallest form, which for most videos is half the size of its
    /// pixels.
    fn pack(&self, out: &mut Vec<u8>);
}

/// Names one frame of one version of a file, in every process.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    /// Changes whenever the file does.
    pub file: u128,
    /// Stands for the pictures that the episode's rows take from that file.
    pub clip: u128,
    /// The frame's place in its episode.
    pub frame: u64,
    /// The episode's length.
    pub frames: u64,
}

/// One camera's decoded frames, kept outside the process. A frame that it lacks is decoded.
pub trait FrameStore: Send + Sync {
    /// A frame's bytes, read into `buffer`.
    fn get<'a>(&self, address: Address, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]>;

    /// Whether a frame would be kept. This sets its room aside.
    fn has_room(&self, address: Address) -> bool;

    /// Keeps a frame, and returns whether that worked.
    fn put(&self, address: Address, bytes: &[u8]) -> bool;
}
