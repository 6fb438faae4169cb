//! Nested values as the pairs of a tag and a content that `_nested.py` makes and reads.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt};
use tensormill::kv::{Cell, Content, Nested, Origin};
use tensormill::{Error, Result};

use super::convert::{self, GivenTensor};
use crate::errors::OrRaise;

type Object<'py> = Bound<'py, PyAny>;

const ORIGINS: [(&str, Origin); 3] =
    [("array", Origin::NumPyArray), ("scalar", Origin::NumPyScalar), ("torch", Origin::Torch)];

/// Python has bounded the depth.
pub fn read(given: &Object<'_>) -> Result<Nested> {
    let (tag, content): (String, Object<'_>) = given.extract().map_err(Error::usage)?;
    let all = |items: Vec<Object<'_>>| items.iter().map(read).collect::<Result<Vec<_>>>();
    if let Some(&(_, origin)) = ORIGINS.iter().find(|(name, _)| *name == tag) {
        let tensor = content.extract::<GivenTensor<'_>>().map_err(Error::usage)?;
        return Ok(Nested::Tensor(origin, Cell::tensor(&tensor.view()?)?));
    }
    Ok(match tag.as_str() {
        "list" => Nested::List(all(content.extract().map_err(Error::usage)?)?),
        "tuple" => Nested::Tuple(all(content.extract().map_err(Error::usage)?)?),
        "dict" => {
            let entries: Vec<(Object<'_>, Object<'_>)> = content.extract().map_err(Error::usage)?;
            let entries = entries.iter().map(|(key, value)| Ok((read(key)?, read(value)?)));
            Nested::Dict(entries.collect::<Result<_>>()?)
        }
        "objects" => {
            let (dtype, shape, items) = content.extract().map_err(Error::usage)?;
            Nested::Objects(dtype, shape, all(items)?)
        }
        _ => plain(&content)?,
    })
}

fn plain(value: &Object<'_>) -> Result<Nested> {
    Ok(if value.is_none() {
        Nested::Null
    } else if let Ok(flag) = value.cast::<PyBool>() {
        Nested::Bool(flag.is_true())
    } else if let Ok(float) = value.cast::<PyFloat>() {
        Nested::Float(float.value())
    } else if value.is_instance_of::<PyInt>() {
        Nested::Int(value.extract().map_err(|_| Error::usage("an integer does not fit 128 bits"))?)
    } else {
        Nested::Leaf(convert::cell(value)?)
    })
}

pub fn tagged<'py>(py: Python<'py>, value: &Nested) -> PyResult<Object<'py>> {
    let all =
        |items: &[Nested]| items.iter().map(|it| tagged(py, it)).collect::<PyResult<Vec<_>>>();
    let of_cell = |cell: &Cell| match cell.content() {
        Content::Tensor(view) => convert::tensor(py, view.to_tensor().or_raise()?),
        Content::Text(text) => text.into_bound_py_any(py),
        _ => PyBytes::new(py, cell.payload()).into_bound_py_any(py),
    };
    match value {
        Nested::Bool(flag) => ("plain", *flag).into_bound_py_any(py),
        Nested::Int(whole) => ("plain", *whole).into_bound_py_any(py),
        Nested::Float(float) => ("plain", *float).into_bound_py_any(py),
        Nested::Leaf(cell) => ("plain", of_cell(cell)?).into_bound_py_any(py),
        Nested::Tensor(origin, cell) => {
            let tag = ORIGINS.iter().find(|(_, it)| it == origin).map_or("array", |(tag, _)| tag);
            (tag, of_cell(cell)?).into_bound_py_any(py)
        }
        Nested::List(items) => ("list", all(items)?).into_bound_py_any(py),
        Nested::Tuple(items) => ("tuple", all(items)?).into_bound_py_any(py),
        Nested::Dict(entries) => {
            let entries = entries.iter().map(|(key, it)| Ok((tagged(py, key)?, tagged(py, it)?)));
            ("dict", entries.collect::<PyResult<Vec<_>>>()?).into_bound_py_any(py)
        }
        Nested::Objects(dtype, shape, items) => {
            ("objects", (dtype, shape, all(items)?)).into_bound_py_any(py)
        }
        _ => ("plain", py.None()).into_bound_py_any(py),
    }
}
