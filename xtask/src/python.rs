//! Building the wheel, and testing it as installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::dist::files_of;
use crate::shell::{Run, announce, command, root, target_folder};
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
    build.arg("--out").arg(&out).run()?;
    let wheel = fs::read_dir(&out)?.next().context("maturin made no wheel")??.path();

    let folder = out.join("installed");
    let mut install = command(bin.join("python"));
    install.args(PIP_INSTALL).args(["--no-deps", "--target"]).args([&folder, &wheel]).run()?;
    Ok(Package { wheel, folder })
}

/// Runs the files whose names start with one of `prefixes` after `test_`, or all if there is none.
pub fn test(prefixes: &[&str]) -> Result<Package> {
    pytest(prefixes, &[])
}

/// Runs the tests that train real policies, which `test` leaves out.
pub fn test_training() -> Result<()> {
    pytest(&["trainer"], &["-m", "trains"]).map(drop)
}

fn pytest(prefixes: &[&str], options: &[&str]) -> Result<Package> {
    let program = viewer::build_command()?;
    let (python, package) = (tools::python_for_packaging()?.join("python"), package("dev")?);
    let (mut pytest, clean) = (equip(command(&python))?, tempfile::tempdir()?);
    pytest.env("PYTHONPATH", &package.folder).env("TENSORMILL_COMMAND", program);
    pytest.args(
        "-m pytest --quiet -rsf --durations=10 -n auto --maxprocesses=8 --dist=loadfile".split(' '),
    );
    pytest.args(options);
    if prefixes.is_empty() {
        installer(&python, clean.path())?.arg(&package.wheel).run()?;
        pytest.env("TENSORMILL_CLEAN_ENVIRONMENT", clean.path());
    }
    let is_chosen = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        prefixes.iter().any(|prefix| name.starts_with(&format!("test_{prefix}")))
    };
    pytest.args(files_of(&root().join("host/python/tests"))?.into_iter().filter(is_chosen));
    announce("Testing the wheel");
    pytest.run().map(|()| package)
}

/// Makes an empty virtual environment, and returns its `pip install`.
pub fn installer(python: &Path, environment: &Path) -> Result<Command> {
    announce("Installing the package in a clean environment");
    command(python).args(["-m", "venv"]).arg(environment).run()?;
    let mut pip = command(environment.join("bin/python"));
    pip.args(PIP_INSTALL);
    Ok(pip)
}
