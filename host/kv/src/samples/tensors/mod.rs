//! Batches as safetensors.

mod read;
mod write;

use std::collections::BTreeMap;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};
use tensormill_core::DType;

pub use read::Layout;
pub use write::write;

/// The key of the [`Notes`] in a file's metadata.
const NOTES_KEY: &str = "tensormill.kv";
const VERSION: u32 = 1;
const DTYPES: [(DType, Dtype); 13] = [
    (DType::Bool, Dtype::BOOL),
    (DType::Int8, Dtype::I8),
    (DType::Int16, Dtype::I16),
    (DType::Int32, Dtype::I32),
    (DType::Int64, Dtype::I64),
    (DType::UInt8, Dtype::U8),
    (DType::UInt16, Dtype::U16),
    (DType::UInt32, Dtype::U32),
    (DType::UInt64, Dtype::U64),
    (DType::Float16, Dtype::F16),
    (DType::BFloat16, Dtype::BF16),
    (DType::Float32, Dtype::F32),
    (DType::Float64, Dtype::F64),
];

/// What the fields that are kept as values and offsets hold.
#[derive(Serialize, Deserialize)]
struct Notes {
    version: u32,
    fields: BTreeMap<String, Joined>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Joined {
    /// The cells are tensors, joined along this axis.
    Axis(usize),
    Text,
    Bytes,
    Json,
    /// A mixture, each cell as a store keeps it.
    Cells,
}
