//! A decoder, and its place in a file.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use crate::decoder::{self, Decoder, Frame, Received};
use crate::mp4::{File, Index, Sample, Stream};
use crate::picture::Planes;

/// No codec holds more pictures back, so a decoder that does has lost one.
const MOST_PENDING: usize = 40;

pub struct Cursor {
    /// Pictures that the decoder has given, with their samples, in order.
    ready: VecDeque<(u32, Box<dyn Frame>)>,
    decoder: Box<dyn Decoder>,
    pub stream: Arc<Stream>,
    /// The file's number, and the keyframe that the decoder has started from.
    place: Option<(usize, u32)>,
    /// The first tag since the last seek. Its high bits count the seeks, so that a picture from
    /// before one is never taken for a sample.
    first_tag: i64,
    /// The sample to send next.
    next: u32,
    /// The samples that were sent and whose pictures have not come.
    pending: BTreeSet<u32>,
    is_drained: bool,
    packet: Vec<u8>,
    /// The frames decoded since this count was last taken.
    pub decoded: u64,
}

impl Cursor {
    pub fn new(stream: Arc<Stream>) -> Result<Self> {
        let (ready, place, first_tag, next, pending, is_drained, packet, decoded) =
            Default::default();
        let decoder = decoder::open(&stream)?;
        Ok(Self {
            ready,
            decoder,
            stream,
            place,
            first_tag,
            next,
            pending,
            is_drained,
            packet,
            decoded,
        })
    }

    pub fn decoder(&self) -> &str {
        self.decoder.name()
    }

    /// The rank of the earliest picture that it can give of a keyframe's group without a seek.
    pub fn earliest(&self, file: usize, keyframe: u32, index: &Index) -> Option<u32> {
        let (sample, _) = self.ready.front().filter(|_| self.place == Some((file, keyframe)))?;
        Some(index.samples[*sample as usize].rank)
    }

    /// Forgets its place, since another reader numbers its files in another way.
    pub fn leave(&mut self) {
        self.place = None;
    }

    pub fn seek(&mut self, file: usize, keyframe: u32) {
        self.ready.clear();
        self.pending.clear();
        self.decoder.reset();
        self.first_tag = self.first_tag.wrapping_add(1 << 32);
        (self.place, self.next, self.is_drained) = (Some((file, keyframe)), keyframe, false);
    }

    /// Decodes on to a sample of the group that it is in. After an error it must not be used.
    pub fn advance_to(&mut self, file: File<'_>, index: &Index, sample: u32) -> Result<Planes<'_>> {
        let rank = |sample: u32| index.samples[sample as usize].rank;
        loop {
            while self.ready.pop_front_if(|(earlier, _)| rank(*earlier) < rank(sample)).is_some() {}
            // A picture may come before one that it was predicted from, and so before a decoder
            // has owned up to damage there.
            let is_sound = self.pending.first().is_none_or(|&unchecked| unchecked > sample);
            match self.ready.front() {
                Some((first, _)) if *first != sample => bail!(damaged(rank(sample), "it is lost")),
                Some(_) if is_sound => break,
                _ => self.step(file, index)?,
            }
        }
        let planes = self.ready[0].1.planes()?;
        Ok(Planes { format: planes.format.or_containers(self.stream.colour), ..planes })
    }

    /// Takes a picture from the decoder, or else gives it a packet.
    fn step(&mut self, file: File<'_>, index: &Index) -> Result<()> {
        let rank = |sample: u32| index.samples[sample as usize].rank;
        let awaited = self.pending.iter().copied().min_by_key(|&sample| rank(sample));
        let failed = |cause: anyhow::Error| damaged(awaited.map_or(0, rank), &format!("{cause:#}"));
        match (self.decoder.receive().map_err(failed)?, awaited) {
            (Received::Frame(tag, frame), Some(sample))
                if tag == self.first_tag | i64::from(sample) =>
            {
                self.pending.remove(&sample);
                self.ready.push_back((sample, frame));
                self.decoded += 1;
                Ok(())
            }
            (Received::Nothing, _) if !self.is_drained && self.pending.len() < MOST_PENDING => {
                self.send(file, index)
            }
            _ => Err(failed(anyhow::anyhow!("it is lost"))),
        }
    }

    fn send(&mut self, file: File<'_>, index: &Index) -> Result<()> {
        let (_, keyframe) = self.place.context("the decoder has no place")?;
        let first = index.samples[keyframe as usize];
        // What is shown before the keyframe needs an earlier one.
        let is_decodable = |&at: &u32| index.samples[at as usize].rank >= first.rank;
        let Some(sample) = (self.next..=first.reach).find(is_decodable) else {
            self.is_drained = true;
            return self.decoder.drain();
        };
        let Sample { offset, size, rank, stream, .. } = index.samples[sample as usize];
        ensure!(stream == first.stream, "its encoding changes between two keyframes");
        ensure!(size > 0, damaged(rank, "it is empty"));
        file.check_range(offset, size.into())?;
        self.packet.clear();
        self.packet.try_reserve(size as usize)?;
        self.packet.resize(size as usize, 0);
        file.source.read_at(file.key, offset, &mut self.packet)?;
        if sample == keyframe {
            self.packet.splice(..0, self.stream.headers(&self.packet));
        }
        self.pending.insert(sample);
        self.next = sample + 1;
        let sent = self.decoder.send(&self.packet, self.first_tag | i64::from(sample));
        sent.map_err(|cause| damaged(rank, &format!("{cause:#}")))
    }
}

fn damaged(rank: u32, cause: &str) -> anyhow::Error {
    anyhow::anyhow!("frame {rank} of the file is damaged: {cause}")
}
