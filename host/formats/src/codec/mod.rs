//! Decoders for chunks. Each is told how much may come out, so a small file cannot fill memory.

mod blosc;
mod chain;
mod compression;
mod filter;
mod shuffle;

use anyhow::{Context, Result, ensure};

use crate::array::{grow, reserve};
use crate::element::Element;
use crate::strided;
pub(crate) use chain::{Chain, MAX_CHUNK_BYTES};
pub(crate) use compression::Compression;
pub(crate) use filter::{Filter, Formula};

/// One step between a chunk's elements and its stored bytes.
pub(crate) enum Codec {
    Transpose { shape: Vec<usize>, order: Vec<usize>, element_bytes: usize },
    BigEndian(Element),
    Filter(Filter),
    PackBits,
    Shuffle { element_bytes: usize },
    Compression(Compression),
    Checksum { kind: Checksum, is_first: bool },
}

#[derive(Clone, Copy)]
pub(crate) enum Checksum {
    Adler32,
    Crc32,
    Crc32c,
}

impl Codec {
    /// The step for a chunk that is stored with its axes in `order`, if that changes anything.
    pub fn transpose(shape: &[usize], order: Vec<usize>, size: usize) -> Result<Option<Self>> {
        ensure!(
            order.len() == shape.len() && (0..shape.len()).all(|axis| order.contains(&axis)),
            "transpose order {order:?} is not an order of {} axes",
            shape.len()
        );
        let is_needed = !order.is_sorted();
        Ok(is_needed.then(|| Self::Transpose { shape: shape.into(), order, element_bytes: size }))
    }

    /// The step for elements that are stored in this byte order, if that changes anything.
    pub fn byte_order(stored: Element) -> Option<Self> {
        stored.is_big_endian.then_some(Self::BigEndian(stored))
    }

    /// The most that `len` bytes take once encoded. Only compression can take less.
    fn max_encoded_bytes(&self, len: u64) -> u64 {
        match self {
            Self::Transpose { .. } | Self::BigEndian(_) | Self::Shuffle { .. } => len,
            Self::Filter(filter) => {
                len / filter.decoded.size() as u64 * filter.stored.size() as u64
            }
            Self::PackBits => 1 + len.div_ceil(8),
            Self::Compression(_) => len + len / 4 + 4096,
            Self::Checksum { .. } => len + 4,
        }
    }

    /// Appends what `input` decodes to. Compression stops soon after `limit` bytes.
    fn decode(&self, input: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Transpose { shape, order, element_bytes } => {
                let len = shape.iter().product::<usize>() * element_bytes;
                check_len(input.len(), len)?;
                strided::untranspose(input, grow(out, len)?, shape, order, *element_bytes);
            }
            Self::BigEndian(element) => {
                let copy = grow(out, input.len())?;
                copy.copy_from_slice(input);
                element.to_little_endian(copy);
            }
            Self::Filter(filter) => filter.decode(input, out)?,
            Self::PackBits => unpack_bits(input, out)?,
            Self::Shuffle { element_bytes } => {
                shuffle::unshuffle_bytes(input, grow(out, input.len())?, *element_bytes);
            }
            Self::Compression(compression) => compression.decode(input, limit, out)?,
            Self::Checksum { kind, is_first } => {
                let data = kind.verify(input, *is_first)?;
                reserve(out, data.len())?;
                out.extend_from_slice(data);
            }
        }
        Ok(())
    }
}

fn check_len(found: usize, expected: usize) -> Result<()> {
    ensure!(found == expected, "it holds {found} bytes, and its shape calls for {expected}");
    Ok(())
}

/// The first byte tells how many bits of the last one are padding.
fn unpack_bits(input: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let (&padding, packed) = input.split_first().context("it is empty")?;
    let count = packed.len().saturating_mul(8).saturating_sub(padding.into());
    for (at, value) in grow(out, count)?.iter_mut().enumerate() {
        *value = packed[at / 8] >> (7 - at % 8) & 1;
    }
    Ok(())
}

impl Checksum {
    /// The data without its checksum, if the two agree.
    fn verify(self, input: &[u8], is_first: bool) -> Result<&[u8]> {
        let parts = match is_first {
            true => input.split_first_chunk(),
            false => input.split_last_chunk().map(|(data, stored)| (stored, data)),
        };
        let (stored, data) = parts.context("it is too short to hold a checksum")?;
        let computed = match self {
            Self::Adler32 => adler2::adler32_slice(data),
            Self::Crc32c => crc32c::crc32c(data),
            Self::Crc32 => {
                let mut crc = flate2::Crc::new();
                crc.update(data);
                crc.sum()
            }
        };
        ensure!(computed == u32::from_le_bytes(*stored), "it fails its checksum");
        Ok(data)
    }
}
