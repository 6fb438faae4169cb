//! Installing a release in each way outside the checkout, and running the main job with it.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::dist::{self, files_of};
use crate::shell::{Run, announce, cargo, command, root, target_folder};
use crate::{python, tools, viewer};

/// The job that each installation runs. Its data, recipe and digest are those of the first release.
const JOB: &str = "batches episodes.npz --recipe recipe.toml";
const IN_PYTHON: &str = "import tensormill as t; \
    print(t.digest(t.Loader(t.open('episodes.npz'), t.Recipe.load('recipe.toml'))))";

/// A folder with the job's files.
struct Elsewhere {
    folder: tempfile::TempDir,
    digest: String,
}

pub fn check() -> Result<()> {
    let (release, elsewhere) = (dist::build()?, Elsewhere::new()?);

    announce("Trying the command");
    let program = elsewhere.unpack(&release.command)?.join("tensormill");
    elsewhere.try_command(&program)?;

    announce("Trying the components");
    for file in files_of(&elsewhere.unpack(&release.components)?)? {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        if file.extension().is_some_and(|it| it == "wasm") && name != "clip" {
            let replacement = format!("--component={name}={}", file.display());
            elsewhere.runs_job(command(&program).args(JOB.split(' ')).arg(replacement))?;
        }
    }

    announce("Trying the C library");
    let library = elsewhere.unpack(&release.c_library)?;
    let mut cc = command("cc");
    cc.current_dir(&library).args("examples/train.c -Iinclude -Llib -ltensormill_c".split(' '));
    cc.arg(format!("-Wl,-rpath,{}/lib", library.display())).args(["-o", "train"]).run()?;
    elsewhere.runs_job(command(library.join("train")).args(["episodes.npz", "recipe.toml"]))?;

    announce("Trying the site");
    viewer::test_site(&elsewhere.unpack(&release.site)?, &program)?;
    elsewhere.pip_install("wheel", &release.wheel)?;

    announce("Installing the last commit");
    let clone = elsewhere.path("clone");
    command("git").args(["clone", "--quiet", "."]).arg(&clone).run()?;
    let url = format!("file://{}", clone.display());
    let mut install = cargo("install --locked tensormill-cli --root cargo --git");
    elsewhere.inside(install.arg(&url)).run()?;
    elsewhere.try_command(&elsewhere.path("cargo/bin/tensormill"))?;
    elsewhere.pip_install("source", format!("git+{url}").as_ref())
}

impl Elsewhere {
    fn new() -> Result<Self> {
        let (folder, pinned) = (tempfile::tempdir()?, root().join("tests/compatibility/0.1"));
        command("cp").arg("-R").arg(pinned.join(".")).arg(folder.path()).run()?;
        let reports: Vec<Value> = serde_json::from_slice(&fs::read(pinned.join("reports.json"))?)?;
        let job = reports.iter().find(|it| it["command"] == JOB);
        let digest = job.and_then(|it| it["report"]["digest"].as_str()).context("no digest")?;
        Ok(Self { folder, digest: digest.into() })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The target folder is shared, so Cargo may reuse crates that it compiled for the checkout.
    fn inside<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.current_dir(self.folder.path()).env("CARGO_TARGET_DIR", target_folder());
        command.env_remove("PYTHONPATH").env_remove("PYO3_BUILD_EXTENSION_MODULE")
    }

    fn unpack(&self, archive: &Path) -> Result<PathBuf> {
        self.inside(command("tar").arg("-xzf").arg(archive)).run()?;
        let name = archive.file_name().unwrap_or_default().to_string_lossy();
        Ok(self.path(name.trim_end_matches(".tar.gz")))
    }

    fn pip_install(&self, environment: &str, package: &Path) -> Result<()> {
        let mut pip = python::installer(&tools::python()?.join("python"), &self.path(environment))?;
        self.inside(pip.arg(package)).run()?;
        let bin = self.path(environment).join("bin");
        self.runs_job(command(bin.join("python")).args(["-c", IN_PYTHON]))?;
        self.try_command(&bin.join("tensormill"))
    }

    fn try_command(&self, program: &Path) -> Result<()> {
        ensure!(front_page(program)?.contains("page.js"), "{program:?} has no viewer inside");
        self.runs_job(command(program).args(JOB.split(' ')))
    }

    fn runs_job(&self, job: &mut Command) -> Result<()> {
        let said = self.inside(job).stderr(Stdio::inherit()).read().unwrap_or_default();
        ensure!(said.contains(&self.digest), "{job:?} printed '{said}', not {}", self.digest);
        Ok(())
    }
}

/// What `tensormill view` answers at the address that it prints.
fn front_page(program: &Path) -> Result<String> {
    let mut server = command(program).args(["view", "--no-open"]).stdout(Stdio::piped()).spawn()?;
    let mut ask = || {
        let (mut url, mut page) = (String::new(), String::new());
        BufReader::new(server.stdout.take().context("no output")?).read_line(&mut url)?;
        let place = url.trim().strip_prefix("http://").and_then(|rest| rest.split_once('/'));
        let (host, path) = place.context("it printed no address")?;
        let mut stream = TcpStream::connect(host)?;
        write!(stream, "GET /{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")?;
        stream.read_to_string(&mut page)?;
        Ok(page)
    };
    let page = ask();
    server.kill().and_then(|()| server.wait())?;
    page
}
