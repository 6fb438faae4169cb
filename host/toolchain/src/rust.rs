//! A Rust with the WebAssembly target.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{Run, componentize, conda, path_with};

/// The target of every component. It has no system interface to import.
pub const WASM: &str = "wasm32-unknown-unknown";
/// The checked-in components are built with exactly this version.
const PINNED: &str = "1.96.0";

const FLAGS: [&str; 2] = [
    "-Ctarget-feature=+simd128",
    // The sandbox counts fuel at each turn of a loop, so a vectorized one does four vectors a turn.
    "-Cllvm-args=-force-vector-interleave=4",
];

/// A Rust toolchain that can build components.
pub struct GuestRust {
    sysroot: PathBuf,
}

impl GuestRust {
    /// The Rust on the PATH if it has the target, and otherwise the [pinned](Self::pinned) one.
    pub fn any() -> Result<Self> {
        let sysroot = Command::new("rustc").args(["--print", "sysroot"]).read();
        let found = sysroot.and_then(|sysroot| Self::at(sysroot.as_ref()));
        found.map_or_else(Self::pinned, Ok)
    }

    /// The pinned version: rustup's if that is installed, and otherwise conda-forge's.
    pub fn pinned() -> Result<Self> {
        let mut rustup = Command::new("rustup");
        rustup.args(["which", "rustc", "--toolchain", PINNED]).env("RUSTUP_AUTO_INSTALL", "0");
        let sysroot_of = |rustc: String| Self::at(Path::new(&rustc).parent()?.parent()?);
        if let Some(rust) = rustup.read().and_then(sysroot_of) {
            return Ok(rust);
        }
        let packages = [format!("rust={PINNED}"), format!("rust-std-{WASM}={PINNED}")];
        let bin = conda(&format!("rust-{PINNED}"), &[&packages[0], &packages[1]], &[]);
        let hint = format!(
            "no Rust targets {WASM}; run `rustup toolchain install {PINNED} --target {WASM}`, or else"
        );
        Ok(Self { sysroot: bin.context(hint)?.with_file_name("") })
    }

    fn at(sysroot: &Path) -> Option<Self> {
        sysroot.join("lib/rustlib").join(WASM).exists().then(|| Self { sysroot: sysroot.into() })
    }

    /// A cargo command of this toolchain's, for WebAssembly.
    pub fn cargo(&self, subcommand: &str) -> Result<Command> {
        let mut cargo = Command::new("cargo");
        cargo.env("PATH", path_with(&self.bin())?).env("RUSTC", self.bin().join("rustc"));
        cargo.args([subcommand, "--target", WASM]);
        Ok(cargo)
    }

    /// The folder of its programs.
    pub fn bin(&self) -> PathBuf {
        self.sysroot.join("bin")
    }

    /// Builds the library that `select` points cargo to, as a component. Returns its name too.
    ///
    /// The same source and toolchain give the same bytes in any folder.
    pub fn build(
        &self,
        select: impl Fn(&mut Command) -> &mut Command,
        more_flags: &[&str],
    ) -> Result<(String, Vec<u8>)> {
        let mut cargo = self.cargo("rustc")?;
        cargo.args([
            "--lib",
            "--crate-type",
            "cdylib",
            "--message-format",
            "json-render-diagnostics",
        ]);
        // Fetched first, since the flags must name the folders that the sources land in.
        let mut fetch = self.cargo("fetch")?;
        fetch.current_dir(select(&mut cargo).get_current_dir().unwrap_or(".".as_ref())).run()?;
        let mut flags = self.flags()?;
        flags.extend(more_flags.iter().map(|&flag| flag.into()));
        cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        let output = cargo.stderr(Stdio::inherit()).output().context("cannot start cargo")?;
        ensure!(output.status.success(), "the build failed");

        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
        let artifacts = messages.flatten().filter_map(|message| {
            let file = message["filenames"][0].as_str().filter(|file| file.ends_with(".wasm"))?;
            Some((package_name(message["package_id"].as_str()?)?.to_owned(), file.to_owned()))
        });
        let (name, module) = artifacts.last().context("the build made no WebAssembly module")?;
        Ok((name, componentize(&fs::read(module)?)?))
    }

    /// The compiler's flags. Panic messages hold source paths, so these replace each path that
    /// differs between machines.
    pub fn flags(&self) -> Result<Vec<String>> {
        let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
        let mut flags = FLAGS.map(String::from).to_vec();

        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        let registries = cargo_home.and_then(|home| fs::read_dir(home.join("registry/src")).ok());
        for registry in registries.into_iter().flatten() {
            flags.push(remap(&registry?.path(), "crates"));
        }

        // With rust-src installed, the standard library's paths would lead there.
        let version = Command::new(self.sysroot.join("bin/rustc")).arg("-vV").read();
        let commit =
            version.iter().flat_map(|v| v.lines()).find_map(|l| l.strip_prefix("commit-hash: "));
        let sources = self.sysroot.join("lib/rustlib/src/rust");
        flags.extend(commit.map(|commit| remap(&sources, &format!("/rustc/{commit}"))));
        Ok(flags)
    }
}

/// An id ends in `FOLDER#NAME@VERSION`, or in `NAME#VERSION` where the folder has that name.
fn package_name(id: &str) -> Option<&str> {
    let (folder, fragment) = id.rsplit_once('#')?;
    fragment.split_once('@').map(|(name, _)| name).or(folder.rsplit('/').next())
}
