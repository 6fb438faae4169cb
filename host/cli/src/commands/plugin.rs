//! `tensormill plugin`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Subcommand;
use include_dir::{Dir, include_dir};
use serde_json::json;
use tensormill::front::text::{self, printable};
use tensormill::{Limits, Plugin};
use tensormill_toolchain::GuestRust;

use crate::table::table;
use crate::terminal::Terminal;

/// The SDK is not published, so a new crate gets a copy, laid out as in the repository.
const COPIED: [(&str, Dir<'_>); 2] = [
    ("tensormill/components/sdk/src", include_dir!("$CARGO_MANIFEST_DIR/../../components/sdk/src")),
    ("tensormill/wit", include_dir!("$CARGO_MANIFEST_DIR/../../wit")),
];
const TEMPLATES: [(&str, &str); 5] = [
    ("Cargo.toml", include_str!("../../template/plugin.toml")),
    ("src/lib.rs", include_str!("../../template/lib.rs")),
    ("suite.toml", include_str!("../../template/suite.toml")),
    (".gitignore", "/target\n"),
    ("tensormill/components/sdk/Cargo.toml", include_str!("../../template/sdk.toml")),
];

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Make a Rust crate with a working transform in it
    New {
        /// The crate's name, or a path that ends in it
        name: PathBuf,
    },
    /// Build a crate into a component
    Build {
        /// The crate's folder
        #[arg(default_value = ".")]
        folder: PathBuf,
        /// The file to write [default: NAME.wasm in that folder]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Show a component's interfaces, imports, version and hash, without running it
    Inspect {
        /// The component
        #[arg(value_name = "PLUGIN.wasm")]
        file: PathBuf,
    },
}

impl PluginCommand {
    pub fn run(self, limits: &Limits, terminal: &Terminal) -> Result<()> {
        let file = match self {
            Self::New { name } => return new(&name, terminal),
            Self::Build { folder, out } => build(&folder, out)?,
            Self::Inspect { file } => file,
        };
        inspect(&file, limits, terminal)
    }
}

fn new(folder: &Path, terminal: &Terminal) -> Result<()> {
    let (path, name) =
        (folder.display().to_string(), folder.file_name().unwrap_or_default().to_string_lossy());
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_word && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "'{name}' cannot name a crate; start with a letter, and use letters, digits, - and _"
    );
    ensure!(!folder.exists(), "{path}: it exists already");

    let write = || -> std::io::Result<()> {
        let parent = std::path::absolute(folder)?.with_file_name("");
        fs::create_dir_all(&parent)?;
        let staging = tensormill::front::partial_folder_in(&parent)?;
        let root = staging.item.path().join("crate");
        for (place, files) in COPIED {
            fs::create_dir_all(root.join(place)).and_then(|()| files.extract(root.join(place)))?;
        }
        fs::create_dir(root.join("src"))?;
        for (file, text) in TEMPLATES {
            fs::write(root.join(file), text.replace("PLUGIN_NAME", &name))?;
        }
        fs::rename(root, folder)
    };
    write().context(path.clone())?;
    terminal.report(&json!({ "path": path }), || {
        let path = printable(&path);
        format!(
            "Made {path}. Edit its src/lib.rs, then:\n\n  cd {path}\n  cargo test\n  \
             tensormill plugin build\n  tensormill eval {name}.wasm"
        )
    })
}

fn build(folder: &Path, out: Option<PathBuf>) -> Result<PathBuf> {
    ensure!(
        folder.join("Cargo.toml").is_file(),
        "{}: it has no Cargo.toml; `tensormill plugin new NAME` makes a crate",
        folder.display()
    );
    let (name, component) =
        GuestRust::any()?.build(|cargo| cargo.current_dir(folder).arg("--release"))?;
    let file = folder.join(format!("{name}.wasm"));
    let file = out.unwrap_or_else(|| file.strip_prefix(".").unwrap_or(&file).into());
    tensormill::front::write_atomically(&file, |out| out.write_all(&component))?;
    Ok(file)
}

fn inspect(file: &Path, limits: &Limits, terminal: &Terminal) -> Result<()> {
    let plugin = Plugin::from_file_within(file, limits)?;
    let (manifest, path) = (plugin.manifest(), file.display().to_string());
    let interfaces = Vec::from_iter(manifest.interfaces().iter().map(ToString::to_string));
    let report = json!({
        "path": path,
        "sha256": plugin.sha256(),
        "bytes": plugin.bytes().len(),
        "wit_version": manifest.wit_version(),
        "interfaces": interfaces,
        "exports": manifest.exports,
        "imports": manifest.imports,
        "objection": manifest.objection(),
    });
    terminal.report(&report, || {
        let facts = [
            ("file", vec![path.clone()]),
            ("size", vec![text::bytes(plugin.bytes().len() as u64)]),
            ("sha256", vec![plugin.sha256().into()]),
            ("WIT version", Vec::from_iter(manifest.wit_version().map(String::from))),
            ("exports", manifest.exports.clone()),
            ("imports", manifest.imports.clone()),
            ("will not load", Vec::from_iter(manifest.objection())),
        ];
        let rows = facts.into_iter().flat_map(|(label, values)| {
            let labels = [label].into_iter().chain(std::iter::repeat(""));
            labels.zip(values).map(|(label, value)| vec![label.into(), value])
        });
        table(&[], 2, rows)
    })
}
