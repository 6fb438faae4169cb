//! Builds components from Rust and from Python, and finds the tools for that.
//!
//! `tensormill plugin build` and the built-in components go through the same code.

mod conda;
mod process;
mod python;
mod rust;

use anyhow::{Context, Result};
pub use conda::{conda, tools_folder};
pub use process::{Run, path_with};
pub use python::GuestPython;
pub use rust::{GuestRust, WASM};

/// Wraps a core module that was built with wit-bindgen as a component.
pub fn componentize(module: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = wit_component::ComponentEncoder::default();
    let component = encoder.validate(true).module(module).and_then(|encoder| encoder.encode());
    component.context("the module cannot be made a component")
}
