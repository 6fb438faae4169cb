//! A stored array in any format, and how it becomes a field.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use tensormill_core::recipe::Channels;
use tensormill_core::{AbsentChunks, DType, Error, Field, FrameReader, Gap, Pages, text};
use tensormill_unwind::unless_it_panics;

use crate::parquet::Pictures;
use crate::recent::Recent;

/// NumPy's limit.
const MAX_AXES: usize = 64;
/// A field keeps up to this many decoded chunks, if they fit in `CACHE_BYTES`, and at least one.
const CACHED_CHUNKS: u64 = 4;
const CACHE_BYTES: u64 = 1 << 27;

/// An array whose metadata has been read.
pub(crate) trait Array: Send + Sync {
    fn dtype(&self) -> DType;

    /// A shape that has passed [`checked_bytes`].
    fn shape(&self) -> &[u64];

    /// How many frames make a chunk, which costs as much to read in part as in whole.
    fn chunk_frames(&self) -> u64;

    /// Appends frames to `out`, little-endian and in C order.
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()>;

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>> {
        Ok(None)
    }

    fn worst_gap(&self) -> Result<Option<Gap>> {
        Ok(None)
    }

    /// Whether its frames are decoded pictures, which have their channels last.
    fn holds_pictures(&self) -> bool {
        false
    }

    /// The way to single pictures, if many share a page.
    fn pictures(&self) -> Option<Pictures> {
        None
    }

    fn frame_bytes(&self) -> u64 {
        self.shape().iter().skip(1).product::<u64>() * self.dtype().size() as u64
    }
}

/// The size of an array in bytes. Once this succeeds, no product of its axes can overflow.
pub(crate) fn checked_bytes(dtype: DType, shape: &[u64]) -> Result<u64> {
    ensure!(shape.len() <= MAX_AXES, "shape has {} axes, and the limit is {MAX_AXES}", shape.len());
    let bound = (shape.iter())
        .try_fold(dtype.size() as u64, |len, &axis| len.checked_mul(axis.max(1)))
        .with_context(|| format!("shape {shape:?} overflows"))?;
    Ok(if shape.contains(&0) { 0 } else { bound })
}

/// Like [`Vec::reserve_exact`], but too large a request is an error and not an abort.
pub(crate) fn reserve(bytes: &mut Vec<u8>, more: usize) -> Result<()> {
    let refused = |_| anyhow!("cannot allocate {}", text::bytes(more as u64));
    bytes.try_reserve_exact(more).map_err(refused)
}

/// Appends `len` zeros and lends them out to be overwritten.
pub(crate) fn grow(bytes: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    reserve(bytes, len)?;
    let start = bytes.len();
    bytes.resize(start + len, 0);
    Ok(&mut bytes[start..])
}

/// Cuts a range of frames where parts end. Yields each part's index and its own range of frames.
pub(crate) fn in_parts(
    ends: &[u64],
    frames: Range<u64>,
) -> impl Iterator<Item = (usize, Range<u64>)> {
    let start_of = |part: usize| part.checked_sub(1).map_or(0, |earlier| ends[earlier]);
    let parts = ends.partition_point(|&end| end <= frames.start)..ends.len();
    let parts = parts.take_while(move |&part| start_of(part) < frames.end).map(move |part| {
        let start = start_of(part);
        (part, frames.start.max(start) - start..frames.end.min(ends[part]) - start)
    });
    parts.filter(|(_, frames)| !frames.is_empty())
}

/// Where each of these lengths ends, if they are laid end to end.
pub(crate) fn ends_of(lengths: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut end = 0u64;
    let add = |length| {
        end = end.saturating_add(length);
        end
    };
    lengths.into_iter().map(add).collect()
}

/// Runs a library's decoder, which a damaged file may make panic.
pub(crate) fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    unless_it_panics(decode).unwrap_or_else(|| Err(anyhow!("it is damaged")))
}

