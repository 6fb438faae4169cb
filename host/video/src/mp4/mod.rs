//! An MP4 file's index: where each frame lies, when it is shown, and what it is decoded from.

mod boxes;
mod refresh;
mod stream;
mod track;
pub mod write;

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::{text, try_zeros};
use tensormill_formats::{ByteSource, refuse_lfs_pointer};
use twox_hash::XxHash3_128;

use boxes::{Bytes, DAMAGED};
pub use stream::{Codec, Stream};
use track::{Edit, Listed, MOST_SAMPLES, Track};
pub use write::VideoWriter;

const MOST_INDEX_BYTES: u64 = 512_000_000;
const FIRST_KINDS: [&[u8; 4]; 6] = [b"ftyp", b"moov", b"mdat", b"free", b"skip", b"wide"];

/// A file that exists in a source.
#[derive(Clone, Copy)]
pub struct File<'a> {
    pub source: &'a dyn ByteSource,
    pub key: &'a str,
    pub size: u64,
}

pub struct Index {
    pub streams: Vec<Arc<Stream>>,
    /// The box that describes each stream.
    pub descriptions: Vec<Vec<u8>>,
    pub samples: Vec<Sample>,
    /// The sample of each picture that a player shows, in order.
    pub shown: Vec<u32>,
    /// When each of those appears, in seconds after the first, and then when the last one ends.
    pub times: Vec<f64>,
    /// A hash of the index's bytes, which list the size of every frame.
    pub hash: u128,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub offset: u64,
    pub size: u32,
    /// Its place in the order in which a decoder gives the pictures.
    pub rank: u32,
    /// The keyframe to decode it from, or [`Sample::NO_KEYFRAME`].
    pub keyframe: u32,
    /// For a keyframe, the last sample that is decoded from it.
    pub reach: u32,
    pub stream: u32,
}

impl Sample {
    pub const NO_KEYFRAME: u32 = u32::MAX;
}

impl File<'_> {
    pub fn check_range(&self, offset: u64, len: u64) -> Result<()> {
        let [size, end] = [self.size, offset.saturating_add(len)];
        let [has, needs] = [size, end].map(text::grouped);
        ensure!(end <= size, "the file is cut short: it has {has} bytes, and needs {needs}");
        Ok(())
    }

    pub fn read(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.check_range(offset, len)?;
        let mut bytes = try_zeros(len as usize)?;
        self.source.read_at(self.key, offset, &mut bytes)?;
        Ok(bytes)
    }
}

impl Index {
    pub fn read(file: File<'_>) -> Result<Self> {
        ensure!(file.size > 0, "the file is empty");
        let (mut start, mut track, mut hash) = (0, None::<Track>, XxHash3_128::new());
        while start == 0 || file.size.saturating_sub(start) >= 8 {
            let head = file.read(start, (file.size - start).min(32))?;
            if start == 0 {
                refuse_lfs_pointer(&head)?;
                let is_mp4 = FIRST_KINDS.iter().any(|&kind| head.get(4..8) == Some(kind));
                ensure!(is_mp4, "it is not an MP4 file");
            }
            let mut rest = Bytes(&head);
            let Ok((kind, size)) = rest.header() else { break };
            let header = (head.len() - rest.0.len()) as u64;
            let size = if size == 0 { file.size - start } else { size };
            let Some(len) = size.checked_sub(header) else { break };
            let is_whole = file.check_range(start, size).is_ok();
            // A recorder that was killed leaves its last fragment cut, and the others sound.
            if (&kind, track.is_some()) == (b"moov", false) || (&kind, is_whole) == (b"moof", true)
            {
                let most = text::bytes(MOST_INDEX_BYTES);
                ensure!(len <= MOST_INDEX_BYTES || !is_whole, "its index has over {most}");
                let body = file.read(start + header, len)?;
                hash.write(&body);
                match &mut track {
                    Some(track) => track.add_fragment(Bytes(&body), start)?,
                    None => track = Some(Track::parse(Bytes(&body), file.size)?),
                }
            }
            start = start.saturating_add(size);
        }
        let cut = "it has no index, so it was cut short or its recording never finished";
        let mut track = track.context(cut)?;
        refresh::unmark_predicted_keyframes(&mut track, file)?;
        Self::new(track, hash.finish_128())
    }

