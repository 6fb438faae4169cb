//! A sample description: the codec, and what its decoder must be told.

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::{Field, text};

use super::boxes::{Bytes, DAMAGED, Kind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codec {
    Av1,
    H264,
    Hevc,
    Mpeg4,
}

impl Codec {
    pub fn name(self) -> &'static str {
        match self {
            Self::Av1 => "av1",
            Self::H264 => "h264",
            Self::Hevc => "hevc",
            Self::Mpeg4 => "mpeg4",
        }
    }
}

/// A decoder serves all streams that are equal.
#[derive(Debug, PartialEq, Eq)]
pub struct Stream {
    pub codec: Codec,
    pub height: usize,
    pub width: usize,
    /// The codec's own record, which FFmpeg calls extradata.
    pub config: Vec<u8>,
    /// The container's word on colour: the matrix's number, and whether the range is full.
    pub colour: Option<(u16, bool)>,
}

impl Stream {
    pub fn parse(kind: Kind, mut entry: Bytes<'_>) -> Result<Self> {
        let (codec, config) = match &kind {
            b"av01" => (Codec::Av1, b"av1C"),
            b"avc1" | b"avc3" => (Codec::H264, b"avcC"),
            b"hvc1" | b"hev1" => (Codec::Hevc, b"hvcC"),
            b"mp4v" => (Codec::Mpeg4, b"esds"),
            _ => bail!(unknown(&format!("'{}'", kind.escape_ascii()))),
        };
        entry.take(24)?;
        let (width, height) = (usize::from(entry.u16()?), usize::from(entry.u16()?));
        ensure!(width > 0 && height > 0, "{DAMAGED}: its pictures have no size");
        ensure!(
            (width * height) as u64 * 3 <= Field::MAX_FRAME_BYTES,
            "its pictures of {height} by {width} have over {}",
            text::bytes(Field::MAX_FRAME_BYTES)
        );
        entry.take(50)?;
        let config = entry.required(&[config])?;
        let config = if codec == Codec::Mpeg4 { mpeg4_config(config.full()?)? } else { config.0 };
        let colour = entry.child(b"colr")?.and_then(|colour| match *colour.0 {
            [b'n', b'c', b'l', _, _, _, _, _, high, low, ref range @ ..] => Some((
                u16::from_be_bytes([high, low]),
                range.first().is_some_and(|it| it >> 7 == 1),
            )),
            _ => None,
        });
        Ok(Self { codec, height, width, config: config.into(), colour })
    }

    /// The record's headers as the start of a packet. They go before the keyframe after each seek,
    /// since a decoder has then dropped them, or holds those of another part of the file.
    pub fn headers(&self, keyframe: &[u8]) -> Vec<u8> {
        const MPEG4_LAYER: [u8; 4] = [0, 0, 1, 0x20];
        let mut config = Bytes(&self.config);
        let sets = match self.codec {
            Codec::Av1 => return self.config.get(4..).unwrap_or_default().into(),
            // Given two layer headers, the MPEG-4 decoder would take the first.
            Codec::Mpeg4 if keyframe.windows(4).take(64).any(|it| it == MPEG4_LAYER) => {
                Ok(Vec::new())
            }
            Codec::Mpeg4 => return self.config.clone(),
            Codec::H264 => h264_sets(&mut config),
            Codec::Hevc => hevc_sets(config),
        };
        let prefixed = sets.unwrap_or_default().into_iter().flat_map(|set| {
            let len = (set.len() as u32).to_be_bytes();
            len.into_iter().skip(4 - self.prefix_bytes()).chain(set.iter().copied())
        });
        prefixed.collect()
    }

    /// In H.264 and HEVC, the bytes that state the length of each unit in a packet.
    pub fn prefix_bytes(&self) -> usize {
        let at = if self.codec == Codec::Hevc { 21 } else { 4 };
        self.config.get(at).map_or(4, |byte| usize::from(byte & 3) + 1)
    }

    /// Whether its samples have more than 8 bits, and whether they have no colour.
    pub fn is_deep_and_grey(&self) -> (bool, bool) {
        let byte = |at: usize| self.config.get(at).copied();
        match self.codec {
            Codec::Av1 => byte(2).map(|it| (it & 0x40 != 0, it & 0x10 != 0)),
            Codec::Hevc => byte(17).zip(byte(16)).map(|(bits, it)| (bits & 7 > 0, it & 3 == 0)),
            Codec::H264 => h264_format(Bytes(&self.config)).ok(),
            Codec::Mpeg4 => None,
        }
        .unwrap_or_default()
    }
}

fn unknown(codec: &str) -> String {
    format!("its codec is {codec}, and only AV1, H.264, HEVC and MPEG-4 Part 2 are read")
}

fn take_sets<'a>(config: &mut Bytes<'a>, count: u16, sets: &mut Vec<&'a [u8]>) -> Result<()> {
    for _ in 0..count {
        let len = config.u16()?;
        sets.push(config.take(len.into())?);
    }
    Ok(())
}

/// The parameter sets at the start of a record.
fn h264_sets<'a>(config: &mut Bytes<'a>) -> Result<Vec<&'a [u8]>> {
    let mut sets = Vec::new();
    config.take(5)?;
    for mask in [0x1f, 0xff] {
        let count = config.u8()? & mask;
        take_sets(config, count.into(), &mut sets)?;
    }
    Ok(sets)
}

fn hevc_sets(mut config: Bytes<'_>) -> Result<Vec<&[u8]>> {
    let mut sets = Vec::new();
    config.take(22)?;
    for _ in 0..config.u8()? {
        let (kind, count, before) = (config.u8()? & 0x3f, config.u16()?, sets.len());
        take_sets(&mut config, count, &mut sets)?;
        // The others are messages, such as the encoder's settings.
        sets.truncate(if (32..=34).contains(&kind) { sets.len() } else { before });
    }
    Ok(sets)
}

/// Only the high profiles state their format, after their parameter sets.
fn h264_format(mut config: Bytes<'_>) -> Result<(bool, bool)> {
    h264_sets(&mut config)?;
    let [chroma, bits] = config.array()?;
    Ok((bits & 7 > 0, chroma & 3 == 0))
}

/// The decoder's record, three descriptors deep.
fn mpeg4_config(esds: Bytes<'_>) -> Result<&[u8]> {
    const MPEG4_VISUAL: u8 = 0x20;
    let mut stream = descriptor(esds, 3)?;
    let [_, _, flags] = stream.array()?;
    stream.take(2 * usize::from(flags >> 7))?;
    let url = if flags & 0x40 != 0 { stream.u8()? } else { 0 };
    stream.take(usize::from(url) + 2 * usize::from(flags >> 5 & 1))?;
    let mut decoder = descriptor(stream, 4)?;
    let object = decoder.take(13)?[0];
    ensure!(object == MPEG4_VISUAL, unknown(&format!("MPEG's object type {object:#04x}")));
    // Without this descriptor, the record is in the keyframes.
    Ok(descriptor(decoder, 5).map_or(&[], |config| config.0))
}

fn descriptor(mut bytes: Bytes<'_>, tag: u8) -> Result<Bytes<'_>> {
    ensure!(bytes.u8()? == tag, DAMAGED);
    let mut len = 0;
    for _ in 0..4 {
        let byte = bytes.u8()?;
        len = len << 7 | usize::from(byte & 0x7f);
        if byte < 0x80 {
            break;
        }
    }
    bytes.take(len.min(bytes.0.len())).map(Bytes).context(DAMAGED)
}
