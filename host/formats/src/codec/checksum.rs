//! Checksums of whole chunks.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use zarrs::array::codec::{Adler32Codec, Crc32cCodec};
use zarrs::array::{BytesRepresentation, BytesToBytesCodecTraits, CodecOptions};
use zarrs::metadata::Configuration;

const MISMATCH: &str = "it fails its checksum";

pub(crate) enum Checksum {
    /// One of zarrs' checksums. It is wrapped because zarrs strips a checksum inside a shard
    /// without checking it.
    Zarrs(Box<dyn BytesToBytesCodecTraits>),
    Crc32 {
        is_last: bool,
    },
}

impl Checksum {
    pub(super) fn adler32(config: &Configuration) -> Result<Self> {
        Ok(Self::Zarrs(Box::new(Adler32Codec::new_with_configuration(&config.to_typed()?)?)))
    }

    pub(super) fn crc32c(config: &Configuration) -> Result<Self> {
        Ok(Self::Zarrs(Box::new(Crc32cCodec::new_with_configuration(&config.to_typed()?))))
    }

    /// The data without its checksum, if the two agree.
    pub(super) fn strip<'a>(
        &self,
        input: Cow<'a, [u8]>,
        options: &CodecOptions,
    ) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Zarrs(codec) => codec
                .decode(input, &BytesRepresentation::UnboundedSize, options)
                .ok()
                .context(MISMATCH),
            Self::Crc32 { is_last } => strip_crc32(input.into_owned(), *is_last).map(Cow::Owned),
        }
    }
}

fn strip_crc32(mut bytes: Vec<u8>, is_last: bool) -> Result<Vec<u8>> {
    let data_bytes = bytes.len().checked_sub(4).context(MISMATCH)?;
    let at = if is_last { data_bytes } else { 0 };
    let stored: Vec<u8> = bytes.drain(at..at + 4).collect();
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    ensure!(stored == crc.sum().to_le_bytes(), MISMATCH);
    Ok(bytes)
}
