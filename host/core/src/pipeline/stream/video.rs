//! A camera's frames, decoded a group at a time and kept until they are wanted.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use super::form::{Canvas, Form};
use super::shelf::{OwnCache, Shelf};
use super::{Shared, claim_each, spans};
use crate::cache::Worth;
use crate::pipeline::Ticket;
use crate::pipeline::forecast::Forecast;
use crate::pipeline::frames::Frames;
use crate::pipeline::pool::Pool;
use crate::pipeline::selection::Selection;
use crate::sharing::{hash, key};
use crate::video::{Address, FrameStore, Picture, VideoReader};
use crate::workers::spread;
use crate::{DType, Environment, Result, Tensor};

/// A decoder goes on through its group for frames that will be kept, but by no more than this.
const MOST_FRAMES_AHEAD: u64 = 300;
/// One in this many of a full cache's frames is about to be pushed out by frames that are wanted
/// sooner.
const EVICTION_MARGIN_SHARE: u64 = 32;
/// Frames that lie no farther apart are downloaded together. Their neighbours are soon wanted too.
const MOST_JOINED_FRAMES: u64 = 32;

pub struct Camera {
    reader: Arc<dyn VideoReader>,
    selection: Selection,
    form: Form,
    store: Option<Arc<dyn FrameStore>>,
    workspaces: Pool<Workspace>,
}

#[derive(Default)]
struct Workspace {
    /// A frame on its way to or from where it is kept.
    kept: Vec<u8>,
    canvas: Canvas,
}

/// A frame of the dataset, and each place in the batch that still lacks it.
struct Wanted<'a> {
    frame: u64,
    outs: Vec<&'a mut [u8]>,
}

impl Wanted<'_> {
    fn fill(&mut self, draw: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<()> {
        if let [first, others @ ..] = &mut self.outs[..] {
            draw(first)?;
            others.iter_mut().for_each(|out| out.copy_from_slice(first));
        }
        self.outs.clear();
        Ok(())
    }

    fn is_filled(&self) -> bool {
        self.outs.is_empty()
    }
}

impl Camera {
    pub fn new(
        frames: &Frames,
        reader: Arc<dyn VideoReader>,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let (form, selection) = (Form::new(frames, reader.clone()), frames.selection().clone());
        let store = environment.frame_store(&form.name(), form.kept_bytes(), &reader.files())?;
        Ok(Self { reader, selection, form, store, workspaces: Pool::new(Workspace::default()) })
    }

