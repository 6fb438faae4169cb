//! A claim on samples.

use std::time::Duration;

use pyo3::prelude::*;
use tensormill::front::text;
use tensormill::kv;

use crate::calls;

/// `done` and `renew` return a message if the claim is lost.
#[pyclass(frozen, module = "tensormill._native.kv")]
pub struct Claim(pub kv::Claim);

#[pymethods]
impl Claim {
    fn done(&self, py: Python<'_>) -> PyResult<Option<String>> {
        Ok(calls::without_gil(py, || self.0.done())?.err().as_ref().map(shown))
    }

    fn release(&self, py: Python<'_>) -> PyResult<()> {
        calls::without_gil(py, || self.0.release())
    }

    fn renew(&self, py: Python<'_>, lease: f64) -> PyResult<Option<String>> {
        Ok(calls::without_gil(py, || self.0.renew(seconds(lease)))?.err().as_ref().map(shown))
    }
}

/// Python has checked that it is not negative.
pub fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

pub fn shown(error: &impl ToString) -> String {
    text::printable(&error.to_string()).into()
}
