//! The tools that tests need beyond stock Rust. They are installed without root, outside the
//! checkout.

use std::path::PathBuf;

use anyhow::Result;
use tensormill_toolchain::conda;

/// The `bin` folder of a Python with the reference implementations and the linters.
pub fn python() -> Result<PathBuf> {
    let from_pypi = ["zarr", "safetensors", "ml_dtypes", "ruff", "mypy"];
    conda("peers", &["python=3.12", "pytorch-cpu", "numpy", "pip"], &from_pypi)
}

/// The `bin` folder of a clang that targets WebAssembly.
pub fn clang() -> Result<PathBuf> {
    conda("clang", &["clang=22.1.0", "llvm-tools=22.1.0", "lld=22.1.0"], &[])
}
