//! A camera's videos, seen through a cut.

use std::ops::Range;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::cut::Cut;
use crate::Result;
use crate::recipe::Channels;
use crate::video::{Address, Decoding, Encoding, Footage, PictureSink, Video, VideoReader};

pub struct CutVideo {
    beneath: Arc<dyn Video>,
    cut: Arc<Cut>,
}

impl CutVideo {
    pub fn new(beneath: Arc<dyn Video>, cut: Arc<Cut>) -> Self {
        Self { beneath, cut }
    }
}

impl Video for CutVideo {
    fn encoding(&self) -> &Encoding {
        self.beneath.encoding()
    }

    fn check_files(&self, frames: &[Range<u64>]) -> Result<()> {
        self.beneath.check_files(&self.cut.beneath(frames))
    }

    fn fetch_indexes(&self, frames: &[Range<u64>]) {
        self.beneath.fetch_indexes(&self.cut.beneath(frames));
    }

    fn check_episode(&self, episode: usize) -> Result<()> {
        self.beneath.check_episode(self.cut.episodes[episode].0 as usize)
    }

    fn check_decoder(&self, episode: usize) -> Result<()> {
        self.beneath.check_decoder(self.cut.episodes[episode].0 as usize)
    }

    fn misdeclared_size(&self) -> Option<String> {
        self.beneath.misdeclared_size()
    }

    fn open(&self, frames: &[Range<u64>], index_bytes: u64) -> Result<Arc<dyn VideoReader>> {
        let frames = self.cut.beneath(frames);
        let (beneath, mut hash) = (self.beneath.open(&frames, index_bytes)?, XxHash3_128::new());
        hash.write(&beneath.identity().to_le_bytes());
        frames
            .iter()
            .flat_map(|it| [it.start, it.end])
            .for_each(|it| hash.write(&it.to_le_bytes()));
        Ok(Arc::new(CutReader { beneath, cut: self.cut.clone(), identity: hash.finish_128() }))
    }

    fn footage(&self, frames: Range<u64>) -> Result<Option<Footage>> {
        let start = self.cut.frame_beneath(frames.start);
        self.beneath.footage(start..start + (frames.end - frames.start))
    }
}

struct CutReader {
    beneath: Arc<dyn VideoReader>,
    cut: Arc<Cut>,
    identity: u128,
}

impl VideoReader for CutReader {
    fn identity(&self) -> u128 {
        self.identity
    }

    fn files(&self) -> Vec<u128> {
        self.beneath.files()
    }

    fn packed_bytes(&self) -> usize {
        self.beneath.packed_bytes()
    }

    fn check_unchanged(&self, frames: &mut dyn Iterator<Item = u64>) -> Result<()> {
        self.beneath.check_unchanged(&mut frames.map(|frame| self.cut.frame_beneath(frame)))
    }

    fn group(&self, frame: u64) -> Result<Range<u64>> {
        Ok(self.cut.in_view(frame, self.beneath.group(self.cut.frame_beneath(frame))?))
    }

    fn fetch_ahead(self: Arc<Self>, frames: &[Range<u64>]) {
        self.beneath.clone().fetch_ahead(&self.cut.beneath(frames));
    }

    fn address(&self, frame: u64) -> Result<Address> {
        self.beneath.address(self.cut.frame_beneath(frame))
    }

    fn decode(&self, frames: Range<u64>, sink: &mut PictureSink<'_>) -> Result<()> {
        let [own, kept] = self.cut.around(frames.start);
        let [start, end] = [frames.start, frames.end].map(|frame| frame - own.start + kept.start);
        self.beneath.decode(start..end, &mut |frame, picture| match kept.contains(&frame) {
            true => sink(frame - kept.start + own.start, picture),
            false => Ok(()),
        })
    }

    fn draw_packed(&self, packed: &[u8], channels: Channels, out: &mut [u8]) -> Result<()> {
        self.beneath.draw_packed(packed, channels, out)
    }

    fn decoding(&self) -> Decoding {
        self.beneath.decoding()
    }
}
