//! Tensormill beside its peers. `docs/performance.md` gives the method.

mod batches;
mod cleaning;
mod gpu;
mod graph;
mod kv;
mod package;
mod perf;
mod perf_planning;
mod plugins;
mod python;
mod race;
mod remote;
mod robots;
mod statistics;
mod training;
mod users;
mod video;
mod viewer;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};

use race::{Line, Row};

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
    Video,
    Training,
    Cleaning,
    Remote,
    Batches,
    Scaling,
    Startup,
    Statistics,
    Plugins,
    Python,
    Robots,
    Gpu,
    Perf,
    Kv,
    Graph,
    Viewer,
    Users,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    if arguments.first_batch {
        return batches::make_first_batch();
    }
    let groups =
        if arguments.groups.is_empty() { Group::value_variants() } else { &arguments.groups };
    let mut missed = 0;
    println!("{}", Line::HEADER);
    for group in groups {
        // A page and its workers are meant to run side by side, and so are a loader's threads.
        let _pin = (!matches!(group, Group::Viewer | Group::Video | Group::Remote))
            .then(race::OneCore::enter);
        let timed = |rows: Vec<Row>| Vec::from_iter(rows.into_iter().map(Line::from));
        let lines = match group {
            Group::Video => video::run()?,
            Group::Training => training::run()?,
            Group::Cleaning => cleaning::run()?,
            Group::Remote => remote::run()?,
            Group::Batches => timed(batches::throughput()?),
            Group::Scaling => timed(batches::scaling()?),
            Group::Startup => timed(batches::startup()?),
            Group::Statistics => timed(statistics::run()?),
            Group::Plugins => plugins::run()?,
            Group::Python => timed(package::run()?),
            Group::Robots => robots::run()?,
            Group::Gpu => gpu::run()?,
            Group::Graph => graph::run()?,
            Group::Kv => kv::run()?,
            Group::Perf => perf::run()?,
            Group::Viewer => viewer::run()?,
            Group::Users => timed(users::run()?),
        };
        lines.iter().for_each(|line| println!("{}", line.text));
        missed += lines.iter().filter(|line| !line.meets_target).count();
    }
    ensure!(!arguments.check || missed == 0, "targets missed: {missed}");
    Ok(())
}
