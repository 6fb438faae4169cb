//! A batch's metadata, with the merger that works on it.

use pyo3::prelude::*;
use tensormill::kv::{self, BackendMeta, CellMeta, Merger};
use tensormill::{DType, Error, Result};

use super::convert::{self, borrowed};
use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;

/// A cell's key, element type, shape and metadata from the store.
type Described = (String, Option<&'static str>, Vec<usize>, BackendMeta);

#[pyclass(frozen, module = "tensormill._native.kv")]
pub struct BatchMeta {
    pub batch: kv::BatchMeta,
    pub merger: Merger,
}

#[pymethods]
impl BatchMeta {
    #[new]
    fn new(json: &str, host: &Host) -> PyResult<Self> {
        let batch = serde_json::from_str(json).map_err(Error::usage).or_raise()?;
        Ok(Self { batch, merger: Merger::new(&host.0).or_raise()? })
    }

    fn json(&self) -> PyResult<String> {
        serde_json::to_string(&self.batch).map_err(Error::usage).or_raise()
    }

    fn partition(&self) -> &str {
        &self.batch.partition
    }

    fn indexes(&self) -> &[u64] {
        &self.batch.indexes
    }

    fn schema(&self) -> Vec<(String, String)> {
        convert::schema(self.batch.columns.iter().map(|(name, it)| (name.clone(), &it.field_type)))
    }

    fn cells(&self, py: Python<'_>) -> PyResult<Vec<Described>> {
        let Self { batch, merger } = self;
        calls::without_gil(py, || {
            let keys = merger.keys(&batch.fields(), &batch.indexes)?;
            let describe = |(key, CellMeta { dtype, shape, backend }): (&str, CellMeta)| {
                (key.into(), dtype.map(DType::name), shape, backend)
            };
            Ok(keys.iter().zip(merger.cells(batch)?).map(describe).collect())
        })
    }

    fn select(&self, positions: &Bound<'_, PyAny>, fields: Vec<String>) -> PyResult<Self> {
        let (py, positions) = (positions.py(), convert::indexes(positions)?);
        self.derive(py, || self.merger.select(&self.batch, &positions, &borrowed(&fields)))
    }

    fn concat(&self, py: Python<'_>, others: Vec<Py<Self>>) -> PyResult<Self> {
        let batches = [self].into_iter().chain(others.iter().map(Py::get));
        let batches = Vec::from_iter(batches.map(|it| &it.batch));
        self.derive(py, || self.merger.concat(&batches))
    }

    fn union(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.derive(py, || self.merger.union(&self.batch, &other.batch))
    }

    fn chunk(&self, py: Python<'_>, count: u64) -> PyResult<Vec<Self>> {
        let count = count.try_into().unwrap_or(u32::MAX);
        let parts = calls::without_gil(py, || self.merger.chunk(&self.batch, count))?;
        Ok(parts.into_iter().map(|batch| Self { batch, merger: self.merger.clone() }).collect())
    }
}

impl BatchMeta {
    fn derive(
        &self,
        py: Python<'_>,
        work: impl FnMut() -> Result<kv::BatchMeta> + Send,
    ) -> PyResult<Self> {
        Ok(Self { batch: calls::without_gil(py, work)?, merger: self.merger.clone() })
    }
}
