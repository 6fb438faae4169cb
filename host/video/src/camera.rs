//! A camera as a field of its dataset.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow};
use tensormill_core::recipe::Channels;
use tensormill_core::video::{Encoding, Footage, Video, VideoReader};
use tensormill_core::{DType, Error, Field, FrameReader, Result};
use tensormill_formats::{Recording, Version};

use crate::clip::Span;
use crate::footage::footage;
use crate::mp4::{File, Index};
use crate::picture::Layout;
use crate::reader::Reader;

/// How many files are tried for a sound one of the size that the description gives.
const MOST_PROBED: usize = 16;
/// A pass over the whole field reads this many frames at a time, if they fit `PASS_BYTES`.
const PASS_FRAMES: u64 = 16;
const PASS_BYTES: u64 = 64 << 20;

/// A recording, with each of its files listed once.
pub struct Camera {
    pub recording: Recording,
    /// The first episode in each file.
    files: Vec<usize>,
    /// Each file's version when the dataset was opened, or when it was first seen after that.
    versions: Vec<OnceLock<Version>>,
    /// Each episode's file and its place there.
    pub spans: Vec<(usize, Span)>,
}

struct CameraField {
    camera: Arc<Camera>,
    layout: Layout,
    encoding: Encoding,
    /// The reader for frames that are read outside a loader.
    reader: OnceLock<Reader>,
}

/// Makes a field of a camera. Its first sound video says what size and type that has.
pub fn open_camera(recording: Recording) -> Result<Field> {
    let camera = Arc::new(Camera::new(recording));
    let index = camera.probe()?;
    let Recording { origin, name, depth, episode_ends, .. } = &camera.recording;
    let layout = Layout::new(index.stream(), depth.as_ref());
    let encoding = Encoding::new(index.stream().codec.name(), index.keyframe_distance());
    let [height, width, channels] = layout.shape().map(|axis| axis as u64);
    let shape = [episode_ends.last().copied().unwrap_or(0), height, width, channels];
    let dtype = if layout.is_depth() { DType::UInt16 } else { DType::UInt8 };
    let field =
        Arc::new(CameraField { camera: camera.clone(), layout, encoding, reader: OnceLock::new() });
    Ok(Field::new(origin, name, dtype, &shape, field.clone())?.with_video(field))
}

impl Camera {
    fn new(recording: Recording) -> Self {
        let (clips, mut numbers, mut files) = (&recording.clips, BTreeMap::new(), Vec::new());
        let spans = clips.iter().enumerate().map(|(episode, clip)| {
            let file = *numbers.entry(&clip.file).or_insert_with(|| {
                files.push(episode);
                files.len() - 1
            });
            let next = clips.get(episode + 1).filter(|next| next.file == clip.file);
            let mut ends = clip.end_seconds.into_iter().chain(next.map(|it| it.start_seconds));
            (
                file,
                Span { start: clip.start_seconds, end: ends.find(|&it| it > clip.start_seconds) },
            )
        });
        let spans = spans.collect();
        let versions = recording.versions(&files).into_iter();
        let versions = versions.map(|it| it.map_or_else(OnceLock::new, OnceLock::from)).collect();
        Self { spans, files, versions, recording }
    }

    pub fn key(&self, episode: usize) -> &str {
        &self.recording.clips[episode].file
    }

    pub fn episode_of(&self, frame: u64) -> usize {
        self.recording.episode_ends.partition_point(|&end| end <= frame)
    }

    pub fn frames_of(&self, episode: usize) -> Range<u64> {
        let ends = &self.recording.episode_ends;
        episode.checked_sub(1).map_or(0, |earlier| ends[earlier])..ends[episode]
    }

    /// The episodes that have some of these frames, in order.
    pub fn episodes_in(&self, frames: &[Range<u64>]) -> impl Iterator<Item = usize> {
        let frames = frames.iter().filter(|frames| !frames.is_empty());
        let episodes =
            frames.flat_map(|it| self.episode_of(it.start)..=self.episode_of(it.end - 1));
        episodes.filter(|&episode| !self.frames_of(episode).is_empty())
    }

    /// In each file, the first episode that has some of these frames.
    pub fn first_in_each_file(&self, frames: &[Range<u64>]) -> Vec<usize> {
        let mut seen = BTreeSet::new();
        self.episodes_in(frames).filter(|&episode| seen.insert(self.spans[episode].0)).collect()
    }

    /// The version of an episode's file that is read.
    pub fn version(&self, episode: usize) -> anyhow::Result<Version> {
        let first_seen = &self.versions[self.spans[episode].0];
        if let Some(&version) = first_seen.get() {
            return Ok(version);
        }
        let version = self.recording.source.version(self.key(episode))?;
        let version = version.context("the file is missing")?;
        Ok(*first_seen.get_or_init(|| version))
    }

    /// Fails if an episode's file is missing, or is no longer that version.
    pub fn check_file(&self, episode: usize) -> anyhow::Result<()> {
        Ok(self.version(episode)?.check(self.recording.source.version(self.key(episode))?)?)
    }

