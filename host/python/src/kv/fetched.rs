//! Cells that are yet to be merged.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::kv::{self, Cell, Column, FieldType, Merger};

use super::convert::{self, GivenPadding};
use super::meta::BatchMeta;
use crate::calls;

#[pyclass(frozen, module = "tensormill._native.kv")]
pub struct Fetched {
    pub cells: kv::Fetched,
    pub merger: Merger,
}

#[pymethods]
impl Fetched {
    fn __len__(&self) -> usize {
        self.cells.indexes().len()
    }

    /// A padding under no name is for every ragged field.
    fn merge<'py>(
        &self,
        py: Python<'py>,
        paddings: Vec<(Option<String>, GivenPadding)>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let pad = |cells: kv::Fetched, (name, padding): &(Option<String>, GivenPadding)| match name
        {
            Some(name) => cells.pad(name, padding.read()?),
            None => Ok(cells.pad_all(padding.read()?)),
        };
        let merge = || paddings.iter().try_fold(self.cells.clone(), pad)?.merge();
        convert::columns(py, calls::without_gil(py, merge)?)
    }

    /// Merges each field as the list of its cells would be, if they fit, whatever the schema says.
    fn merge_as_found<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let merge = |(name, _, cells): (&str, &FieldType, &[Cell])| {
            let found = FieldType::of_list(cells);
            let column = match cells.iter().all(|cell| found.length_of(cell).is_some()) {
                true => self.merger.merge(name, &found, cells, None)?,
                false => Column::Cells(cells.into()),
            };
            Ok((name.to_owned(), column))
        };
        convert::columns(py, calls::without_gil(py, || self.cells.fields().map(merge).collect())?)
    }

    fn describe(&self, py: Python<'_>) -> PyResult<BatchMeta> {
        let batch = calls::without_gil(py, || self.cells.describe())?;
        Ok(BatchMeta { batch, merger: self.merger.clone() })
    }
}
