//! Streaming the chosen frames of a field through its frame steps.

use std::ops::Range;
use std::sync::Arc;

use super::Step;
use super::selection::Selection;
use crate::sharing::hash;
use crate::{
    AbsentChunks, Bound, DType, Environment, Field, FieldSchema, Framing, Result, Tensor,
    TensorView, float16, text, try_with_capacity,
};

/// A block has about this many elements. Statistics depend on it, so it must never change.
const BLOCK_CELLS: usize = 1 << 16;
/// One read spans this many blocks, or more where the store's chunks are larger.
const BLOCKS_PER_READ: u64 = 4;
/// A read from a server spans about this many frames, so that it waits for few files in turn.
pub const REMOTE_READ_FRAMES: u64 = 64;

/// Warns of chunks that a field's store lacks, unless they seem to hold only the fill value.
pub fn check_chunks(field: &Field, environment: &dyn Environment) -> Result<()> {
    let Some(AbsentChunks { absent, total }) = field.reader().absent_chunks()? else {
        return Ok(());
    };
    if field.reader().worst_gap()?.is_some_and(|gap| gap.looks_lost == Some(false)) {
        return Ok(());
    }
    let (absent, total) = (text::grouped(absent), text::grouped(total));
    environment.warn_or_refuse(field.error(format!(
        "{absent} of {total} chunks are absent and would read as the fill value; \
         is this a partial copy?"
    )))
}

/// All of a field's frames in order, a piece at a time.
pub fn read_through(
    field: &Field,
    environment: &dyn Environment,
) -> Box<dyn Iterator<Item = Result<Tensor>>> {
    Frames::new(field, &Selection::new(&[field.frames()], &[0])).pieces(environment)
}

/// How far frames have come on their way from the file to a batch.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Stage {
    Stored,
    /// Resized, and with the channels in their place.
    Framed,
    /// After the frame steps.
    Transformed,
    /// Rounded to float16, if the recipe says so.
    Resident,
    /// Widened from float16 to float32 again.
    Delivered,
}

/// The chosen frames of a field, as they are after some frame steps. Nothing is kept in memory.
#[derive(Clone)]
pub struct Frames {
    field: Field,
    selection: Selection,
    framing: Option<Framing>,
    framed: FieldSchema,
    steps: Vec<Arc<Step>>,
    schema: FieldSchema,
    narrows: bool,
}

impl Frames {
    pub fn new(field: &Field, selection: &Selection) -> Self {
        let (field, selection, schema) = (field.clone(), selection.clone(), field.schema());
        let (framing, steps, narrows) = Default::default();
        Self { framed: schema.clone(), schema, field, selection, framing, steps, narrows }
    }

    /// Frames the pictures. No step has been added yet.
    pub fn frame(&mut self, framing: Framing) -> Result<()> {
        self.framed = framing.output(&self.field.schema()).map_err(|why| self.field.error(why))?;
        (self.framing, self.schema) = (Some(framing), self.framed.clone());
        Ok(())
    }

    pub fn framing(&self) -> Option<Framing> {
        self.framing
    }

    /// The same frames, which with `narrows` are kept as float16.
    pub fn narrowed_if(&self, narrows: bool) -> Self {
        Self { narrows, ..self.clone() }
    }

    /// One frame's type and shape at some stage.
    pub fn schema_at(&self, stage: Stage) -> FieldSchema {
        match stage {
            Stage::Stored => self.field.schema(),
            Stage::Framed => self.framed.clone(),
            Stage::Resident if self.narrows => {
                FieldSchema { dtype: DType::Float16, ..self.schema.clone() }
            }
            _ => self.schema.clone(),
        }
    }

    /// The latest of the stages at which a frame takes the fewest bytes.
    pub fn smallest_stage(&self) -> Stage {
        let stages = [Stage::Resident, Stage::Framed, Stage::Stored].into_iter();
        stages.min_by_key(|&stage| self.schema_at(stage).frame_bytes()).unwrap_or(Stage::Stored)
    }

