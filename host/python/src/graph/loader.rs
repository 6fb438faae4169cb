//! A graph's batches. They pass through the iterator of the episodes' loader.

use std::num::NonZeroU64;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::{Checkpoint, Cpu, Gpu, GraphOptions, Result};

use super::{Either, Graph, arrays, download, on_device};
use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;
use crate::loader::{Batches, Made, Origin, Position, Source};
use crate::recipe::from_json;

#[pyclass(frozen, module = "tensormill._native.graph")]
pub struct GraphLoader {
    inner: Either<tensormill::GraphLoader<Cpu>, tensormill::GraphLoader<Gpu>>,
    gives_plans: bool,
    /// If not, all batches have the same nodes and edges, which Python gets once from `subgraphs`.
    draws_nodes: bool,
}

#[pymethods]
impl GraphLoader {
    #[new]
    fn new(py: Python<'_>, graph: &Graph, options: &str, host: &Host) -> PyResult<Self> {
        let (options, host): (GraphOptions, _) = (from_json(options)?, &host.0);
        let inner = calls::without_gil(py, || match &graph.inner {
            Either::Cpu(it) => {
                tensormill::GraphLoader::new(it.clone(), &options, host).map(Either::Cpu)
            }
            Either::Gpu(it) => {
                tensormill::GraphLoader::new(it.clone(), &options, host).map(Either::Gpu)
            }
        })?;
        Ok(Self { inner, gives_plans: graph.gives_plans, draws_nodes: options.size.is_some() })
    }

    #[getter]
    pub fn batches(&self) -> u64 {
        on_device!(self, loader => loader.batches())
    }

    #[getter]
    fn samples(&self) -> u64 {
        on_device!(self, loader => loader.samples())
    }

    #[getter]
    pub fn fingerprint(&self) -> &str {
        on_device!(self, loader => loader.fingerprint())
    }

    /// The position of a checkpoint, if this loader can resume from it.
    fn position(&self, epoch: u64, batch: u64, fingerprint: String) -> PyResult<Position> {
        let checkpoint = Checkpoint { epoch, batch, fingerprint };
        self.resume(&checkpoint).map(|_| Position::new(epoch, batch)).or_raise()
    }

    fn iterate(this: Py<Self>, position: Py<Position>) -> Batches {
        Batches::new(Origin::Graph(this), position, NonZeroU64::MIN)
    }

    fn subgraphs<'py>(&self, py: Python<'py>, days: usize) -> PyResult<Bound<'py, PyDict>> {
        arrays(py, || on_device!(self, loader => download(loader.graph(), loader.subgraphs(days)?)))
    }
}

impl GraphLoader {
    pub fn resume(&self, checkpoint: &Checkpoint) -> Result<Source> {
        let Self { gives_plans, draws_nodes, .. } = *self;
        let batches = on_device!(self, loader => loader.resume_with(checkpoint, move |it, epoch, days| {
            match gives_plans {
                true => it.plan(epoch, days, draws_nodes),
                false => download(it.graph(), it.batch(epoch, days, draws_nodes)?),
            }
        }));
        Ok(Box::new(batches?.map(|it| it.map(Made::Named))))
    }
}
