//! A field: one named array whose first axis is time.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use crate::recipe::Channels;
use crate::sharing::hash;
use crate::video::{Encoding, Video};
use crate::{
    DType, Error, FieldSchema, Result, Storage, Tensor, byte_len, text, try_with_capacity,
};

/// Reads a field's frames from wherever they are stored.
pub trait FrameReader: Send + Sync {
    /// Appends these frames to `out`, little-endian and in C order. The range is in bounds and
    /// not empty, and `out` has room.
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()>;

    /// How many frames are stored together. Reads that start and end on a multiple waste no work.
    fn chunk_frames(&self) -> u64 {
        1
    }

    /// The chunks that the store lacks and that read as a fill value, if there are any.
    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        Ok(None)
    }

    /// The run of absent chunks that is most likely to be a loss, if the absent chunks are known.
    fn worst_gap(&self) -> Result<Option<Gap>> {
        Ok(None)
    }

    /// Another way to the frames, if they are pictures of which many share a page.
    #[doc(hidden)]
    fn pages(&self) -> Option<Arc<dyn Pages>> {
        None
    }
}

/// Pictures that are stored many to a page. One read of a page gives a note for each, from which it
/// can be decoded later: its stored bytes or, if brief, only where those lie.
pub trait Pages: Send + Sync {
    /// The usual size of a note, if notes of that kind can be made.
    fn note_bytes(&self, is_brief: bool) -> Option<u64>;

    /// The frames that are read together with this one.
    fn group(&self, frame: u64) -> Result<Range<u64>>;

    /// Gives the notes of some frames of one group.
    fn read_notes(
        &self,
        frames: Range<u64>,
        is_brief: bool,
        sink: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<()>;

    /// Appends a frame to `out`.
    fn decode(&self, frame: u64, note: &[u8], out: &mut Vec<u8>) -> Result<()>;
}

/// A run of chunks that are missing from a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gap {
    /// Its first frame.
    pub frame: u64,
    /// False if a stored frame beside the gap also holds the fill value. Unset if no frame could
    /// tell.
    pub looks_lost: Option<bool>,
}

/// A count of the chunks missing from a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AbsentChunks {
    /// How many are missing.
    pub absent: u64,
    /// How many the field's shape calls for.
    pub total: u64,
}

/// A named array whose first axis counts frames. Nothing is read until it is asked for.
#[derive(Clone)]
pub struct Field {
    origin: String,
    name: String,
    dtype: DType,
    frames: u64,
    shape: Vec<usize>,
    reader: Arc<dyn FrameReader>,
    channels: Option<Channels>,
    is_on_request: bool,
    video: Option<Arc<dyn Video>>,
    /// The same wherever the frames are, in every process.
    identity: Option<u128>,
    is_remote: bool,
}

impl Field {
    /// The most that one field may claim to hold. A larger shape is taken for a damaged header.
    pub const MAX_BYTES: u64 = 1_000_000_000_000;
    /// The most that a field of images may claim to hold. Files keep images at a small part of
    /// their decoded size.
    pub const MAX_IMAGE_BYTES: u64 = 100_000 * Self::MAX_BYTES;
    /// The most that one frame may hold, since a component must be able to see a whole one.
    pub const MAX_FRAME_BYTES: u64 = 1 << 28;

    /// Describes a stored array of `shape`, frames first. An array with no axes is one frame.
    /// `origin` names the dataset in messages.
    pub fn new(
        origin: &str,
        name: &str,
        dtype: DType,
        shape: &[u64],
        reader: Arc<dyn FrameReader>,
    ) -> Result<Self> {
        let refuse = |why: String| Error::field(origin, name, format!("shape {shape:?} {why}"));
        let (&frames, frame_shape) = shape.split_first().unwrap_or((&1, &[]));
        let size = |axes: &[u64]| {
            (axes.iter().try_fold(dtype.size() as u64, |len, &axis| len.checked_mul(axis.max(1))))
                .ok_or_else(|| refuse("overflows".into()))
        };
        let most = if frame_shape.len() >= 3 { Self::MAX_IMAGE_BYTES } else { Self::MAX_BYTES };
        for (axes, what, most) in
            [(shape, "a field", most), (frame_shape, "a frame", Self::MAX_FRAME_BYTES)]
        {
            let claimed = size(axes)?;
            if claimed > most {
                let (claimed, most) = (text::bytes(claimed), text::bytes(most));
                return Err(refuse(format!(
                    "claims {claimed} for {what}, and the limit is {most}"
                )));
            }
        }
        let shape = frame_shape.iter().map(|&axis| axis as usize).collect();
        let (origin, name, channels, video) = (origin.into(), name.into(), None, None);
        Ok(Self {
            origin,
            name,
            dtype,
            frames,
            shape,
            reader,
            channels,
            is_on_request: false,
            video,
            identity: None,
            is_remote: false,
        })
    }

    /// The same field of images, whose format says where their channels are.
    #[doc(hidden)]
    pub fn with_channels(self, channels: Channels) -> Self {
        Self { channels: Some(channels), ..self }
    }

