//! Batches in an order that the caller gives.

use std::collections::VecDeque;
use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::{Batch, Result};

use crate::calls;
use crate::errors::UsageError;
use crate::loader::Loader;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Taken {
    loader: Py<Loader>,
    epoch: u64,
    progress: Mutex<Progress>,
}

struct Progress {
    undelivered: VecDeque<Vec<u64>>,
    /// Unset at first, and after an error, so that an interrupted pass can go on.
    prefetching: Option<Box<dyn Iterator<Item = Result<Batch>> + Send>>,
}

impl Taken {
    pub fn new(loader: Py<Loader>, epoch: u64, batches: Vec<Vec<u64>>) -> Self {
        let progress = Progress { undelivered: batches.into(), prefetching: None };
        Self { loader, epoch, progress: progress.into() }
    }
}

#[pymethods]
impl Taken {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let busy = |_| UsageError::new_err("this iterator is already making a batch");
        let (mut progress, loader) = (self.progress.try_lock().map_err(busy)?, self.loader.get());
        let Progress { undelivered, prefetching } = &mut *progress;
        let batch = calls::without_gil(py, || {
            let start =
                || Box::new(loader.inner.take_each(self.epoch, undelivered.clone().into())) as _;
            let batch = prefetching.get_or_insert_with(start).next().transpose();
            batch.inspect_err(|_| *prefetching = None)
        });
        let arrays = batch.and_then(|batch| batch.map(|it| loader.arrays(py, it)).transpose());
        match arrays {
            Ok(Some(_)) => drop(undelivered.pop_front()),
            _ => py.detach(|| *prefetching = None),
        }
        arrays
    }
}

/// Waits for the prefetching threads without the GIL.
impl Drop for Taken {
    fn drop(&mut self) {
        if let Ok(Progress { prefetching, .. }) = self.progress.get_mut() {
            Python::try_attach(|py| py.detach(|| *prefetching = None));
        }
    }
}
