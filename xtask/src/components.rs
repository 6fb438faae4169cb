//! Building the checked-in components, to the same bytes in any checkout.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use tensormill_toolchain::{GuestRust, componentize};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

use crate::dist::files_of;
use crate::shell::{Run, announce, command, root, target_folder};
use crate::tools;

const IN_C: &str = "clip";
/// A dependency of `tokenize` would otherwise ask JavaScript for its seeds.
const OWN_SEEDS: &str = r#"--cfg=getrandom_backend="custom""#;

/// Each component's name, with the folder that its file is checked in to.
fn all() -> Result<Vec<(String, PathBuf)>> {
    let (shipped, for_tests) = (root().join("components"), root().join("tests/plugins"));
    let builtins = fs::read_to_string(shipped.join("builtins.txt"))?;
    let names = builtins.lines().chain([IN_C]);
    let mut all = Vec::from_iter(names.map(|name| (name.into(), shipped.join("built"))));
    for folder in files_of(&for_tests)?.iter().filter(|it| it.join("Cargo.toml").exists()) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        all.push((name.into(), for_tests.join("built")));
    }
    Ok(all)
}

/// Builds the components of these names, or all of them if none is given.
pub fn build(names: &[String], only_check: bool) -> Result<()> {
    let mut chosen = all()?;
    if let Some(unknown) = names.iter().find(|name| chosen.iter().all(|(it, _)| it != *name)) {
        bail!("there is no component '{unknown}'");
    }
    chosen.retain(|(name, _)| names.is_empty() || names.contains(name));
    announce(if only_check {
        "Comparing the components with their source"
    } else {
        "Building the components"
    });
    let rust = GuestRust::pinned()?;
    for (name, folder) in chosen {
        let select = ["--quiet", "--profile=component", &format!("--package=tensormill-{name}")];
        // Few processors multiply vectors of 64-bit integers quickly, and its generator would.
        let flags: &[&str] = if name == "noise" { &["--", "-Cno-vectorize-slp"] } else { &[] };
        let component = match name.as_str() {
            IN_C => from_c(&format!("components/{IN_C}"))?,
            _ => {
                rust.build(|cargo| in_this_workspace(cargo).args(select).args(flags), &[OWN_SEEDS])?
                    .1
            }
        };
        let path = folder.join(format!("{name}.wasm"));
        if fs::read(&path).ok().as_ref() != Some(&component) {
            ensure!(
                !only_check,
                "{name}.wasm differs from its source; run `cargo xtask components`"
            );
            fs::write(path, &component)?;
        }
        eprintln!("{name}.wasm: {} bytes", component.len());
    }
    Ok(())
}

/// Another compiler's files get a target folder of their own.
pub fn in_this_workspace(cargo: &mut Command) -> &mut Command {
    cargo.current_dir(root()).arg("--locked").env("CARGO_TARGET_DIR", target_folder().join("guest"))
}

/// Does what `wit-bindgen c`, clang and `wasm-tools component new` would do.
fn from_c(folder: &str) -> Result<Vec<u8>> {
    let mut resolve = Resolve::default();
    let (package, _) = resolve.push_path(root().join("wit"))?;
    let world = resolve.select_world(&[package], Some("transform-plugin"))?;
    let mut bindings = Files::default();
    wit_bindgen_c::Opts::default().build().generate(&mut resolve, world, &mut bindings)?;
    let generated = target_folder().join("guest/c");
    fs::create_dir_all(&generated)?;
    bindings.iter().try_for_each(|(name, bytes)| fs::write(generated.join(name), bytes))?;

    let bin = tools::clang()?;
    let mut clang = command(bin.join("clang"));
    clang.args(["--no-default-config", "--target=wasm32", "-O2", "-msimd128", "-mbulk-memory"]);
    clang.args([
        "-Wall",
        "-Werror",
        "-ffreestanding",
        "-nostdlib",
        "-Wl,--no-entry,--strip-all,--keep-section=component-type",
    ]);
    clang.arg("--no-wasm-opt").arg(format!("-I{folder}/libc")).arg("-I").arg(&generated);
    clang.args(["clip.c", "libc/libc.c"].map(|file| format!("{folder}/{file}")));
    clang.args(
        ["transform_plugin.c", "transform_plugin_component_type.o"]
            .map(|file| generated.join(file)),
    );
    let module = generated.join("module.wasm");
    clang.arg("-o").arg(&module).run()?;
    componentize(&fs::read(module)?)
}
