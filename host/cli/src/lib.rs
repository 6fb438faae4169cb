//! The `tensormill` command, as a library so that other fronts can embed it.

mod commands;
mod device;
mod options;
mod table;
mod terminal;

use std::ffi::OsString;
use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;

use clap::Parser;

use commands::Command;
use options::HostOptions;
use terminal::Terminal;

/// From stored data to a model's batch, through sandboxed WebAssembly components
#[derive(Parser)]
#[command(name = "tensormill", bin_name = "tensormill", version)]
#[command(
    after_help = "Exit status: 0 fine, 1 a check or evaluation found faults, 2 bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Report as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    host: HostOptions,
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Fine = 0,
    Faults = 1,
}

const BAD_INPUT: u8 = 2;

/// Runs a command line, the program's name first, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    run_embedded(&Vec::from_iter(std::env::current_exe().map(OsString::from)), arguments)
}

/// Like [`run`], in a program that is started again by the words of `relaunch`, as `perf measure` needs.
pub fn run_embedded(
    relaunch: &[OsString],
    arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>,
) -> u8 {
    let arguments = Vec::from_iter(arguments.into_iter().map(Into::<OsString>::into));
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = match without_addresses(error.to_string(), &arguments) {
                Some(said) => std::io::stderr().write_all(said.as_bytes()),
                None => error.print(),
            };
            return if error.use_stderr() { BAD_INPUT } else { Verdict::Fine as u8 };
        }
    };
    let terminal = Arc::new(Terminal::new(cli.json));
    let reporter = terminal.clone();
    panic::set_hook(Box::new(move |panic| {
        reporter.error(&format!("a defect in Tensormill: {panic}"))
    }));
    match panic::catch_unwind(AssertUnwindSafe(|| cli.command.run(&cli.host, relaunch, &terminal)))
    {
        Ok(Ok(verdict)) => return verdict as u8,
        Ok(Err(error)) => terminal.error(&format!("{error:#}")),
        Err(_) => {}
    }
    BAD_INPUT
}

/// A message without the addresses that it quotes, if it does. A misplaced one may hold a password.
fn without_addresses(message: String, arguments: &[OsString]) -> Option<String> {
    let rests = arguments.iter().filter_map(|it| Some(it.to_str()?.split_once("://")?.1));
    let mut quoted =
        Vec::from_iter(rests.filter(|it| it.contains(['@', '?']) && message.contains(it)));
    quoted.sort_by_key(|rest| std::cmp::Reverse(rest.len()));
    (!quoted.is_empty()).then(|| quoted.iter().fold(message, |said, rest| said.replace(rest, "…")))
}
