//! `tensormill plugin`.

mod new;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde::Deserialize;
use serde_json::json;
use tensormill::Host;
use tensormill::front::{Partial, parse_toml, read_settings, text};
use tensormill_toolchain::{GuestPython, GuestRust};

use crate::table::table;
use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Make a folder with a working plugin in it
    New(new::New),
    /// Build a plugin's folder into a component
    Build {
        /// The plugin's folder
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
    pub fn run(self, host: &Host, relaunch: &[OsString], terminal: &Terminal) -> Result<()> {
        let python = super::python_of(relaunch);
        let file = match self {
            Self::New(new) => return new.run(python, terminal),
            Self::Build { folder, out } => build(&folder, out, host, python)?,
            Self::Inspect { file } => file,
        };
        inspect(&file, host, terminal)
    }
}

fn build(folder: &Path, out: Option<PathBuf>, host: &Host, python: &OsStr) -> Result<PathBuf> {
    let is_python = !GuestPython::roles_in(folder).is_empty();
    ensure!(
        is_python || folder.join("Cargo.toml").is_file(),
        "{}: it has no Cargo.toml and no plugin/transform.py; `tensormill plugin new NAME` makes either",
        folder.display()
    );
    let (name, component) = match is_python {
        true => (python_name(folder)?, with_python(python, |it| it.build(folder))?),
        false => {
            GuestRust::any()?.build(|cargo| cargo.current_dir(folder).arg("--release"), &[])?
        }
    };
    let file = folder.join(format!("{name}.wasm"));
    let file = out.unwrap_or_else(|| file.strip_prefix(".").unwrap_or(&file).into());
    tensormill::front::write_atomically(&file, |out| out.write_all(&component))?;
    if is_python {
        // `eval` keeps no compiled code, so the interpreter would otherwise be compiled twice.
        host.compile(&host.read_plugin(&file)?)?;
    }
    Ok(file)
}

fn python_name(folder: &Path) -> Result<String> {
    #[derive(Deserialize)]
    struct Project {
        name: String,
    }
    #[derive(Deserialize)]
    struct File {
        project: Project,
    }
    let path = folder.join("pyproject.toml");
    let File { project } = parse_toml(&path.display().to_string(), &read_settings(&path)?, 1)?;
    new::check_name(&project.name).map(|()| project.name)
}

fn with_python<T>(python: &OsStr, work: impl FnOnce(&GuestPython<'_>) -> Result<T>) -> Result<T> {
    let wit = Partial::new(tempfile::tempdir)?;
    new::WIT.extract(wit.item.path())?;
    work(&GuestPython::new(python, wit.item.path())?)
}

fn inspect(file: &Path, host: &Host, terminal: &Terminal) -> Result<()> {
    let plugin = host.read_plugin(file)?;
    let (manifest, path) = (plugin.manifest(), file.display().to_string());
    let report = json!({
        "path": path,
        "sha256": plugin.sha256(),
        "bytes": plugin.bytes().len(),
        "wit_version": manifest.wit_version(),
        "interfaces": manifest.roles(),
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
