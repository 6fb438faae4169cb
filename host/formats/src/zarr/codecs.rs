//! The codecs that both versions of Zarr name, and their settings.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::codec::{Checksum, Codec, Compression, Filter, Formula};
use crate::element::Element;

/// The codec with this name, or `None` if there is nothing to undo. `element` is what it is given.
pub(super) fn parse(name: &str, config: &Value, element: Element) -> Result<Option<Codec>> {
    let number = |key| config[key].as_f64().with_context(|| format!("codec '{name}' has no {key}"));
    let checksum = |kind, default_location| {
        let is_first = config["location"].as_str().unwrap_or(default_location) == "start";
        Codec::Checksum { kind, is_first }
    };
    let filter = |formula, decoded_key, stored_key| -> Result<Codec> {
        let decoded = config[decoded_key].as_str().map_or(Ok(element), Element::parse)?;
        let stored = config[stored_key].as_str().map_or(Ok(decoded), Element::parse)?;
        Ok(Codec::Filter(Filter { formula, decoded, stored }))
    };
    Ok(Some(match name {
        "blosc" => Codec::Compression(Compression::Blosc),
        "gzip" => Codec::Compression(Compression::Gzip),
        "lz4" => Codec::Compression(Compression::Lz4),
        "zlib" => Codec::Compression(Compression::Zlib),
        "zstd" => Codec::Compression(Compression::Zstd),
        "adler32" => checksum(Checksum::Adler32, "start"),
        "crc32" => checksum(Checksum::Crc32, "start"),
        "crc32c" => checksum(Checksum::Crc32c, "end"),
        "astype" => filter(Formula::Cast, "decode_dtype", "encode_dtype")?,
        "quantize" => filter(Formula::Cast, "dtype", "astype")?,
        "delta" => filter(Formula::RunningSum, "dtype", "astype")?,
        "fixedscaleoffset" => {
            let (scale, offset) = (number("scale")?, number("offset")?);
            filter(Formula::Unscale { scale, offset }, "dtype", "astype")?
        }
        "shuffle" => {
            let element_bytes = config["elementsize"].as_u64().unwrap_or(4).max(1);
            Codec::Shuffle { element_bytes: element_bytes.try_into()? }
        }
        "packbits" => Codec::PackBits,
        "bitround" => return Ok(None),
        _ => bail!("codec '{name}' is not supported"),
    }))
}
