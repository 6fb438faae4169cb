//! Checks of what the crates depend on.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, announce, cargo, root};

const MOST_CRATES_WITHOUT_FEATURES: usize = 140;
const HEAVY: [&str; 5] = ["wgpu", "rusqlite", "redis", "parquet", "zarrs"];
/// The workspace without the crates that turn the library's features on. Unlike `--package`, this
/// leaves wasmtime's features as they are, so it is not compiled again.
const WITHOUT_FEATURES: &str = "--workspace --no-default-features --exclude tensormill-bench \
    --exclude tensormill-c --exclude tensormill-cli --exclude tensormill-eval \
    --exclude tensormill-fuzz --exclude tensormill-python --exclude tensormill-testing \
    --exclude tensormill-tests";

pub fn check() -> Result<()> {
    announce("Checking the dependencies");
    check_small_library()?;
    for selection in ["--package tensormill-cli", "--package tensormill-python", WITHOUT_FEATURES] {
        check_shared_wasmtime(selection)?;
    }
    check_architecture_page()?;
    cargo(&format!("clippy --locked {WITHOUT_FEATURES} -- -D warnings")).run()
}

/// Each crate that a selection compiles, in a format of `cargo tree`.
fn crates(selection: &str, format: &str) -> Result<BTreeSet<String>> {
    let mut tree = cargo(&format!("tree --locked {selection} --edges normal,build --prefix none"));
    let lines = tree.args(["--format", format]).read().context("`cargo tree` failed")?;
    Ok(lines.lines().map(|line| line.replace(" (*)", "").trim().to_owned()).collect())
}

fn name(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

fn check_small_library() -> Result<()> {
    let small = crates("--package tensormill --no-default-features", "{p}")?;
    let (count, heavy) = (small.len(), small.iter().find(|it| HEAVY.contains(&name(it))));
    eprintln!("Without features, the library compiles {count} crates");
    ensure!(count <= MOST_CRATES_WITHOUT_FEATURES, "{MOST_CRATES_WITHOUT_FEATURES} are allowed");
    ensure!(heavy.is_none(), "without features, the library must not depend on {heavy:?}");
    Ok(())
}

/// Cargo compiles wasmtime again for a selection that gives one of its dependencies other features.
fn check_shared_wasmtime(selection: &str) -> Result<()> {
    let below = crates("--package wasmtime", "{p}")?;
    let (own, usual) = (crates(selection, "{p} {f}")?, crates("--workspace", "{p} {f}")?);
    let other = own.difference(&usual).find(|line| below.iter().any(|it| line.starts_with(it)));
    other.map_or(Ok(()), |other| {
        anyhow::bail!(
            "`cargo build {selection}` would compile `{other}`, and so wasmtime, a second time; \
             turn on the workspace's features of it in host/sandbox/Cargo.toml or host/cli/Cargo.toml"
        )
    })
}

/// The table of crates must list each crate in `host` with just the crates there that it uses.
fn check_architecture_page() -> Result<()> {
    let page = fs::read_to_string(root().join("docs/architecture.md"))?;
    let listed = BTreeMap::from_iter(page.lines().filter_map(|row| {
        let (folder, rest) = row.strip_prefix("| `host/")?.split_once('`')?;
        let last_cell = rest.rsplit('|').nth(1)?;
        Some((folder, BTreeSet::from_iter(last_cell.split('`').skip(1).step_by(2))))
    }));
    let metadata = cargo("metadata --no-deps --format-version 1").read();
    let metadata: Value = serde_json::from_str(&metadata.context("`cargo metadata` failed")?)?;
    let host = root().join("host");
    let folder = |path| {
        Value::as_str(path)
            .map(std::path::Path::new)?
            .strip_prefix(&host)
            .ok()?
            .iter()
            .next()?
            .to_str()
    };
    for package in metadata["packages"].as_array().into_iter().flatten() {
        let Some(own) = folder(&package["manifest_path"]) else { continue };
        let dependencies = package["dependencies"].as_array().into_iter().flatten();
        let used =
            dependencies.filter(|it| it["kind"].is_null()).filter_map(|it| folder(&it["path"]));
        let used = BTreeSet::from_iter(used);
        ensure!(
            listed.get(own) == Some(&used),
            "docs/architecture.md must say that {own} uses {used:?}"
        );
    }
    Ok(())
}
