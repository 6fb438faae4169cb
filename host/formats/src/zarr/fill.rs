//! The value that stands in for absent chunks.

use anyhow::{Context, Result};
use serde_json::Value;
use tensormill_core::DType;

use crate::element::{Element, Number};

/// A fill value as one little-endian element.
pub(super) fn parse(json: &Value, dtype: DType) -> Result<Vec<u8>> {
    encode(json, dtype).with_context(|| format!("fill value {json} is not a {dtype}"))
}

fn encode(json: &Value, dtype: DType) -> Option<Vec<u8>> {
    let value = match json {
        Value::Null => Number::Int(0),
        Value::Bool(value) => Number::Int((*value).into()),
        Value::Number(value) => {
            value.as_i128().map(Number::Int).or(value.as_f64().map(Number::Float))?
        }
        Value::String(text) if dtype.is_float() => match text.strip_prefix("0x") {
            Some(hex) => {
                let bits = u64::from_str_radix(hex, 16).ok()?;
                return Some(bits.to_le_bytes()[..dtype.size()].to_vec());
            }
            None => Number::Float(text.parse().ok()?),
        },
        _ => return None,
    };
    let element = Element::little_endian(dtype);
    let mut bytes = vec![0; dtype.size()];
    element.store(value, &mut bytes);
    (dtype.is_float() || element.load(&bytes).to_f64() == value.to_f64()).then_some(bytes)
}
