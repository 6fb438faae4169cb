//! Lints, tests and benchmarks.

use std::panic::resume_unwind;
use std::path::PathBuf;
use std::process::Command;
use std::{env, thread};

use anyhow::{Result, ensure};

use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::{bundle, components, dependencies, dist, installs, python, ray, tools, viewer};

pub fn all() -> Result<()> {
    bundle::check()?;
    // Builds for WebAssembly mostly keep one core busy, so native ones run beside them.
    thread::scope(|scope| {
        let webassembly = scope.spawn(|| {
            components::build(&[], true)?;
            viewer::build_site()?;
            viewer::lint()
        });
        let native = lint().and_then(|()| {
            announce("Building the library");
            equip(cargo("test --locked --workspace --no-run --test suite"))?.run()
        });
        native.and(webassembly.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    rust("", "")?;
    let package = python::test(&[])?;
    viewer::test(&package, &[]).map(|()| announce("All tests have passed"))
}

/// The viewer has its own linters, which need its build.
pub fn lint() -> Result<()> {
    let python = tools::python()?;
    announce("Linting");
    cargo("fmt --all --check").run()?;
    let all_code = "--workspace --all-targets --features tensormill-fuzz/libfuzzer-sys";
    cargo(&format!("clippy --locked {all_code} -- -D warnings")).run()?;
    dependencies::check()?;
    command(tools::cargo_deny()?).args(["--locked", "check", "licenses"]).run()?;
    command(tools::actionlint()?).arg("examples/github/evaluate-plugin.yml").run()?;
    command(python.join("ruff")).arg("check").run()?;
    command(python.join("ruff")).args(["format", "--check"]).run()?;
    command(python.join("mypy")).run()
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
    command.env("TENSORMILL_RCLONE", tools::rclone()?);
    command.envs(tools::lavapipe()?);
    command.envs(fixtures().map(|folder| ("TENSORMILL_FIXTURES", folder)));
    Ok(command)
}

/// Runs the tests of Cargo's `targets` whose names contain one of `names`. Empty means all.
pub fn rust(targets: &str, names: &str) -> Result<()> {
    let test =
        |options| equip(cargo(&format!("test --locked --workspace --no-fail-fast {options}")));
    announce("Testing in Rust");
    if fixtures().is_some() {
        return test(format!("{targets} -- --include-ignored {names}"))?.run();
    }
    test(format!("{targets} -- --include-ignored --skip real_data {names}"))?.run()?;
    announce("Skipping the tests on real data");
    test(format!("{} real_data", if targets.is_empty() { "--tests" } else { targets }))?.run()
}

pub fn bench(arguments: &[String]) -> Result<()> {
    ensure!(fixtures().is_some(), "the benchmark needs real data; set TENSORMILL_FIXTURES");
    viewer::build_site()?;
    tools::add_transformers()?;
    announce("Building the benchmark");
    let built = dist::optimized("tensormill-bench")?;
    let mut bench = equip(command(built.join("tensormill-bench")))?;
    bench.env("TENSORMILL_PACKAGE", python::package("release")?.folder);
    bench.env("TENSORMILL_TRANSFER_QUEUE", tools::transfer_queue()?);
    bench.env("TENSORMILL_COMMAND", built.join("tensormill"));
    viewer::with_browser(&mut bench)?.args(arguments).run()
}

pub fn release_check() -> Result<()> {
    all()?;
    python::test_training()?;
    viewer::test_firefox()?;
    ray::test_cluster()?;
    ray::test_transfer_queue()?;
    installs::check()?;
    bench(&["--check".into()])
}
