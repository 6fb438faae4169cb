//! Reading a camera's frames through decoders that stay open.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::anyhow;
use tensormill_core::Result;
use tensormill_core::cache::Cache;
use tensormill_core::recipe::Channels;
use tensormill_core::video::{Address, Decoding, PictureSink, VideoReader};
use tensormill_formats::Version;
use twox_hash::XxHash3_128;

use crate::camera::Camera;
use crate::clip::{Clip, Span};
use crate::cursor::Cursor;
use crate::idle::Idle;
use crate::mp4::{Codec, Index, Sample};
use crate::picture::{Layout, Picture};

/// The indexes of up to this many files are read at once, and enter the fingerprint.
const MOST_READ_AT_ONCE: usize = 64;
/// Indexes get this much whatever the budget. It holds those of over three hours.
const FEWEST_INDEX_BYTES: u64 = 16_000_000;

pub struct Reader {
    camera: Arc<Camera>,
    layout: Layout,
    indexes: Cache<usize, Index>,
    clips: Cache<usize, Clip>,
    idle: Idle,
    /// The first chosen episode in each file.
    chosen: Vec<usize>,
    identity: u128,
    packed_bytes: usize,
    decoder: String,
    /// Whether the decoder's name belongs in an address.
    decoders_differ: bool,
    decoded: AtomicU64,
    seeks: AtomicU64,
}

impl Reader {
    pub fn new(camera: Arc<Camera>, layout: Layout, index_bytes: u64) -> Self {
        let index_bytes = index_bytes.max(FEWEST_INDEX_BYTES);
        Self {
            indexes: Cache::new(index_bytes / 6 * 5),
            clips: Cache::new(index_bytes / 6),
            idle: Idle::new(),
            chosen: Vec::new(),
            identity: 0,
            packed_bytes: 0,
            decoder: String::new(),
            decoders_differ: false,
            decoded: AtomicU64::new(0),
            seeks: AtomicU64::new(0),
            camera,
            layout,
        }
    }

    /// Finds what can be found cheaply before training starts: missing files, the damaged indexes
    /// of a small dataset, and a codec with no decoder.
    pub fn prepared_for(mut self, frames: &[Range<u64>]) -> Result<Self> {
        self.chosen = self.camera.first_in_each_file(frames);
        let (mut hash, stride) =
            (XxHash3_128::new(), self.chosen.len().div_ceil(MOST_READ_AT_ONCE));
        let sampled = Vec::from_iter(self.chosen.iter().copied().step_by(stride.max(1)));
        self.camera.fetch_indexes(sampled);
        let asks_for_each_file = self.camera.recording.asks_for_each_file();
        for (place, &episode) in
            self.chosen.iter().enumerate().filter(|it| it.0 % stride == 0 || !asks_for_each_file)
        {
            hash.write(
                &self.in_episode(episode, || self.camera.version(episode))?.size.to_le_bytes(),
            );
            if place % stride == 0 {
                let index = self.in_episode(episode, || self.index(episode))?;
                self.decoders_differ |= index.stream().codec == Codec::Mpeg4;
                hash.write(&index.hash.to_le_bytes());
                hash.write(&self.clip(episode)?.hash.to_le_bytes());
            }
        }
        for Span { start, end } in self.camera.episodes_in(frames).map(|it| self.camera.spans[it].1)
        {
            [start, end.unwrap_or(0.0)].iter().for_each(|time| hash.write(&time.to_le_bytes()));
        }
        hash.write(&self.layout.identity().to_le_bytes());
        self.identity = hash.finish_128();
        if let Some(first) = frames.first().map(|frames| frames.start) {
            let mut packed = Vec::new();
            self.decode(first..first + 1, &mut |_, picture| {
                picture.pack(&mut packed);
                Ok(())
            })?;
            let episode = self.camera.episode_of(first);
            let index = self.in_episode(episode, || self.index(episode))?;
            let stream = &index.streams
                [index.samples[self.clip(episode)?.samples[0] as usize].stream as usize];
            let cursor = self.idle.take_any(stream).map_or_else(|| Cursor::new(stream.clone()), Ok);
            let cursor = self.in_episode(episode, || cursor)?;
            self.decoder = cursor.decoder().into();
            self.idle.give_back(cursor);
            self.packed_bytes = packed.len();
        }
        Ok(Self { decoded: 0.into(), seeks: 0.into(), ..self })
    }

