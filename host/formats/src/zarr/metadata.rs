//! What both versions of metadata go through before zarrs acts on them.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde_json::Value;
use tensormill_core::{DType, text};
use zarrs::array::ArrayMetadata;

use crate::array::checked_bytes;
use crate::codec::{Codec, MAX_CHUNK_BYTES};

const MAX_CODECS: usize = 16;

/// Metadata whose sizes are within the limits, and whose codecs are those that we registered.
pub(super) struct Metadata {
    pub zarrs: ArrayMetadata,
    pub dtype: DType,
    /// The shape of what is decoded at once: in a sharded array, an inner chunk.
    pub chunk_shape: Vec<u64>,
    /// The most that a chunk or a shard's index takes in the store.
    pub max_stored_bytes: u64,
    /// The decoded size of a shard's index, if there are shards.
    pub index_bytes: Option<u64>,
}

/// Checks an array's shape and the chunk shape at a JSON pointer, and returns the latter.
pub(super) fn check_chunk_shape(json: &mut Value, pointer: &str, dtype: DType) -> Result<Vec<u64>> {
    let shape = Vec::<u64>::deserialize(&json["shape"])?;
    checked_bytes(dtype, &shape)?;
    let written = json.pointer_mut(pointer).context("there is no chunk shape")?;
    let chunk = Vec::<u64>::deserialize(&*written)?;
    ensure!(
        chunk.len() == shape.len()
            && chunk.iter().zip(&shape).all(|(&len, &of)| len > 0 || of == 0),
        "chunk shape {chunk:?} does not suit shape {shape:?}"
    );
    // An empty axis may have empty chunks, which zarrs refuses.
    let chunk: Vec<u64> = chunk.iter().map(|&len| len.max(1)).collect();
    *written = chunk.clone().into();
    let bytes = checked_bytes(dtype, &chunk).map_err(|cause| anyhow!("chunk {cause}"))?;
    let (claimed, limit) = (text::bytes(bytes), text::bytes(MAX_CHUNK_BYTES));
    ensure!(
        bytes <= MAX_CHUNK_BYTES,
        "chunk shape {chunk:?} claims {claimed}, and the limit is {limit}"
    );
    Ok(chunk)
}

/// Some writers fill integers with a float such as `0.0`, which zarrs refuses.
pub(super) fn mend_fill_value(json: &mut Value, dtype: DType) {
    if let Some(fill) = json.get_mut("fill_value").filter(|fill| fill.is_f64() && !dtype.is_float())
        && let Some(value) = fill.as_f64().filter(|&value| value as i64 as f64 == value)
    {
        *fill = (value as i64).into();
    }
}

pub(super) fn check_codec_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_CODECS, "there are more than {MAX_CODECS} codecs");
    Ok(())
}

/// The most that `len` bytes take once these codecs have encoded them in turn.
pub(super) fn max_stored_bytes(codecs: &[Codec], len: u64) -> u64 {
    codecs.iter().fold(len, |len, codec| codec.max_encoded_bytes(len))
}
