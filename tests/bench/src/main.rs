//! Tensormill beside its peers. `docs/performance.md` gives the method.

mod batches;
mod package;
mod plugins;
mod python;
mod race;
mod statistics;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use race::Row;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Arguments {
    /// The groups to run [default: all]
    groups: Vec<Group>,
    /// Fail if a target is missed
    #[arg(long)]
    check: bool,
    /// Make one batch and exit, as the start-up benchmark's subject
    #[arg(long, hide = true)]
    first_batch: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Group {
    Batches,
    Scaling,
    Startup,
    Statistics,
    Plugins,
    Python,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.first_batch {
        return batches::make_first_batch();
    }
    let groups =
        if arguments.groups.is_empty() { Group::value_variants() } else { &arguments.groups };
    race::stay_on_one_core();
    let mut missed = 0;
    println!("{}", Row::HEADER);
    for group in groups {
        let rows = match group {
            Group::Batches => batches::throughput()?,
            Group::Scaling => batches::scaling()?,
            Group::Startup => batches::startup()?,
            Group::Statistics => statistics::run()?,
            Group::Plugins => plugins::run()?,
            Group::Python => package::run()?,
        };
        rows.iter().for_each(|row| println!("{row}"));
        missed += rows.iter().filter(|row| !row.meets_target()).count();
    }
    ensure!(!arguments.check || missed == 0, "targets missed: {missed}");
    Ok(())
}