    fn in_episode<T>(&self, episode: usize, work: impl FnOnce() -> anyhow::Result<T>) -> Result<T> {
        // A file that is being replaced looks damaged in every other way.
        let changed = |cause| self.camera.check_file(episode).err().unwrap_or(cause);
        work().map_err(|cause| self.camera.error(episode, changed(cause)))
    }

    pub fn index(&self, episode: usize) -> anyhow::Result<Arc<Index>> {
        let (indexes, file) = (self.indexes.for_this_process(), self.camera.spans[episode].0);
        if let Some(index) = indexes.get(file) {
            return Ok(index);
        }
        let index =
            Arc::new(Index::read(self.camera.file(episode, self.camera.version(episode)?.size))?);
        self.camera.check_file(episode)?;
        indexes.insert(file, index.clone(), index.bytes());
        Ok(index)
    }

    pub fn clip(&self, episode: usize) -> Result<Arc<Clip>> {
        let clips = self.clips.for_this_process();
        if let Some(clip) = clips.get(episode) {
            return Ok(clip);
        }
        self.in_episode(episode, || {
            let (camera, index) = (&self.camera, self.index(episode)?);
            let (frames, span) = (camera.frames_of(episode), camera.spans[episode].1);
            let file = camera.file(episode, self.camera.version(episode)?.size);
            let rows = (frames.end - frames.start) as usize;
            let clip = Arc::new(Clip::new(file, &index, span, rows, || camera.row_times(episode))?);
            let stream = |&sample: &u32| index.samples[sample as usize].stream;
            for run in clip.samples.chunk_by(|a, b| stream(a) == stream(b)) {
                self.layout.check(&index.streams[stream(&run[0]) as usize])?;
            }
            clips.insert(episode, clip.clone(), clip.bytes());
            Ok(clip)
        })
    }

    pub fn check_decoder(&self, episode: usize) -> Result<()> {
        self.in_episode(episode, || Cursor::new(self.index(episode)?.streams[0].clone()).map(drop))
    }

    /// A frame's episode, where that starts, and its clip.
    fn locate(&self, frame: u64) -> Result<(usize, u64, Arc<Clip>)> {
        let episode = self.camera.episode_of(frame);
        Ok((episode, self.camera.frames_of(episode).start, self.clip(episode)?))
    }

    /// A decoder that can give a sample, with the rank of the first picture that it will give.
    fn cursor_for(&self, file: usize, index: &Index, sample: u32) -> anyhow::Result<(Cursor, u32)> {
        let Sample { keyframe, rank, .. } = index.samples[sample as usize];
        let earliest = |it: &Cursor| it.earliest(file, keyframe, index).filter(|&it| it <= rank);
        if let Some(on_its_way) = self.idle.take_best(earliest) {
            return Ok(on_its_way);
        }
        let stream = &index.streams[index.samples[keyframe as usize].stream as usize];
        let mut cursor =
            self.idle.take_any(stream).map_or_else(|| Cursor::new(stream.clone()), Ok)?;
        cursor.seek(file, keyframe);
        self.seeks.fetch_add(1, Relaxed);
        Ok((cursor, 0))
    }

    /// Downloads the packets of some rows. Whoever decodes them will hear of any fault.
    fn fetch(&self, episode: usize, rows: Range<usize>) -> Option<()> {
        let (clip, index) = (self.clip(episode).ok()?, self.index(episode).ok()?);
        let keyframes =
            clip.samples[rows].iter().map(|&it| index.samples[it as usize].keyframe as usize);
        let (first, last) = (keyframes.clone().min()?, index.samples[keyframes.max()?]);
        let last = index.samples[last.reach as usize];
        let bytes = index.samples[first].offset..last.offset.saturating_add(last.size.into());
        self.camera.recording.source.server()?.fetch(self.camera.key(episode), bytes).ok()
    }

    fn file_address(&self, episode: usize, version: Version) -> u128 {
        let mut hash = XxHash3_128::new();
        let Version { size, written, touched, .. } = version;
        for part in [size.into(), written, touched, self.layout.identity()] {
            hash.write(&part.to_le_bytes());
        }
        hash.write(self.camera.key(episode).as_bytes());
        hash.write(if self.decoders_differ { self.decoder.as_bytes() } else { &[] });
        hash.finish_128()
    }
}

