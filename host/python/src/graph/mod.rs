//! Graphs, whose tensors come to Python as a dict of arrays.

mod loader;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use numpy::{PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value, json};
use tensormill::graph::{GraphRecipe, MaskRates, Named, read_recipe};
use tensormill::{
    Cpu, DType, Dataset, Device, Error, FrozenRecipe, Gpu, GraphData, GraphFolder, Result, Tensor,
    TensorView, Tensors,
};

pub use self::loader::GraphLoader;
use crate::arrays::{Column, arrays_of, tensor_of};
use crate::calls;
use crate::errors::OrRaise;
use crate::frozen::Frozen;
use crate::host::Host;
use crate::recipe::{from_json, to_json};

#[pymodule(submodule, name = "graph")]
pub mod module {
    #[pymodule_export]
    use super::{Arrays, Graph, GraphLoader, Masker, masks_by_channel};
}

/// A graph or its loader, on either device.
enum Either<C, G> {
    Cpu(C),
    Gpu(G),
}

/// Evaluates an expression for a graph or a loader on either device.
macro_rules! on_device {
    ($own:expr, $graph:ident => $body:expr) => {
        match &$own.inner {
            Either::Cpu($graph) => $body,
            Either::Gpu($graph) => $body,
        }
    };
}
use on_device;

#[pyclass(frozen, module = "tensormill._native.graph")]
pub struct Graph {
    inner: Either<Arc<GraphData<Cpu>>, Arc<GraphData<Gpu>>>,
    /// Whether Python keeps the tables, and so gets plans in the place of values.
    gives_plans: bool,
}

/// A graph's arrays and its recipe, not yet loaded.
#[pyclass(frozen, module = "tensormill._native.graph")]
pub struct Arrays(GraphFolder);

#[pymethods]
impl Arrays {
    /// `source` is a path or a dict of arrays. `recipe` is a path, or the recipe's keys as JSON.
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        recipe: (Option<PathBuf>, Option<String>),
        changes: &str,
        host: &Host,
    ) -> PyResult<Self> {
        let (py, (file, keys)) = (source.py(), recipe);
        let of_file = calls::without_gil(py, || file.as_ref().map(read_recipe).transpose())?;
        let recipe = keys.as_deref().map(from_json).transpose()?.or(of_file);
        let mut folder = if let Ok(arrays) = source.extract::<BTreeMap<String, Bound<'_, PyAny>>>()
        {
            let tensors = arrays.iter().map(|(name, array)| Ok((name, tensor_of(name, array)?)));
            let arrays = Dataset::from_tensors(tensors.collect::<PyResult<Vec<_>>>()?, None);
            let recipe = recipe.ok_or_else(|| Error::usage("arrays in memory need a recipe"));
            GraphFolder::new(arrays.or_raise()?, recipe.or_raise()?)
        } else {
            let path: PathBuf = source.extract()?;
            calls::without_gil(py, || GraphFolder::open_on(&path, recipe.clone(), &host.0))?
        };
        let mut keys: Map<String, Value> = from_json(&to_json(&folder.recipe)?)?;
        keys.append(&mut from_json(changes)?);
        folder.recipe = from_json::<GraphRecipe>(&to_json(&keys)?)?;
        Ok(Self(folder))
    }

    fn read<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        arrays(py, || {
            self.0.arrays.fields().map(|it| Ok((it.name().into(), it.read_all()?))).collect()
        })
    }
}

fn download<D: Device>(graph: &GraphData<D>, tensors: Named<D::Tensor>) -> Result<Tensors> {
    tensors.into_iter().map(|(name, it)| Ok((name, graph.device().download(it)?))).collect()
}

