//! Building and testing the viewer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;
use tensormill_toolchain::GuestRust;

use crate::python::Package;
use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::test::equip;
use crate::{bundle, components, tools};

fn folder() -> PathBuf {
    root().join("web-demo")
}

pub fn npm(arguments: &str) -> Command {
    let mut npm = command("npm");
    npm.current_dir(folder()).args(arguments.split_whitespace());
    npm
}

/// zstd is written in C.
fn with_clang(command: &mut Command) -> Result<&mut Command> {
    let clang = tools::clang()?;
    command.env("CC_wasm32_unknown_unknown", clang.join("clang"));
    Ok(command.env("AR_wasm32_unknown_unknown", clang.join("llvm-ar")))
}

pub fn build_site() -> Result<()> {
    let rust = GuestRust::pinned()?;
    let bins = [rust.bin(), tools::wasm_pack()?, tools::wasm_bindgen()?];
    announce("Building the JavaScript package and the viewer");
    // Fetched first, since the flags must name the folders that the sources land in.
    rust.cargo("fetch")?.current_dir(root()).arg("--locked").run()?;
    let path = env::var_os("PATH").unwrap_or_default();
    let mut pack = command("wasm-pack");
    pack.env("PATH", env::join_paths(bins.into_iter().chain(env::split_paths(&path)))?);
    pack.env("RUSTC", rust.bin().join("rustc"));
    pack.env("CARGO_ENCODED_RUSTFLAGS", rust.flags()?.join("\x1f"));
    pack.args([
        "--quiet",
        "build",
        "--target",
        "web",
        "--mode",
        "no-install",
        "--no-opt",
        "--no-pack",
    ]);
    pack.args(["--profile", "viewer", "--out-name", "engine", "--out-dir", "../package/engine"]);
    pack.args(["web-demo/engine", "--"]);
    components::in_this_workspace(with_clang(&mut pack)?).run()?;

    let receipt = folder().join("node_modules/.installed-lock.json");
    let lock = fs::read(folder().join("package-lock.json"))?;
    if fs::read(&receipt).ok().as_ref() != Some(&lock) {
        npm("ci --ignore-scripts --no-audit --no-fund").run()?;
        fs::write(receipt, lock)?;
    }
    npm("run --silent build").run()?;
    bundle::refresh(&folder().join("dist"))
}

/// Also lints `tokenize`, which is as empty as the engine for any target but WebAssembly.
pub fn lint() -> Result<()> {
    announce("Linting the viewer");
    let mut clippy = GuestRust::pinned()?.cargo("clippy")?;
    components::in_this_workspace(with_clang(&mut clippy)?);
    clippy.args(["--package", "tensormill-web", "--package", "tensormill-tokenize"]);
    clippy.args(["--no-deps", "--", "-D", "warnings"]).run()?;
    npm("run --silent lint").run()
}

/// Builds `tensormill` without optimizing it much, and returns its file.
pub fn build_command() -> Result<PathBuf> {
    // The whole workspace is selected so that features, and so compiled crates, stay the same.
    cargo("build --locked --workspace --bin tensormill").run()?;
    Ok(target_folder().join("debug/tensormill"))
}

pub fn view(arguments: &[String]) -> Result<()> {
    build_site()?;
    Command::new(build_command()?).arg("view").args(arguments).run()
}

pub fn with_browser(command: &mut Command) -> Result<&mut Command> {
    match tools::chromium()? {
        Some(chromium) => Ok(command.env("TENSORMILL_CHROMIUM", chromium)),
        None => npm("exec playwright install chromium").run().map(|()| command),
    }
}

/// The tests run the Python that the page shows, and so need the package.
pub fn test(package: &Package, arguments: &[String]) -> Result<()> {
    let mut playwright = equip(npm("run --silent test --"))?;
    with_browser(&mut playwright)?.env("TENSORMILL_COMMAND", build_command()?);
    announce("Testing the viewer");
    playwright.env("PYTHONPATH", &package.folder).args(arguments).run()
}

/// Opens, cleans and digests a dataset in Firefox.
pub fn test_firefox() -> Result<()> {
    let (mut playwright, firefox) =
        (equip(npm("exec -- playwright test --project=firefox"))?, tools::firefox()?);
    build_site()?;
    playwright.env("TENSORMILL_FIREFOX", firefox).env("TENSORMILL_COMMAND", build_command()?).run()
}

/// Runs the tests of every format against a site that lies elsewhere.
pub fn test_site(site: &Path, program: &Path) -> Result<()> {
    let mut playwright = equip(npm("run --silent test -- formats"))?;
    with_browser(&mut playwright)?.env("TENSORMILL_COMMAND", program);
    playwright.env("TENSORMILL_SITE", site).run()
}
