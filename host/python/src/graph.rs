//! Graphs, whose tensors come to Python as a dict of arrays.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value, json};
use tensormill::graph::{AutoGraph, GraphRecipe, MaskRates, Named, read_recipe};
use tensormill::{Cpu, DType, Device, Error, Gpu, GraphData, GraphFolder, Result, Tensor, Tensors};

use crate::arrays::Column;
use crate::calls;
use crate::errors::OrRaise;
use crate::host::Host;
use crate::recipe::{from_json, to_json};

#[pymodule(submodule, name = "graph")]
pub mod module {
    #[pymodule_export]
    use super::{Graph, Masker, masks_by_channel};
}

/// The nodes of the step with which a GPU's room is tried.
const USUAL_SIZE: u32 = 512;

#[pyclass(frozen, module = "tensormill._native.graph")]
pub struct Graph(AutoGraph);

/// Evaluates an expression for a graph on either device.
macro_rules! on_device {
    ($own:expr, $graph:ident => $body:expr) => {
        match &$own.0 {
            AutoGraph::Cpu($graph) => $body,
            AutoGraph::Gpu($graph) => $body,
        }
    };
}

fn download<D: Device>(graph: &GraphData<D>, tensors: Named<D::Tensor>) -> Result<Tensors> {
    tensors.into_iter().map(|(name, it)| Ok((name, graph.device().download(it)?))).collect()
}

fn arrays(
    py: Python<'_>,
    make: impl FnMut() -> Result<Tensors> + Send,
) -> PyResult<Bound<'_, PyDict>> {
    let arrays = PyDict::new(py);
    for (name, tensor) in calls::without_gil(py, make)? {
        arrays.set_item(&name, Column::new(py, &name, tensor.dtype())?.array(py, tensor)?)?;
    }
    Ok(arrays)
}

fn floats(name: &str, array: &Bound<'_, PyAny>) -> PyResult<Tensor> {
    Column::new(array.py(), name, DType::Float32)?.tensor(array)
}

fn node_list(nodes: &Bound<'_, PyAny>) -> PyResult<Vec<u32>> {
    let tensor = Column::new(nodes.py(), "nodes", DType::Int64)?.tensor(nodes)?;
    if tensor.shape().len() != 1 {
        return Err(Error::usage("the nodes must be a flat list")).or_raise();
    }
    let index =
        |&node: &i64| node.try_into().map_err(|_| Error::usage(format!("there is no node {node}")));
    tensor.as_slice().and_then(|nodes| nodes.iter().map(index).collect()).or_raise()
}