fn arrays(
    py: Python<'_>,
    make: impl FnMut() -> Result<Tensors> + Send,
) -> PyResult<Bound<'_, PyDict>> {
    arrays_of(py, calls::without_gil(py, make)?)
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
    /// `store` is `cpu`, `gpu` or `plans`.
    #[new]
    fn new(py: Python<'_>, arrays: &Arrays, store: &str, host: &Host) -> PyResult<Self> {
        let (folder, host) = (&arrays.0, &host.0);
        let inner = calls::without_gil(py, || {
            Ok(match store {
                "gpu" => Either::Gpu(folder.load(host, Gpu::new()?)?.into()),
                "plans" => Either::Cpu(folder.load_within(0, host, Cpu)?.into()),
                _ => Either::Cpu(folder.load(host, Cpu)?.into()),
            })
        })?;
        Ok(Self { inner, gives_plans: store == "plans" })
    }

    fn freeze(&self, py: Python<'_>) -> PyResult<Frozen> {
        Frozen::new(py, on_device!(self, graph => FrozenRecipe::of_graph(graph)))
    }

    fn read_table<'py>(
        &self,
        py: Python<'py>,
        number: usize,
        start: u64,
        end: u64,
    ) -> PyResult<Bound<'py, PyAny>> {
        let rows = calls::without_gil(
            py,
            || on_device!(self, graph => graph.read_table(number, start..end)),
        )?;
        Column::new(py, "rows", rows.dtype())?.array(py, rows)
    }

    fn describe(&self) -> PyResult<String> {
        on_device!(self, graph => to_json(&json!({
            "recipe": graph.recipe(),
            "store": graph.device().name(),
            "days": graph.days(),
            "nodes": graph.topology().folds.len(),
            "resident_bytes": graph.resident_bytes(),
            "table_bytes": graph.tables().map(|it| it.bytes).sum::<u64>(),
            "streams": graph.streams(),
            "hash": format!("{:x}", graph.hash()),
            "tables": Vec::from_iter(graph.tables()),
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
            self.induce(&on_device!(self, graph => graph.draw(size, fold, epoch, number))?)
        })
    }

    fn subgraph<'py>(&self, nodes: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let list = node_list(nodes)?;
        arrays(nodes.py(), || self.induce(&list))
    }

    fn window<'py>(
        &self,
        day: u32,
        nodes: &Bound<'py, PyAny>,
        horizons: u32,
    ) -> PyResult<Bound<'py, PyDict>> {
        let list = node_list(nodes)?;
        arrays(nodes.py(), || {
            on_device!(self, graph => match self.gives_plans {
                true => graph.plan_window(day, &list, horizons),
                false => download(graph, graph.window(day, &list, horizons)?),
            })
        })
    }

    fn step<'py>(
        &self,
        py: Python<'py>,
        size: u32,
        fold: i64,
        epoch: u64,
        day: u32,
    ) -> PyResult<Bound<'py, PyDict>> {
        arrays(py, || {
            on_device!(self, graph => match self.gives_plans {
                true => graph.plan_step(day, size, fold, epoch),
                false => download(graph, graph.step(day, size, fold, epoch)?),
            })
        })
    }

    fn reconstruction<'py>(
        &self,
        py: Python<'py>,
        groups: BTreeMap<String, PyReadonlyArrayDyn<'py, f32>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let views = groups.iter().map(|(name, array)| {
            let (shape, bytes) = (array.shape().into(), bytemuck::cast_slice(array.as_slice()?));
            Ok((name.clone(), TensorView { dtype: DType::Float32, shape, bytes }))
        });
        let views = views.collect::<PyResult<_>>()?;
        // The GIL keeps the caller's arrays as they are.
        arrays_of(py, calls::holding_gil(|| on_device!(self, it => it.reconstruct_views(&views)))?)
    }
}

impl Graph {
    fn induce(&self, nodes: &[u32]) -> Result<Tensors> {
        on_device!(self, graph => match self.gives_plans {
            true => graph.plan_subgraph(nodes),
            false => download(graph, graph.subgraph(nodes)?),
        })
    }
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
