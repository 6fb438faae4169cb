//! A file's first video track, as its boxes list it.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tensormill_core::text;

use super::boxes::{Bytes, DAMAGED};
use super::stream::Stream;

/// The most samples of a track, which is over six days at 30 frames a second.
pub const MOST_SAMPLES: u64 = 1 << 24;

pub struct Track {
    id: u32,
    pub streams: Vec<Arc<Stream>>,
    /// The box that describes each stream, with its header.
    pub descriptions: Vec<Vec<u8>>,
    /// The ticks in a second.
    pub timescale: u32,
    pub samples: Vec<Listed>,
    pub edits: Vec<Edit>,
    /// When the next sample is decoded.
    clock: i64,
    /// What a fragment's samples have where it does not say.
    defaults: Defaults,
    file_size: u64,
}

pub struct Listed {
    pub offset: u64,
    pub size: u32,
    /// When it is shown, in ticks.
    pub time: i64,
    pub duration: u32,
    pub stream: u32,
    pub is_key: bool,
}

/// A stretch of the movie, in the track's ticks.
pub struct Edit {
    /// The time that it shows first. Without one, it shows nothing.
    pub start: Option<i64>,
    /// At 0, it runs to the track's end.
    pub duration: i64,
}

#[derive(Clone, Copy, Default)]
struct Defaults {
    stream: u32,
    duration: u32,
    size: u32,
    flags: u32,
}

/// The word after the two times of a header: a timescale, or a track's id.
fn after_times(mut header: Bytes<'_>) -> Result<u32> {
    let (is_long, _) = header.version()?;
    header.take(if is_long { 16 } else { 8 })?;
    header.u32()
}

/// Each value of a table of runs, as often as its run says.
fn expanded(table: Bytes<'_>) -> Result<impl Iterator<Item = u32>> {
    let runs = table.full()?.entries(8)?.filter_map(|mut it| it.u32().ok().zip(it.u32().ok()));
    Ok(runs.flat_map(|(count, value)| std::iter::repeat_n(value, count as usize)))
}

