//! One partition of a store.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use tensormill::Result;
use tensormill::kv::{self, ClaimOptions, MemoryBackend, Schema, Wanted};

use super::claim::{Claim, seconds, shown};
use super::convert::{self, GivenColumn, borrowed};
use super::fetched::Fetched;
use super::meta::BatchMeta;
use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;

type Object<'py> = Bound<'py, PyAny>;
type Fields = Option<Vec<String>>;

#[pyclass(frozen, module = "tensormill._native.kv")]
pub struct Store(tensormill::kv::Store);

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, location: Option<PathBuf>, host: &Host) -> PyResult<Self> {
        let open = || match &location {
            Some(location) => tensormill::kv::Store::open(location, &host.0),
            None => tensormill::kv::Store::new(MemoryBackend::default(), &host.0),
        };
        calls::without_gil(py, open).map(Self)
    }

    fn in_partition(&self, name: &str) -> PyResult<Self> {
        self.0.in_partition(name).map(Self).or_raise()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn partitions(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        calls::without_gil(py, || self.0.partitions())
    }

    fn schema(&self, py: Python<'_>) -> PyResult<Vec<(String, String)>> {
        calls::without_gil(py, || self.0.schema()).map(convert::schema)
    }

    fn open_fields(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        calls::without_gil(py, || self.0.open_fields()).map(Vec::from_iter)
    }

    fn put(
        &self,
        indexes: &Object<'_>,
        columns: Vec<(String, GivenColumn<'_>)>,
        declared: BTreeMap<String, String>,
        plain: Vec<String>,
    ) -> PyResult<BatchMeta> {
        let (py, indexes) = (indexes.py(), convert::indexes(indexes)?);
        let declared = declared.into_iter().map(|(name, text)| Ok((name, text.parse()?)));
        let declared = declared.collect::<Result<Schema>>().or_raise()?;
        let fields = columns.iter().map(|(name, it)| Ok((&name[..], &indexes[..], it.view(name)?)));
        let fields = fields.collect::<PyResult<Vec<_>>>()?;
        let put = || self.0.put_plain(&declared, &borrowed(&plain), fields.clone());
        let columns = calls::without_gil(py, put)?;
        let batch = kv::BatchMeta { partition: self.0.partition().into(), indexes, columns };
        Ok(BatchMeta { batch, merger: self.0.merger().clone() })
    }

    /// `samples` are indexes or a batch's metadata.
    fn fetch(&self, samples: &Object<'_>, fields: Fields) -> PyResult<Fetched> {
        let cells = if let Ok(meta) = samples.cast::<BatchMeta>() {
            let batch = &meta.get().batch;
            calls::without_gil(samples.py(), || self.0.fetch_batch(batch))?
        } else {
            let (indexes, fields) = (convert::indexes(samples)?, fields.as_deref().map(borrowed));
            calls::without_gil(samples.py(), || self.0.fetch(&indexes, fields.as_deref()))?
        };
        Ok(Fetched { cells, merger: self.0.merger().clone() })
    }

    fn listing(&self, py: Python<'_>) -> PyResult<BTreeMap<String, Vec<u64>>> {
        calls::without_gil(py, || self.0.list())
    }

    fn ready(&self, py: Python<'_>, fields: Fields) -> PyResult<Vec<u64>> {
        calls::without_gil(py, || self.0.ready(fields.as_deref().map(borrowed).as_deref()))
    }

    /// Returns the ready samples, and a message if time ran out.
    fn wait(
        &self,
        py: Python<'_>,
        fields: Fields,
        indexes: Option<Object<'_>>,
        count: usize,
        timeout: f64,
    ) -> PyResult<(Vec<u64>, Option<String>)> {
        let indexes = indexes.as_ref().map(convert::indexes).transpose()?;
        let wanted = indexes.as_deref().map_or(Wanted::Count(count), Wanted::Indexes);
        let limit = seconds(timeout);
        let fields = fields.as_deref().map(borrowed);
        Ok(match calls::without_gil(py, || self.0.wait(fields.as_deref(), wanted, limit))? {
            Ok(ready) => (ready, None),
            Err(late) => (late.ready.clone(), Some(shown(&late))),
        })
    }

    /// Returns a claim's id, or else a message, and the samples that were found.
    fn claim(
        &self,
        py: Python<'_>,
        fields: Vec<String>,
        options: (String, u64, u64, f64),
        timeout: f64,
    ) -> PyResult<(Option<String>, String, Vec<u64>)> {
        let (task, count, group, lease) = options;
        let options = ClaimOptions::new(&task, count).group(group).lease(seconds(lease));
        let claim = || self.0.claim(&borrowed(&fields), options, seconds(timeout));
        Ok(match calls::without_gil(py, claim)? {
            Ok(claim) => (Some(claim.id().into()), String::new(), claim.indexes().into()),
            Err(late) => (None, shown(&late), late.ready),
        })
    }

    fn resume_claim(&self, id: &str) -> Claim {
        Claim(self.0.resume_claim(id, Vec::new()))
    }

    fn clear(&self, py: Python<'_>, indexes: Option<Object<'_>>, fields: Fields) -> PyResult<u64> {
        let indexes = indexes.as_ref().map(convert::indexes).transpose()?;
        let fields = fields.as_deref().map(borrowed);
        calls::without_gil(py, || self.0.clear(indexes.as_deref(), fields.as_deref()))
    }
}
