//! Plugins, and the settings that they run under.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use tensormill::Limits;

use crate::calls::{self, Interpreter};
use crate::errors::OrRaise;

/// A WebAssembly component, read from a file and named after it.
#[pyclass(frozen, module = "tensormill")]
pub struct Plugin(tensormill::Plugin);

#[pymethods]
impl Plugin {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        calls::without_gil(py, || tensormill::Plugin::from_file(&path)).map(Self)
    }

    /// A plugin from the bytes of its file.
    #[staticmethod]
    fn from_bytes(name: &str, data: &[u8]) -> PyResult<Self> {
        tensormill::Plugin::from_bytes(name, data).map(Self).or_raise()
    }

    /// Its name in messages and recipes.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The SHA-256 of its file, in hexadecimal.
    #[getter]
    fn sha256(&self) -> &str {
        self.0.sha256()
    }

    /// The roles that it can play, such as `transform` or `sampler`.
    #[getter]
    fn interfaces(&self) -> Vec<&'static str> {
        self.0.manifest().roles()
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let from_bytes = py.get_type::<Self>().getattr("from_bytes")?;
        (from_bytes, (self.0.name(), self.0.bytes())).into_pyobject(py)
    }

    fn __repr__(&self) -> String {
        format!("{:?}", self.0)
    }
}

#[pyclass(frozen, module = "tensormill._native")]
pub struct Host(pub tensormill::Host);

#[pymethods]
impl Host {
    #[new]
    fn new(
        threads: Option<usize>,
        budgets: (Option<usize>, Option<u64>),
        frame_cache: (Option<PathBuf>, Option<u64>),
        strict: bool,
        limits: BTreeMap<String, String>,
        plugins: Vec<Py<Plugin>>,
        components: BTreeMap<String, Py<Plugin>>,
    ) -> PyResult<Self> {
        let ((prefetch_bytes, memory_bytes), (frame_cache, frame_cache_bytes)) =
            (budgets, frame_cache);
        let mut all_limits = Limits::default();
        limits.iter().try_for_each(|(name, value)| all_limits.set(name, value)).or_raise()?;
        let mut host = tensormill::Host::new()
            .limits(all_limits)
            .strict(strict)
            .observer(Arc::new(Interpreter));
        if let Some(threads) = threads {
            host = host.threads(threads);
        }
        if let Some(prefetch_bytes) = prefetch_bytes {
            host = host.prefetch_bytes(prefetch_bytes);
        }
        host = memory_bytes.into_iter().fold(host, tensormill::Host::memory_bytes);
        host = frame_cache.into_iter().fold(host, tensormill::Host::frame_cache);
        host = frame_cache_bytes.into_iter().fold(host, tensormill::Host::frame_cache_bytes);
        for plugin in plugins {
            host = host.plugin(plugin.get().0.clone());
        }
        for (role, plugin) in components {
            host = host.component(&role, plugin.get().0.clone()).or_raise()?;
        }
        Ok(Self(host))
    }
}