    /// The same field, as a camera that batches hold only [on request](Self::is_on_request).
    pub(crate) fn on_request(self) -> Self {
        Self { is_on_request: true, ..self.with_channels(Channels::Last) }
    }

    /// The same field, as a camera whose frames come from this video.
    #[doc(hidden)]
    pub fn with_video(self, video: Arc<dyn Video>) -> Self {
        Self { video: Some(video), ..self.on_request() }
    }

    pub(crate) fn set_storage(&mut self, storage: &Storage) {
        self.identity =
            storage.identity.map(|it| hash(&[&it.to_le_bytes()[..], self.name.as_bytes()]));
        self.is_remote = storage.pin.is_some();
    }

    pub(crate) fn identity(&self) -> Option<u128> {
        self.identity
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// Whether the two are copies of one field of one dataset.
    #[doc(hidden)]
    pub fn is_same(&self, other: &Self) -> bool {
        let is_copy = Arc::ptr_eq(&self.reader, &other.reader) && self.name == other.name;
        is_copy || (self.identity.is_some() && self.identity == other.identity)
    }

    /// The same field under another name.
    pub(crate) fn named(self, name: &str) -> Self {
        Self { name: name.into(), ..self }
    }

    /// A field of the same kind, whose frames come from elsewhere.
    pub(crate) fn read_through(
        &self,
        frames: u64,
        reader: Arc<dyn FrameReader>,
        video: Option<Arc<dyn Video>>,
    ) -> Self {
        Self { frames, reader, video, identity: None, ..self.clone() }
    }

    pub(crate) fn shared_video(&self) -> Option<Arc<dyn Video>> {
        self.video.clone()
    }

    /// A field over a tensor in memory.
    pub fn from_tensor(origin: &str, name: &str, tensor: Tensor) -> Result<Self> {
        let shape: Vec<u64> = tensor.shape().iter().map(|&axis| axis as u64).collect();
        Self::new(origin, name, tensor.dtype(), &shape, Arc::new(tensor))
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of frames.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// The shape of one frame.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether a frame has three or more axes, and so is taken for an image.
    pub fn is_image(&self) -> bool {
        self.shape.len() >= 3
    }

    /// Where an image has its channels: as its format says, or else as its shape suggests.
    pub fn channels(&self) -> Channels {
        self.channels.unwrap_or_else(|| self.schema().channels())
    }

    /// Whether it is a camera whose frames are made as batches need them. A recipe takes such a
    /// field only by name or through a preset.
    pub fn is_on_request(&self) -> bool {
        self.is_on_request
    }

    /// How the field is encoded, if it is a video.
    pub fn encoding(&self) -> Option<&Encoding> {
        self.video.as_ref().map(|video| video.encoding())
    }

    /// The field's files, if it is a video.
    #[doc(hidden)]
    pub fn video(&self) -> Option<&dyn Video> {
        self.video.as_deref()
    }

    /// The field as a component is told of it.
    pub fn schema(&self) -> FieldSchema {
        let Self { name, dtype, shape, .. } = self.clone();
        FieldSchema { name, dtype, shape, steps: None, anchor: Some(0) }
    }

    /// The size of one frame in bytes.
    pub fn frame_bytes(&self) -> usize {
        byte_len(self.dtype, &self.shape).unwrap_or(usize::MAX)
    }

    /// The size of all frames in bytes, once decoded.
    pub fn total_bytes(&self) -> u64 {
        self.frames * self.frame_bytes() as u64
    }

    /// How the frames are stored.
    pub fn reader(&self) -> &dyn FrameReader {
        &*self.reader
    }

    /// Reads a range of frames as a tensor of shape `[frames, ..]`.
    pub fn read(&self, frames: Range<u64>) -> Result<Tensor> {
        if frames.start > frames.end || frames.end > self.frames {
            return Err(self.error(format!("frames {frames:?} lie outside its {}", self.frames)));
        }
        let count = usize::try_from(frames.end - frames.start).unwrap_or(usize::MAX);
        let len = count.saturating_mul(self.frame_bytes());
        let mut bytes = try_with_capacity(len).map_err(|error| self.error(error))?;
        if len > 0 {
            self.reader.read(frames, &mut bytes)?;
        }
        let shape = [&[count], &self.shape[..]].concat();
        Tensor::from_bytes(self.dtype, shape, bytes).map_err(|error| self.error(error))
    }

    /// Reads every frame.
    pub fn read_all(&self) -> Result<Tensor> {
        self.read(0..self.frames)
    }

    /// An error that names this field and its dataset.
    #[doc(hidden)]
    pub fn error(&self, cause: impl ToString) -> Error {
        Error::field(&self.origin, &self.name, cause)
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({:?}, {} × {} {:?})", self.name, self.frames, self.dtype, self.shape)
    }
}

impl FrameReader for Tensor {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let frame_bytes = self.bytes().len() / self.shape().first().unwrap_or(&1);
        let (start, end) = (frames.start as usize, frames.end as usize);
        out.extend_from_slice(&self.bytes()[start * frame_bytes..end * frame_bytes]);
        Ok(())
    }
}
