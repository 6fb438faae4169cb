//! The metadata of a Zarr v3 array: `zarr.json`.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tensormill_core::DType;

use super::array::{Metadata, check_chunk_shape};
use super::keys::ChunkKeys;
use super::shard::Sharding;
use super::{codecs, fill};
use crate::codec::{Chain, Codec};
use crate::element::Element;

const SHARDING: &str = "sharding_indexed";

#[derive(Deserialize)]
struct ArrayJson {
    zarr_format: u64,
    shape: Vec<u64>,
    data_type: Extension,
    chunk_grid: Extension,
    chunk_key_encoding: Extension,
    fill_value: Value,
    codecs: Vec<Extension>,
    #[serde(default)]
    storage_transformers: Vec<Extension>,
}

#[derive(Deserialize)]
struct GridJson {
    chunk_shape: Vec<u64>,
}

#[derive(Deserialize)]
struct ShardingJson {
    chunk_shape: Vec<u64>,
    codecs: Vec<Extension>,
    index_codecs: Vec<Extension>,
    index_location: Option<String>,
}

/// Something that Zarr lets writers choose: either a bare name, or a name with a configuration.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Extension {
    name: String,
    config: Value,
}

impl TryFrom<Value> for Extension {
    type Error = anyhow::Error;

    fn try_from(json: Value) -> Result<Self> {
        let name = json.as_str().or(json["name"].as_str());
        let name = name.with_context(|| format!("{json} has no name"))?.into();
        Ok(Self { name, config: json["configuration"].clone() })
    }
}

pub(super) fn parse(json: Value) -> Result<Metadata> {
    let json: ArrayJson = serde_json::from_value(json)?;
    ensure!(json.zarr_format == 3, "zarr_format is {}, not 3", json.zarr_format);
    let dtype = Element::parse(&json.data_type.name)?.dtype;
    if let Some(transformer) = json.storage_transformers.first() {
        bail!("storage transformer '{}' is not supported", transformer.name);
    }
    let grid = &json.chunk_grid;
    ensure!(grid.name == "regular", "chunk grid '{}' is not supported", grid.name);
    let file_shape = GridJson::deserialize(&grid.config)?.chunk_shape;

    let (chunk_shape, codecs, sharding) = match &json.codecs[..] {
        [codec] if codec.name == SHARDING => {
            let inner = ShardingJson::deserialize(&codec.config)?;
            let chunk_shape = check_chunk_shape(dtype, &json.shape, &inner.chunk_shape)?;
            let sharding = parse_sharding(&inner, &file_shape)?;
            (chunk_shape, inner.codecs, Some(sharding))
        }
        _ => (check_chunk_shape(dtype, &json.shape, &file_shape)?, json.codecs, None),
    };
    Ok(Metadata {
        dtype,
        fill: fill::parse(&json.fill_value, dtype)?,
        keys: parse_keys(&json.chunk_key_encoding, json.shape.len())?,
        codecs: parse_codecs(&codecs, dtype, &chunk_shape)?,
        shape: json.shape,
        chunk_shape,
        sharding,
    })
}

fn parse_keys(encoding: &Extension, axes: usize) -> Result<ChunkKeys> {
    let has_prefix = match encoding.name.as_str() {
        "default" => true,
        "v2" => false,
        other => bail!("chunk key encoding '{other}' is not supported"),
    };
    ChunkKeys::new(has_prefix, encoding.config["separator"].as_str(), axes)
}

fn parse_sharding(json: &ShardingJson, shard_shape: &[u64]) -> Result<Sharding> {
    let is_index_first = json.index_location.as_deref() == Some("start");
    Sharding::new(shard_shape, &json.chunk_shape, is_index_first, |index_shape| {
        parse_codecs(&json.index_codecs, DType::UInt64, index_shape)
    })
}

fn parse_codecs(list: &[Extension], dtype: DType, chunk_shape: &[usize]) -> Result<Chain> {
    // Each codec sees the type and shape that those before it leave.
    let (mut element, mut shape) = (Element::little_endian(dtype), chunk_shape.to_vec());
    let mut steps = Vec::new();
    for Extension { name, config } in list {
        let codec = match name.as_str() {
            SHARDING => bail!("sharding is supported only as an array's one outer codec"),
            "bytes" => {
                Codec::byte_order(Element { is_big_endian: config["endian"] == "big", ..element })
            }
            "transpose" => {
                let order = Vec::<usize>::deserialize(&config["order"]).context("transpose")?;
                let codec = Codec::transpose(&shape, order.clone(), element.size())?;
                if codec.is_some() {
                    shape = order.iter().map(|&axis| shape[axis]).collect();
                }
                codec
            }
            name => codecs::parse(name.trim_start_matches("numcodecs."), config, element)?,
        };
        if let Some(Codec::Filter(filter)) = &codec {
            element = filter.stored;
        }
        steps.extend(codec);
    }
    Chain::new(steps, dtype, chunk_shape)
}
