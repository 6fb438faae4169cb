//! Ragged batches in a key-value store.

#[pyo3::pymodule(submodule, name = "kv")]
pub mod module {}
