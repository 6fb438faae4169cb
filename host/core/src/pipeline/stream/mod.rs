//! Fields that are read as batches need them, through one cache.

mod chunks;
mod form;
mod pictures;
mod shelf;
mod video;

use std::ops::Range;
use std::sync::Arc;

use super::Ticket;
use super::frames::{Frames, Stage};
use crate::plan::{Run, Runs};
use crate::sharing::SharedCache;
use crate::spares::Spares;
use crate::workers::{Alone, Workers, spread};
use crate::{Bound, Environment, FieldSchema, Result, Tensor};
pub use chunks::Chunks;
pub use pictures::Pictures;
use shelf::{OwnCache, Shelf};
pub use video::Camera;

/// After gathering, frames go through their steps in blocks of about this size.
const BLOCK_BYTES: usize = 1 << 18;
/// A thread takes longer to start than copying fewer bytes than this does.
const WORTH_A_THREAD_BYTES: usize = 4 << 20;

/// What the streamed fields of one pipeline share.
pub struct Shared {
    /// Keyed by window, and then by piece or, for a video, by frame.
    pub cache: OwnCache,
    /// The cache that ranks and workers use instead, if it has room for `fewest_bytes`.
    pub across: Option<Arc<dyn SharedCache>>,
    pub fewest_bytes: u64,
    pub workers: Arc<dyn Workers>,
    /// The threads that wait for a server.
    pub fetchers: Arc<dyn Workers>,
    /// Whether the cache has room for all the frames that the order mixes at a time.
    pub holds_pool: bool,
    /// How many frames of all those fields together the cache has room for.
    pub cached_frames: u64,
}

impl Shared {
    /// The workers to fill `bytes` of a batch from the cache.
    fn copiers(&self, bytes: usize) -> &dyn Workers {
        if bytes >= WORTH_A_THREAD_BYTES { &*self.workers } else { &Alone }
    }

    /// The workers to read frames that the cache lacks.
    fn readers(&self, frames: &Frames) -> &dyn Workers {
        if frames.bound() == Bound::Network { &*self.fetchers } else { &*self.workers }
    }

    fn across(&self) -> Option<&dyn SharedCache> {
        self.across
            .as_deref()
            .filter(|it| it.capacity().is_some_and(|bytes| bytes >= self.fewest_bytes))
    }
}

pub enum Streamed {
    Chunks(Box<Chunks>),
    Pictures(Box<Pictures>),
    Video(Box<Camera>),
}

impl Streamed {
    /// The bytes that one frame takes in the cache.
    pub fn kept_bytes(&self) -> usize {
        match self {
            Self::Chunks(chunks) => chunks.kept_bytes(),
            Self::Pictures(pictures) => pictures.kept_bytes(),
            Self::Video(camera) => camera.kept_bytes(),
        }
    }
}

pub struct Stream {
    frames: Frames,
    window: usize,
    /// What stands for its values in the shared cache.
    family: u128,
    streamed: Streamed,
    shared: Arc<Shared>,
    /// Reusable memory for the gathered frames, and for what the steps make of them.
    spares: [Arc<Spares>; 2],
}

impl Stream {
    pub fn new(
        frames: Frames,
        window: usize,
        streamed: Streamed,
        shared: Arc<Shared>,
        environment: &dyn Environment,
    ) -> Self {
        let family = match &streamed {
            Streamed::Chunks(chunks) => chunks.identity(),
            Streamed::Pictures(pictures) => pictures.identity(),
            Streamed::Video(camera) => Some(camera.identity()),
        };
        let family = family.or_else(|| Some(shared.across.as_ref()?.unique())).unwrap_or(0);
        Self {
            frames,
            window,
            family,
            streamed,
            shared,
            spares: [(); 2].map(|()| environment.spares()),
        }
    }

    pub fn camera(&self) -> Option<&Camera> {
        match &self.streamed {
            Streamed::Video(camera) => Some(camera),
            _ => None,
        }
    }