    pub fn reader(&self) -> &dyn VideoReader {
        &*self.reader
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    pub fn kept_bytes(&self) -> usize {
        self.form.kept_bytes()
    }

    /// What stands for the form of the frames in every process.
    pub fn identity(&self) -> u128 {
        hash(&[env!("CARGO_PKG_VERSION"), &self.form.name()])
    }

    pub fn fetch_ahead(&self, spans: impl Iterator<Item = Range<u64>>) {
        let frames = spans.flatten().filter_map(|index| self.selection.stored_frame(index));
        let mut frames = Vec::from_iter(frames.zip(0usize..));
        frames.sort_unstable();
        let runs = frames.chunk_by(|a, b| b.0 - a.0 <= MOST_JOINED_FRAMES);
        let first_use = |run: &[(u64, usize)]| run.iter().map(|(_, turn)| *turn).min();
        let mut runs =
            Vec::from_iter(runs.map(|run| (first_use(run), run[0].0..run[run.len() - 1].0 + 1)));
        runs.sort_by_key(|(turn, _)| *turn);
        self.reader.clone().fetch_ahead(&Vec::from_iter(runs.into_iter().map(|(_, run)| run)));
    }

    pub fn gather(
        &self,
        window: usize,
        shelf: Shelf<'_>,
        ticket: &Ticket,
        shared: &Shared,
        out: &mut [u8],
    ) -> Result<()> {
        let (cache, forecast) = (shared.cache.for_this_process(), ticket.forecast());
        let margin = forecast.map_or(0, |_| shared.cached_frames / EVICTION_MARGIN_SHARE);
        let margin = margin.min(MOST_FRAMES_AHEAD) as usize;
        let batch = Gathering {
            camera: self,
            window,
            cache,
            shelf,
            holds_pool: shared.holds_pool,
            forecast,
            margin,
        };
        if forecast.is_some_and(|(forecast, _)| forecast.is_new_to(window)) {
            let kept = cache.keys((window, 0)..=(window, u64::MAX)).into_iter();
            kept.for_each(|key| cache.set_worth(key, batch.worth(key.1)));
        }
        let wanted = self.wanted(spans(ticket.runs(window)), out);
        self.reader.check_unchanged(&mut wanted.iter().map(|it| it.frame))?;
        let is_elsewhere = self.has_store() || matches!(shelf, Shelf::Shared(..));
        let kept = wanted.iter().filter(|it| is_elsewhere || cache.holds((window, it.frame)));
        let workers = shared.copiers(kept.count() * self.form.frame_bytes);
        let mut missing = spread(workers, wanted, |mut wanted| {
            self.with_workspace(|space| batch.fill_from_kept(&mut wanted, space))?;
            Ok(Some(wanted).filter(|it| !it.is_filled()))
        })?;

        let (mut groups, mut rest) = (Vec::new(), &mut missing[..]);
        while let Some(first) = rest.first() {
            let group = self.reader.group(first.frame)?;
            let (own, later) = rest.split_at_mut(rest.partition_point(|it| it.frame < group.end));
            groups.push((group, own));
            rest = later;
        }
        claim_each(&*shared.workers, groups, |(group, wanted), waits| {
            let (shelf, index) = batch.place(group.start)?;
            let Some(_claim) = shelf.claim(index, waits) else {
                return Ok(Some((group, wanted)));
            };
            self.with_workspace(|space| {
                // Another thread may have decoded the group meanwhile.
                wanted.iter_mut().try_for_each(|it| batch.fill_from_kept(it, space))?;
                batch.decode(group, wanted, space).map(|()| None)
            })
        })
    }

    /// The batch's frames in the dataset's order, each once.
    fn wanted<'a>(
        &self,
        spans: impl Iterator<Item = Range<u64>>,
        out: &'a mut [u8],
    ) -> Vec<Wanted<'a>> {
        let frames = spans.flatten().filter_map(|index| self.selection.stored_frame(index));
        let mut places = Vec::from_iter(frames.zip(out.chunks_mut(self.form.frame_bytes)));
        places.sort_by_key(|(frame, _)| *frame);
        let mut wanted = Vec::<Wanted<'a>>::new();
        for (frame, out) in places {
            match wanted.last_mut() {
                Some(last) if last.frame == frame => last.outs.push(out),
                _ => wanted.push(Wanted { frame, outs: vec![out] }),
            }
        }
        wanted
    }

    fn with_workspace<T>(&self, work: impl FnOnce(&mut Workspace) -> Result<T>) -> Result<T> {
        let mut space = self.workspaces.take(|| Ok(Workspace::default()))?;
        let result = work(&mut space);
        self.workspaces.give_back(space);
        result
    }

    /// Where the store would keep a frame, if it has room for it.
    fn place_in_store(&self, frame: u64) -> Result<Option<(&dyn FrameStore, Address)>> {
        let Some(store) = self.store.as_deref() else { return Ok(None) };
        self.reader.address(frame).map(|it| store.has_room(it).then_some((store, it)))
    }
}

/// One camera's part of one batch.
struct Gathering<'a> {
    camera: &'a Camera,
    window: usize,
    cache: &'a OwnCache,
    /// If it is the shared one, frames are kept there and not in `cache`.
    shelf: Shelf<'a>,
    holds_pool: bool,
    /// The forecast, and this batch's number in it. Without one, the first frames to come stay in
    /// the cache for good.
    forecast: Option<(&'a Forecast, u32)>,
    /// How many of the cache's frames of least worth are expected to be pushed out soon.
    margin: usize,
}

