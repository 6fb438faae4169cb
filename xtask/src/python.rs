//! Building the wheel, and testing it as installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::shell::{Run, announce, cargo, command, target_folder};
use crate::test::equip;
use crate::{tools, viewer};

const PIP_INSTALL: [&str; 6] =
    ["-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--disable-pip-version-check"];

/// A wheel, and a folder with its contents for `PYTHONPATH`.
pub struct Package {
    pub wheel: PathBuf,
    pub folder: PathBuf,
}

/// Builds the wheel in one of Cargo's profiles, and unpacks it for the Python that has the peers.
/// That Python stays as it is, since checkouts share it.
pub fn package(profile: &str) -> Result<Package> {
    let (bin, out) = (tools::python_for_packaging()?, target_folder().join("python").join(profile));
    announce("Building the wheel");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    let mut build = command(bin.join("maturin"));
    build.args(["build", "--profile", profile, "--interpreter"]).arg(bin.join("python"));
    viewer::embed(&mut build).arg("--out").arg(&out).run()?;
    let wheel = fs::read_dir(&out)?.next().context("maturin made no wheel")??.path();

    let folder = out.join("installed");
    let mut install = command(bin.join("python"));
    install.args(PIP_INSTALL).args(["--no-deps", "--target"]).args([&folder, &wheel]).run()?;
    Ok(Package { wheel, folder })
}

pub fn test() -> Result<Package> {
    let program = viewer::build_command()?;
    warn_of_second_builds();
    let (python, package) = (tools::python_for_packaging()?.join("python"), package("dev")?);
    let clean = tempfile::tempdir()?;
    installer(&python, clean.path())?.arg(&package.wheel).run()?;

    announce("Testing the wheel");
    let mut pytest = equip(command(python))?;
    pytest.env("PYTHONPATH", &package.folder).env("TENSORMILL_CLEAN_ENVIRONMENT", clean.path());
    pytest.env("TENSORMILL_COMMAND", program);
    pytest.args(["-m", "pytest", "--quiet", "-rs"]).run().map(|()| package)
}

/// maturin builds the wheel's crate alone, which may leave features off that the workspace has on.
fn warn_of_second_builds() {
    let crates = |selection: &str| {
        let mut tree = cargo(&format!("tree {selection} --edges normal,build --prefix none"));
        let lines = tree.args(["--format", "{p} {f}"]).read().unwrap_or_default();
        BTreeSet::from_iter(lines.lines().map(|line| line.replace(" (*)", "").trim().to_owned()))
    };
    for other in crates("--package tensormill-python").difference(&crates("--workspace")) {
        eprintln!(
            "warning: the wheel recompiles `{other}` and all that depends on it; turn on the \
             workspace's features of it in host/cli/Cargo.toml"
        );
    }
}

/// Makes an empty virtual environment, and returns its `pip install`.
pub fn installer(python: &Path, environment: &Path) -> Result<Command> {
    announce("Installing the package in a clean environment");
    command(python).args(["-m", "venv"]).arg(environment).run()?;
    let mut pip = command(environment.join("bin/python"));
    pip.args(PIP_INSTALL);
    Ok(pip)
}
