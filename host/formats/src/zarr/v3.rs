//! Prepares the metadata of a Zarr v3 array, `zarr.json`, for zarrs.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};
use tensormill_core::DType;
use zarrs::array::ArrayMetadataV3;
use zarrs::array::chunk_grid::RegularChunkGridConfiguration;
use zarrs::array::codec::ShardingCodecConfigurationV1;
use zarrs::metadata::v3::MetadataV3;

use super::metadata::{self, Metadata};
use crate::array::checked_bytes;
use crate::codec::{Codec, registered_name};
use crate::element::Element;

const SHARDING: &str = "sharding_indexed";
const MAX_INDEX_BYTES: u64 = 1 << 28;

pub(super) fn parse(mut json: Value) -> Result<Metadata> {
    let dtype = Element::parse(MetadataV3::deserialize(&json["data_type"])?.name())?.dtype;
    let grid = MetadataV3::deserialize(&json["chunk_grid"])?;
    ensure!(grid.name() == "regular", "chunk grid '{}' is not supported", grid.name());
    let is_sharded = json["codecs"][0]["name"] == SHARDING && json["codecs"][1].is_null();
    let chunks_at = if is_sharded { "/codecs/0" } else { "/chunk_grid" };
    let pointer = format!("{chunks_at}/configuration/chunk_shape");
    let chunk_shape = metadata::check_chunk_shape(&mut json, &pointer, dtype)?;
    let chunk_bytes = checked_bytes(dtype, &chunk_shape)?;
    metadata::mend_fill_value(&mut json, dtype);

    let mut array: ArrayMetadataV3 = serde_json::from_value(json)?;
    array.data_type = MetadataV3::new(dtype.name());
    let index_bytes = is_sharded.then(|| index_bytes(&grid, &chunk_shape)).transpose()?;
    let max_stored_bytes = match index_bytes {
        Some(index_bytes) => adopt_sharding(&mut array.codecs[0], chunk_bytes, index_bytes)?,
        None => adopt_codecs(&mut array.codecs, chunk_bytes)?,
    };
    Ok(Metadata { zarrs: array.into(), dtype, chunk_shape, max_stored_bytes, index_bytes })
}

/// A shard's index holds an offset and a length for each chunk.
fn index_bytes(grid: &MetadataV3, chunk_shape: &[u64]) -> Result<u64> {
    let shard_shape = grid.to_typed_configuration::<RegularChunkGridConfiguration>()?.chunk_shape;
    let axes = || shard_shape.iter().map(|len| len.get()).zip(chunk_shape);
    ensure!(
        shard_shape.len() == chunk_shape.len() && axes().all(|(shard, chunk)| shard % chunk == 0),
        "chunk shape {chunk_shape:?} does not divide shard shape {shard_shape:?}"
    );
    let index_shape: Vec<u64> = axes().map(|(shard, chunk)| shard / chunk).chain([2]).collect();
    let bytes = checked_bytes(DType::UInt64, &index_shape).unwrap_or(u64::MAX);
    ensure!(bytes <= MAX_INDEX_BYTES, "shard shape {shard_shape:?} has too many chunks");
    Ok(bytes)
}

/// Like [`adopt_codecs`], for those of a shard's chunks and of its index.
fn adopt_sharding(sharding: &mut MetadataV3, chunk_bytes: u64, index_bytes: u64) -> Result<u64> {
    let mut config: ShardingCodecConfigurationV1 = sharding.to_typed_configuration()?;
    let stored_chunk = adopt_codecs(&mut config.codecs, chunk_bytes)?;
    let stored_index = adopt_codecs(&mut config.index_codecs, index_bytes)?;
    // Without this, zarrs reads an uncompressed chunk run by run, and past its length in the index.
    if config.codecs.last().is_some_and(|codec| codec.name() == "bytes") {
        config.codecs.push(MetadataV3::new(registered_name(Codec::VERBATIM)));
    }
    *sharding = MetadataV3::new_with_serializable_configuration(SHARDING.into(), &config)?;
    Ok(stored_chunk.max(stored_index))
}

/// Points a list at our registered codecs, and returns the most that it encodes `len` bytes to.
fn adopt_codecs(list: &mut [MetadataV3], len: u64) -> Result<u64> {
    metadata::check_codec_count(list.len())?;
    let mut ours = Vec::new();
    for codec in list {
        let config = codec.configuration().cloned().unwrap_or_default();
        let is_big_endian = config.get("endian").is_some_and(|endian| endian == "big");
        match codec.name() {
            SHARDING => bail!("sharding is supported only as an array's one outer codec"),
            // A filter may leave single bytes, which have no order, of a type that needs one.
            "bytes" if !is_big_endian => {
                let little_endian = Map::from_iter([("endian".into(), "little".into())]);
                *codec = MetadataV3::new_with_configuration("bytes", little_endian);
            }
            // Our codecs work on bytes, so zarrs runs them after these two wherever they are
            // listed.
            name @ ("bytes" | "transpose") => ensure!(
                ours.iter().all(|codec| matches!(codec, Codec::Verbatim)),
                "codec '{name}' is not supported where it reorders the output of a filter"
            ),
            name => {
                ours.push(Codec::parse(name, &config)?);
                *codec = MetadataV3::new_with_configuration(registered_name(name), config);
            }
        }
    }
    Ok(metadata::max_stored_bytes(&ours, len))
}
