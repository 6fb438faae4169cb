//! Finding the first value in which two batches differ.

use anyhow::{Result, bail, ensure};
use tensormill::{DType, Tensor, Tensors};

/// How far a value may lie from the expected one: `absolute + relative × |expected|`.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
}

impl Tolerance {
    /// The same bits, except that all NaNs are alike.
    pub const EXACT: Self = Self { absolute: 0.0, relative: 0.0 };
}

/// Fails at the first sample that differs. `first_sample` is the number of the batch's first.
pub fn same(
    got: &Tensors,
    expected: &Tensors,
    tolerance: Tolerance,
    first_sample: usize,
) -> Result<()> {
    let [names, wanted] = [got, expected].map(|tensors| Vec::from_iter(tensors.keys()));
    ensure!(names == wanted, "the fields are {names:?}, expected {wanted:?}");
    let mut differences = Vec::new();
    for ((name, got), expected) in got.iter().zip(expected.values()) {
        let [found, wanted] = [got, expected].map(|t| format!("{} {:?}", t.dtype(), t.shape()));
        // With a tolerance, expected values may be kept in a wider type.
        let fits = if tolerance == Tolerance::EXACT {
            found == wanted
        } else {
            got.shape() == expected.shape()
        };
        ensure!(fits, "field '{name}' is {found}, expected {wanted}");
        if let Some(at) = first_difference(got, expected, tolerance) {
            let values = format!("{}, expected {}", value(got, at), value(expected, at));
            let (sample, place) = place(name, got, at, first_sample);
            differences.push((sample, format!("{place}: {values}")));
        }
    }
    match differences.into_iter().min_by_key(|(sample, _)| *sample) {
        Some((_, difference)) => bail!(difference),
        None => Ok(()),
    }
}

fn first_difference(got: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Option<usize> {
    let values = got.to_f64().into_iter().zip(expected.to_f64());
    values.enumerate().position(|(at, (value, wanted))| {
        let is_close = match tolerance == Tolerance::EXACT {
            true => element(got, at) == element(expected, at),
            false if wanted.is_infinite() => value == wanted,
            false => {
                (value - wanted).abs() <= tolerance.absolute + tolerance.relative * wanted.abs()
            }
        };
        !(is_close || value.is_nan() && wanted.is_nan())
    })
}

fn element(tensor: &Tensor, at: usize) -> &[u8] {
    &tensor.bytes()[at * tensor.dtype().size()..][..tensor.dtype().size()]
}

/// An element as text, with as many digits as its type needs.
fn value(tensor: &Tensor, at: usize) -> String {
    let wide = element(tensor, at).try_into();
    match (tensor.dtype(), wide) {
        (DType::Int64, Ok(bytes)) => i64::from_le_bytes(bytes).to_string(),
        (DType::UInt64, Ok(bytes)) => u64::from_le_bytes(bytes).to_string(),
        (DType::Float64, _) => format!("{:?}", tensor.to_f64()[at]),
        (dtype, _) if dtype.is_float() => format!("{:?}", tensor.to_f64()[at] as f32),
        _ => tensor.to_f64()[at].to_string(),
    }
}

/// The sample that an element lies in, and its place in words.
pub fn place(name: &str, tensor: &Tensor, mut at: usize, first_sample: usize) -> (usize, String) {
    let mut index = tensor.shape()[1..].to_vec();
    for axis in index.iter_mut().rev() {
        (at, *axis) = (at / *axis, at % *axis);
    }
    let index = if index.is_empty() { String::new() } else { format!(" at {index:?}") };
    (at, format!("sample {}, field '{name}'{index}", first_sample + at))
}

/// Some of a batch's samples.
pub fn rows(tensors: &Tensors, rows: std::ops::Range<usize>) -> Result<Tensors> {
    tensors
        .iter()
        .map(|(name, tensor)| Ok((name.clone(), tensor.rows(rows.clone()).to_tensor()?)))
        .collect()
}

/// Cuts the rows of texts to the longest, as a batch of just these samples would have them.
pub fn trimmed(mut tensors: Tensors, is_text: impl Fn(&str) -> bool) -> Result<Tensors> {
    for (_, tensor) in tensors.iter_mut().filter(|(name, _)| is_text(name)) {
        *tensor = Tensor::from_texts(&tensor.to_texts()?)?;
    }
    Ok(tensors)
}

/// The number of samples in a batch.
pub fn samples(tensors: &Tensors) -> usize {
    tensors.values().next().map_or(0, |tensor| tensor.shape()[0])
}

/// Compares batch after batch, numbering samples through them.
pub fn same_batches(got: &[Tensors], expected: &[Tensors], tolerance: Tolerance) -> Result<()> {
    ensure!(got.len() == expected.len(), "{} batches, expected {}", got.len(), expected.len());
    let mut pairs = got.iter().zip(expected);
    let compare = |first, (got, expected)| {
        same(got, expected, tolerance, first).map(|()| first + samples(got))
    };
    pairs.try_fold(0, compare).map(drop)
}
