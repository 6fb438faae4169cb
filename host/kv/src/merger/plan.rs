//! A component's plan for one column, and the checks that make it safe to execute.

use crate::{FieldType, Padding};
use tensormill_core::{DType, Tensor, byte_len};

/// Where each cell lies in a column's tensor, as `wit/kv-merge.wit` describes. It is not trusted.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Plan {
    pub shape: Vec<usize>,
    pub rows: u64,
    pub stride: u64,
    pub starts: Vec<u64>,
    pub sizes: Vec<u64>,
    pub offsets: Vec<u64>,
    pub mask: Vec<u8>,
}

/// A plan that gives each byte of its cells one place of its own, inside a tensor of the right shape.
pub struct CheckedPlan<'a> {
    pub(crate) plan: Plan,
    pub(crate) field_type: &'a FieldType,
    pub(crate) lengths: &'a [u64],
    pub(crate) dtype: DType,
    /// The size of the tensor.
    pub(crate) bytes: usize,
    pub(crate) mask: Option<Tensor>,
}

impl Plan {
    /// Says what is wrong with it as a plan for cells of this type and these lengths, if anything.
    pub fn check<'a>(
        mut self,
        field_type: &'a FieldType,
        lengths: &'a [u64],
        padding: Option<&Padding>,
    ) -> Result<CheckedPlan<'a>, String> {
        let &FieldType::Tensor { dtype, ragged, .. } = field_type else {
            return Err("it planned cells that make no tensor".into());
        };
        let (cell, mask) = match (ragged, padding) {
            (Some(_), None) => (field_type.shape_at(self.check_offsets(lengths)?), None),
            (Some(axis), Some(padding)) => {
                let width = self.shape.get(axis + 1).copied().unwrap_or(0);
                let mask = check_mask(std::mem::take(&mut self.mask), width, lengths, padding)?;
                (field_type.shape_at(width as u64), Some(mask))
            }
            (None, None) => (field_type.shape_at(1), None),
            (None, Some(_)) => return Err("it padded a field that is not ragged".into()),
        };
        let is_stacked = ragged.is_none() || mask.is_some();
        let shape = Vec::from_iter(is_stacked.then_some(lengths.len()).into_iter().chain(cell));
        if self.shape != shape {
            return Err(format!("its tensor is {:?}, not {shape:?}", self.shape));
        }
        let bytes = byte_len(dtype, &shape).ok_or("its tensor is too large")?;
        let step = byte_len(dtype, &field_type.shape_at(1)).ok_or("its cells are too large")?;
        self.check_sizes(lengths, step as u64)?;
        if bytes > 0 && !self.lies_within(bytes as u64, mask.is_some()) {
            return Err("its cells overlap, are out of order or leave the tensor".into());
        }
        Ok(CheckedPlan { plan: self, field_type, lengths, dtype, bytes, mask })
    }

    /// Returns the sum of the lengths.
    fn check_offsets(&self, lengths: &[u64]) -> Result<u64, String> {
        let gaps = self.offsets.windows(2).map(|pair| pair[1].checked_sub(pair[0]));
        match self.offsets[..] {
            [0, ..] if gaps.eq(lengths.iter().copied().map(Some)) => {
                Ok(self.offsets[lengths.len()])
            }
            _ => Err("its offsets are not those of the cells".into()),
        }
    }

    fn check_sizes(&self, lengths: &[u64], step: u64) -> Result<(), String> {
        let is_whole = |(&size, &length): (&u64, &u64)| {
            u128::from(size) * u128::from(self.rows) == u128::from(length) * u128::from(step)
        };
        let has_each = [self.starts.len(), self.sizes.len()] == [lengths.len(); 2];
        match has_each && self.sizes.iter().zip(lengths).all(is_whole) {
            true => Ok(()),
            false => Err("it does not copy each cell whole".into()),
        }
    }

    /// A padded cell's runs all come before the next cell's. Other cells take turns in each row.
    fn lies_within(&self, bytes: u64, is_padded: bool) -> bool {
        let (rows, stride) = (u128::from(self.rows), u128::from(self.stride));
        let later_rows = if is_padded { rows.saturating_sub(1) * stride } else { 0 };
        let mut end = 0;
        for (&start, &size) in self.starts.iter().zip(&self.sizes).filter(|(_, size)| **size > 0) {
            if u128::from(start) < end || size > self.stride {
                return false;
            }
            end = later_rows.saturating_add(u128::from(start) + u128::from(size));
        }
        match is_padded {
            true => end <= bytes.into() && self.rows <= bytes,
            false => end <= stride && rows * stride == bytes.into(),
        }
    }
}

fn check_mask(
    mask: Vec<u8>,
    width: usize,
    lengths: &[u64],
    padding: &Padding,
) -> Result<Tensor, String> {
    let least = lengths.iter().copied().chain(padding.length).max().unwrap_or(0);
    if !(least..least.saturating_add(padding.multiple)).contains(&(width as u64)) {
        return Err(format!("it pads to {width} where {least} would do"));
    }
    let mask = Tensor::from_bytes(DType::Bool, vec![lengths.len(), width], mask)
        .map_err(|error| format!("in its mask, {error}"))?;
    let count = |row: &[u8]| row.iter().map(|&flag| u64::from(flag)).sum::<u64>();
    let mut rows = mask.bytes().chunks(width.max(1)).zip(lengths);
    match rows.all(|(row, &length)| count(row) == length) {
        true => Ok(mask),
        false => Err("its mask does not count the cells' values".into()),
    }
}