impl Gathering<'_> {
    /// Where a frame is kept. Other processes number the frames in their own ways.
    fn place(&self, frame: u64) -> Result<(Shelf<'_>, u64)> {
        let Shelf::Shared(cache, form) = self.shelf else { return Ok((self.shelf, frame)) };
        let Address { file, clip, frame, .. } = self.camera.reader.address(frame)?;
        Ok((Shelf::Shared(cache, key(form ^ file, clip as u64)), frame))
    }

    fn worth(&self, frame: u64) -> Worth {
        self.forecast.map_or(0, |(forecast, _)| forecast.worth(self.window, frame))
    }

    fn mark_as_used(&self, frame: u64) {
        if let Some((forecast, batch)) = self.forecast {
            forecast.mark(self.window, frame, batch);
            self.cache.set_worth((self.window, frame), self.worth(frame));
        }
    }

    fn fill_from_kept(&self, wanted: &mut Wanted<'_>, space: &mut Workspace) -> Result<()> {
        let (Camera { reader, form, store, .. }, frame) = (self.camera, wanted.frame);
        let ((shelf, index), Workspace { kept: buffer, canvas }) = (self.place(frame)?, space);
        let mut fill = |kept: &[u8]| {
            self.mark_as_used(frame);
            wanted.fill(|out| form.draw_kept(kept, canvas, out))
        };
        match (shelf.with(index, buffer, &mut fill), store) {
            (Some(filled), _) => filled,
            (None, Some(store)) => store.get(reader.address(frame)?, buffer).map_or(Ok(()), fill),
            (None, None) => Ok(()),
        }
    }

    fn decode(
        &self,
        group: Range<u64>,
        wanted: &mut [Wanted<'_>],
        space: &mut Workspace,
    ) -> Result<()> {
        let mut unfilled = wanted.iter().filter(|it| !it.is_filled()).map(|it| it.frame);
        let Some(first) = unfilled.next() else { return Ok(()) };
        let last = unfilled.next_back().unwrap_or(first);
        let frames = first..self.last_worth_decoding(last, group.end)? + 1;
        let decoded = self.camera.reader.decode(frames, &mut |frame, picture| {
            let place = wanted.binary_search_by_key(&frame, |it| it.frame).ok();
            self.take(frame, picture, place.map(|at| &mut wanted[at]), space)
        });
        // Damage beyond the wanted frames is an error once those frames are wanted.
        if wanted.iter().all(Wanted::is_filled) { Ok(()) } else { decoded }
    }

    /// A keyframe costs many times what the frames after it do, so a decoder goes on past the `last`
    /// wanted frame for those that will be kept until their turn.
    fn last_worth_decoding(&self, last: u64, group_end: u64) -> Result<u64> {
        let farthest = (group_end - 1).min(last + MOST_FRAMES_AHEAD);
        if farthest == last || self.camera.place_in_store(last)?.is_some() {
            return Ok(farthest);
        }
        if let Shelf::Shared(..) = self.shelf {
            return Ok(if self.holds_pool { farthest } else { last });
        }
        let ahead = (last + 1..=farthest).filter(|&frame| !self.cache.holds((self.window, frame)));
        let mut ahead = Vec::from_iter(ahead.map(|frame| (Reverse(self.worth(frame)), frame)));
        ahead.retain(|(Reverse(worth), _)| *worth > 0 || self.forecast.is_none());
        ahead.sort_unstable();
        let bars = self.cache.worths_to_evict(self.camera.kept_bytes(), self.margin + ahead.len());
        let with_bars = ahead.into_iter().zip(&bars[self.margin..]);
        let kept = with_bars.take_while(|((Reverse(worth), _), bar)| Some(*worth) > **bar);
        Ok(kept.map(|((_, frame), _)| frame).max().unwrap_or(last))
    }

    /// Puts a decoded picture into the batch if that wants it, and keeps it if it earns its room.
    fn take(
        &self,
        frame: u64,
        picture: &dyn Picture,
        mut wanted: Option<&mut Wanted<'_>>,
        Workspace { kept, canvas }: &mut Workspace,
    ) -> Result<()> {
        let (Self { cache, camera: Camera { form, .. }, .. }, key) = (self, (self.window, frame));
        wanted.iter().for_each(|_| self.mark_as_used(frame));
        let (worth, store) = (self.worth(frame), self.camera.place_in_store(frame)?);
        let (shelf, index) = self.place(frame)?;
        let is_shared = matches!(shelf, Shelf::Shared(..));
        let earns_room = is_shared || Some(worth) > cache.worths_to_evict(form.kept_bytes(), 1)[0];
        if shelf.holds(index) || (store.is_none() && !earns_room) {
            return wanted.map_or(Ok(()), |it| it.fill(|out| form.draw(picture, canvas, out)));
        }
        form.keep(picture, canvas, kept)?;
        wanted.iter_mut().try_for_each(|it| it.fill(|out| form.draw_kept(kept, canvas, out)))?;
        // The system caches the store's files, once for all processes.
        if !store.is_some_and(|(store, address)| store.put(address, kept)) && earns_room {
            if is_shared {
                return shelf.put(index, kept);
            }
            let spare = cache.make_room(kept.len()).map(Tensor::into_bytes);
            let spare = spare.filter(|spare| spare.len() == kept.len()).unwrap_or_default();
            let (len, bytes) = (kept.len(), std::mem::replace(kept, spare));
            let tensor = Tensor::from_bytes(DType::UInt8, vec![len], bytes)?;
            cache.insert_at(worth, key, Arc::new(tensor), len);
        }
        Ok(())
    }
}
