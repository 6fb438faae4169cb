//! Building the checked-in components, to the same bytes in any checkout.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use wit_component::ComponentEncoder;

use crate::shell::{Run, announce, root, target_folder};
use crate::tools::{GuestRust, WASM};

const IN_RUST: [&str; 4] = ["chunk-sampler", "normalize", "delta-actions", "noise"];

pub fn build(only_check: bool) -> Result<()> {
    let rust = GuestRust::find()?;
    announce(if only_check {
        "Comparing the components with their source"
    } else {
        "Building the components"
    });
    for name in IN_RUST {
        let module = rust_module(&rust, &format!("tensormill-{name}"))?;
        let component = ComponentEncoder::default().validate(true).module(&module)?.encode()?;
        let path = root().join(format!("components/built/{name}.wasm"));
        if fs::read(&path).ok().as_ref() != Some(&component) {
            ensure!(
                !only_check,
                "{name}.wasm differs from its source; run `cargo xtask components`"
            );
            let partial = path.with_extension("partial");
            fs::write(&partial, &component).and_then(|()| fs::rename(&partial, &path))?;
        }
        eprintln!("{name}.wasm: {} bytes", component.len());
    }
    Ok(())
}

fn rust_module(rust: &GuestRust, package: &str) -> Result<Vec<u8>> {
    let mut cargo = rust.cargo("rustc")?;
    cargo.args([
        "--quiet",
        "--package",
        package,
        "--crate-type",
        "cdylib",
        "--profile",
        "component",
    ]);
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags(rust)?.join("\x1f")).run()?;
    let file = format!("guest/{WASM}/component/{}.wasm", package.replace('-', "_"));
    Ok(fs::read(target_folder().join(file))?)
}

/// Panic messages hold source paths, so each path that differs between machines is replaced.
fn flags(rust: &GuestRust) -> Result<Vec<String>> {
    let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
    let mut flags = Vec::from_iter(
        include_str!("../../components/rustflags")
            .lines()
            .filter(|line| !line.starts_with('#'))
            .map(String::from),
    );

    let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(dirs::home_dir()?.join(".cargo")));
    let registries = cargo_home.context("there is no home folder")?.join("registry/src");
    for registry in fs::read_dir(registries)? {
        flags.push(remap(&registry?.path(), "crates"));
    }

    // With rust-src installed, the standard library's paths would lead there.
    let version =
        crate::shell::command(rust.bin.join("rustc")).arg("-vV").read().unwrap_or_default();
    let commit = version.lines().find_map(|line| line.strip_prefix("commit-hash: "));
    let sources = rust.bin.with_file_name("lib/rustlib/src/rust");
    flags.push(remap(&sources, &format!("/rustc/{}", commit.context("rustc has no commit")?)));
    Ok(flags)
}
