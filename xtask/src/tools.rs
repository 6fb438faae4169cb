//! The tools that tests need beyond stock Rust. They are installed without root, outside the
//! checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::shell::{Run, announce, command, path_with};

/// The checked-in components are built with exactly this compiler.
const GUEST_RUST: &str = "1.96.0";
pub const WASM: &str = "wasm32-unknown-unknown";

fn folder() -> Result<PathBuf> {
    let default = || Some(dirs::cache_dir()?.join("tensormill-dev"));
    let folder = env::var_os("TENSORMILL_TOOLS").map(PathBuf::from).or_else(default);
    folder.context("there is no cache folder for tools; set TENSORMILL_TOOLS")
}

/// Installs conda-forge's packages and then PyPI's, unless that was done. Returns their `bin`.
fn conda(name: &str, packages: &[&str], from_pypi: &[&str]) -> Result<PathBuf> {
    let prefix = folder()?.join(name);
    let (receipt, wanted) =
        (prefix.join("installed.txt"), [packages, from_pypi].concat().join(" "));
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        announce(&format!("Installing {wanted} into {}", prefix.display()));
        let is_present = |program: &&str| command(program).arg("--version").read().is_some();
        let installer = ["micromamba", "mamba", "conda"].into_iter().find(is_present);
        let installer = installer.context("micromamba, mamba or conda must be on the PATH")?;
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let options = ["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"];
        command(installer).args(options).arg("--prefix").arg(&prefix).args(packages).run()?;
        if !from_pypi.is_empty() {
            let pip = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore"];
            command(prefix.join("bin/python")).args(pip).args(from_pypi).run()?;
        }
        fs::write(receipt, wanted)?;
    }
    Ok(prefix.join("bin"))
}

/// The `bin` folder of a Python with the reference implementations and the linters.
pub fn python() -> Result<PathBuf> {
    let from_pypi = ["zarr", "safetensors", "ml_dtypes", "ruff", "mypy"];
    conda("peers", &["python=3.12", "pytorch-cpu", "numpy", "pip"], &from_pypi)
}

/// The `bin` folder of a clang that targets WebAssembly.
pub fn clang() -> Result<PathBuf> {
    conda("clang", &["clang=22.1.0", "llvm-tools=22.1.0", "lld=22.1.0"], &[])
}

/// The Rust that builds components.
pub struct GuestRust {
    pub bin: PathBuf,
}

impl GuestRust {
    /// Takes rustup's if it has the version and the target, and otherwise conda-forge's.
    pub fn find() -> Result<Self> {
        let mut rustup = command("rustup");
        rustup.args(["which", "rustc", "--toolchain", GUEST_RUST]).env("RUSTUP_AUTO_INSTALL", "0");
        let bin = rustup.read().and_then(|rustc| Some(Path::new(&rustc).parent()?.to_owned()));
        let bin = match bin.filter(|bin| bin.join("../lib/rustlib").join(WASM).exists()) {
            Some(bin) => bin,
            None => {
                let packages =
                    [format!("rust={GUEST_RUST}"), format!("rust-std-{WASM}={GUEST_RUST}")];
                let hint =
                    format!("or run `rustup toolchain install {GUEST_RUST} --target {WASM}`");
                conda(&format!("rust-{GUEST_RUST}"), &[&packages[0], &packages[1]], &[])
                    .context(hint)?
            }
        };
        Ok(Self { bin })
    }

    /// Its cargo, building for WebAssembly in a target folder of its own.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = command(self.bin.join("cargo"));
        cargo.args([subcommand, "--locked", "--target", WASM]);
        cargo.env("CARGO_TARGET_DIR", crate::shell::target_folder().join("guest"));
        cargo.env("PATH", path_with(&self.bin)?).env("RUSTC", self.bin.join("rustc"));
        Ok(cargo)
    }
}
