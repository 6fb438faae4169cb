//! Building the checked-in components, to the same bytes in any checkout.

use std::fs;
use std::process::Command;

use anyhow::{Result, bail, ensure};
use tensormill_toolchain::{GuestRust, componentize};
use wit_bindgen_core::Files;
use wit_bindgen_core::wit_parser::Resolve;

use crate::shell::{Run, announce, command, root, target_folder};
use crate::tools;

const IN_RUST: &[&str] = &[
    "chunk-sampler",
    "normalize",
    "delta-actions",
    "image",
    "noise",
    "random-shift",
    "user-state",
    "graph-sampler",
    "kv-merge",
    "perf-lookup",
    "misbehaving",
    "misbehaving-device",
    "misbehaving-merger",
    "misbehaving-rule",
    "misbehaving-source",
];
const IN_C: &str = "clip";

/// Builds the components of these names, or all of them if none is given.
pub fn build(names: &[String], only_check: bool) -> Result<()> {
    let is_known = |name: &&String| IN_RUST.contains(&name.as_str()) || *name == IN_C;
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        bail!("there is no component '{unknown}'");
    }
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|it| it == name);
    announce(if only_check {
        "Comparing the components with their source"
    } else {
        "Building the components"
    });
    let rust = GuestRust::pinned()?;
    for name in IN_RUST.iter().filter(|name| is_wanted(name)) {
        let package = format!("--package=tensormill-{name}");
        let select = ["--quiet", "--profile=component", &package];
        let (_, component) = rust.build(|cargo| in_this_workspace(cargo).args(select))?;
        keep(name, &component, only_check)?;
    }
    if is_wanted(IN_C) {
        keep(IN_C, &from_c(&format!("components/{IN_C}"))?, only_check)?;
    }
    Ok(())
}

/// Another compiler's files get a target folder of their own.
pub fn in_this_workspace(cargo: &mut Command) -> &mut Command {
    cargo.current_dir(root()).arg("--locked").env("CARGO_TARGET_DIR", target_folder().join("guest"))
}

fn keep(name: &str, component: &[u8], only_check: bool) -> Result<()> {
    let path = root().join(format!("components/built/{name}.wasm"));
    if fs::read(&path).ok().as_deref() != Some(component) {
        ensure!(!only_check, "{name}.wasm differs from its source; run `cargo xtask components`");
        let partial = path.with_extension("partial");
        fs::write(&partial, component).and_then(|()| fs::rename(&partial, &path))?;
    }
    eprintln!("{name}.wasm: {} bytes", component.len());
    Ok(())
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
