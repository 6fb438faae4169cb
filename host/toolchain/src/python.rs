//! Building components from Python, with componentize-py.

use std::ffi::OsStr;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{Run, tools_folder};

const VERSION: &str = "0.25.1";
const APP: &str = "tensormill_app";
/// Each has a module of its name in a plugin's package `plugin`, with `_` for `-`.
const ROLES: [&str; 8] = [
    "transform",
    "sampler",
    "statistics",
    "mixer",
    "user-state",
    "graph-sampler",
    "kv-merge",
    "perf-lookup",
];

/// componentize-py, and a scratch copy of the WIT that it builds against.
pub struct GuestPython<'a> {
    python: &'a OsStr,
    package: PathBuf,
    wit: &'a Path,
}

impl<'a> GuestPython<'a> {
    /// Installs componentize-py for this Python into the folder of tools, unless that was done.
    pub fn new(python: &'a OsStr, wit: &'a Path) -> Result<Self> {
        let (tools, name) =
            (std::path::absolute(tools_folder()?)?, format!("componentize-py-{VERSION}"));
        let package = tools.join(&name);
        if !package.exists() {
            eprintln!("Installing {name} into {}", package.display());
            fs::create_dir_all(&tools)?;
            let partial = tempfile::tempdir_in(&tools)?;
            let mut install = installer(python)?;
            install.arg("--target").arg(partial.path().join(&name));
            install.arg(format!("componentize-py=={VERSION}")).stdout(io::stderr()).run()?;
            // Another build may have been quicker.
            let moved = fs::rename(partial.path().join(&name), &package);
            moved.or_else(|error| if package.exists() { Ok(()) } else { Err(error) })?;
        }
        Ok(Self { python, package, wit })
    }

    fn command(&self, roles: &[&str]) -> Result<Command> {
        // componentize-py can merge worlds itself, but then panics at their resources.
        let include = |role: &&str| match *role {
            "transform" => "include packed-transform-plugin;".into(),
            role => format!("include {role}-plugin;"),
        };
        let world = format!("world chosen {{ {} }}", String::from_iter(roles.iter().map(include)));
        fs::write(self.wit.join("chosen.wit"), world)?;
        let mut command = Command::new(self.python);
        command.args(["-c", "import sys, componentize_py; sys.exit(componentize_py.script())"]);
        // Python imports from its current folder, which must not be the plugin's.
        command.current_dir(self.wit);
        command.env("PYTHONPATH", &self.package).arg("--quiet").arg("--wit-path").arg(self.wit);
        command.args(["--world", "chosen"]);
        Ok(command)
    }

    /// Writes the typed bindings of every role into a plugin's folder, for editors and tests.
    pub fn write_bindings(&self, folder: &Path) -> Result<()> {
        let generated = tempfile::tempdir_in(std::path::absolute(folder)?)?;
        let bindings = generated.path().join("bindings");
        self.command(&ROLES)?.arg("bindings").arg(&bindings).run()?;
        for name in ["wit_world", "componentize_py_types.py"] {
            fs::rename(bindings.join(name), folder.join(name))?;
        }
        Ok(())
    }

    /// The roles that a plugin's folder has modules for.
    pub fn roles_in(folder: &Path) -> Vec<&'static str> {
        let has =
            |role: &&str| folder.join(format!("plugin/{}.py", role.replace('-', "_"))).is_file();
        ROLES.into_iter().filter(has).collect()
    }

    /// Builds the plugin in a folder.
    pub fn build(&self, folder: &Path) -> Result<Vec<u8>> {
        let (roles, scratch) = (Self::roles_in(folder), tempfile::tempdir()?);
        let (sources, out) = (scratch.path().join("sources"), scratch.path().join("plugin.wasm"));
        // The build imports the plugin, which so can neither read nor change any other file.
        copy_packages(folder, &sources)?;
        let modules = Vec::from_iter(roles.iter().map(|role| role.replace('-', "_")));
        let app = format!(
            "from tensormill_plugin._exports import export\nglobals().update(export({modules:?}))\n"
        );
        fs::write(sources.join(format!("{APP}.py")), app)?;
        // Otherwise it would take in the packages of whichever environment is active.
        let environment = scratch.path().join("environment");
        fs::create_dir_all(environment.join("lib/site-packages"))?;
        let mut build = self.command(&roles)?;
        build.env("VIRTUAL_ENV", environment);
        build.args(["componentize", APP, "--stub-wasi", "--output"]).arg(&out);
        build.arg("--python-path").arg(&sources);
        let status = build.stdout(io::stderr()).status().context("cannot start Python")?;
        ensure!(status.success(), "the build failed");
        Ok(fs::read(out)?)
    }
}

/// An environment that uv has made has no pip.
fn installer(python: &OsStr) -> Result<Command> {
    let (mut pip, mut uv) = (Command::new(python), Command::new("uv"));
    if Command::new(python).args(["-m", "pip", "--version"]).read().is_some() {
        pip.args(["-m", "pip", "install", "--quiet"]);
        pip.env("PIP_ROOT_USER_ACTION", "ignore").env("PIP_DISABLE_PIP_VERSION_CHECK", "1");
        return Ok(pip);
    }
    let lacking = format!("installing componentize-py needs {} with pip, or uv", python.display());
    Command::new("uv").arg("--version").read().context(lacking)?;
    uv.args(["pip", "install", "--quiet", "--python"]).arg(python);
    Ok(uv)
}

/// Copies a folder's modules and packages, apart from the bindings, which the build makes anew.
fn copy_packages(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let (path, name) = entry.map(|it| (it.path(), it.file_name()))?;
        let is_package = name == "plugin" || path.join("__init__.py").is_file();
        let is_code = is_package || path.extension().is_some_and(|ending| ending == "py");
        if is_code && name != "wit_world" && name != "componentize_py_types.py" {
            copy_all(&path, &to.join(name))?;
        }
    }
    Ok(())
}

fn copy_all(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return fs::copy(from, to).map(drop).with_context(|| from.display().to_string());
    }
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let name = entry?.file_name();
        if name != "__pycache__" {
            copy_all(&from.join(&name), &to.join(name))?;
        }
    }
    Ok(())
}
