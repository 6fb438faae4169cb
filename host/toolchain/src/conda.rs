//! Installing tools from conda-forge, without root.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result};
use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};

use crate::Run;

/// The folder that tools are installed in.
pub fn tools_folder() -> Result<PathBuf> {
    let default = || Some(choose_native_strategy().ok()?.cache_dir().join("tensormill-dev"));
    let tools = env::var_os("TENSORMILL_TOOLS").map(PathBuf::from).or_else(default);
    tools.context("there is no folder for tools; set TENSORMILL_TOOLS")
}

/// Installs conda-forge's packages and then PyPI's into a folder of the user's cache, unless that
/// was done before. Returns their `bin` folder.
pub fn conda(name: &str, packages: &[&str], from_pypi: &[&str]) -> Result<PathBuf> {
    let prefix = tools_folder()?.join(name);
    let (receipt, wanted) =
        (prefix.join("installed.txt"), [packages, from_pypi].concat().join(" "));
    if fs::read_to_string(&receipt).ok().as_ref() != Some(&wanted) {
        let is_present = |program: &&str| Command::new(program).arg("--version").read().is_some();
        let installer = ["micromamba", "mamba", "conda"].into_iter().find(is_present);
        let installer = installer.context("micromamba, mamba or conda must be on the PATH")?;
        eprintln!("Installing {wanted} into {}", prefix.display());
        if prefix.exists() {
            fs::remove_dir_all(&prefix)?;
        }
        let mut create = Command::new(installer);
        create.args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge"]);
        create.arg("--prefix").arg(&prefix).args(packages).stdout(io::stderr()).run()?;
        if !from_pypi.is_empty() {
            let pip = ["-m", "pip", "install", "--quiet", "--root-user-action=ignore"];
            Command::new(prefix.join("bin/python")).args(pip).args(from_pypi).run()?;
        }
        fs::write(receipt, wanted)?;
    }
    Ok(prefix.join("bin"))
}
