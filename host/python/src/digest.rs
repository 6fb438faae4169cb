//! The digest of batches that Python holds.

use pyo3::prelude::*;

use crate::arrays::tensor_of;

#[pyclass(module = "tensormill._native")]
pub struct Digest(tensormill::Digest);

#[pymethods]
impl Digest {
    #[new]
    fn new() -> Self {
        Self(tensormill::Digest::new())
    }

    fn update(&mut self, py: Python<'_>, name: &str, array: &Bound<'_, PyAny>) -> PyResult<()> {
        let tensor = tensor_of(name, array)?;
        py.detach(|| self.0.update_field(name, &tensor));
        Ok(())
    }

    fn update_texts(&mut self, name: &str, texts: Vec<String>) {
        self.0.update_texts(name, &texts);
    }

    fn hex(&self) -> String {
        self.0.hex()
    }
}