#[pymethods]
impl Graph {
    /// `changes` are keys of the recipe, and `store` is `cpu`, `gpu` or `auto`.
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        recipe: Option<PathBuf>,
        changes: &str,
        store: &str,
        host: &Host,
    ) -> PyResult<Self> {
        let mut folder = calls::without_gil(py, || {
            GraphFolder::open_on(&path, recipe.as_ref().map(read_recipe).transpose()?, &host.0)
        })?;
        let mut keys: Map<String, Value> = from_json(&to_json(&folder.recipe)?)?;
        keys.append(&mut from_json(changes)?);
        folder.recipe = from_json::<GraphRecipe>(&to_json(&keys)?)?;
        let load = || match store {
            "gpu" => folder.load(&host.0, Gpu::new()?).map(AutoGraph::Gpu),
            "auto" => folder.load_auto(&host.0, Gpu::hardware(), USUAL_SIZE),
            _ => folder.load(&host.0, Cpu).map(AutoGraph::Cpu),
        };
        calls::without_gil(py, load).map(Self)
    }

    fn describe(&self) -> PyResult<String> {
        on_device!(self, graph => to_json(&json!({
            "recipe": graph.recipe(),
            "store": graph.device().name(),
            "days": graph.days(),
            "nodes": graph.topology().folds.len(),
            "resident_bytes": graph.resident_bytes(),
            "reconstructed": Vec::from_iter(graph.reconstructed().map(|(_, _, width)| width)),
        })))
    }

    fn statistics(&self, array: &str) -> PyResult<Option<String>> {
        on_device!(self, graph => graph.statistics(array).map(to_json).transpose())
    }

    fn days(
        &self,
        py: Python<'_>,
        fold: i64,
        period: Option<u32>,
        epoch: Option<u64>,
    ) -> PyResult<Vec<u32>> {
        calls::without_gil(py, || {
            on_device!(self, graph => match epoch {
                Some(epoch) => graph.epoch(epoch, fold, period),
                None => graph.target_days(fold, period),
            })
        })
    }

    fn draw<'py>(
        &self,
        py: Python<'py>,
        size: u32,
        fold: i64,
        epoch: u64,
        number: u64,
    ) -> PyResult<Bound<'py, PyDict>> {
        arrays(py, || {
            on_device!(self, graph => {
                download(graph, graph.subgraph(&graph.draw(size, fold, epoch, number)?)?)
            })
        })
    }

    fn subgraph<'py>(&self, nodes: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let list = node_list(nodes)?;
        arrays(nodes.py(), || on_device!(self, graph => download(graph, graph.subgraph(&list)?)))
    }

    fn window<'py>(
        &self,
        day: u32,
        nodes: &Bound<'py, PyAny>,
        horizons: u32,
    ) -> PyResult<Bound<'py, PyDict>> {
        let list = node_list(nodes)?;
        arrays(
            nodes.py(),
            || on_device!(self, graph => download(graph, graph.window(day, &list, horizons)?)),
        )
    }

    fn step<'py>(
        &self,
        py: Python<'py>,
        size: u32,
        fold: i64,
        epoch: u64,
        day: u32,
    ) -> PyResult<Bound<'py, PyDict>> {
        arrays(
            py,
            || on_device!(self, graph => download(graph, graph.step(day, size, fold, epoch)?)),
        )
    }

    fn reconstruction<'py>(
        &self,
        py: Python<'py>,
        groups: BTreeMap<String, Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let tensors = groups.iter().map(|(name, array)| Ok((name.clone(), floats(name, array)?)));
        let tensors = tensors.collect::<PyResult<Tensors>>()?;
        arrays(py, || match &self.0 {
            AutoGraph::Cpu(graph) => reconstruct(graph, &tensors, &tensors),
            AutoGraph::Gpu(graph) => {
                let upload = |(name, it): (&String, &Tensor)| {
                    Ok((name.clone(), graph.device().upload(it.clone())?))
                };
                reconstruct(graph, &tensors, &tensors.iter().map(upload).collect::<Result<_>>()?)
            }
        })
    }
}

/// The groups come from the caller, who may have changed them.
fn reconstruct<D: Device>(
    graph: &GraphData<D>,
    groups: &Tensors,
    on_device: &Named<D::Tensor>,
) -> Result<Tensors> {
    let leading = groups.values().next().and_then(|group| group.shape().first_chunk().copied());
    let [steps, nodes] = leading.ok_or_else(|| Error::usage("there is nothing to reconstruct"))?;
    for (group, channels, _) in graph.reconstructed() {
        let fits = |it: &Tensor| {
            it.shape().starts_with(&[steps, nodes])
                && it.shape()[2..].iter().product::<usize>() == channels
        };
        if !groups.get(&group.name).is_some_and(fits) {
            let name = &group.name;
            return Err(Error::usage(format!(
                "each day's '{name}' must have the shape [{nodes}, {channels}]"
            )));
        }
    }
    download(graph, graph.reconstruction(on_device, steps, nodes)?)
}

#[pyfunction]
pub fn masks_by_channel<'py>(
    masks: &Bound<'py, PyAny>,
    channels: Vec<usize>,
) -> PyResult<Bound<'py, PyAny>> {
    let made =
        tensormill::graph::masks_by_channel(&floats("masks", masks)?, &channels).or_raise()?;
    Column::new(masks.py(), "masks", DType::Float32)?.array(masks.py(), made)
}

#[pyclass(frozen, module = "tensormill._native.graph")]
pub struct Masker(tensormill::graph::Masker);

#[pymethods]
impl Masker {
    #[new]
    fn new(py: Python<'_>, host: &Host) -> PyResult<Self> {
        calls::without_gil(py, || host.0.masker()).map(Self)
    }

    #[staticmethod]
    fn of(graph: &Graph) -> Self {
        Self(on_device!(graph, graph => graph.masker()))
    }

    fn draw<'py>(
        &self,
        py: Python<'py>,
        blackouts: Vec<bool>,
        rates: (f64, f64, f64),
        shape: [u32; 2],
        seed: u64,
        number: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rates = MaskRates { group: rates.0, blackout: rates.1, node: rates.2 };
        let masks = calls::without_gil(py, || self.0.draw(&blackouts, rates, shape, seed, number))?;
        Column::new(py, "masks", DType::Float32)?.array(py, masks)
    }
}
