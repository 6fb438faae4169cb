//! The tools that tests need beyond stock Rust. They are installed without root, outside the
//! checkout.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tensormill_toolchain::conda;

use crate::shell::{Run, command};

/// The `bin` folder of a Python with the reference implementations and the linters.
pub fn python() -> Result<PathBuf> {
    let from_pypi = ["zarr", "safetensors", "ml_dtypes", "ruff", "mypy"];
    conda("peers", &["python=3.12", "pytorch-cpu", "numpy", "pip"], &from_pypi)
}

/// The same, with maturin and pytest added.
pub fn python_for_packaging() -> Result<PathBuf> {
    const WANTED: &str = "maturin pytest";
    let bin = python()?;
    let receipt = bin.with_file_name("installed-for-packaging.txt");
    if !fs::read_to_string(&receipt).is_ok_and(|installed| installed == WANTED) {
        let pip = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore"];
        command(bin.join("python")).args(pip).args(WANTED.split(' ')).run()?;
        fs::write(receipt, WANTED)?;
    }
    Ok(bin)
}

/// The `bin` folder of a clang that targets WebAssembly.
pub fn clang() -> Result<PathBuf> {
    conda("clang", &["clang=22.1.0", "llvm-tools=22.1.0", "lld=22.1.0"], &[])
}

/// The linter for GitHub Actions workflows.
pub fn actionlint() -> Result<PathBuf> {
    Ok(conda("actionlint", &["actionlint"], &[])?.join("actionlint"))
}
