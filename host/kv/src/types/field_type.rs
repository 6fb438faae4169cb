//! What a field's cells are.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::Cell;
use super::cell::check_axes;
use tensormill_core::{DType, Error, Result};

/// The types of a partition's fields, by name.
pub type Schema = BTreeMap<String, FieldType>;

/// The type of a field's cells, which decides how they merge.
///
/// It is written `float32[]` for scalars, `uint8[3,96,96]` for one shape, `int64[*]` or
/// `float32[4,*]` with a ragged axis, or `any`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum FieldType {
    /// Tensors.
    Tensor {
        /// The element type.
        dtype: DType,
        /// A cell's shape, with 0 for the ragged axis.
        shape: Vec<usize>,
        /// The axis on which cells may differ in length.
        ragged: Option<usize>,
    },
    /// Text, bytes, tensors, and JSON and nested values in any mixture. They merge into a list.
    Any,
}

impl FieldType {
    /// Cells of one shape.
    pub fn dense(dtype: DType, shape: &[usize]) -> Self {
        Self::Tensor { dtype, shape: shape.into(), ragged: None }
    }

    /// Cells of this shape, but of any length on one of its axes.
    pub fn ragged(dtype: DType, shape: &[usize], axis: usize) -> Result<Self> {
        let mut shape = shape.to_vec();
        let absent =
            Error::usage(format!("the shape {shape:?} has no axis {axis} to be ragged on"));
        *shape.get_mut(axis).ok_or(absent)? = 0;
        Ok(Self::Tensor { dtype, shape, ragged: Some(axis) })
    }

    /// The type that a list stands for. Tensors are ragged on their first axis if they have one,
    /// whatever their lengths happen to be.
    pub fn of_list(cells: &[Cell]) -> Self {
        let are_tensors = cells.iter().all(|cell| cell.dtype().is_some());
        let first = cells.first().filter(|_| are_tensors);
        let of_tensor = |cell: &Cell| {
            let (dtype, shape) = (cell.dtype()?, Vec::from_iter(cell.axes()));
            Some(Self::ragged(dtype, &shape, 0).unwrap_or_else(|_| Self::dense(dtype, &[])))
        };
        first.and_then(of_tensor).unwrap_or(Self::Any)
    }

    pub(crate) fn is_any(&self) -> bool {
        *self == Self::Any
    }

    /// The ragged axis, if there is one.
    pub fn ragged_axis(&self) -> Option<usize> {
        match self {
            Self::Tensor { ragged, .. } => *ragged,
            Self::Any => None,
        }
    }

    /// A cell's length on the ragged axis, or 1 without one. `None` if it is not of this type.
    #[doc(hidden)]
    pub fn length_of(&self, cell: &Cell) -> Option<u64> {
        let Self::Tensor { dtype, shape, ragged } = self else { return Some(1) };
        if cell.dtype() != Some(*dtype) || cell.axes().len() != shape.len() {
            return None;
        }
        cell.axes().zip(shape).enumerate().try_fold(1, |length, (axis, (found, &expected))| {
            if Some(axis) == *ragged {
                Some(found as u64)
            } else {
                (found == expected).then_some(length)
            }
        })
    }

    /// The shape of a cell of this length.
    #[doc(hidden)]
    pub fn shape_at(&self, length: u64) -> Vec<usize> {
        let Self::Tensor { shape, ragged, .. } = self else { return Vec::new() };
        let length = usize::try_from(length).unwrap_or(usize::MAX);
        let axes = shape.iter().enumerate();
        axes.map(|(axis, &fixed)| if Some(axis) == *ragged { length } else { fixed }).collect()
    }

    /// Refuses a type that was put together by hand, and that its text would not give back.
    #[doc(hidden)]
    pub fn check(&self) -> Result<()> {
        match self.to_string().parse::<Self>()? == *self {
            true => Ok(()),
            false => Err(Error::usage("a ragged axis must be in the shape, with a length of 0")),
        }
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self::Tensor { dtype, shape, ragged } = self else { return f.write_str("any") };
        let axis = |(at, len): (usize, &usize)| match Some(at) == *ragged {
            true => "*".into(),
            false => len.to_string(),
        };
        write!(f, "{dtype}[{}]", Vec::from_iter(shape.iter().enumerate().map(axis)).join(","))
    }
}

impl FromStr for FieldType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parse = |text: &str| {
            let (dtype, axes) = text.split_once('[').unwrap_or((text, "]"));
            let dtype = serde_json::from_value(dtype.trim().into()).ok()?;
            let axes = Vec::from_iter(axes.strip_suffix(']')?.split_terminator(',').map(str::trim));
            let ragged = axes.iter().position(|&axis| axis == "*");
            let length = |(at, axis): (usize, &&str)| {
                if Some(at) == ragged { Some(0) } else { axis.parse().ok() }
            };
            let shape = axes.iter().enumerate().map(length).collect::<Option<Vec<_>>>()?;
            Some(check_axes(shape.len()).map(|()| Self::Tensor { dtype, shape, ragged }))
        };
        let parsed = if text.trim() == "any" { Some(Ok(Self::Any)) } else { parse(text.trim()) };
        let examples = "float32[], uint8[3,96,96], int64[*] with one ragged axis, or any";
        let unknown = || Err(format!("a type is written like {examples}; not '{text}'"));
        parsed.unwrap_or_else(unknown).map_err(Error::usage)
    }
}

impl From<FieldType> for String {
    fn from(field_type: FieldType) -> Self {
        field_type.to_string()
    }
}

impl TryFrom<String> for FieldType {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
