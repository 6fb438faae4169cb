//! The repository's own commands: `cargo xtask help`.

mod areas;
mod bundle;
mod c;
mod components;
mod dependencies;
mod dist;
mod fuzz;
mod installs;
mod notices;
mod python;
mod ray;
mod shell;
mod test;
mod tools;
mod viewer;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;

use areas::{AREAS, Area};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what is missing, then run every lint and test, or the tests of one area
    Test {
        #[arg(value_parser = PossibleValuesParser::new(AREAS.map(|area| area.name)))]
        area: Option<String>,
    },
    /// Run the linters and type checkers, except for the viewer's
    Lint,
    /// Build the wheel, install it and run its tests only
    Python,
    /// Rebuild the checked-in components
    Components {
        /// The components to build [default: all]
        names: Vec<String>,
        /// Write nothing, and fail if a byte would differ
        #[arg(long)]
        check: bool,
    },
    /// Build the C library and generate its header
    C,
    /// Build the viewer into web-demo/dist, for any static host, and into host/cli/site
    Site,
    /// Build the viewer and the command, and show a dataset
    View {
        /// Passed on to `tensormill view`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build the viewer, and run its linters and tests only
    Browser {
        /// Passed on to Playwright
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Try the viewer in Firefox
    Firefox,
    /// Measure Tensormill beside its peers
    Bench {
        /// Passed on to the benchmark; try --help
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Train real policies for a few steps, beside lerobot-train
    Training,
    /// Test tensormill.ray on a local cluster of two nodes
    Ray,
    /// Run TransferQueue's own end-to-end tests against the wheel
    TransferQueue,
    /// Fuzz the parsers and validators
    Fuzz {
        /// The targets to run [default: all]
        targets: Vec<String>,
        /// How long to run each
        #[arg(long, default_value_t = 600)]
        seconds: u32,
    },
    /// Build all that a release ships into target/dist
    Dist,
    /// Install each of those files, and the last commit through Cargo and pip, and try them
    Installs,
    /// Run the tests, then the slow checks that CI leaves out
    ReleaseCheck,
}

fn run(task: Task) -> Result<()> {
    match task {
        Task::Test { area } => {
            let area = AREAS.iter().find(|it| Some(it.name) == area.as_deref());
            area.map_or_else(test::all, Area::test)
        }
        Task::Lint => test::lint(),
        Task::Python => python::test(&[]).map(drop),
        Task::Components { names, check } => components::build(&names, check),
        Task::C => c::build().map(drop),
        Task::Site => viewer::build_site(),
        Task::View { arguments } => viewer::view(&arguments),
        Task::Browser { arguments } => {
            viewer::build_site()?;
            viewer::lint()?;
            viewer::test(&python::package("dev")?, &arguments)
        }
        Task::Firefox => viewer::test_firefox(),
        Task::Bench { arguments } => test::bench(&arguments),
        Task::Training => python::test_training(),
        Task::Ray => ray::test_cluster(),
        Task::TransferQueue => ray::test_transfer_queue(),
        Task::Fuzz { targets, seconds } => fuzz::run(&targets, seconds),
        Task::Dist => dist::build().map(drop),
        Task::Installs => installs::check(),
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