    /// Whether it is a video of which the cache must choose what to keep.
    pub fn needs_forecast(&self) -> bool {
        self.camera().is_some()
            && self.frames.len() > self.shared.cached_frames
            && self.shared.across().is_none()
    }

    pub fn is_remote_video(&self) -> bool {
        self.camera().is_some() && self.frames.stored().is_remote()
    }

    /// Starts the downloads for some tickets, if it is a video on a server.
    pub fn fetch_ahead(&self, tickets: &[&Ticket]) {
        if let Some(camera) = self.camera().filter(|_| self.is_remote_video()) {
            camera.fetch_ahead(tickets.iter().flat_map(|it| spans(it.runs(self.window))));
        }
    }

    /// Gives what [`Device::gather`](crate::Device::gather) would, and decodes nothing twice.
    pub fn gather(&self, field: &FieldSchema, ticket: &Ticket) -> Result<Tensor> {
        let runs = ticket.runs(self.window);
        let stage = match &self.streamed {
            Streamed::Chunks(chunks) => chunks.stage(),
            _ => Stage::Framed,
        };
        let kept = self.frames.schema_at(stage);
        let count = runs.samples().saturating_mul(field.steps.unwrap_or(1));
        let mut out = self.spares[0].take(count.saturating_mul(kept.frame_bytes()))?;
        let shared = &*self.shared;
        let own = || Shelf::Own(shared.cache.for_this_process(), self.window);
        let shelf = shared.across().map_or_else(own, |it| Shelf::Shared(it, self.family));
        match &self.streamed {
            _ if out.bytes.is_empty() => {}
            Streamed::Chunks(it) => it.gather(shelf, runs, shared, &mut out.bytes)?,
            Streamed::Pictures(it) => it.gather(shelf, runs, shared, &mut out.bytes)?,
            Streamed::Video(it) => it.gather(self.window, shelf, ticket, shared, &mut out.bytes)?,
        }
        let gathered = Tensor::from_storage(kept.dtype, kept.frames_shape(count), out)?;
        self.finish(gathered, stage)?.reshape(field.batch_shape(runs.samples()))
    }

    /// Takes gathered frames from the stage at which they are cached to the last.
    fn finish(&self, gathered: Tensor, stage: Stage) -> Result<Tensor> {
        if !self.frames.changes_after(stage) {
            return Ok(gathered);
        }
        let (field, count) = (self.frames.schema(), gathered.shape()[0]);
        let frame_bytes = field.frame_bytes();
        let mut out = self.spares[1].take(count.saturating_mul(frame_bytes))?;
        let block = (BLOCK_BYTES / frame_bytes.max(1)).max(1);
        let blocks = (0..).step_by(block).zip(out.bytes.chunks_mut(block * frame_bytes.max(1)));
        spread(&*self.shared.workers, blocks.collect(), |(first, out)| {
            let frames = gathered.rows(first..count.min(first + block)).to_tensor()?;
            out.copy_from_slice(self.frames.advance(frames, stage, Stage::Delivered)?.bytes());
            Ok(None)
        })?;
        Tensor::from_storage(field.dtype, field.frames_shape(count), out)
    }
}

/// The chosen frames that fill a batch, in its order. Padding repeats one.
pub fn spans(runs: Runs<'_>) -> impl Iterator<Item = Range<u64>> {
    runs.iter().flat_map(|run @ Run { start, before, real, after }| {
        let repeated = |frame: u64, count| std::iter::repeat_n(frame..frame + 1, count);
        let real = std::iter::once(start..start + real as u64);
        repeated(start, before).chain(real).chain(repeated(run.last(), after))
    })
}

/// Does each job under its claim. Threads with batches from the same chunks would take turns at
/// waiting, so a job whose claim another thread holds is put off until the others are done.
fn claim_each<T: Send>(
    workers: &dyn Workers,
    mut jobs: Vec<T>,
    work: impl Fn(T, bool) -> Result<Option<T>> + Sync,
) -> Result<()> {
    for waits in [false, true] {
        jobs = spread(workers, jobs, |job| work(job, waits))?;
    }
    Ok(())
}
