//! Batches as dicts of arrays. `Batches::__next__` is all that runs between two of them.

use std::num::NonZeroU64;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use tensormill::front::Kinship;
use tensormill::{Batch, Checkpoint, Result, Tensors};

use crate::arrays::{Column, arrays_of};
use crate::calls;
use crate::dataset::Dataset;
use crate::errors::{OrRaise, UsageError};
use crate::frozen::Frozen;
use crate::graph::GraphLoader;
use crate::host::Host;
use crate::recipe::{Recipe, to_json};
use crate::taken::Taken;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Loader {
    pub inner: tensormill::Loader,
    columns: Vec<Column>,
    has_brief_batches: bool,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        recipe: &Recipe,
        frozen: Option<&Frozen>,
        host: &Host,
        part: &str,
        share: (u64, u64, String),
    ) -> PyResult<Self> {
        let (rank, world_size, kinship) = share;
        let mut builder = tensormill::Loader::builder(&dataset.0, &recipe.0);
        builder = builder.host(&host.0).part(part.parse().or_raise()?).rank(rank, world_size);
        builder = builder.kinship(match kinship.as_str() {
            "parent" => Kinship::Parent,
            "worker" => Kinship::Worker,
            _ => Kinship::Alone,
        });
        if let Some(frozen) = frozen {
            builder = builder.frozen_as_given(&frozen.inner);
        }
        let inner = calls::without_gil(py, || builder.clone().build())?;
        let has_brief_batches = inner.makes_batches_instantly();
        Ok(Self { columns: Column::all(py, inner.schema())?, inner, has_brief_batches })
    }

    #[getter]
    fn batches(&self) -> u64 {
        self.inner.batches()
    }

    #[getter]
    fn samples(&self) -> u64 {
        self.inner.outline().samples
    }

    #[getter]
    fn windows(&self) -> u64 {
        self.inner.outline().windows
    }

    #[getter]
    fn episodes(&self) -> &[u64] {
        &self.inner.outline().episodes
    }

    #[getter]
    fn fingerprint(&self) -> &str {
        self.inner.fingerprint()
    }

    #[getter]
    fn texts(&self) -> Vec<&str> {
        self.inner.texts().collect()
    }

    fn decoding(&self) -> PyResult<String> {
        to_json(&self.inner.decoding())
    }

    fn schema(&self) -> PyResult<String> {
        to_json(&self.inner.schema())
    }

    fn freeze(&self, py: Python<'_>) -> PyResult<Frozen> {
        Frozen::new(py, self.inner.freeze())
    }

    /// The position of a checkpoint, if this loader can resume from it.
    fn position(&self, epoch: u64, batch: u64, fingerprint: String) -> PyResult<Position> {
        self.inner.resume(&Checkpoint { epoch, batch, fingerprint }).or_raise()?;
        Ok(Position::new(epoch, batch))
    }

    /// Every `stride`th batch from a position on, which moves along with them.
    fn iterate(this: Py<Self>, position: Py<Position>, stride: NonZeroU64) -> Batches {
        Batches::new(Origin::Episodes(this), position, stride)
    }

    /// Like `iterate`, but these plain fields hold their frames' numbers.
    fn iterate_numbering(this: Py<Self>, position: Py<Position>, fields: Vec<String>) -> Batches {
        Batches::new(Origin::Numbering(this, fields), position, NonZeroU64::MIN)
    }

    fn plain_fields(&self) -> PyResult<String> {
        to_json(&self.inner.plain_fields().or_raise()?)
    }

    fn plain_frames<'py>(
        &self,
        py: Python<'py>,
        field: &str,
        start: u64,
        end: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let frames = calls::without_gil(py, || self.inner.plain_frames(field, start..end))?;
        Column::new(py, field, frames.dtype())?.array(py, frames)
    }

    fn take_each(this: Py<Self>, epoch: u64, batches: Vec<Vec<u64>>) -> Taken {
        Taken::new(this, epoch, batches)
    }

    fn take<'py>(
        &self,
        py: Python<'py>,
        epoch: u64,
        indexes: Vec<u64>,
    ) -> PyResult<Bound<'py, PyDict>> {
        self.arrays(py, calls::without_gil(py, || self.inner.take(epoch, &indexes))?)
    }
}

impl Loader {
    pub fn arrays<'py>(&self, py: Python<'py>, batch: Batch) -> PyResult<Bound<'py, PyDict>> {
        let arrays = PyDict::new(py);
        let texts = texts_of(py, &batch)?;
        for (column, tensor) in self.columns.iter().zip(batch.into_tensors()) {
            arrays.set_item(&column.key, column.array(py, tensor)?)?;
        }
        texts.into_iter().try_for_each(|(name, texts)| arrays.set_item(name, texts))?;
        Ok(arrays)
    }
}

fn texts_of<'py>(py: Python<'py>, batch: &Batch) -> PyResult<Vec<(String, Bound<'py, PyList>)>> {
    let texts = batch.texts().iter().map(|(name, texts)| {
        Ok((name.clone(), PyList::new(py, texts.iter().map(|text| &**text))?))
    });
    texts.collect()
}

/// How far a pass has come. It is apart from the iterator, so that a loader can keep it without
/// keeping that iterator's threads, and a signal handler can read it in the middle of a batch.
#[pyclass(frozen, module = "tensormill._native")]
pub struct Position {
    epoch: AtomicU64,
    batch: AtomicU64,
    is_under_way: AtomicBool,
}

