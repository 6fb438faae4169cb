//! Draws subgraphs, time windows and masks.

#[pyo3::pymodule(submodule, name = "graph")]
pub mod module {}
