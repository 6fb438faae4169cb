//! One module for each command.

mod batches;
mod check;
mod convert;
mod eval;
mod fetch;
mod freeze;
mod graph;
mod info;
mod kv;
mod perf;
mod plugin;
mod stats;
mod users;
mod view;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Subcommand};

use crate::options::HostOptions;
use crate::terminal::Terminal;
use crate::{Cli, Verdict};

#[derive(Subcommand)]
pub enum Command {
    /// Make batches from a small synthetic dataset, with no files or network
    Demo(batches::Batches),
    /// Download a public dataset
    Fetch(fetch::Fetch),
    /// Show a dataset's fields and episodes
    Info(info::Info),
    /// Compute statistics of a dataset's fields
    Stats(stats::Stats),
    /// Look for bad data in a dataset
    Check(check::Check),
    /// Run one epoch of batches, and report its digest
    Batches {
        /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address
        dataset: PathBuf,
        #[command(flatten)]
        batches: batches::Batches,
    },
    /// Write a recipe, its statistics and its plugins to one file
    Freeze(freeze::Freeze),
    /// Save datasets, cleaned and merged, as LeRobot v3.0
    Convert(convert::Convert),
    /// Show a dataset and its batches in the browser
    View(view::View),
    /// Start, build or inspect a plugin
    #[command(subcommand)]
    Plugin(plugin::PluginCommand),
    /// Check a plugin that need not be trusted against its contract and a suite
    Eval(eval::Eval),
    /// List, show, import, export or delete the users of a store
    #[command(subcommand)]
    Users(users::UsersCommand),
    /// Draw subgraphs, time windows and masks from a graph dataset
    #[command(subcommand)]
    Graph(graph::GraphCommand),
    /// Put samples in a key-value store, and get batches back
    #[command(subcommand)]
    Kv(kv::KvCommand),
    /// Import latency profiles, look up operators and validate estimates
    #[command(subcommand)]
    Perf(perf::PerfCommand),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    pub fn run(
        self,
        options: &HostOptions,
        relaunch: &[OsString],
        terminal: &Arc<Terminal>,
    ) -> Result<Verdict> {
        let host = &options.host(terminal)?;
        match self {
            Self::Demo(batches) => batches.demo(host, terminal)?,
            Self::Fetch(fetch) => fetch.run(host, terminal)?,
            Self::Info(info) => info.run(host, terminal)?,
            Self::Stats(stats) => stats.run(host, terminal)?,
            Self::Check(check) => return check.run(host, terminal),
            Self::Batches { dataset, batches } => batches.run(dataset, host, terminal)?,
            Self::Freeze(freeze) => freeze.run(host, terminal)?,
            Self::Convert(convert) => convert.run(host, terminal)?,
            Self::View(view) => view.run(host, terminal)?,
            Self::Plugin(plugin) => plugin.run(host, relaunch, terminal)?,
            Self::Eval(eval) => return eval.run(host, terminal),
            Self::Users(users) => users.run(host, terminal)?,
            Self::Graph(graph) => graph.run(host, terminal)?,
            Self::Kv(kv) => kv.run(host, terminal)?,
            Self::Perf(perf) => perf.run(host, relaunch, terminal)?,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "tensormill", &mut script);
                terminal.print(&String::from_utf8_lossy(&script))?;
            }
        }
        Ok(Verdict::Fine)
    }
}

/// Opens a dataset, with the edits of a recipe if one is given.
fn open_edited(
    dataset: &Path,
    recipe: Option<&PathBuf>,
    host: &tensormill::Host,
) -> Result<tensormill::Dataset> {
    let edits = recipe.map(tensormill::read_recipe).transpose()?.map(|recipe| recipe.edits);
    Ok(host.open(dataset)?.edited(&edits.unwrap_or_default())?)
}

/// A slip of the shell's completion must not replace a dataset or recipe with the output.
fn refuse_to_overwrite<'a>(
    out: &Path,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let Ok(target) = out.canonicalize() else { return Ok(()) };
    let is_input =
        inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|i| target.starts_with(i)));
    ensure!(!is_input, "{}: it is an input, and would be replaced", out.display());
    Ok(())
}

/// The Python that this command runs in, or else the one on the PATH.
fn python_of(relaunch: &[OsString]) -> &std::ffi::OsStr {
    let own = relaunch.first().filter(|_| relaunch.iter().any(|word| word == "-m"));
    own.map_or("python3".as_ref(), |python| python)
}
