//! Lints, tests and benchmarks.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::{components, dist, installs, python, tools, transfer_queue, viewer};

pub fn all() -> Result<()> {
    lint()?;
    components::build(&[], true)?;
    tests()?;
    let package = python::test()?;
    viewer::test(&package, &[])
}

pub fn lint() -> Result<()> {
    let python = tools::python()?;
    announce("Linting");
    cargo("fmt --all --check").run()?;
    let all_code = "--workspace --all-targets --features tensormill-fuzz/libfuzzer-sys";
    cargo(&format!("clippy --locked {all_code} -- -D warnings")).run()?;
    command(tools::cargo_deny()?).args(["--locked", "check", "licenses"]).run()?;
    command(tools::actionlint()?).arg("examples/github/evaluate-plugin.yml").run()?;
    command(python.join("ruff")).arg("check").run()?;
    command(python.join("ruff")).args(["format", "--check"]).run()?;
    command(python.join("mypy")).run()?;
    // The type checker reads what the build generates.
    viewer::build_site()?;
    viewer::lint()
}

/// The folder with real data and the prototypes, if there is one.
fn fixtures() -> Option<PathBuf> {
    let beside =
        || Some(root().parent()?.join("shared")).filter(|folder| folder.join("data").is_dir());
    env::var_os("TENSORMILL_FIXTURES").map(PathBuf::from).or_else(beside)
}

/// Adds all that tests and benchmarks look for in their environment.
pub fn equip(mut command: Command) -> Result<Command> {
    command.env("TENSORMILL_PYTHON", tools::python()?.join("python"));
    command.env("TENSORMILL_CACHE", target_folder().join("compiled-components"));
    command.env("TENSORMILL_LEROBOT", tools::lerobot()?);
    command.env("TENSORMILL_VALKEY", tools::valkey()?);
    command.envs(tools::lavapipe()?);
    viewer::embed(&mut command);
    command.envs(fixtures().map(|folder| ("TENSORMILL_FIXTURES", folder)));
    Ok(command)
}

fn tests() -> Result<()> {
    let test =
        |options| equip(cargo(&format!("test --locked --workspace --no-fail-fast {options}")));
    announce("Testing");
    if fixtures().is_some() {
        return test("-- --include-ignored")?.run();
    }
    test("-- --include-ignored --skip real_data")?.run()?;
    announce("Skipping the tests on real data");
    test("--tests real_data")?.run()
}

pub fn bench(arguments: &[String]) -> Result<()> {
    ensure!(fixtures().is_some(), "the benchmark needs real data; set TENSORMILL_FIXTURES");
    viewer::build_site()?;
    announce("Building the benchmark");
    let built = dist::optimized("tensormill-bench")?;
    let mut bench = equip(command(built.join("tensormill-bench")))?;
    bench.env("TENSORMILL_PACKAGE", python::package("release")?.folder);
    bench.env("TENSORMILL_COMMAND", built.join("tensormill"));
    viewer::with_browser(&mut bench)?.args(arguments).run()
}

pub fn release_check() -> Result<()> {
    all()?;
    transfer_queue::test()?;
    installs::check()?;
    bench(&["--check".into()])
}
