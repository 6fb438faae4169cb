//! The tools that tests need beyond stock Rust. They are installed outside the checkout, and
//! need no root.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use tensormill_toolchain::{conda, tools_folder};

use crate::shell::{Run, cargo, command, root};

/// The `bin` folder of a Python with the reference implementations and the linters.
pub fn python() -> Result<PathBuf> {
    let from_pypi = "av h5py ml_dtypes mypy pandas pillow pyarrow pyyaml redis ruff safetensors \
        scikit-learn scipy tensordict zarr";
    let from_pypi = Vec::from_iter(from_pypi.split(' '));
    conda("peers", &["python=3.12", "pytorch-cpu", "numpy", "pip"], &from_pypi)
}

/// A Python with LeRobot. It has one of its own, since it bounds the versions of much else, and
/// is installed without its requirements, since those bring CUDA.
pub fn lerobot() -> Result<PathBuf> {
    const LEROBOT: &str = "lerobot==0.7.1";
    let from_pypi = "accelerate av<16 datasets<6 diffusers<0.40 draccus<0.12 einops<0.9 gymnasium \
        huggingface-hub<3 jsonlines opencv-python-headless<4.15 pandas<3.2 pillow safetensors termcolor";
    // PyPI's torchcodec wants CUDA.
    let from_conda = [
        "python=3.12",
        "pytorch=2.10.*=cpu*",
        "torchvision=*=cpu*",
        "torchcodec=0.10.0=cpu*",
        "pip",
    ];
    let bin = conda("lerobot", &from_conda, &Vec::from_iter(from_pypi.split(' ')))?;
    add_from_pypi(&bin, &["--no-deps", LEROBOT]).map(|()| bin.join("python"))
}

/// Gives pip these arguments, unless the last call for that Python did.
fn add_from_pypi(bin: &Path, arguments: &[&str]) -> Result<()> {
    let (receipt, wanted) = (bin.with_file_name("added.txt"), arguments.join(" "));
    if !fs::read_to_string(&receipt).is_ok_and(|added| added == wanted) {
        let pip = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore"];
        command(bin.join("python")).args(pip).args(arguments).run()?;
        fs::write(receipt, wanted)?;
    }
    Ok(())
}

fn python_with_torch(name: &str, from_pypi: &[&str]) -> Result<PathBuf> {
    Ok(conda(name, &["python=3.12", "pytorch-cpu", "numpy", "pip"], from_pypi)?.join("python"))
}

/// A Python with Ray, which may run only in a network namespace.
pub fn ray() -> Result<PathBuf> {
    python_with_torch("ray", &["ray[data,train]", "av", "pytest", "zarr"])
}

/// A Python with TransferQueue, and so with Ray too.
pub fn transfer_queue() -> Result<PathBuf> {
    python_with_torch("transfer-queue", &["TransferQueue==0.1.11", "pytest"])
}

/// The `bin` folder of `valkey-server`, `valkey-cli` and `openssl`.
pub fn valkey() -> Result<PathBuf> {
    conda("valkey", &["valkey-server", "openssl"], &[])
}

/// rclone, which serves a folder as S3.
pub fn rclone() -> Result<PathBuf> {
    Ok(conda("rclone", &["rclone"], &[])?.join("rclone"))
}

/// The Python of the peers, with hiredis, maturin, pytest, tokenizers and the usual training loops added.
pub fn python_for_packaging() -> Result<PathBuf> {
    let bin = python()?;
    add_from_pypi(
        &bin,
        &[
            "hiredis",
            "maturin",
            "pytest",
            "pytest-xdist",
            "accelerate",
            "lightning",
            // The version that `transformers` uses. Version 1 is the code inside `tokenize` itself.
            "tokenizers<1",
            "torchdata",
        ],
    )
    .map(|()| bin)
}

/// Adds what the benchmark's real models need to the Python of the peers.
pub fn add_transformers() -> Result<()> {
    add_from_pypi(&python()?, &["transformers<6"])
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

/// The `bin` folder of wasm-pack.
pub fn wasm_pack() -> Result<PathBuf> {
    conda("wasm-pack", &["wasm-pack"], &[])
}

/// The `bin` folder of wasm-bindgen's command, whose version must be that of the locked crate.
pub fn wasm_bindgen() -> Result<PathBuf> {
    let lock = fs::read_to_string(root().join("Cargo.lock"))?;
    let entry = lock.split_once("name = \"wasm-bindgen\"\nversion = \"");
    let version = entry.and_then(|(_, rest)| rest.split('"').next()).context("it is not locked")?;
    // Not `--locked`: its lock file names releases so new that a mirror may hold them back.
    from_crate("wasm-bindgen-cli", "wasm-bindgen", version)
}

/// The `bin` folder of cargo-fuzz.
pub fn cargo_fuzz() -> Result<PathBuf> {
    from_crate("cargo-fuzz --locked", "cargo-fuzz", "0.13.2")
}

/// The checker of dependencies' licences.
pub fn cargo_deny() -> Result<PathBuf> {
    Ok(conda("cargo-deny", &["cargo-deny"], &[])?.join("cargo-deny"))
}

/// Builds a crate's program, unless that was done before, and returns its folder.
fn from_crate(request: &str, program: &str, version: &str) -> Result<PathBuf> {
    let folder = tools_folder()?.join(format!("{program}-{version}"));
    if !folder.join("bin").exists() {
        let mut install = cargo(&format!("install {request} --debug --bin {program}"));
        install.env_remove("CARGO_TARGET_DIR").env("CARGO_PROFILE_DEV_DEBUG", "false");
        install.args(["--version", version, "--root"]).arg(&folder).run()?;
    }
    Ok(folder.join("bin"))
}

/// A Chromium for Playwright to drive. Without one, Playwright is to use a download of its own.
pub fn chromium() -> Result<Option<PathBuf>> {
    let find = |names: &[&str]| {
        let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH")?));
        let mut files = names.iter().flat_map(|name| folders.iter().map(move |it| it.join(name)));
        files.find(|file| file.is_file())
    };
    let installed = || find(&["chromium", "chromium-browser", "google-chrome"]);
    let given = env::var_os("TENSORMILL_CHROMIUM").map(PathBuf::from).or_else(installed);
    let is_root = command("id").arg("-u").read().is_some_and(|user| user == "0");
    if given.is_none() && is_root && find(&["apt-get"]).is_some() {
        command("apt-get").args(["update", "-qq"]).run()?;
        let mut install = command("apt-get");
        install
            .env("DEBIAN_FRONTEND", "noninteractive")
            .args(["install", "-qq", "chromium"])
            .run()?;
    }
    Ok(given.or_else(installed))
}

/// The `bin` folder of `firefox` and `geckodriver`.
pub fn firefox() -> Result<PathBuf> {
    conda("firefox", &["firefox", "geckodriver", "gtk3", "alsa-lib", "dbus"], &[])
}

/// The linter for GitHub Actions workflows.
pub fn actionlint() -> Result<PathBuf> {
    Ok(conda("actionlint", &["actionlint"], &[])?.join("actionlint"))
}
