//! Frozen recipes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};
use tensormill::front::text;
use tensormill::graph::GraphRecipe;
use tensormill::{Result, TASK, Tensor, Tensors};

use crate::arrays::{Column, tensor_of_texts, texts_of_tensor};
use crate::calls;
use crate::dataset::Dataset;
use crate::errors::{OrRaise, UsageError};
use crate::host::Host;
use crate::recipe::{Recipe, from_json, to_json};

/// Up to this size, mapping fields takes a few microseconds.
const MOST_BYTES_HOLDING_GIL: usize = 1 << 14;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Frozen {
    pub inner: tensormill::FrozenRecipe,
    inputs: Vec<Column>,
    outputs: Vec<Column>,
}

#[pymethods]
impl Frozen {
    #[staticmethod]
    fn fit(py: Python<'_>, dataset: &Dataset, recipe: &Recipe, host: &Host) -> PyResult<Self> {
        Self::new(
            py,
            calls::without_gil(py, || {
                tensormill::FrozenRecipe::fit(&dataset.0, &recipe.0, &host.0)
            })?,
        )
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf, host: &Host) -> PyResult<Self> {
        Self::new(py, calls::without_gil(py, || tensormill::FrozenRecipe::load(&path, &host.0))?)
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: &[u8], host: &Host) -> PyResult<Self> {
        let read =
            || tensormill::FrozenRecipe::from_bytes("frozen recipe in memory", data, &host.0);
        Self::new(py, calls::without_gil(py, read)?)
    }

    #[staticmethod]
    fn from_checkpoint(
        py: Python<'_>,
        path: PathBuf,
        options: &str,
        host: &Host,
    ) -> PyResult<Self> {
        let options = from_json(options)?;
        let read = || tensormill::FrozenRecipe::from_checkpoint_with(&path, &options, &host.0);
        Self::new(py, calls::without_gil(py, read)?)
    }

    fn export(&self, py: Python<'_>, folder: PathBuf, format: &str) -> PyResult<()> {
        calls::without_gil(py, || self.inner.export(&folder, format.parse()?))
    }

    fn to_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        calls::without_gil(py, || self.inner.to_bytes())
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        calls::without_gil(py, || self.inner.save(&path))
    }

    fn recipe_for(&self, py: Python<'_>, dataset: &Dataset) -> PyResult<Recipe> {
        calls::without_gil(py, || Ok(Recipe(self.inner.recipe_for(&dataset.0))))
    }

    fn sources(&self) -> Vec<&str> {
        self.inner.sources().collect()
    }

    fn source(&self, py: Python<'_>, name: &str) -> PyResult<Self> {
        Self::new(py, self.inner.source(name).or_raise()?)
    }

    fn recipe(&self) -> Recipe {
        Recipe(self.inner.recipe().clone())
    }

    fn graph_recipe(&self) -> PyResult<Option<(String, String)>> {
        let both = |it: &GraphRecipe| Ok((to_json(it)?, it.to_toml().or_raise()?));
        self.inner.graph_recipe().map(both).transpose()
    }

    fn inputs(&self) -> PyResult<String> {
        to_json(&self.inner.inputs())
    }

    fn outputs(&self) -> PyResult<String> {
        to_json(&self.inner.outputs())
    }

    fn statistics(&self, field: &str) -> PyResult<Option<String>> {
        self.inner.statistics(field).map(to_json).transpose()
    }

    fn aliases(&self) -> BTreeMap<String, String> {
        self.inner.aliases().clone()
    }

    fn normalize<'py>(&self, fields: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        self.map(
            fields,
            |name| self.input(name),
            [&self.inputs, &self.outputs],
            |it| self.inner.normalize(it),
        )
    }

    fn denormalize<'py>(
        &self,
        fields: &Bound<'py, PyAny>,
        raw: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut needed = Tensors::new();
        for (key, value) in raw.map(as_dict).transpose()?.into_iter().flatten() {
            let name = key.cast::<PyString>()?.to_str()?;
            if self.inner.needs_raw(name) {
                let text = || self.text(name, &value, &self.inputs);
                needed.insert(
                    name.into(),
                    self.input(name).map_or_else(text, |it| it.tensor(&value))?,
                );
            }
        }
        let apply = |tensors| self.inner.denormalize_with_raw(tensors, &needed);
        self.map(fields, |name| find(&self.outputs, name), [&self.outputs, &self.inputs], apply)
    }
}

impl Frozen {
    pub fn new(py: Python<'_>, inner: tensormill::FrozenRecipe) -> PyResult<Self> {
        let (inputs, outputs) =
            (Column::all(py, inner.inputs())?, Column::all(py, inner.outputs())?);
        Ok(Self { inner, inputs, outputs })
    }

    /// Whether a field is text that no step touches. A checkpoint's recipe lists no task, and its
    /// model may yet be given one.
    fn passes_through(&self, name: &str) -> bool {
        (name == TASK || self.inner.is_text(name)) && !self.inner.chain.transforms_text(name)
    }

    fn input(&self, name: &str) -> Option<&Column> {
        find(&self.inputs, self.inner.aliases().get(name).map_or(name, String::as_str))
    }

    /// A field that is none of these columns, as the steps take it.
    fn text(&self, name: &str, value: &Bound<'_, PyAny>, columns: &[Column]) -> PyResult<Tensor> {
        if self.inner.is_text(name) {
            return tensor_of_texts(name, value);
        }
        let hint = text::suggest(name, columns.iter().map(|column| column.name.as_str()));
        Err(tensormill::Error::usage(format!("the recipe has no field '{name}'; {hint}")))
            .or_raise()
    }

    fn map<'a, 'py>(
        &self,
        fields: &Bound<'py, PyAny>,
        column: impl Fn(&str) -> Option<&'a Column>,
        [from, to]: [&[Column]; 2],
        apply: impl Fn(Tensors) -> Result<Tensors> + Sync,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = fields.py();
        let (mut tensors, arrays) = (Tensors::new(), PyDict::new(py));
        for (key, value) in as_dict(fields)? {
            let name = key.cast::<PyString>()?.to_str()?;
            match column(name) {
                Some(column) => drop(tensors.insert(name.into(), column.tensor(&value)?)),
                None if self.passes_through(name) => arrays.set_item(&key, value)?,
                None => drop(tensors.insert(name.into(), self.text(name, &value, from)?)),
            }
        }
        let bytes: usize = tensors.values().map(|tensor| tensor.bytes().len()).sum();
        // No prefetching thread takes part, so the work is never run a second time.
        let work = || apply(std::mem::take(&mut tensors));
        let mapped = if bytes <= MOST_BYTES_HOLDING_GIL {
            calls::holding_gil(work)
        } else {
            calls::without_gil(py, work)
        };
        for (name, tensor) in mapped? {
            match find(to, &name) {
                Some(column) => arrays.set_item(&column.key, column.array(py, tensor)?)?,
                None => arrays.set_item(name, texts_of_tensor(py, &tensor)?)?,
            }
        }
        Ok(arrays)
    }
}

pub fn as_dict<'py>(fields: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
    if let Ok(dict) = fields.cast::<PyDict>() {
        return Ok(dict.clone());
    }
    let unnamed = |_| UsageError::new_err("give each array its field's name: {\"state\": array}");
    let dict = PyDict::new(fields.py());
    dict.update(fields.cast().map_err(unnamed)?).map(|()| dict)
}

fn find<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    columns.iter().find(|column| column.name == name)
}

#[pyfunction]
pub fn is_frozen(path: PathBuf) -> bool {
    tensormill::FrozenRecipe::is_frozen(path)
}
