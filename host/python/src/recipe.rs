//! Recipes, which Python sees as JSON with the keys of the TOML file.

use std::io::Write;
use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tensormill::Error;

use crate::calls;
use crate::errors::OrRaise;

#[pyclass(frozen, module = "tensormill._native")]
pub struct Recipe(pub tensormill::Recipe);

#[pymethods]
impl Recipe {
    #[new]
    fn new(json: &str, origin: Option<String>) -> PyResult<Self> {
        let mut recipe: tensormill::Recipe = from_json(json)?;
        recipe.origin = origin;
        Ok(Self(recipe))
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        calls::without_gil(py, || tensormill::read_recipe(&path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let toml = self.to_toml()?;
        calls::without_gil(py, || {
            tensormill::front::write_atomically(&path, |out| out.write_all(toml.as_bytes()))
        })
    }

    /// A copy with a list of `Override`s applied.
    fn with_overrides(&self, json: &str) -> PyResult<Self> {
        let mut recipe = self.0.clone();
        let applied = from_json::<Vec<_>>(json)?.into_iter().try_for_each(|it| recipe.apply(it));
        applied.map(|()| Self(recipe)).map_err(Error::usage).or_raise()
    }

    #[getter]
    fn origin(&self) -> Option<&str> {
        self.0.origin.as_deref()
    }

    fn to_json(&self) -> PyResult<String> {
        to_json(&self.0)
    }

    fn to_toml(&self) -> PyResult<String> {
        self.0.to_toml().or_raise()
    }

    fn __getnewargs__(&self) -> PyResult<(String, Option<&str>)> {
        Ok((self.to_json()?, self.origin()))
    }
}

/// Parses by way of a value, so that an error gives no line and column in text that the user never
/// saw.
pub fn from_json<T: DeserializeOwned>(json: &str) -> PyResult<T> {
    serde_json::from_str(json).and_then(serde_json::from_value).map_err(Error::usage).or_raise()
}

pub fn to_json(value: &impl Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(Error::usage).or_raise()
}
