//! One camera's video files: copied packets, or pictures that are encoded.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tensormill_core::video::Footage;
use tensormill_core::{DType, Field, Result};
use tensormill_files::At;
use tensormill_formats::Column;
use tensormill_video::{Encoder, VideoWriter};

use super::features::Feature;
use super::jobs::{Encoded, Farmed};
use super::{Episode, Output, file_columns, numbered_file, numbers, pictures, rate};
use crate::Host;

/// No further episode joins a file of this size.
pub const MOST_FILE_BYTES: u64 = 200_000_000;
/// LeRobot finds a frame by its time in float32, which later than this misses its own tolerance.
const MOST_FILE_SECONDS: f64 = 500.0;

pub struct SavedVideos {
    pub name: String,
    pub notes: Map<String, Value>,
    /// Each episode's file, and its first picture there and the one after its last.
    clips: Vec<(u64, [u64; 2])>,
}

impl SavedVideos {
    /// What the list of episodes says of the camera.
    pub fn columns(&self, fps: f64) -> Result<impl Iterator<Item = Column>> {
        let prefix = format!("videos/{}", self.name);
        let times = |name, end: usize| {
            numbers(
                &format!("{prefix}/{name}"),
                self.clips.iter().map(|(_, it)| it[end] as f64 / fps),
            )
        };
        let files = file_columns(&prefix, self.clips.iter().map(|(file, _)| *file))?;
        Ok(files.into_iter().chain([times("from_timestamp", 0)?, times("to_timestamp", 1)?]))
    }
}

/// What describes the packets that have been encoded.
#[derive(Serialize, Deserialize)]
pub struct Header {
    description: Vec<u8>,
    /// FFmpeg's name for the pixels.
    format: String,
}

/// Encodes some frames as one video. `sink` gets each packet, and whether that is a keyframe.
pub fn encode(
    field: &Field,
    feature: &Feature,
    fps: f64,
    frames: Range<u64>,
    sink: &mut dyn FnMut(&[u8], bool) -> Result<()>,
) -> Result<Header> {
    let fault = |cause: anyhow::Error| {
        cause.downcast().unwrap_or_else(|cause| field.error(format!("{cause:#}")))
    };
    let mut encoder = Encoder::new([feature.shape[0], feature.shape[1]], fps).map_err(fault)?;
    let (format, mut sink) =
        (encoder.format().to_string_lossy().into(), |packet: &[u8], is_key| {
            Ok(sink(packet, is_key)?)
        });
    pictures::for_each(field, feature, frames, |pixels| {
        encoder.send(pixels, &mut sink).map_err(fault)
    })?;
    Ok(Header { description: encoder.finish(&mut sink).map_err(fault)?, format })
}

/// A file of copied packets that further episodes may join.
struct OpenFile {
    writer: VideoWriter<BufWriter<File>>,
    description: Vec<u8>,
    joins_with: Option<Vec<u8>>,
}

pub struct Videos<'a> {
    out: &'a Output<'a>,
    feature: &'a Feature,
    fps: f64,
    farmed: Farmed<'a, Encoded>,
    open: Option<OpenFile>,
    files: u64,
    has_warned: bool,
    saved: SavedVideos,
}

impl<'a> Videos<'a> {
    pub fn new(
        out: &'a Output<'a>,
        feature: &'a Feature,
        fps: f64,
        farmed: Farmed<'a, Encoded>,
    ) -> Self {
        let (mut notes, shape) = (feature.notes.clone(), &feature.shape);
        let sizes = ["video.height", "video.width", "video.channels"].into_iter().zip(shape);
        notes.extend(sizes.map(|(key, size)| (key.into(), json!(size))));
        notes.extend([("video.fps".into(), rate(fps)), ("has_audio".into(), false.into())]);
        let saved = SavedVideos { name: feature.name.clone(), notes, clips: Vec::new() };
        Self { out, feature, fps, farmed, open: None, files: 0, has_warned: false, saved }
    }

