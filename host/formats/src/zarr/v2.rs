//! The metadata of a Zarr v2 array: `.zarray`.

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::array::{Metadata, check_chunk_shape};
use super::keys::ChunkKeys;
use super::{codecs, fill};
use crate::codec::{Chain, Codec};
use crate::element::{self, Element};

#[derive(Deserialize)]
struct ArrayJson {
    zarr_format: u64,
    shape: Vec<u64>,
    chunks: Vec<u64>,
    dtype: Value,
    #[serde(default)]
    fill_value: Value,
    order: Order,
    filters: Option<Vec<Value>>,
    compressor: Option<Value>,
    dimension_separator: Option<String>,
}

#[derive(Deserialize, PartialEq)]
enum Order {
    C,
    F,
}

pub(super) fn parse(json: Value) -> Result<Metadata> {
    let json: ArrayJson = serde_json::from_value(json)?;
    ensure!(json.zarr_format == 2, "zarr_format is {}, not 2", json.zarr_format);
    let Some(dtype) = json.dtype.as_str() else {
        bail!(element::unsupported("structured", "records"));
    };
    let element = Element::parse(dtype)?;
    let chunk_shape = check_chunk_shape(element.dtype, &json.shape, &json.chunks)?;

    let mut steps = Vec::new();
    if json.order == Order::F {
        let order = (0..chunk_shape.len()).rev().collect();
        steps.extend(Codec::transpose(&chunk_shape, order, element.size())?);
    }
    steps.extend(Codec::byte_order(element));
    for config in json.filters.iter().flatten().chain(&json.compressor) {
        let name = config["id"].as_str().context("a codec has no id")?;
        steps.extend(codecs::parse(name, config, element)?);
    }
    Ok(Metadata {
        dtype: element.dtype,
        fill: fill::parse(&json.fill_value, element.dtype)?,
        keys: ChunkKeys::new(false, json.dimension_separator.as_deref(), json.shape.len())?,
        codecs: Chain::new(steps, element.dtype, &chunk_shape)?,
        shape: json.shape,
        chunk_shape,
        sharding: None,
    })
}