    fn new(
        Track { streams, descriptions, timescale, samples: listed, edits, .. }: Track,
        hash: u128,
    ) -> Result<Self> {
        let mut order = Vec::from_iter(0..listed.len() as u32);
        order.sort_by_key(|&sample| listed[sample as usize].time);
        let (shown, ticks) = apply_edits(&listed, &order, &edits)?;
        let (Some(&first), Some(&last)) = (ticks.first(), shown.last()) else {
            bail!("it has no frames");
        };
        // Some writers give the last frame no duration.
        let (latest, gaps) = (ticks[ticks.len() - 1], ticks.len() as i64 - 1);
        let usual = latest.saturating_sub(first).checked_div(gaps);
        let end = latest.saturating_add(usual.unwrap_or(listed[last as usize].duration.into()));
        let seconds = |tick: i64| tick.saturating_sub(first) as f64 / f64::from(timescale);
        let times = ticks.into_iter().chain([end]).map(seconds).collect();
        Ok(Self {
            streams,
            descriptions,
            samples: link_to_keyframes(&listed, &order),
            shown,
            times,
            hash,
        })
    }

    /// The stream of the first picture.
    pub fn stream(&self) -> &Stream {
        &self.streams[self.samples[self.shown[0] as usize].stream as usize]
    }

    /// The most pictures that are decoded from one keyframe.
    pub fn keyframe_distance(&self) -> u64 {
        let keyframe = |sample: &u32| self.samples[*sample as usize].keyframe;
        let groups = self.shown.chunk_by(|a, b| keyframe(a) == keyframe(b));
        groups.map(<[u32]>::len).max().unwrap_or(1) as u64
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        size_of_val(&self.samples[..]) + size_of_val(&self.shown[..]) + size_of_val(&self.times[..])
    }
}

/// The samples that the edit list shows, and their times in the movie.
fn apply_edits(listed: &[Listed], order: &[u32], edits: &[Edit]) -> Result<(Vec<u32>, Vec<i64>)> {
    let time = |sample: &u32| listed[*sample as usize].time;
    if edits.iter().all(|edit| edit.start.is_none()) {
        return Ok((order.into(), order.iter().map(time).collect()));
    }
    let (mut shown, mut ticks, mut clock) = (Vec::new(), Vec::new(), 0i64);
    for &Edit { start, duration } in edits {
        if let Some(start) = start {
            let end = if duration == 0 { i64::MAX } else { start.saturating_add(duration) };
            let [first, last] =
                [start, end].map(|tick| order.partition_point(|it| time(it) < tick));
            let most = (order.len() * 4).min(MOST_SAMPLES as usize);
            ensure!(shown.len() + last - first <= most, "its edit list repeats too many frames");
            shown.extend(&order[first..last]);
            ticks
                .extend(order[first..last].iter().map(|it| clock.saturating_add(time(it) - start)));
        }
        clock = clock.saturating_add(duration);
    }
    ensure!(ticks.is_sorted(), DAMAGED);
    Ok((shown, ticks))
}

/// Finds each sample's keyframe. In an open group, a sample that follows a keyframe in the file but
/// is shown before it needs the keyframe before that.
fn link_to_keyframes(listed: &[Listed], order: &[u32]) -> Vec<Sample> {
    let unlinked = |&Listed { offset, size, stream, .. }| Sample {
        offset,
        size,
        stream,
        rank: 0,
        keyframe: Sample::NO_KEYFRAME,
        reach: 0,
    };
    let mut samples = Vec::from_iter(listed.iter().map(unlinked));
    (0..).zip(order).for_each(|(rank, &sample)| samples[sample as usize].rank = rank);
    let mut keyframes = [None; 2];
    for (at, Listed { is_key, .. }) in listed.iter().enumerate() {
        if *is_key {
            keyframes = [Some(at), keyframes[0]];
        }
        let mut candidates = keyframes.into_iter().flatten();
        if let Some(keyframe) = candidates.find(|&it| samples[it].rank <= samples[at].rank) {
            (samples[at].keyframe, samples[keyframe].reach) = (keyframe as u32, at as u32);
        }
    }
    samples
}