    pub fn add(
        &mut self,
        episode: &Episode<'_>,
        host: &Host,
        progress: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let field = episode.dataset.field(&self.feature.field)?;
        let uneven = "its rows skip or repeat pictures of the video";
        let (codec, first) = match field
            .video()
            .map(|video| video.footage(episode.frames.clone()))
            .transpose()?
        {
            Some(Some(footage)) => (footage.codec, self.copy(footage)?),
            Some(None) if field.dtype() != DType::UInt8 => {
                return Err(field.error(format!("{uneven}, and depths cannot be encoded again")));
            }
            footage => {
                if footage.is_some() && !std::mem::replace(&mut self.has_warned, true) {
                    host.warn_or_refuse(field.error(format!("{uneven}, so it is encoded again")))?;
                }
                self.encode(field, episode, progress).map(|()| ("h264", 0))?
            }
        };
        if self.saved.clips.is_empty() {
            self.saved.notes.insert("video.codec".into(), codec.into());
        } else if self.saved.notes["video.codec"] != codec && !self.has_warned {
            self.has_warned = true;
            let cause = "its files get different codecs, which LeRobot reads but cannot merge";
            host.warn_or_refuse(field.error(cause))?;
        }
        self.saved.clips.push((self.files - 1, [first, first + episode.len()]));
        Ok(())
    }

    fn start_file(&mut self) -> Result<VideoWriter<BufWriter<File>>> {
        self.close_file()?;
        let name = numbered_file(&format!("videos/{}", self.feature.name), self.files, "mp4");
        self.files += 1;
        VideoWriter::new(self.out.create(&name)?).at(self.out.target)
    }

    fn close_file(&mut self) -> Result<()> {
        let Some(OpenFile { writer, description, .. }) = self.open.take() else { return Ok(()) };
        self.out.close(writer.finish(&description, self.fps).at(self.out.target)?)
    }

    /// Returns the place of the episode's first picture in its file.
    fn copy(
        &mut self,
        Footage { description, joins_with, packets, first, read, .. }: Footage,
    ) -> Result<u64> {
        let has_room = |it: &mut OpenFile| {
            let seconds = (it.writer.frames() as usize + packets.len()) as f64 / self.fps;
            joins_with.is_some()
                && it.joins_with == joins_with
                && it.writer.bytes() < MOST_FILE_BYTES
                && seconds <= MOST_FILE_SECONDS
        };
        let file = match self.open.take_if(has_room) {
            Some(file) => file,
            None => OpenFile { writer: self.start_file()?, description, joins_with },
        };
        let writer = &mut self.open.insert(file).writer;
        let earlier = writer.frames();
        for (at, (place, is_key)) in packets.into_iter().enumerate() {
            writer.push(&read(at)?, earlier + place, is_key).at(self.out.target)?;
        }
        Ok((earlier + first).into())
    }

    fn encode(
        &mut self,
        field: &Field,
        episode: &Episode<'_>,
        progress: &dyn Fn(u64) -> Result<()>,
    ) -> Result<()> {
        let (mut writer, out) = (self.start_file()?, self.out);
        let mut sink = |packet: &[u8], is_key| {
            writer.push(packet, writer.frames(), is_key).at(out.target)?;
            progress(writer.frames().into())
        };
        let farmed = if field.video().is_none() { self.farmed.next().transpose()? } else { None };
        let Header { description, format } = match farmed {
            Some(Encoded { packets, header }) => packets
                .iter()
                .try_for_each(|(packet, is_key)| sink(packet, *is_key))
                .map(|()| header)?,
            None => encode(field, self.feature, self.fps, episode.frames.clone(), &mut sink)?,
        };
        self.saved.notes.entry("video.pix_fmt").or_insert(format.into());
        self.open = Some(OpenFile { writer, description, joins_with: None });
        Ok(())
    }

    pub fn finish(mut self) -> Result<SavedVideos> {
        self.close_file().map(|()| self.saved)
    }
}