/// Makes a field of an array, or of the reason that it did not open.
pub(crate) fn field(
    origin: &str,
    name: &str,
    array: Result<Box<dyn Array>>,
) -> Result<Field, Error> {
    let array = array.map_err(|cause| field_error(origin, name, &cause))?;
    let (dtype, shape) = (array.dtype(), array.shape().to_vec());
    let chunk_bytes = array.chunk_frames().saturating_mul(array.frame_bytes()).max(1);
    let chunks = Recent::new((CACHE_BYTES / chunk_bytes).clamp(1, CACHED_CHUNKS) as usize);
    let holds_pictures = array.holds_pictures();
    let reader = Reader { origin: origin.into(), name: name.into(), array, chunks };
    let field = Field::new(origin, name, dtype, &shape, Arc::new(reader))?;
    Ok(if holds_pictures { field.with_channels(Channels::Last) } else { field })
}

fn field_error(origin: &str, name: &str, cause: &anyhow::Error) -> Error {
    Error::field(origin, name, format!("{cause:#}"))
}

/// Decodes whole chunks straight into the output, and keeps those that were read in part.
struct Reader {
    origin: String,
    name: String,
    array: Box<dyn Array>,
    /// Decoded chunks, by their first frame.
    chunks: Recent<(u64, Vec<u8>)>,
}

impl Reader {
    fn read_chunks(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let chunk_frames = self.array.chunk_frames();
        let whole_start = frames.start.next_multiple_of(chunk_frames).min(frames.end);
        let whole_end = match frames.end == self.frames() {
            true => frames.end,
            false => (frames.end - frames.end % chunk_frames).max(whole_start),
        };
        self.read_within_chunk(frames.start..whole_start, out)?;
        if whole_start < whole_end {
            self.array.read(whole_start..whole_end, out)?;
        }
        self.read_within_chunk(whole_end..frames.end, out)
    }

    fn read_within_chunk(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if frames.is_empty() {
            return Ok(());
        }
        let chunk_frames = self.array.chunk_frames();
        let first = frames.start - frames.start % chunk_frames;
        let offset = |frame: u64| ((frame - first) * self.array.frame_bytes()) as usize;
        let chunk = match self.chunks.find(|chunk| chunk.0 == first) {
            Some(chunk) => chunk,
            None => {
                let end = self.frames().min(first + chunk_frames);
                let mut bytes = Vec::new();
                reserve(&mut bytes, offset(end))?;
                if self.array.read(first..end, &mut bytes).is_err() {
                    // The damage may lie in another episode than the one that is asked for.
                    return self.array.read(frames, out);
                }
                self.chunks.insert((first, bytes))
            }
        };
        out.extend_from_slice(&chunk.1[offset(frames.start)..offset(frames.end)]);
        Ok(())
    }

    fn frames(&self) -> u64 {
        self.array.shape().first().copied().unwrap_or(1)
    }
}

impl FrameReader for Reader {
    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<(), Error> {
        let start = out.len();
        let read = self.read_chunks(frames, out);
        read.map_err(|cause| field_error(&self.origin, &self.name, &cause))?;
        if self.array.dtype() == DType::Bool {
            // NumPy takes any byte but zero for true.
            out[start..].iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        self.array.chunk_frames()
    }

    fn absent_chunks(&self) -> Result<Option<AbsentChunks>, Error> {
        self.array.absent_chunks().map_err(|cause| field_error(&self.origin, &self.name, &cause))
    }

    fn worst_gap(&self) -> Result<Option<Gap>, Error> {
        self.array.worst_gap().map_err(|cause| field_error(&self.origin, &self.name, &cause))
    }

    fn pages(&self) -> Option<Arc<dyn Pages>> {
        Some(Arc::new(PagesOfField(self.array.pictures()?, self.origin.clone(), self.name.clone())))
    }
}

/// Pictures, with their dataset's origin and their field's name.
struct PagesOfField(Pictures, String, String);

impl Pages for PagesOfField {
    fn note_bytes(&self, is_brief: bool) -> Option<u64> {
        self.0.note_bytes(is_brief)
    }

    fn group(&self, frame: u64) -> Result<Range<u64>, Error> {
        self.0.group(frame).map_err(|cause| field_error(&self.1, &self.2, &cause))
    }

    fn read_notes(
        &self,
        frames: Range<u64>,
        is_brief: bool,
        sink: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<(), Error> {
        self.0
            .read_notes(frames, is_brief, sink)
            .map_err(|cause| field_error(&self.1, &self.2, &cause))
    }

    fn decode(&self, frame: u64, note: &[u8], out: &mut Vec<u8>) -> Result<(), Error> {
        self.0.decode(frame, note, out).map_err(|cause| field_error(&self.1, &self.2, &cause))
    }
}