    /// Whether frames at this stage are not yet as batches hold them.
    pub fn changes_after(&self, stage: Stage) -> bool {
        (stage < Stage::Framed && self.framing.is_some())
            || (stage < Stage::Transformed && !self.steps.is_empty())
            || self.narrows
    }

    /// Takes some frames from one stage to a later one.
    pub fn advance(&self, mut frames: Tensor, from: Stage, to: Stage) -> Result<Tensor> {
        let passes = |stage| from < stage && stage <= to;
        if let Some(framing) = self.framing.filter(|_| passes(Stage::Framed)) {
            frames = framing.forward(&self.field.schema(), &frames)?;
        }
        for step in self.steps.iter().filter(|_| passes(Stage::Transformed)) {
            frames = step.forward_frames(self.field.name(), frames)?;
        }
        if self.narrows && passes(Stage::Resident) {
            frames = float16::narrow(&frames).map_err(|why| self.field.error(why))?;
        }
        if self.narrows && passes(Stage::Delivered) { float16::widen(&frames) } else { Ok(frames) }
    }

    pub fn stored(&self) -> &Field {
        &self.field
    }

    /// One frame's type and shape, after the steps.
    pub fn schema(&self) -> &FieldSchema {
        &self.schema
    }

    pub fn len(&self) -> u64 {
        self.selection.frames()
    }

    pub fn block_frames(&self) -> usize {
        block_items(&self.schema)
    }

    /// Adds a frame step, if it concerns this field.
    pub fn push(&mut self, step: &Arc<Step>) {
        if let Some(written) = crate::schema::find(&step.description().writes, &self.schema.name) {
            self.schema = FieldSchema { steps: None, anchor: Some(0), ..written.clone() };
            self.steps.push(step.clone());
        }
    }

    /// The frames in order, in pieces that follow the store's chunks.
    pub fn pieces(
        &self,
        environment: &dyn Environment,
    ) -> Box<dyn Iterator<Item = Result<Tensor>>> {
        let block = self.block_frames().min(block_items(&self.field.schema())) as u64;
        let most = if self.bound() == Bound::Network { REMOTE_READ_FRAMES } else { u64::MAX };
        let span = self.whole_chunks(most.min(block * BLOCKS_PER_READ));
        let frame_bytes = self.schema.frame_bytes().max(self.field.frame_bytes());
        let bytes = usize::try_from(span).unwrap_or(usize::MAX).saturating_mul(frame_bytes);
        let (reads, frames) = (self.selection.reads(span), self.clone());
        let count = reads.len();
        let read = move |at: usize| frames.read(&reads[at], Stage::Transformed);
        environment.read_ahead(count, bytes, self.bound(), Arc::new(read))
    }

    /// What reading the frames waits for. A video's downloads run ahead of its decoders.
    pub fn bound(&self) -> Bound {
        let waits = self.field.is_remote() && self.field.video().is_none();
        if waits { Bound::Network } else { Bound::Processor }
    }

    /// Whether the frames are as stored.
    pub fn is_plain(&self) -> bool {
        !self.changes_after(Stage::Stored)
    }

    /// What stands for these frames at some stage in every process, if their files can be named.
    pub fn identity(&self, stage: Stage) -> Option<u128> {
        let steps = self.steps.iter().map(|step| {
            let (code, statistics) =
                (hash(&[step.component().bytes()]), Vec::from_iter(step.statistics()));
            format!("{code} {} {statistics:?} {:?}", step.config(), step.inputs())
        });
        let (steps, version) = (Vec::from_iter(steps), env!("CARGO_PKG_VERSION"));
        let (field, ranges) = (self.field.identity()?, self.selection.ranges());
        let Self { framing, narrows, .. } = self;
        Some(hash(&[&format!(
            "{version} {field} {ranges:?} {framing:?} {steps:?} {narrows} {}",
            stage as u8
        )]))
    }

