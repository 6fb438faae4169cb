//! The licences of the libraries that are compiled or bundled into a release.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::shell::{Run, cargo};
use crate::viewer;

/// The tools and the tests are not shipped.
const CRATES: &str = "tree --locked --workspace --exclude xtask --exclude tensormill-bench \
    --exclude tensormill-fuzz --target all --edges normal,no-proc-macro --prefix none";

/// Lists each library with its licence, and then each distinct text with those that carry it.
pub fn text() -> Result<String> {
    let mut out = String::from("Tensormill contains code from these libraries.\n\n");
    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    for (package, folder) in crates()?.into_iter().chain(npm_packages()?) {
        let [name, version, license] =
            ["name", "version", "license"].map(|key| package[key].as_str().unwrap_or("see below"));
        writeln!(out, "{name} {version}: {license}")?;
        for entry in fs::read_dir(folder)? {
            let (file, path) = entry.map(|it| (it.file_name().to_ascii_uppercase(), it.path()))?;
            let starts = |start| file.to_string_lossy().starts_with(start);
            if ["LICEN", "COPYING", "NOTICE"].into_iter().any(starts) && path.is_file() {
                let text = String::from_utf8_lossy(&fs::read(path)?).trim().to_owned();
                texts.entry(text).or_default().insert(name.into());
            }
        }
    }
    for (text, names) in texts {
        writeln!(out, "\n===== {} =====\n\n{text}", Vec::from_iter(names).join(", "))?;
    }
    Ok(out)
}

fn crates() -> Result<Vec<(Value, PathBuf)>> {
    let tree = cargo(CRATES).read().context("`cargo tree` failed")?;
    let shipped = BTreeSet::from_iter(tree.lines());
    let metadata = cargo("metadata --locked --format-version 1").read();
    let mut metadata: Value = serde_json::from_str(&metadata.context("`cargo metadata` failed")?)?;
    let packages: Vec<Value> = serde_json::from_value(metadata["packages"].take())?;
    let locate = |package: Value| {
        // The workspace's own crates have their path on that line too.
        let line = format!("{} v{}", package["name"].as_str()?, package["version"].as_str()?);
        let folder = Path::new(package["manifest_path"].as_str()?).parent()?.into();
        shipped.contains(line.as_str()).then_some((package, folder))
    };
    Ok(packages.into_iter().filter_map(locate).collect())
}

fn npm_packages() -> Result<Vec<(Value, PathBuf)>> {
    let folders = viewer::npm("ls --omit dev --all --parseable").read();
    let describe = |folder: &str| {
        let package = fs::read(Path::new(folder).join("package.json"))?;
        Ok((serde_json::from_slice(&package)?, folder.into()))
    };
    // The first is the viewer itself, and the package is Tensormill's too.
    let others = folders.context("`npm ls` failed")?;
    others.lines().skip(1).filter(|it| !it.ends_with("tensormill")).map(describe).collect()
}
