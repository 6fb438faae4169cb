//! Cells as JSON values, and back.

use std::io::{self, Write};

use crate::{Cell, Content, FieldType, Scalar};
use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tensormill_core::text::hex;
use tensormill_core::{DType, TensorView};

/// JSON has no bytes, so they are an object with only this key, and their hexadecimal digits.
const BYTES_KEY: &str = "$bytes";
/// JSON has no such numbers, so they are written as strings.
const NOT_FINITE: [(&str, f64); 3] =
    [("NaN", f64::NAN), ("Infinity", f64::INFINITY), ("-Infinity", f64::NEG_INFINITY)];
/// Up to here, float64 holds every integer.
const LARGEST_EXACT: u64 = 1 << 53;

/// The type that gives all of these values back unchanged. Lists are always ragged.
pub fn common_type(values: &[Value]) -> FieldType {
    let mut leaves = Vec::new();
    let shapes = Option::<Vec<_>>::from_iter(values.iter().map(|it| flatten(it, &mut leaves)));
    let as_tensors = || {
        let (shapes, dtype) = (shapes?, common_dtype(&leaves)?);
        let deepest = shapes.iter().max_by_key(|shape| shape.len())?;
        let fits = |shape: &Vec<usize>| match shape[..] {
            [] => deepest.is_empty(),
            [0] => true,
            _ => shape[1..] == deepest[1..],
        };
        let field_type = FieldType::ragged(dtype, deepest, 0);
        let field_type = field_type.unwrap_or_else(|_| FieldType::dense(dtype, &[]));
        (shapes.iter().all(fits) && field_type.check().is_ok()).then_some(field_type)
    };
    as_tensors().unwrap_or(FieldType::Any)
}

/// The element type that holds all leaves. Lists that are all empty have none, and stay JSON.
fn common_dtype(leaves: &[&Value]) -> Option<DType> {
    let all = |test: fn(&Value) -> bool| !leaves.is_empty() && leaves.iter().all(|leaf| test(leaf));
    let is_float = |leaf: &Value| {
        leaf.is_f64() || leaf.as_i64().is_some_and(|whole| whole.unsigned_abs() <= LARGEST_EXACT)
    };
    let candidates = [
        (DType::Bool, all(Value::is_boolean)),
        (DType::Int64, all(Value::is_i64)),
        (DType::UInt64, all(Value::is_u64)),
        (DType::Float64, all(is_float)),
    ];
    candidates.into_iter().find_map(|(dtype, holds_all)| holds_all.then_some(dtype))
}

/// Collects what nested lists hold, and returns their shape if they have one.
fn flatten<'a>(value: &'a Value, leaves: &mut Vec<&'a Value>) -> Option<Vec<usize>> {
    let Value::Array(items) = value else {
        leaves.push(value);
        return Some(Vec::new());
    };
    let mut shapes = items.iter().map(|item| flatten(item, leaves));
    let inner = shapes.next().unwrap_or(Some(Vec::new()))?;
    shapes
        .all(|shape| shape.as_ref() == Some(&inner))
        .then(|| [&[items.len()], &inner[..]].concat())
}

pub fn to_cell(value: &Value, field_type: &FieldType) -> Result<Cell> {
    let &FieldType::Tensor { dtype, .. } = field_type else {
        return Ok(match (value, as_bytes(value)) {
            (Value::String(text), _) => Cell::text(text),
            (_, Some(bytes)) => Cell::bytes(&bytes),
            _ => Cell::json(&value.to_string())?,
        });
    };
    let (mut leaves, mut bytes) = (Vec::new(), Vec::new());
    let mut shape = flatten(value, &mut leaves).context("its lists differ in length")?;
    if shape.last() == Some(&0) {
        // An empty list cannot show the axes inside it.
        shape.extend(field_type.shape_at(0).iter().skip(shape.len()));
    }
    for leaf in leaves {
        to_scalar(leaf)?.write(dtype, &mut bytes).map_err(anyhow::Error::msg)?;
    }
    let cell = Cell::tensor(&TensorView { dtype, shape, bytes: &bytes })?;
    ensure!(
        field_type.length_of(&cell).is_some(),
        "it has the shape {:?}",
        Vec::from_iter(cell.axes())
    );
    Ok(cell)
}

fn to_scalar(leaf: &Value) -> Result<Scalar> {
    let named = NOT_FINITE.iter().find(|(name, _)| leaf == name).map(|&(_, float)| float);
    let whole =
        leaf.as_number().and_then(|number| number.as_i128()).or(leaf.as_bool().map(i128::from));
    match (whole, leaf.as_f64().or(named)) {
        (Some(whole), _) => Ok(Scalar::Int(whole)),
        (_, Some(float)) => Ok(Scalar::Float(float)),
        _ => bail!("{} is not a number", tensormill_core::text::shortened(&leaf.to_string())),
    }
}

/// Only what [`write`] would give back counts.
fn as_bytes(value: &Value) -> Option<Vec<u8>> {
    let digits = value.as_object().filter(|it| it.len() == 1)?.get(BYTES_KEY)?.as_str()?;
    let byte = |at: usize| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
    Option::<Vec<_>>::from_iter((0..digits.len()).step_by(2).map(byte))
        .filter(|it| hex(it) == digits)
}

/// Writes a cell on one line.
pub fn write(cell: &Cell, out: &mut impl Write) -> io::Result<()> {
    match cell.content() {
        Content::Tensor(view) => write_tensor(view.dtype, &view.shape, view.bytes, out),
        Content::Text(text) => Ok(serde_json::to_writer(out, text)?),
        Content::Json(json) => out.write_all(json.replace(['\n', '\r'], " ").as_bytes()),
        _ => write!(out, r#"{{"{BYTES_KEY}":"{}"}}"#, hex(cell.payload())),
    }
}

fn write_tensor(
    dtype: DType,
    shape: &[usize],
    bytes: &[u8],
    out: &mut impl Write,
) -> io::Result<()> {
    let Some((&len, inner)) = shape.split_first() else {
        return match Scalar::read(dtype, bytes) {
            Scalar::Int(flag) if dtype == DType::Bool => write!(out, "{}", flag != 0),
            Scalar::Int(whole) => write!(out, "{whole}"),
            Scalar::Float(float) => {
                let is_it = |&&(_, it): &&(_, f64)| it == float || it.is_nan() && float.is_nan();
                match NOT_FINITE.iter().find(is_it) {
                    Some((name, _)) => write!(out, r#""{name}""#),
                    None => Ok(serde_json::to_writer(out, &float)?),
                }
            }
        };
    };
    out.write_all(b"[")?;
    for at in 0..len {
        let size = bytes.len() / len;
        out.write_all(if at == 0 { b"" } else { b"," })?;
        write_tensor(dtype, inner, &bytes[at * size..][..size], out)?;
    }
    out.write_all(b"]")
}