    pub fn file(&self, episode: usize, size: u64) -> File<'_> {
        File { source: &*self.recording.source, key: self.key(episode), size }
    }

    /// Starts to download the indexes of some episodes' files, if those are on a server.
    pub fn fetch_indexes(self: &Arc<Self>, episodes: impl IntoIterator<Item = usize>) {
        let Some(server) = self.recording.source.server() else { return };
        for (episode, camera) in episodes.into_iter().map(|it| (it, Arc::downgrade(self))) {
            server.in_background(Box::new(move || {
                let Some(camera) = camera.upgrade() else { return };
                let _ = camera
                    .version(episode)
                    .and_then(|it| Index::read(camera.file(episode, it.size)));
            }));
        }
    }

    /// Each row's time in its episode.
    pub fn row_times(&self, episode: usize) -> anyhow::Result<Vec<f64>> {
        let frames = self.frames_of(episode);
        match (&self.recording.times, self.recording.fps) {
            (Some(times), _) => Ok(times.read(frames)?.to_f64()),
            (None, Some(fps)) => {
                Ok((0..frames.end - frames.start).map(|it| it as f64 / fps).collect())
            }
            (None, None) => {
                Err(anyhow!("it has not one frame for each row, and those have no times"))
            }
        }
    }

    /// An error that names the dataset, the camera, the episode and its file.
    pub fn error(&self, episode: usize, cause: anyhow::Error) -> Error {
        let Recording { origin, name, episode_numbers, .. } = &self.recording;
        let number = episode_numbers.get(episode).filter(|&&number| number != episode as u64);
        let number = number.map(|it| format!(" (episode_index {it})")).unwrap_or_default();
        let cause = format!("episode {episode}{number}: {}: {cause:#}", self.key(episode));
        Error::field(origin, name, cause)
    }

    fn probe(&self) -> Result<Index> {
        let Recording { origin, name, shape, .. } = &self.recording;
        let read = |&episode: &usize| {
            let version = self.version(episode).ok()?;
            Some(
                Index::read(self.file(episode, version.size)).map_err(|it| self.error(episode, it)),
            )
        };
        let mut best = None;
        for index in self
            .files
            .iter()
            .step_by(self.recording.search_stride(self.files.len()))
            .filter_map(read)
            .take(MOST_PROBED)
        {
            let size = index.as_ref().map(|it| [it.stream().height, it.stream().width]);
            if size.is_ok_and(|size| shape.windows(2).any(|it| *it == size.map(|it| it as u64))) {
                return index;
            }
            if best.as_ref().is_none_or(|best: &Result<_>| best.is_err() && index.is_ok()) {
                best = Some(index);
            }
        }
        best.unwrap_or_else(|| match self.files.first().map(|&it| (it, self.version(it))) {
            Some((episode, Err(cause))) => Err(self.error(episode, cause)),
            _ => Err(Error::field(origin, name, "no episode names a video of it")),
        })
    }
}

impl CameraField {
    fn new_reader(&self, index_bytes: u64) -> Reader {
        Reader::new(self.camera.clone(), self.layout.clone(), index_bytes)
    }

    fn reader(&self) -> &Reader {
        self.reader.get_or_init(|| self.new_reader(0))
    }
}

impl Video for CameraField {
    fn encoding(&self) -> &Encoding {
        &self.encoding
    }

    fn check_files(&self, frames: &[Range<u64>]) -> Result<()> {
        let camera = &self.camera;
        if camera.recording.asks_for_each_file() {
            self.fetch_indexes(frames);
        }
        let check = |episode| camera.check_file(episode).map_err(|it| camera.error(episode, it));
        camera.first_in_each_file(frames).into_iter().try_for_each(check)
    }

    fn fetch_indexes(&self, frames: &[Range<u64>]) {
        self.camera.fetch_indexes(self.camera.first_in_each_file(frames));
    }

    fn check_episode(&self, episode: usize) -> Result<()> {
        if self.camera.frames_of(episode).is_empty() {
            return Ok(());
        }
        self.reader().clip(episode).map(drop)
    }

    fn check_decoder(&self, episode: usize) -> Result<()> {
        self.reader().check_decoder(episode)
    }

    fn misdeclared_size(&self) -> Option<String> {
        let ([height, width, _], declared) = (self.layout.shape(), &self.camera.recording.shape);
        let fits =
            declared.len() < 2 || declared.windows(2).any(|it| it == [height as u64, width as u64]);
        (!fits).then(|| {
            format!("the video is {height} high and {width} wide, and is declared as {declared:?}")
        })
    }

    fn open(&self, frames: &[Range<u64>], index_bytes: u64) -> Result<Arc<dyn VideoReader>> {
        Ok(Arc::new(self.new_reader(index_bytes).prepared_for(frames)?))
    }

    fn footage(&self, frames: Range<u64>) -> Result<Option<Footage>> {
        let episode = self.camera.episode_of(frames.start);
        let (clip, start) = (self.reader().clip(episode)?, self.camera.frames_of(episode).start);
        let shown = &clip.samples[(frames.start - start) as usize..(frames.end - start) as usize];
        let index = self.reader().index(episode);
        let found = index.and_then(|index| footage(self.camera.clone(), episode, &index, shown));
        found.map_err(|cause| self.camera.error(episode, cause))
    }
}

impl FrameReader for CameraField {
    fn read(&self, Range { mut start, end }: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let (reader, frame_bytes) = (self.reader(), self.layout.frame_bytes());
        reader.check_unchanged(&mut (start..end))?;
        while start < end {
            let frames = start..end.min(reader.group(start)?.end);
            reader.decode(frames.clone(), &mut |frame, picture| {
                if frame < start {
                    return Ok(());
                }
                let filled = out.len();
                out.resize(filled + frame_bytes, 0);
                picture.draw(Channels::Last, &mut out[filled..])
            })?;
            start = frames.end;
        }
        Ok(())
    }

    fn chunk_frames(&self) -> u64 {
        let most = (PASS_BYTES / self.layout.frame_bytes() as u64).max(1);
        PASS_FRAMES.next_multiple_of(self.encoding.keyframe_distance).min(most)
    }
}
