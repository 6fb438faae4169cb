//! `tensormill plugin new`.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use include_dir::{Dir, include_dir};
use serde_json::json;
use tensormill::front::text::printable;

use crate::terminal::Terminal;

pub const WIT: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../wit");
/// The SDKs are not published, so a new plugin gets a copy.
const RUST_SDK: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/../../components/sdk/src");

/// Pairs of a file's place in a new plugin, and the text of its source under a folder.
macro_rules! files {
    ($folder:literal: $($place:expr => $source:literal),+) => {
        &[$(($place, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), $folder, $source)))),+]
    };
}

type Files = &'static [(&'static str, &'static str)];

const RUST: Files = files!("/template/rust/":
    "Cargo.toml" => "plugin.toml",
    "src/lib.rs" => "lib.rs",
    "tensormill/components/sdk/Cargo.toml" => "sdk.toml"
);
const PYTHON_SDK: Files = files!("/../../components/python/tensormill_plugin/":
    "tensormill_plugin/__init__.py" => "__init__.py",
    "tensormill_plugin/_elements.py" => "_elements.py",
    "tensormill_plugin/_exports.py" => "_exports.py",
    "tensormill_plugin/_packed.py" => "_packed.py",
    "tensormill_plugin/_sandbox.py" => "_sandbox.py",
    "tensormill_plugin/_tensor.py" => "_tensor.py",
    "tensormill_plugin/_transform.py" => "_transform.py"
);
const PYTHON: Files = &[
    ("pyproject.toml", include_str!("../../../template/python/pyproject.toml.in")),
    ("plugin/__init__.py", ""),
    (".gitignore", "__pycache__\n/*.wasm\n"),
];
const PYTHON_TRANSFORM: Files = files!("/template/python/":
    "plugin/transform.py" => "transform.py",
    "test_transform.py" => "test_transform.py"
);
const PYTHON_SAMPLER: Files = files!("/template/python/":
    "plugin/sampler.py" => "sampler.py",
    "test_sampler.py" => "test_sampler.py"
);
const SUITE: Files = files!("/template/": "suite.toml" => "suite.toml");

#[derive(Args)]
pub struct New {
    /// The plugin's name, or a path that ends in it
    name: PathBuf,
    /// What it is written in
    #[arg(long, value_enum, default_value = "rust")]
    language: Language,
    /// In Python, the role that it plays. A sampler's folder has the bindings of every other role too
    #[arg(long, value_enum, default_value = "transform")]
    role: Role,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Language {
    Rust,
    Python,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Role {
    Transform,
    Sampler,
}

pub fn check_name(name: &str) -> Result<()> {
    let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    ensure!(
        is_word && name.starts_with(|c: char| c.is_ascii_alphabetic()),
        "'{name}' cannot name a plugin; start with a letter, and use letters, digits, - and _"
    );
    Ok(())
}

impl New {
    pub fn run(self, python: &OsStr, terminal: &Terminal) -> Result<()> {
        let (folder, path) = (&self.name, self.name.display().to_string());
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        check_name(&name)?;
        ensure!(!folder.exists(), "{path}: it exists already");
        let (files, source, test): (&[Files], _, _) = match (self.language, self.role) {
            (Language::Rust, Role::Sampler) => bail!("--role needs --language python"),
            (Language::Rust, _) => {
                (&[RUST, SUITE, &[(".gitignore", "/target\n")]], "src/lib.rs", "cargo test")
            }
            (_, Role::Sampler) => {
                (&[PYTHON, PYTHON_SDK, PYTHON_SAMPLER], "plugin/sampler.py", "pytest")
            }
            _ => (&[PYTHON, PYTHON_SDK, PYTHON_TRANSFORM, SUITE], "plugin/transform.py", "pytest"),
        };
        let write = || -> Result<()> {
            let parent = std::path::absolute(folder)?.with_file_name("");
            fs::create_dir_all(&parent)?;
            let staging = tensormill::front::partial_folder_in(&parent)?;
            let root = staging.item.path().join("plugin");
            for (file, text) in files.concat() {
                fs::create_dir_all(root.join(file).with_file_name(""))?;
                fs::write(root.join(file), text.replace("PLUGIN_NAME", &name))?;
            }
            self.add_bindings(&root, python)?;
            Ok(fs::rename(root, folder)?)
        };
        write().context(path.clone())?;
        terminal.report(&json!({ "path": path }), || {
            let path = printable(&path);
            format!(
                "Made {path}. Edit its {source}, then:\n\n  cd {path}\n  {test}\n  \
                 tensormill plugin build\n  tensormill eval {name}.wasm"
            )
        })
    }

    fn add_bindings(&self, root: &Path, python: &OsStr) -> Result<()> {
        if self.role == Role::Sampler {
            super::with_python(python, |it| it.write_bindings(root))?;
        }
        // They are laid out as in the repository.
        let copied = [("tensormill/components/sdk/src", RUST_SDK), ("tensormill/wit", WIT)];
        for (place, files) in copied.into_iter().filter(|_| self.language == Language::Rust) {
            fs::create_dir_all(root.join(place)).and_then(|()| files.extract(root.join(place)))?;
        }
        Ok(())
    }
}
