//! Where cells lie in a column's tensor. Splitting reads the same plan that merging writes by.

use tensormill_sdk::kv_merge::{Padding, Plan, Side};
use tensormill_sdk::{Error, Field, Layout, Result, with_element};

pub fn merge(field: &Field, lengths: &[u64], padding: Option<Padding>) -> Result<Plan> {
    match (field.layout, padding) {
        (Layout::Dense, None) => stacked(field, lengths.len() as u64),
        (Layout::Ragged(axis), None) => joined(field, axis as usize, lengths),
        (Layout::Ragged(axis), Some(padding)) => padded(field, axis as usize, lengths, padding),
        (_, Some(_)) => Err(Error::new("only a ragged field can be padded")),
        (Layout::Bytes, None) => Err(Error::new("its cells make no tensor")),
    }
}

pub fn split(field: &Field, shape: &[u64], offsets: &[u64]) -> Result<Plan> {
    let plan = match field.layout {
        Layout::Ragged(axis) => {
            let end = shape.get(axis as usize).copied().unwrap_or(0);
            merge(field, &lengths_between(offsets, end)?, None)?
        }
        _ => stacked(field, shape.first().copied().unwrap_or(0))?,
    };
    if plan.shape != shape {
        return Err(Error::new(format!("its cells make {:?}, not {shape:?}", plan.shape)));
    }
    Ok(plan)
}

fn lengths_between(offsets: &[u64], end: u64) -> Result<Vec<u64>> {
    if offsets.first() != Some(&0) || offsets.last() != Some(&end) {
        return Err(Error::new(format!(
            "its offsets must run from 0 to {end}, where its values end"
        )));
    }
    let length = |pair: &[u64]| {
        let falls = || Error::new(format!("its offsets fall from {} to {}", pair[0], pair[1]));
        pair[1].checked_sub(pair[0]).ok_or_else(falls)
    };
    offsets.windows(2).map(length).collect()
}

fn stacked(field: &Field, samples: u64) -> Result<Plan> {
    let shape = [&[samples], &field.shape[..]].concat();
    let (total, size) = (bytes(field, &shape)?, bytes(field, &field.shape)?);
    Ok(Plan {
        shape,
        rows: 1,
        stride: total,
        starts: (0..samples).map(|sample| sample * size).collect(),
        sizes: vec![size; samples as usize],
        offsets: Vec::new(),
        mask: Vec::new(),
    })
}

fn joined(field: &Field, axis: usize, lengths: &[u64]) -> Result<Plan> {
    let mut offsets = vec![0u64; lengths.len() + 1];
    let mut total = 0u64;
    for (end, &length) in offsets[1..].iter_mut().zip(lengths) {
        total = total.checked_add(length).ok_or_else(too_large)?;
        *end = total;
    }
    let shape = with_length(field, axis, total);
    bytes(field, &shape)?;
    let step = bytes(field, &shape[axis + 1..])?;
    Ok(Plan {
        rows: shape[..axis].iter().product(),
        stride: total * step,
        starts: offsets[..lengths.len()].iter().map(|offset| offset * step).collect(),
        sizes: lengths.iter().map(|length| length * step).collect(),
        shape,
        offsets,
        mask: Vec::new(),
    })
}

fn padded(field: &Field, axis: usize, lengths: &[u64], padding: Padding) -> Result<Plan> {
    let (samples, width) = (lengths.len() as u64, width(lengths, padding)?);
    let cell = with_length(field, axis, width);
    let shape = [&[samples], &cell[..]].concat();
    bytes(field, &shape)?;
    let (slot, step) = (bytes(field, &cell)?, bytes(field, &cell[axis + 1..])?);
    let before = |length: u64| if padding.side == Side::Left { width - length } else { 0 };

    let mut mask = Vec::new();
    let mask_bytes = usize::try_from(samples * width).map_err(|_| too_large())?;
    mask.try_reserve_exact(mask_bytes).map_err(|_| too_large())?;
    mask.resize(mask_bytes, 0);
    for (sample, &length) in (0..).zip(lengths) {
        mask[(sample * width + before(length)) as usize..][..length as usize].fill(1);
    }
    Ok(Plan {
        shape,
        rows: cell[..axis].iter().product(),
        stride: width * step,
        starts: (0..).zip(lengths).map(|(at, &length)| at * slot + before(length) * step).collect(),
        sizes: lengths.iter().map(|length| length * step).collect(),
        offsets: Vec::new(),
        mask,
    })
}

fn width(lengths: &[u64], Padding { multiple, length, .. }: Padding) -> Result<u64> {
    let longest = lengths.iter().copied().max().unwrap_or(0);
    match length.unwrap_or(longest) {
        _ if multiple == 0 => Err(Error::new("it cannot be padded to a multiple of 0")),
        length if length < longest => {
            Err(Error::new(format!("it cannot be padded to {length}, since a cell has {longest}")))
        }
        length => length.checked_next_multiple_of(multiple).ok_or_else(too_large),
    }
}

fn with_length(field: &Field, axis: usize, length: u64) -> Vec<u64> {
    let mut shape = field.shape.clone();
    shape[axis] = length;
    shape
}

/// Zeros count as ones in the check, so that afterwards no product of these axes can overflow.
fn bytes(field: &Field, shape: &[u64]) -> Result<u64> {
    let element = with_element!(field.dtype, T => size_of::<T>()) as u64;
    let bound = shape.iter().try_fold(element, |bytes, &axis| bytes.checked_mul(axis.max(1)));
    bound.map(|bound| if shape.contains(&0) { 0 } else { bound }).ok_or_else(too_large)
}

fn too_large() -> Error {
    Error::new("its column would be too large")
}
