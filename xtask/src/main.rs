//! The repository's own commands: `cargo xtask help`.

mod c;
mod components;
mod python;
mod shell;
mod test;
mod tools;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what is missing, then run every lint and test
    Test,
    /// Run the linters and type checkers only
    Lint,
    /// Build the wheel, install it and run its tests only
    Python,
    /// Rebuild the checked-in components
    Components {
        /// Write nothing, and fail if a byte would differ
        #[arg(long)]
        check: bool,
    },
    /// Build the C library and generate its header
    C,
    /// Measure Tensormill beside its peers
    Bench {
        /// Passed on to the benchmark; try --help
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Run the tests, then the slow checks that CI leaves out
    ReleaseCheck,
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Test => test::all(),
        Task::Lint => test::lint(),
        Task::Python => python::test(),
        Task::Components { check } => components::build(check),
        Task::C => c::build(),
        Task::Bench { arguments } => test::bench(&arguments),
        Task::ReleaseCheck => test::release_check(),
    }
}

fn main() -> ExitCode {
    match run(Task::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
