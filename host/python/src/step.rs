//! One transform on a program's own arrays.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use tensormill::Tensors;
use tensormill::front::{Kinds, Layout};

use crate::arrays::{Column, tensor_of, tensor_of_texts, texts_of_tensor};
use crate::calls;
use crate::host::Host;
use crate::recipe::from_json;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Step(tensormill::Step);

#[pymethods]
impl Step {
    #[new]
    fn new(py: Python<'_>, spec: &str, host: &Host) -> PyResult<Self> {
        let spec = from_json(spec)?;
        calls::without_gil(py, || tensormill::Step::new(&spec, &host.0)).map(Self)
    }

    /// Returns the batch, and the names of its ragged fields.
    fn apply<'py>(
        &self,
        batch: &Bound<'py, PyDict>,
        kinds: &str,
        is_inverse: bool,
        seed: Option<u64>,
    ) -> PyResult<(Bound<'py, PyDict>, Vec<String>)> {
        let (py, kinds, mut given): (_, Kinds, _) = (batch.py(), from_json(kinds)?, Tensors::new());
        for (key, value) in batch {
            let name: String = key.extract()?;
            let convert = if kinds.texts.contains(&name) { tensor_of_texts } else { tensor_of };
            let tensor = convert(&name, &value)?;
            given.insert(name, tensor);
        }
        let layouts = calls::without_gil(py, || match is_inverse {
            true => self.0.inverse_as(&mut given, &kinds),
            false => self.0.forward_as(&mut given, &kinds, seed),
        })?;
        let (result, mut ragged) = (PyDict::new(py), Vec::new());
        for (name, tensor) in given {
            let layout = layouts.get(&name).copied();
            ragged.extend((layout == Some(Layout::Ragged)).then(|| name.clone()));
            let value = match layout == Some(Layout::Text) {
                true => texts_of_tensor(py, &tensor)?,
                false => Column::new(py, &name, tensor.dtype())?.array(py, tensor)?,
            };
            result.set_item(name, value)?;
        }
        Ok((result, ragged))
    }
}