#[pymethods]
impl Position {
    #[new]
    pub fn new(epoch: u64, batch: u64) -> Self {
        Self { epoch: epoch.into(), batch: batch.into(), is_under_way: false.into() }
    }

    #[getter]
    fn epoch(&self) -> u64 {
        self.epoch.load(Relaxed)
    }

    #[getter]
    fn batch(&self) -> u64 {
        self.batch.load(Relaxed)
    }

    /// Whether this pass has delivered a batch, and has not ended.
    #[getter]
    fn is_under_way(&self) -> bool {
        self.is_under_way.load(Relaxed)
    }

    fn advance(&self, batches: u64) {
        self.batch.store(self.batch().saturating_add(batches), Relaxed);
        self.is_under_way.store(true, Relaxed);
    }

    fn end_epoch(&self) {
        self.restart(self.epoch().wrapping_add(1));
    }

    fn restart(&self, epoch: u64) {
        self.epoch.store(epoch, Relaxed);
        self.batch.store(0, Relaxed);
        self.is_under_way.store(false, Relaxed);
    }
}

#[pyclass(frozen, module = "tensormill._native")]
pub struct Batches {
    origin: Origin,
    position: Py<Position>,
    stride: NonZeroU64,
    source: Mutex<PassState>,
}

/// The loader that a pass is over.
pub enum Origin {
    Episodes(Py<Loader>),
    Numbering(Py<Loader>, Vec<String>),
    Graph(Py<GraphLoader>),
}

pub enum Made {
    Batch(Batch),
    Named(Tensors),
}

pub type Source = Box<dyn Iterator<Item = Result<Made>> + Send>;

impl Origin {
    fn resume(&self, position: &Position, stride: NonZeroU64) -> Result<Source> {
        let checkpoint = |batches: u64, fingerprint: &str| Checkpoint {
            epoch: position.epoch(),
            batch: position.batch().min(batches),
            fingerprint: fingerprint.into(),
        };
        let loader = match self {
            Self::Episodes(it) | Self::Numbering(it, _) => &it.get().inner,
            Self::Graph(it) => {
                return it.get().resume(&checkpoint(it.get().batches(), it.get().fingerprint()));
            }
        };
        let checkpoint = checkpoint(loader.batches(), loader.fingerprint());
        let batches = match self {
            Self::Numbering(_, fields) => loader.resume_numbering(&checkpoint, fields.clone()),
            _ => loader.resume_every(&checkpoint, stride),
        };
        Ok(Box::new(batches?.map(|it| it.map(Made::Batch))))
    }

    fn has_brief_batches(&self) -> bool {
        matches!(self, Self::Episodes(it) | Self::Numbering(it, _) if it.get().has_brief_batches)
    }

    fn arrays<'py>(&self, py: Python<'py>, made: Made) -> PyResult<Bound<'py, PyDict>> {
        match (self, made) {
            (Self::Episodes(loader), Made::Batch(batch)) => loader.get().arrays(py, batch),
            (_, Made::Named(tensors)) => arrays_of(py, tensors),
            (_, Made::Batch(batch)) => {
                let (texts, names) =
                    (texts_of(py, &batch)?, Vec::from_iter(batch.iter().map(|it| it.0.to_owned())));
                let arrays = arrays_of(py, names.into_iter().zip(batch.into_tensors()))?;
                texts.into_iter().try_for_each(|(name, texts)| arrays.set_item(name, texts))?;
                Ok(arrays)
            }
        }
    }
}

enum PassState {
    /// The state at first, and after an error, so that an interrupted pass can go on.
    Unopened,
    Open {
        batches: Source,
        process: u32,
    },
    Ended,
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let busy = |_| UsageError::new_err("this iterator is already making a batch");
        let mut source = self.source.try_lock().map_err(busy)?;
        let source = &mut *source;
        let batch = match source {
            PassState::Ended => return Ok(None),
            PassState::Open { .. } if self.origin.has_brief_batches() => {
                calls::holding_gil(|| self.pull(source))
            }
            // The first batch also pays for the epoch's order.
            _ => calls::without_gil(py, || self.pull(source)),
        };
        match batch {
            Ok(Some(batch)) => {
                let arrays =
                    self.origin.arrays(py, batch).inspect_err(|_| *source = PassState::Unopened)?;
                self.position.get().advance(self.stride.get());
                Ok(Some(arrays))
            }
            Ok(None) => {
                *source = PassState::Ended;
                self.position.get().end_epoch();
                Ok(None)
            }
            Err(error) => {
                py.detach(|| *source = PassState::Unopened);
                Err(error)
            }
        }
    }
}

impl Batches {
    pub fn new(origin: Origin, position: Py<Position>, stride: NonZeroU64) -> Self {
        Self { origin, position, stride, source: Mutex::new(PassState::Unopened) }
    }

    fn pull(&self, source: &mut PassState) -> Result<Option<Made>> {
        if let PassState::Open { batches, process } = source {
            let next = batches.next().transpose();
            // Prefetching threads do not cross a fork, so the child starts its own.
            if next.is_ok() || *process == std::process::id() {
                return next.inspect_err(|_| *source = PassState::Unopened);
            }
        }
        let batches = self.origin.resume(self.position.get(), self.stride)?;
        *source = PassState::Open { batches, process: std::process::id() };
        self.pull(source)
    }
}

/// Waits for the prefetching threads without the GIL.
impl Drop for Batches {
    fn drop(&mut self) {
        if let Ok(source @ PassState::Open { .. }) = self.source.get_mut() {
            Python::try_attach(|py| py.detach(|| *source = PassState::Ended));
        }
    }
}
