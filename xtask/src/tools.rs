//! The tools that tests need beyond stock Rust. They are installed without root, outside the
//! checkout.

use std::ffi::OsString;
use std::path::PathBuf;
use std::{env, fs};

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

/// The environment in which wgpu finds lavapipe, a Vulkan driver in software, beside any real GPU.
/// Other systems than Linux bring a driver of their own.
pub fn lavapipe() -> Result<Vec<(&'static str, OsString)>> {
    const LOADER: &str = "libvulkan.so.1";
    if !cfg!(target_os = "linux") {
        return Ok(Vec::new());
    }
    let bin = conda("lavapipe", &["mesa-lavapipe", "libvulkan-loader"], &[])?;
    // In a folder of its own, so that no other library of conda's takes the place of the system's.
    let folder = bin.with_file_name("loader");
    if !folder.join(LOADER).exists() {
        fs::create_dir_all(&folder)?;
        fs::hard_link(bin.with_file_name("lib").join(LOADER).canonicalize()?, folder.join(LOADER))?;
    }
    let others = env::var_os("LD_LIBRARY_PATH");
    let libraries = env::join_paths(others.iter().flat_map(env::split_paths).chain([folder]))?;
    let drivers = bin.with_file_name("share/vulkan/icd.d");
    Ok(vec![("LD_LIBRARY_PATH", libraries), ("VK_ADD_DRIVER_FILES", drivers.into())])
}

/// The linter for GitHub Actions workflows.
pub fn actionlint() -> Result<PathBuf> {
    Ok(conda("actionlint", &["actionlint"], &[])?.join("actionlint"))
}
