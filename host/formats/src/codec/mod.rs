//! The codecs that zarrs lacks, or whose zarrs version cannot be trusted with a damaged chunk.
//! Each is told how much may come out, so a small file cannot fill memory.

mod blosc;
mod checksum;
mod compression;
mod filter;
mod plugin;
mod shuffle;

use std::borrow::Cow;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use zarrs::array::CodecOptions;
use zarrs::metadata::Configuration;

use crate::array::grow;
use crate::element::Element;
use checksum::Checksum;
use compression::{Compression, check_expansion};
use filter::{Filter, Formula};
pub(crate) use plugin::registered_name;

/// The most that Blosc can hold, and that a 32-bit target can allocate.
pub(crate) const MAX_CHUNK_BYTES: u64 = i32::MAX as u64;

/// One step between the bytes of a chunk's elements and its stored bytes.
pub(crate) enum Codec {
    Verbatim,
    Filter(Filter),
    PackBits,
    /// The byte shuffle. zarrs' own divides by an element size of zero.
    Shuffle {
        element_bytes: usize,
    },
    Compression(Compression),
    Checksum(Checksum),
}

impl Codec {
    /// The name of the codec that changes nothing.
    pub const VERBATIM: &str = "verbatim";

    pub fn parse(name: &str, config: &Configuration) -> Result<Self> {
        let missing = |key| format!("codec '{name}' has no {key}");
        let number = |key| config.get(key).and_then(Value::as_f64).with_context(|| missing(key));
        let text = |key| config.get(key).and_then(Value::as_str);
        let filter = |formula, decoded_key, stored_key| -> Result<Self> {
            let decoded = Element::parse(text(decoded_key).with_context(|| missing(decoded_key))?)?;
            let stored = text(stored_key).map_or(Ok(decoded), Element::parse)?;
            Ok(Self::Filter(Filter { formula, decoded, stored }))
        };
        Ok(match name.trim_start_matches("numcodecs.") {
            "blosc" => Self::Compression(Compression::Blosc),
            "gzip" => Self::Compression(Compression::Gzip),
            "lz4" => Self::Compression(Compression::Lz4),
            "zlib" => Self::Compression(Compression::Zlib),
            "zstd" => Self::Compression(Compression::Zstd),
            "adler32" => Self::Checksum(Checksum::adler32(config)?),
            "crc32" => Self::Checksum(Checksum::Crc32 { is_last: text("location") == Some("end") }),
            "crc32c" => Self::Checksum(Checksum::crc32c(config)?),
            "astype" => filter(Formula::Cast, "decode_dtype", "encode_dtype")?,
            "quantize" => filter(Formula::Cast, "dtype", "astype")?,
            "delta" => filter(Formula::RunningSum, "dtype", "astype")?,
            "fixedscaleoffset" => {
                let (scale, offset) = (number("scale")?, number("offset")?);
                filter(Formula::Unscale { scale, offset }, "dtype", "astype")?
            }
            "shuffle" => {
                let element_bytes = number("elementsize").unwrap_or(4.0).max(1.0) as usize;
                Self::Shuffle { element_bytes }
            }
            "packbits" => Self::PackBits,
            "bitround" | Self::VERBATIM => Self::Verbatim,
            _ => bail!("codec '{name}' is not supported"),
        })
    }

    /// The most that `len` bytes take once encoded. Only compression can take less.
    pub fn max_encoded_bytes(&self, len: u64) -> u64 {
        let len = len.min(MAX_CHUNK_BYTES);
        match self {
            Self::Verbatim | Self::Shuffle { .. } => len,
            Self::Filter(filter) => {
                len / filter.decoded.size() as u64 * filter.stored.size() as u64
            }
            Self::PackBits => 1 + len.div_ceil(8),
            Self::Compression(_) => len + len / 4 + 4096,
            Self::Checksum(_) => len + 4,
        }
    }

    /// What `input` decodes to, which may be `limit` bytes at most.
    fn decode<'a>(
        &self,
        input: Cow<'a, [u8]>,
        limit: usize,
        options: &CodecOptions,
    ) -> Result<Cow<'a, [u8]>> {
        let decoded = match self {
            Self::Verbatim => input,
            Self::Filter(filter) => filter.decode(&input)?.into(),
            Self::PackBits => unpack_bits(&input)?.into(),
            Self::Shuffle { element_bytes } => {
                let mut out = Vec::new();
                shuffle::unshuffle_bytes(&input, grow(&mut out, input.len())?, *element_bytes);
                out.into()
            }
            Self::Compression(compression) => compression.decode(&input, limit)?.into(),
            Self::Checksum(checksum) => checksum.strip(input, options)?,
        };
        check_expansion(decoded.len() as u64, limit)?;
        Ok(decoded)
    }
}

/// The first byte tells how many bits of the last one are padding.
fn unpack_bits(input: &[u8]) -> Result<Vec<u8>> {
    let (&padding, packed) = input.split_first().context("it is empty")?;
    let count = packed.len().saturating_mul(8).saturating_sub(padding.into());
    let mut out = Vec::new();
    for (at, value) in grow(&mut out, count)?.iter_mut().enumerate() {
        *value = packed[at / 8] >> (7 - at % 8) & 1;
    }
    Ok(out)
}
