//! The latency of operators, from profiles.

#[pyo3::pymodule(submodule, name = "perf")]
pub mod module {}
