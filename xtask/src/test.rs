//! Lints, tests and benchmarks.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use tensormill_toolchain::GuestRust;

use crate::components;
use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::tools;

pub fn all() -> Result<()> {
    lint()?;
    components::build(true)?;
    check_for_the_browser()?;
    tests()
}

pub fn lint() -> Result<()> {
    let python = tools::python()?;
    announce("Linting");
    cargo("fmt --all --check").run()?;
    cargo("clippy --locked --workspace --all-targets -- -D warnings").run()?;
    command(python.join("ruff")).arg("check").run()?;
    command(python.join("ruff")).args(["format", "--check"]).run()?;
    command(python.join("mypy")).run()
}

fn check_for_the_browser() -> Result<()> {
    let (rust, clang) = (GuestRust::pinned()?, tools::clang()?);
    announce("Checking that the core and the readers build for wasm32");
    let mut check = rust.cargo("check")?;
    components::in_this_workspace(&mut check);
    check.args(["--package", "tensormill-core", "--package", "tensormill-formats"]);
    check.env("CC_wasm32_unknown_unknown", clang.join("clang"));
    check.env("AR_wasm32_unknown_unknown", clang.join("llvm-ar")).run()
}

/// The folder with real data and the prototypes, if there is one.
fn fixtures() -> Option<PathBuf> {
    let beside =
        || Some(root().parent()?.join("shared")).filter(|folder| folder.join("data").is_dir());
    env::var_os("TENSORMILL_FIXTURES").map(PathBuf::from).or_else(beside)
}

/// Cargo, with all that tests and benchmarks look for in their environment.
fn equipped(arguments: &str) -> Result<Command> {
    let mut cargo = cargo(arguments);
    cargo.env("TENSORMILL_PYTHON", tools::python()?.join("python"));
    cargo.env("TENSORMILL_CACHE", target_folder().join("compiled-components"));
    cargo.envs(fixtures().map(|folder| ("TENSORMILL_FIXTURES", folder)));
    Ok(cargo)
}

fn tests() -> Result<()> {
    let mut test = equipped("test --locked --workspace --no-fail-fast -- --include-ignored")?;
    announce("Testing");
    if fixtures().is_none() {
        eprintln!("TENSORMILL_FIXTURES is not set, so the tests on real data are skipped.");
        test.args(["--skip", "real_data"]);
    }
    test.run()
}

pub fn bench(arguments: &[String]) -> Result<()> {
    ensure!(fixtures().is_some(), "the benchmark needs real data; set TENSORMILL_FIXTURES");
    announce("Building the benchmark");
    cargo("build --locked --release --package tensormill-cli --package tensormill-bench").run()?;
    let settings = equipped("")?;
    let mut bench = command(target_folder().join("release/tensormill-bench"));
    bench.envs(settings.get_envs().filter_map(|(name, value)| Some((name, value?))));
    bench.args(arguments).run()
}

pub fn release_check() -> Result<()> {
    all()?;
    bench(&["--check".into()])
}