    /// The most frames in whole chunks that this many can hold, and at least one chunk's.
    pub fn whole_chunks(&self, frames: u64) -> u64 {
        let chunk = self.field.reader().chunk_frames().max(1);
        (frames / chunk).max(1) * chunk
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Reads across the gaps between `parts`, since they share chunks, and keeps only the parts.
    pub fn read(&self, parts: &[Range<u64>], stage: Stage) -> Result<Tensor> {
        let first = parts[0].start;
        let piece = match self.field.read(first..parts[parts.len() - 1].end) {
            whole if parts.len() == 1 => whole?,
            across => {
                let frames = parts.iter().map(|part| (part.end - part.start) as usize).sum();
                let mut bytes = try_with_capacity(frames * self.field.frame_bytes())?;
                for part in parts {
                    let rows = (part.start - first) as usize..(part.end - first) as usize;
                    match &across {
                        Ok(across) => bytes.extend_from_slice(across.rows(rows).bytes),
                        // The damage may lie in a gap, which was left out for that very reason.
                        Err(_) => bytes.extend_from_slice(self.field.read(part.clone())?.bytes()),
                    }
                }
                Tensor::from_bytes(
                    self.field.dtype(),
                    self.field.schema().frames_shape(frames),
                    bytes,
                )?
            }
        };
        self.advance(piece, Stage::Stored, stage)
    }

    /// One frame, read with the rest of its chunk so that the reader keeps none of that.
    pub fn read_alone(&self, frame: u64) -> Result<Tensor> {
        let chunk = self.whole_chunks(1);
        let first = frame - frame % chunk;
        let frames = self.field.read(first..self.field.frames().min(first + chunk))?;
        let at = (frame - first) as usize;
        frames.rows(at..at + 1).to_tensor()
    }

    /// The frames in order, in blocks of whatever lengths the caller asks for.
    pub fn blocks(&self, environment: &dyn Environment) -> Blocks<'_> {
        let pieces = self.pieces(environment);
        Blocks { frames: self, pieces, piece: None, used: 0, joined: Vec::new() }
    }
}

/// How many of a field's samples, or frames if it has no steps, make one block.
pub fn block_items(field: &FieldSchema) -> usize {
    (BLOCK_CELLS / (field.sample_bytes() / field.dtype.size()).max(1)).max(1)
}

/// Frames recut, so that no result depends on how a file happens to be chunked.
pub struct Blocks<'a> {
    frames: &'a Frames,
    pieces: Box<dyn Iterator<Item = Result<Tensor>>>,
    piece: Option<Tensor>,
    /// The frames of `piece` that have been handed out.
    used: usize,
    /// A block that spans pieces.
    joined: Vec<u8>,
}

impl Blocks<'_> {
    pub fn next(&mut self, frames: usize) -> Result<TensorView<'_>> {
        self.joined.clear();
        let mut missing = frames;
        let last_part = loop {
            let piece = match self.piece.take().filter(|piece| self.used < piece.shape()[0]) {
                Some(piece) => piece,
                None => {
                    self.used = 0;
                    let ended = || Err(self.frames.field.error("it ended early"));
                    self.pieces.next().unwrap_or_else(ended)?
                }
            };
            let rows = self.used..piece.shape()[0].min(self.used + missing);
            (self.used, missing) = (rows.end, missing - rows.len());
            if missing == 0 {
                break self.piece.insert(piece).rows(rows);
            }
            self.joined.extend_from_slice(piece.rows(rows).bytes);
        };
        if last_part.shape[0] == frames {
            return Ok(last_part);
        }
        self.joined.extend_from_slice(last_part.bytes);
        let shape = self.frames.schema.frames_shape(frames);
        Ok(TensorView { dtype: last_part.dtype, shape, bytes: &self.joined })
    }
}