impl Track {
    pub fn parse(movie: Bytes<'_>, file_size: u64) -> Result<Self> {
        let is_video = |track: &Bytes<'_>| {
            track.required(&[b"mdia", b"hdlr"]).is_ok_and(|it| it.0.get(8..12) == Some(b"vide"))
        };
        let track = movie.all(b"trak")?.into_iter().find(is_video).context("it has no video")?;
        let tables = track.required(&[b"mdia", b"minf", b"stbl"])?;
        let mut entries = tables.required(&[b"stsd"])?.full()?;
        entries.u32()?;
        let descriptions =
            entries.children()?.into_iter().map(|(kind, it)| super::write::boxed(&kind, &[it.0]));
        let streams = entries.children()?.into_iter();
        let streams = streams.map(|(kind, entry)| Stream::parse(kind, entry).map(Arc::new));
        let mut parsed = Self {
            id: after_times(track.required(&[b"tkhd"])?)?,
            streams: streams.collect::<Result<_>>()?,
            descriptions: descriptions.collect(),
            timescale: after_times(track.required(&[b"mdia", b"mdhd"])?)?,
            samples: Vec::new(),
            edits: Vec::new(),
            clock: 0,
            defaults: Defaults::default(),
            file_size,
        };
        ensure!(parsed.timescale > 0, "{DAMAGED}: its times have no unit");
        parsed.add_tables(tables)?;
        if let Some(list) = track.child(b"edts")?.map(|it| it.child(b"elst")).transpose()?.flatten()
        {
            parsed.add_edits(list, after_times(movie.required(&[b"mvhd"])?)?)?;
        }
        for defaults in movie.child(b"mvex")?.map_or(Ok(Vec::new()), |it| it.all(b"trex"))? {
            let mut words = defaults.full()?;
            if words.u32()? == parsed.id {
                let [stream, duration, size, flags] = [(); 4].map(|()| words.u32().unwrap_or(0));
                parsed.defaults = Defaults { stream, duration, size, flags };
            }
        }
        Ok(parsed)
    }

    /// Keeps a few bytes from claiming millions of samples.
    fn make_room(&mut self, count: u32) -> Result<()> {
        let total = self.samples.len() as u64 + u64::from(count);
        ensure!(total <= self.file_size, "{DAMAGED}: it lists more frames than it has bytes");
        let [claimed, most] = [total, MOST_SAMPLES].map(text::grouped);
        ensure!(total <= MOST_SAMPLES, "it has {claimed} frames, and the limit is {most}");
        self.samples.reserve(count as usize);
        Ok(())
    }

    fn push(&mut self, offset: &mut u64, listed: Defaults, delay: u32, is_key: bool) -> Result<()> {
        let Defaults { stream, duration, size, .. } = listed;
        let stream = stream.wrapping_sub(1);
        ensure!((stream as usize) < self.streams.len(), "{DAMAGED}: a frame has no description");
        // FFmpeg takes the delay for signed in either version of the box.
        let time = self.clock.saturating_add((delay as i32).into());
        self.samples.push(Listed { offset: *offset, size, time, duration, stream, is_key });
        self.clock = self.clock.saturating_add(duration.into());
        *offset = offset.saturating_add(size.into());
        Ok(())
    }

    fn add_tables(&mut self, tables: Bytes<'_>) -> Result<()> {
        let mut sizes = tables.required(&[b"stsz"])?.full()?;
        let (common_size, count) = (sizes.u32()?, sizes.u32()?);
        self.make_room(count)?;
        let mut durations = expanded(tables.required(&[b"stts"])?)?;
        let mut delays = tables.child(b"ctts")?.map(expanded).transpose()?.into_iter().flatten();
        let keys = tables.child(b"stss")?.map(|it| it.full()?.entries(4)).transpose()?;
        let (is_long, chunks) = match tables.child(b"co64")? {
            Some(chunks) => (true, chunks),
            None => (false, tables.required(&[b"stco"])?),
        };
        let mut layouts = tables.required(&[b"stsc"])?.full()?.entries(12)?.peekable();
        let (mut in_chunk, mut stream, are_all_keys) = (0, 1, keys.is_none());
        for (chunk, mut offset) in (1..).zip(chunks.full()?.entries(4 << u8::from(is_long))?) {
            let has_begun = |layout: &Bytes<'_>| { *layout }.u32().is_ok_and(|it| it <= chunk);
            while let Some(mut layout) = layouts.next_if(has_begun) {
                (_, in_chunk, stream) = (layout.u32()?, layout.u32()?, layout.u32()?);
            }
            let mut offset = offset.word(is_long)?;
            for _ in 0..in_chunk.min(count - self.samples.len() as u32) {
                let size = if common_size == 0 { sizes.u32()? } else { common_size };
                let duration = durations.next().context(DAMAGED)?;
                let listed = Defaults { stream, duration, size, flags: 0 };
                self.push(&mut offset, listed, delays.next().unwrap_or(0), are_all_keys)?;
            }
        }
        ensure!(self.samples.len() == count as usize, "{DAMAGED}: some frames have no place");
        for mut key in keys.into_iter().flatten() {
            let sample = self.samples.get_mut(key.u32()?.wrapping_sub(1) as usize);
            sample.context(DAMAGED)?.is_key = true;
        }
        Ok(())
    }

    fn add_edits(&mut self, mut list: Bytes<'_>, movie_timescale: u32) -> Result<()> {
        let (is_long, _) = list.version()?;
        ensure!(movie_timescale > 0, "{DAMAGED}: its times have no unit");
        for mut entry in list.entries(if is_long { 20 } else { 12 })? {
            let (duration, start) = (entry.word(is_long)?, entry.word(is_long)?);
            let start = if is_long { start as i64 } else { (start as i32).into() };
            ensure!(start < 0 || entry.u32()? == 1 << 16, "its edit list changes the speed");
            let scale = u128::from(movie_timescale);
            let ticks = (u128::from(duration) * u128::from(self.timescale) + scale / 2) / scale;
            let duration = i64::try_from(ticks).unwrap_or(i64::MAX);
            self.edits.push(Edit { start: (start >= 0).then_some(start), duration });
        }
        Ok(())
    }

    /// Adds the samples of a `moof` box that starts at this byte of the file.
    pub fn add_fragment(&mut self, fragment: Bytes<'_>, start: u64) -> Result<()> {
        const IS_NOT_KEY: u32 = 0x0101_0000;
        for (place, part) in fragment.all(b"traf")?.into_iter().enumerate() {
            let mut header = part.required(&[b"tfhd"])?;
            let (_, flags) = header.version()?;
            if header.u32()? != self.id {
                continue;
            }
            // Its data would follow that of the track before it, whose size is not known here.
            ensure!(place == 0 || flags & 0x2_0001 != 0, "a fragment does not say where it is");
            let base = if flags & 1 != 0 { header.u64()? } else { start };
            let mut or = |bit: u32, usual| if flags & bit != 0 { header.u32() } else { Ok(usual) };
            let Defaults { stream, duration, size, flags: sample_flags } = self.defaults;
            let (stream, duration) = (or(2, stream)?, or(8, duration)?);
            let (size, sample_flags) = (or(0x10, size)?, or(0x20, sample_flags)?);
            if let Some(mut time) = part.child(b"tfdt")? {
                let (is_long, _) = time.version()?;
                self.clock = time.word(is_long)?.try_into().context(DAMAGED)?;
            }
            let mut offset = base;
            for mut run in part.all(b"trun")? {
                let ((_, flags), count) = (run.version()?, run.u32()?);
                self.make_room(count)?;
                if flags & 1 != 0 {
                    offset = base.wrapping_add_signed((run.u32()? as i32).into());
                }
                let mut or = |bit: u32, usual| if flags & bit != 0 { run.u32() } else { Ok(usual) };
                let first_flags = or(4, sample_flags)?;
                for at in 0..count {
                    let (duration, size) = (or(0x100, duration)?, or(0x200, size)?);
                    let flags = or(0x400, if at == 0 { first_flags } else { sample_flags })?;
                    let listed = Defaults { stream, duration, size, flags };
                    self.push(&mut offset, listed, or(0x800, 0)?, flags & IS_NOT_KEY == 0)?;
                }
            }
        }
        Ok(())
    }
}
