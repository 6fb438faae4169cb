//! A camera's frames, decoded a group at a time and kept in their smallest form.

use std::ops::Range;
use std::sync::Arc;

use super::{Shared, claim_each, spans};
use crate::cache::Cache;
use crate::picture::{Framing, Scratch};
use crate::pipeline::frames::{Frames, Stage};
use crate::pipeline::pool::Pool;
use crate::pipeline::selection::Selection;
use crate::plan::Runs;
use crate::recipe::Channels;
use crate::video::{FrameStore, Picture, VideoReader};
use crate::workers::spread;
use crate::{DType, Environment, FieldSchema, Result, Tensor};

/// Where frames are kept, a decoder goes on to the end of its group, but by no more than this.
const MOST_FRAMES_AHEAD: u64 = 300;

type FrameCache = Cache<(usize, u64), Tensor>;

pub struct Camera {
    reader: Arc<dyn VideoReader>,
    selection: Selection,
    stored: FieldSchema,
    framing: Option<Framing>,
    frame_bytes: usize,
    /// Whether frames are kept as the decoder packs them, or else framed.
    keeps_packed: bool,
    store: Option<Arc<dyn FrameStore>>,
    /// If an epoch reads near where it has just read, the frames that it mixes at a time.
    mixed_frames: Option<u64>,
    workspaces: Pool<Workspace>,
}

#[derive(Default)]
struct Workspace {
    /// A frame on its way to or from the store.
    kept: Vec<u8>,
    canvas: Canvas,
}

#[derive(Default)]
struct Canvas {
    full_size: Vec<u8>,
    scratch: Scratch,
}

