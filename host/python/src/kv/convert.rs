//! Columns and cells as Python objects.
//!
//! A tensor crosses as its type's name, its shape and a flat array of bytes, so that bfloat16 needs
//! no package beside PyTorch.

use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyString};
use tensormill::kv::{Cell, Column, Columns, Content, Padding, Scalar};
use tensormill::{DType, Error, Result, Tensor, TensorView};

use super::nested;
use crate::errors::{OrRaise, UsageError};

type Object<'py> = Bound<'py, PyAny>;

#[derive(FromPyObject)]
pub struct GivenTensor<'py>(String, Vec<usize>, PyReadonlyArray1<'py, u8>);

#[derive(FromPyObject)]
pub enum GivenColumn<'py> {
    Ragged(GivenTensor<'py>, usize, Vec<u64>),
    Dense(GivenTensor<'py>),
    Cells(Vec<Object<'py>>),
}

/// The side, the multiple, the length and the value.
#[derive(FromPyObject)]
pub struct GivenPadding(String, u64, Option<u64>, GivenScalar);

#[derive(FromPyObject, Clone, Copy)]
enum GivenScalar {
    Int(i128),
    Float(f64),
}

impl GivenTensor<'_> {
    pub fn view(&self) -> Result<TensorView<'_>> {
        let Self(name, shape, bytes) = self;
        let unknown = |_| Error::usage(format!("it holds {name}, which is not supported"));
        let dtype: DType = serde_json::from_value(name.as_str().into()).map_err(unknown)?;
        Ok(TensorView {
            dtype,
            shape: shape.clone(),
            bytes: bytes.as_slice().map_err(Error::usage)?,
        })
    }
}

impl GivenColumn<'_> {
    pub fn view(&self, name: &str) -> PyResult<Column<TensorView<'_>>> {
        let column = match self {
            Self::Ragged(values, axis, offsets) => (values.view()).map(|values| Column::Ragged {
                values,
                axis: *axis,
                offsets: offsets.clone(),
            }),
            Self::Dense(values) => values.view().map(Column::Dense),
            Self::Cells(cells) => cells.iter().map(cell).collect::<Result<_>>().map(Column::Cells),
        };
        let named = |error| match error {
            Error::Usage(cause) => Error::Usage(format!("field '{name}': {cause}")),
            other => other,
        };
        column.map_err(named).or_raise()
    }
}

impl GivenPadding {
    pub fn read(&self) -> Result<Padding> {
        let &Self(ref side, multiple, length, value) = self;
        let value = match value {
            GivenScalar::Int(whole) => Scalar::Int(whole),
            GivenScalar::Float(float) => Scalar::Float(float),
        };
        Ok(Padding { side: side.parse()?, multiple, length, value })
    }
}

/// Text, bytes, a tensor, the text of a JSON value in a tuple of one, or a nested value and its tag.
pub fn cell(given: &Object<'_>) -> Result<Cell> {
    if let Ok(text) = given.cast::<PyString>() {
        text.to_str().map(Cell::text).map_err(Error::usage)
    } else if let Ok(bytes) = given.cast::<PyBytes>() {
        Ok(Cell::bytes(bytes.as_bytes()))
    } else if given.len().is_ok_and(|len| len == 1) {
        Cell::json(&given.extract::<(String,)>().map_err(Error::usage)?.0)
    } else if given.len().is_ok_and(|len| len == 2) {
        Cell::nested(&nested::read(given)?)
    } else {
        Cell::tensor(&given.extract::<GivenTensor<'_>>().map_err(Error::usage)?.view()?)
    }
}

/// Bools are refused, since a mask would pass for the indexes 0 and 1.
pub fn indexes(given: &Object<'_>) -> PyResult<Vec<u64>> {
    let wrong = |what: &Object<'_>| {
        UsageError::new_err(format!("indexes are a list of whole numbers from 0 up, not {what:?}"))
    };
    let index = |item: PyResult<Object<'_>>| {
        let item = item?;
        item.extract().ok().filter(|_| !item.is_instance_of::<PyBool>()).ok_or_else(|| wrong(&item))
    };
    let listed = if given.hasattr("tolist")? { &given.call_method0("tolist")? } else { given };
    listed.try_iter().map_err(|_| wrong(given))?.map(index).collect()
}

/// Each column as its form's name and then its parts.
pub fn columns(py: Python<'_>, columns: Columns) -> PyResult<Bound<'_, PyDict>> {
    let batch = PyDict::new(py);
    for (name, column) in columns {
        match column {
            Column::Dense(values) => batch.set_item(name, ("dense", tensor(py, values)?)),
            Column::Ragged { values, axis, offsets } => {
                let offsets = PyArray1::from_iter(py, offsets.into_iter().map(|at| at as i64));
                batch.set_item(name, ("ragged", tensor(py, values)?, offsets, axis))
            }
            Column::Padded { values, mask } => {
                batch.set_item(name, ("padded", tensor(py, values)?, tensor(py, mask)?))
            }
            Column::Cells(cells) => batch.set_item(name, ("cells", objects(py, &cells)?)),
        }?;
    }
    Ok(batch)
}

pub fn tensor(py: Python<'_>, tensor: Tensor) -> PyResult<Object<'_>> {
    let (dtype, shape) = (tensor.dtype().name(), tensor.shape().to_vec());
    (dtype, shape, PyArray1::from_vec(py, tensor.into_bytes())).into_bound_py_any(py)
}

/// No JSON value is a tuple, so that tells apart tensors, which have three parts, and nested values.
fn objects<'py>(py: Python<'py>, cells: &[Cell]) -> PyResult<Vec<Object<'py>>> {
    let parse = py.import("json")?.getattr("loads")?;
    let object = |cell: &Cell| match cell.content() {
        Content::Tensor(view) => tensor(py, view.to_tensor().or_raise()?),
        Content::Text(text) => text.into_bound_py_any(py),
        Content::Json(json) => parse.call1((json,)),
        Content::Nested(value) => nested::tagged(py, &value),
        _ => PyBytes::new(py, cell.payload()).into_bound_py_any(py),
    };
    cells.iter().map(object).collect()
}

pub fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

pub fn schema(schema: impl IntoIterator<Item = (String, impl ToString)>) -> Vec<(String, String)> {
    schema.into_iter().map(|(name, field_type)| (name, field_type.to_string())).collect()
}
