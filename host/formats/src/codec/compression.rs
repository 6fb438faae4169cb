//! General-purpose compression.
//!
//! zarrs lacks LZ4, and its gzip, zlib and zstd codecs allocate whatever a chunk expands to.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::blosc;
use crate::array::{grow, reserve};

#[derive(Clone, Copy)]
pub(crate) enum Compression {
    Blosc,
    Gzip,
    Lz4,
    Zlib,
    Zstd,
}

impl Compression {
    /// What `input` expands to. It stops soon after `limit` bytes.
    pub(super) fn decode(self, input: &[u8], limit: usize) -> Result<Vec<u8>> {
        let mut decoded = Vec::new();
        let out = &mut decoded;
        reserve(out, limit)?;
        match self {
            Self::Blosc => blosc::decode(input, limit, out).context("blosc"),
            Self::Gzip => drain(MultiGzDecoder::new(input), limit, out).context("gzip"),
            Self::Lz4 => decode_lz4(input, limit, out).context("lz4"),
            Self::Zlib => drain(ZlibDecoder::new(input), limit, out).context("zlib"),
            Self::Zstd => decode_zstd(input, limit, out).context("zstd"),
        }?;
        Ok(decoded)
    }
}

pub(super) fn check_expansion(len: u64, limit: usize) -> Result<()> {
    ensure!(len <= limit as u64, "it expands past the {limit} bytes that its shape calls for");
    Ok(())
}

fn drain(decoder: impl Read, limit: usize, out: &mut Vec<u8>) -> Result<()> {
    let mut decoder = decoder.take(limit as u64);
    decoder.read_to_end(out)?;
    // Reading on also makes the decoder check its trailer.
    let excess = decoder.into_inner().read(&mut [0])?;
    check_expansion((limit + excess) as u64, limit)
}

/// numcodecs writes the length, and then one LZ4 block.
fn decode_lz4(input: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
    let (len, block) = input.split_first_chunk().context("truncated")?;
    let len = u32::from_le_bytes(*len) as usize;
    check_expansion(len as u64, limit)?;
    ensure!(lz4_flex::block::decompress_into(block, grow(out, len)?)? == len, "truncated");
    Ok(())
}

/// Decodes into the room that `out` has, which also bounds a frame that does not state its size.
fn decode_zstd(input: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<()> {
    if let Ok(Some(stated)) = zstd::zstd_safe::get_frame_content_size(input) {
        check_expansion(stated, limit)?;
    }
    zstd::bulk::Decompressor::new()?.decompress_to_buffer(input, out)?;
    Ok(())
}