/// A frame of the dataset, and each place in the batch that it fills.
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
        let (stored, framing) = (frames.stored().schema(), frames.framing());
        let frame_bytes = frames.schema_at(Stage::Framed).frame_bytes();
        let keeps_packed = reader.packed_bytes() < frame_bytes;
        let (form, kept_bytes) = match keeps_packed {
            true => ("packed".into(), reader.packed_bytes()),
            false => (serde_json::json!([stored.dtype, framing]).to_string(), frame_bytes),
        };
        Ok(Self {
            store: environment.frame_store(&form, kept_bytes, &reader.files())?,
            selection: frames.selection().clone(),
            mixed_frames: None,
            workspaces: Pool::new(Workspace::default()),
            reader,
            stored,
            framing,
            frame_bytes,
            keeps_packed,
        })
    }

    /// Says that an epoch uses up about this many frames before it moves on to others.
    pub fn read_locally(&mut self, mixed_frames: u64) {
        self.mixed_frames = Some(mixed_frames);
    }

    pub fn reader(&self) -> &dyn VideoReader {
        &*self.reader
    }

    pub fn has_store(&self) -> bool {
        self.store.is_some()
    }

    pub fn kept_bytes(&self) -> usize {
        if self.keeps_packed { self.reader.packed_bytes() } else { self.frame_bytes }
    }

    /// Whether the cache can hold every frame from when it is decoded until it is used.
    pub fn fits(&self, cached_frames: u64) -> bool {
        self.mixed_frames.unwrap_or(u64::MAX).min(self.selection.frames()) <= cached_frames
    }

    pub fn gather(
        &self,
        window: usize,
        runs: Runs<'_>,
        shared: &Shared,
        out: &mut [u8],
    ) -> Result<()> {
        let (cache, bytes) = (shared.cache.here(), out.len());
        let wanted = self.wanted(runs, out);
        self.reader.check_unchanged(&mut wanted.iter().map(|it| it.frame))?;
        let is_kept = |it: &Wanted<'_>| self.has_store() || cache.holds((window, it.frame));
        let kept_bytes = bytes / wanted.len() * wanted.iter().filter(|it| is_kept(it)).count();
        let mut missing = spread(shared.workers(false, kept_bytes), wanted, |mut wanted| {
            self.with_workspace(|space| self.fill_from_kept(window, &mut wanted, cache, space))?;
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
            let Some(_claim) = cache.claim((window, group.start), waits) else {
                return Ok(Some((group, wanted)));
            };
            self.with_workspace(|space| {
                // Another thread may have decoded the group meanwhile.
                let mut each = wanted.iter_mut();
                each.try_for_each(|it| self.fill_from_kept(window, it, cache, space))?;
                self.decode(window, group, wanted, shared, space).map(|()| None)
            })
        })
    }

    /// The batch's frames in the dataset's order, each once.
    fn wanted<'a>(&self, runs: Runs<'_>, out: &'a mut [u8]) -> Vec<Wanted<'a>> {
        let frames = spans(runs).flatten().filter_map(|index| self.selection.stored_frame(index));
        let mut places = Vec::from_iter(frames.zip(out.chunks_mut(self.frame_bytes)));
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

    fn fill_from_kept(
        &self,
        window: usize,
        wanted: &mut Wanted<'_>,
        cache: &FrameCache,
        Workspace { kept, canvas }: &mut Workspace,
    ) -> Result<()> {
        let cached = cache.get((window, wanted.frame));
        let kept = match (&cached, &self.store) {
            (Some(cached), _) => Some(cached.bytes()),
            (None, Some(store)) => store.get(self.reader.address(wanted.frame)?, kept),
            (None, None) => None,
        };
        kept.map_or(Ok(()), |kept| wanted.fill(|out| self.draw_kept(kept, canvas, out)))
    }

    fn decode(
        &self,
        window: usize,
        group: Range<u64>,
        wanted: &mut [Wanted<'_>],
        shared: &Shared,
        space: &mut Workspace,
    ) -> Result<()> {
        let mut unfilled = wanted.iter().filter(|it| !it.is_filled()).map(|it| it.frame);
        let Some(first) = unfilled.next() else { return Ok(()) };
        let end = unfilled.next_back().unwrap_or(first) + 1;
        let cache = shared.cache.here();
        // Where frames would be pushed out before their turn, the first to come stay for good.
        let evicts = self.mixed_frames.is_some() && self.fits(shared.cached_frames);
        let has_memory = || evicts || cache.room_for(self.kept_bytes()) > 0;
        let store_for = |frame| {
            let Some(store) = &self.store else { return Ok(None) };
            self.reader.address(frame).map(|it| store.has_room(it).then_some((store, it)))
        };
        // A keyframe costs many times what the frames after it do.
        let ahead = match evicts || store_for(first)?.is_some() {
            true => MOST_FRAMES_AHEAD,
            false => cache.room_for(self.kept_bytes()).saturating_sub(end - first),
        };
        let end = group.end.min(end + ahead.min(MOST_FRAMES_AHEAD));

        let decoded = self.reader.decode(first..end, &mut |frame, picture| {
            let place = wanted.binary_search_by_key(&frame, |it| it.frame).ok();
            let Workspace { kept, canvas } = space;
            let (is_new, store) = (!cache.holds((window, frame)), store_for(frame)?);
            let mut fill = |draw: &mut dyn FnMut(&mut [u8]) -> Result<()>| match place {
                Some(at) => wanted[at].fill(draw),
                None => Ok(()),
            };
            if !is_new || (store.is_none() && !has_memory()) {
                return fill(&mut |out| self.draw(&|to, out| picture.draw(to, out), canvas, out));
            }
            self.pack(picture, canvas, kept)?;
            fill(&mut |out| self.draw_kept(kept, canvas, out))?;
            // The system caches the store's files, once for all processes.
            if !store.is_some_and(|(store, address)| store.put(address, kept)) && has_memory() {
                let spare = cache.make_room(kept.len()).map(Tensor::into_bytes);
                let spare = spare.filter(|spare| spare.len() == kept.len()).unwrap_or_default();
                let (len, bytes) = (kept.len(), std::mem::replace(kept, spare));
                let tensor = Tensor::from_bytes(DType::UInt8, vec![len], bytes)?;
                cache.insert((window, frame), Arc::new(tensor), len);
            }
            Ok(())
        });
        // Damage beyond the wanted frames is an error once those frames are wanted.
        if wanted.iter().all(Wanted::is_filled) { Ok(()) } else { decoded }
    }

    fn pack(&self, picture: &dyn Picture, canvas: &mut Canvas, kept: &mut Vec<u8>) -> Result<()> {
        kept.clear();
        kept.reserve_exact(self.kept_bytes());
        if self.keeps_packed {
            picture.pack(kept);
            return Ok(());
        }
        kept.resize(self.frame_bytes, 0);
        self.draw(&|channels, out| picture.draw(channels, out), canvas, kept)
    }

    fn draw_kept(&self, kept: &[u8], canvas: &mut Canvas, out: &mut [u8]) -> Result<()> {
        if self.keeps_packed {
            return self.draw(&|to, out| self.reader.draw_packed(kept, to, out), canvas, out);
        }
        if kept.len() != out.len() {
            return Err(crate::Error::usage("the frame cache holds a frame of another size"));
        }
        out.copy_from_slice(kept);
        Ok(())
    }

    /// Fills `out` with a framed picture.
    fn draw(
        &self,
        draw: &dyn Fn(Channels, &mut [u8]) -> Result<()>,
        Canvas { full_size, scratch }: &mut Canvas,
        out: &mut [u8],
    ) -> Result<()> {
        match self.framing {
            Some(framing @ Framing { size: Some(_), .. }) => {
                full_size.resize(self.stored.frame_bytes(), 0);
                draw(Channels::Last, full_size)?;
                framing.apply(&self.stored, full_size, out, scratch)
            }
            framing => draw(framing.map_or(Channels::Last, |it| it.channels), out),
        }
    }
}
