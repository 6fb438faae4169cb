//! Cells as JSON values, and back.

use std::collections::BTreeSet;
use std::io::{self, Write};

use crate::{Cell, Content, FieldType, Nested, Scalar};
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

/// The element types that a field may get, the first that holds all its numbers.
#[allow(clippy::type_complexity)]
const INFERRED: [(DType, fn(&Value) -> bool); 4] = [
    (DType::Bool, Value::is_boolean),
    (DType::Int64, Value::is_i64),
    (DType::UInt64, Value::is_u64),
    (DType::Float64, |leaf| {
        leaf.is_f64()
            || leaf.as_i64().is_some_and(|whole| whole.unsigned_abs() <= LARGEST_EXACT)
            || NOT_FINITE.iter().any(|(name, _)| leaf == name)
    }),
];

/// Finds the type that gives all of a field's values back unchanged. Lists are always ragged.
#[derive(Default)]
pub struct CommonType {
    /// The shape of the first value that is not an empty list.
    shape: Option<Vec<usize>>,
    has_empty_lists: bool,
    has_numbers: bool,
    is_irregular: bool,
    is_ruled_out: [bool; INFERRED.len()],
}

impl CommonType {
    pub fn add(&mut self, value: &Value) {
        let mut leaves = Vec::new();
        match flatten(value, &mut leaves) {
            None => self.is_irregular = true,
            Some(shape) if shape == [0] => self.has_empty_lists = true,
            Some(shape) => {
                let first = self.shape.get_or_insert_with(|| shape.clone());
                self.is_irregular |= first.get(1..) != shape.get(1..);
            }
        }
        self.has_numbers |= leaves.iter().any(|leaf| !leaf.is_string());
        for (is_ruled_out, (_, holds)) in self.is_ruled_out.iter_mut().zip(INFERRED) {
            *is_ruled_out = *is_ruled_out || !leaves.iter().all(|leaf| holds(leaf));
        }
    }

    /// Lists that are all empty have no element type, and stay JSON.
    pub fn get(&self) -> FieldType {
        let as_tensors = || {
            let shape = self.shape.as_ref().filter(|_| self.has_numbers && !self.is_irregular)?;
            let (dtype, _) = INFERRED[self.is_ruled_out.iter().position(|is_out| !is_out)?];
            let scalars = (!self.has_empty_lists).then(|| FieldType::dense(dtype, &[]));
            FieldType::ragged(dtype, shape, 0).ok().or(scalars).filter(|it| it.check().is_ok())
        };
        as_tensors().unwrap_or(FieldType::Any)
    }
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
        Content::Nested(value) => write_nested(&value, out),
        _ => {
            write!(out, r#"{{"{BYTES_KEY}":""#)?;
            cell.payload().chunks(1 << 16).try_for_each(|it| out.write_all(hex(it).as_bytes()))?;
            out.write_all(br#""}"#)
        }
    }
}

/// As near as JSON comes: tensors and tuples become lists, and keys become text.
fn write_nested<W: Write>(value: &Nested, out: &mut W) -> io::Result<()> {
    let separator = |at: usize| if at == 0 { &b""[..] } else { b"," };
    match value {
        Nested::Null => out.write_all(b"null"),
        Nested::Bool(flag) => write!(out, "{flag}"),
        Nested::Int(whole) => write!(out, "{whole}"),
        Nested::Float(float) => write_tensor(DType::Float64, &[], &float.to_le_bytes(), out),
        Nested::Leaf(cell) | Nested::Tensor(_, cell) => write(cell, out),
        Nested::List(items) | Nested::Tuple(items) | Nested::Objects(_, _, items) => {
            out.write_all(b"[")?;
            for (at, item) in items.iter().enumerate() {
                out.write_all(separator(at)).and_then(|()| write_nested(item, out))?;
            }
            out.write_all(b"]")
        }
        Nested::Dict(entries) => {
            out.write_all(b"{")?;
            let mut names = BTreeSet::new();
            for (at, (key, value)) in entries.iter().enumerate() {
                let mut name = Vec::new();
                write_nested(key, &mut name)?;
                if !name.starts_with(b"\"") {
                    name = serde_json::to_vec(&String::from_utf8_lossy(&name))?;
                }
                if !names.insert(name.clone()) {
                    let name = String::from_utf8_lossy(&name);
                    let cause =
                        format!("two keys of a dict would both be {name}; write safetensors");
                    return Err(io::Error::other(cause));
                }
                out.write_all(&[separator(at), &name, b":"].concat())?;
                write_nested(value, out)?;
            }
            out.write_all(b"}")
        }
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
