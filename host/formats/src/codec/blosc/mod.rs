//! The Blosc 1 container: blocks that are each shuffled, split into streams and compressed.
//!
//! In the browser zarrs uses a Rust port of the C library, which misreads some bit-shuffled
//! blocks. One safe decoder gives every target the same bytes.

mod blosclz;

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::ZlibDecoder;

use super::compression::check_expansion;
use super::shuffle::{bit_planes_to_byte_planes, unshuffle_bytes};
use crate::array::grow;

const HEADER_BYTES: usize = 16;
const BYTE_SHUFFLED: u8 = 0x01;
const UNCOMPRESSED: u8 = 0x02;
const BIT_SHUFFLED: u8 = 0x04;
const UNSPLIT: u8 = 0x10;

pub(super) fn decode(input: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
    let header = Header::parse(input)?;
    check_expansion(header.decoded_bytes as u64, limit)?;
    if header.has(UNCOMPRESSED) {
        out.extend_from_slice(slice(input, HEADER_BYTES, header.decoded_bytes)?);
        return Ok(());
    }
    let mut compressor = Compressor::new(header.flags >> 5)?;
    let (mut planes, mut byte_planes) = (Vec::new(), Vec::new());
    for (index, done) in (0..header.decoded_bytes).step_by(header.block_bytes).enumerate() {
        let len = header.block_bytes.min(header.decoded_bytes - done);
        let start = number_at(input, HEADER_BYTES + 4 * index)?;
        let mut expand = |to: &mut [u8]| compressor.expand(input, start, header.streams(len), to);
        let (block, size) = (grow(out, len)?, header.element_bytes);
        if header.has(BYTE_SHUFFLED) && size > 1 {
            expand(resized(&mut planes, len)?)?;
            unshuffle_bytes(&planes, block, size);
        } else if header.is_bit_shuffled(len) {
            expand(resized(&mut planes, len)?)?;
            bit_planes_to_byte_planes(&planes, resized(&mut byte_planes, len)?, size);
            unshuffle_bytes(&byte_planes, block, size);
        } else {
            expand(block)?;
        }
    }
    Ok(())
}

struct Header {
    flags: u8,
    element_bytes: usize,
    decoded_bytes: usize,
    block_bytes: usize,
}

impl Header {
    fn parse(input: &[u8]) -> Result<Self> {
        let bytes = slice(input, 0, HEADER_BYTES)?;
        ensure!(matches!(bytes[0], 1 | 2), "the header is damaged, or not that of Blosc 1");
        let (held, stated) = (input.len(), number_at(bytes, 12)?);
        ensure!(held >= stated, "truncated: it has {held} of its {stated} bytes");
        let header = Self {
            flags: bytes[2],
            element_bytes: bytes[3].into(),
            decoded_bytes: number_at(bytes, 4)?,
            block_bytes: number_at(bytes, 8)?,
        };
        ensure!(header.element_bytes > 0 && header.block_bytes > 0, "the header is damaged");
        Ok(header)
    }

    fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Blosc skips the bit shuffle of a block whose elements do not come in eights, and leaves
    /// the flag set.
    fn is_bit_shuffled(&self, block_len: usize) -> bool {
        let count = block_len / self.element_bytes;
        self.has(BIT_SHUFFLED) && count > 0 && count.is_multiple_of(8)
    }

    /// A full block of enough small elements has a stream for each byte of an element.
    fn streams(&self, block_len: usize) -> usize {
        let size = self.element_bytes;
        let can_split = block_len == self.block_bytes && size <= 16 && block_len / size >= 128;
        if can_split && !self.has(UNSPLIT) { size } else { 1 }
    }
}

enum Compressor {
    BloscLz,
    Lz4,
    Zlib,
    Zstd(zstd::bulk::Decompressor<'static>),
}

impl Compressor {
    fn new(code: u8) -> Result<Self> {
        Ok(match code {
            0 => Self::BloscLz,
            1 => Self::Lz4,
            2 => bail!("snappy is not supported"),
            3 => Self::Zlib,
            4 => Self::Zstd(zstd::bulk::Decompressor::new()?),
            _ => bail!("the header names an unknown compressor"),
        })
    }

    /// Fills a block from the streams that start at `at`, each of which follows its length.
    fn expand(&mut self, input: &[u8], mut at: usize, streams: usize, to: &mut [u8]) -> Result<()> {
        ensure!(to.len().is_multiple_of(streams), "the header is damaged");
        for part in to.chunks_exact_mut(to.len() / streams) {
            let stream = slice(input, at.saturating_add(4), number_at(input, at)?)?;
            at += 4 + stream.len();
            if stream.len() == part.len() {
                part.copy_from_slice(stream);
                continue;
            }
            let written = match self {
                Self::BloscLz => blosclz::decode(stream, part).context("a block is damaged")?,
                Self::Lz4 => lz4_flex::block::decompress_into(stream, part)?,
                Self::Zstd(zstd) => zstd.decompress_to_buffer(stream, part)?,
                Self::Zlib => {
                    let mut zlib = ZlibDecoder::new(stream);
                    zlib.read_exact(part)?;
                    part.len() + zlib.read(&mut [0])?
                }
            };
            ensure!(written == part.len(), "a block has the wrong length");
        }
        Ok(())
    }
}

fn slice(input: &[u8], start: usize, len: usize) -> Result<&[u8]> {
    input.get(start..start.saturating_add(len)).context("it is truncated or damaged")
}

fn number_at(input: &[u8], start: usize) -> Result<usize> {
    Ok(u32::from_le_bytes(slice(input, start, 4)?.try_into()?) as usize)
}

fn resized(scratch: &mut Vec<u8>, len: usize) -> Result<&mut [u8]> {
    grow(scratch, len.saturating_sub(scratch.len()))?;
    scratch.truncate(len);
    Ok(scratch)
}