impl VideoReader for Reader {
    fn identity(&self) -> u128 {
        self.identity
    }

    fn files(&self) -> Vec<u128> {
        let address =
            |&episode: &usize| Some(self.file_address(episode, self.camera.version(episode).ok()?));
        // The frame cache then tells only the first from those that other runs have left.
        let known =
            if self.camera.recording.asks_for_each_file() { MOST_READ_AT_ONCE } else { usize::MAX };
        self.chosen.iter().take(known).filter_map(address).collect()
    }

    fn packed_bytes(&self) -> usize {
        self.packed_bytes
    }

    fn check_unchanged(&self, frames: &mut dyn Iterator<Item = u64>) -> Result<()> {
        let mut last = None;
        let episodes = frames.map(|frame| self.camera.episode_of(frame));
        let mut firsts = episodes.filter(|&episode| {
            let file = self.camera.spans[episode].0;
            last.replace(file) != Some(file)
        });
        firsts.try_for_each(|it| {
            self.camera.check_file(it).map_err(|cause| self.camera.error(it, cause))
        })
    }

    fn group(&self, frame: u64) -> Result<Range<u64>> {
        let (_, start, clip) = self.locate(frame)?;
        let rows = clip.group((frame - start) as usize);
        Ok(start + rows.start as u64..start + rows.end as u64)
    }

    fn fetch_ahead(self: Arc<Self>, frames: &[Range<u64>]) {
        let Some(server) = self.camera.recording.source.server() else { return };
        for frames in frames {
            for episode in self.camera.episodes_in(std::slice::from_ref(frames)) {
                let (own, reader) = (self.camera.frames_of(episode), Arc::downgrade(&self));
                let rows = frames.start.saturating_sub(own.start) as usize
                    ..(frames.end.min(own.end) - own.start) as usize;
                server.in_background(Box::new(move || {
                    reader.upgrade().and_then(|reader| reader.fetch(episode, rows));
                }));
            }
        }
    }

    fn address(&self, frame: u64) -> Result<Address> {
        let (episode, start, clip) = self.locate(frame)?;
        let file =
            self.file_address(episode, self.in_episode(episode, || self.camera.version(episode))?);
        Ok(Address {
            file,
            clip: clip.hash,
            frame: frame - start,
            frames: clip.samples.len() as u64,
        })
    }

    fn decode(&self, frames: Range<u64>, sink: &mut PictureSink<'_>) -> Result<()> {
        let (episode, start, clip) = self.locate(frames.start)?;
        let [first, end] = [frames.start, frames.end].map(|frame| (frame - start) as usize);
        let (index, size) = self.in_episode(episode, || {
            Ok((self.index(episode)?, self.camera.version(episode)?.size))
        })?;
        let (number, file) = (self.camera.spans[episode].0, self.camera.file(episode, size));
        let (mut cursor, earliest) =
            self.in_episode(episode, || self.cursor_for(number, &index, clip.samples[first]))?;
        let rows = clip.group(first).start..end;
        for row in rows.filter(|&row| index.samples[clip.samples[row] as usize].rank >= earliest) {
            let picture = self.in_episode(episode, || {
                let planes = cursor.advance_to(file, &index, clip.samples[row])?;
                // The packets might be those of a file that has taken this one's place.
                self.camera.check_file(episode)?;
                Picture::new(planes, &self.layout).map_err(|cause| anyhow!("row {row}: {cause}"))
            })?;
            sink(start + row as u64, &picture)?;
        }
        self.decoded.fetch_add(std::mem::take(&mut cursor.decoded), Relaxed);
        self.idle.give_back(cursor);
        Ok(())
    }

    fn draw_packed(&self, packed: &[u8], channels: Channels, out: &mut [u8]) -> Result<()> {
        let picture =
            Picture::unpack(packed, &self.layout).map_err(tensormill_core::Error::usage)?;
        tensormill_core::video::Picture::draw(&picture, channels, out)
    }

    fn decoding(&self) -> Decoding {
        let mut decoding = Decoding::default();
        decoding.decoder.clone_from(&self.decoder);
        (decoding.frames, decoding.seeks) = (self.decoded.load(Relaxed), self.seeks.load(Relaxed));
        decoding
    }
}
