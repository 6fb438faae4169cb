//! Writes safetensors.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Read, Write};

use serde::Serialize;
use tensormill_core::DType;

use super::ArrayHeader;

#[derive(Serialize)]
struct Entry<'a> {
    dtype: &'static str,
    shape: &'a [u64],
    data_offsets: [u64; 2],
}

pub(super) fn write(
    mut arrays: Vec<(ArrayHeader, impl Read)>,
    mut out: impl Write,
) -> io::Result<()> {
    // The format allows no gaps, so only this order aligns every array for readers that map it.
    arrays.sort_by_key(|(header, _)| Reverse(header.dtype.size()));
    let mut entries = BTreeMap::new();
    let mut end: u64 = 0;
    for (header, _) in &arrays {
        if header.name == "__metadata__" {
            return Err(header.refuse("safetensors reserves this name"));
        }
        let start = end;
        end = start.checked_add(header.byte_len()?).ok_or_else(|| header.refuse("too large"))?;
        let (dtype, shape) = (code(header.dtype), &header.shape);
        entries.insert(&header.name, Entry { dtype, shape, data_offsets: [start, end] });
    }
    let mut json = serde_json::to_vec(&entries)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    out.write_all(&(json.len() as u64).to_le_bytes())?;
    out.write_all(&json)?;
    for (header, elements) in arrays {
        header.copy_elements(elements, &mut out)?;
    }
    out.flush()
}

fn code(dtype: DType) -> &'static str {
    match dtype {
        DType::Bool => "BOOL",
        DType::Int8 => "I8",
        DType::Int16 => "I16",
        DType::Int32 => "I32",
        DType::Int64 => "I64",
        DType::UInt8 => "U8",
        DType::UInt16 => "U16",
        DType::UInt32 => "U32",
        DType::UInt64 => "U64",
        DType::Float16 => "F16",
        DType::BFloat16 => "BF16",
        DType::Float32 => "F32",
        DType::Float64 => "F64",
    }
}
