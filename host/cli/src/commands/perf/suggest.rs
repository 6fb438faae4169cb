//! `tensormill perf suggest`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use tensormill::Host;
use tensormill::perf::{self, Call, Source, Suggestion};

use super::microseconds;
use super::model::{Sweep, keys};
use crate::table::table;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Suggest {
    /// A saved source, a profile, or a folder of profiles
    source: PathBuf,
    #[command(flatten)]
    choice: Choice,
    /// Also write the shapes as a table, for `perf measure --shapes` or your own profiler
    #[arg(long, short, value_name = "SHAPES.csv")]
    out: Option<PathBuf>,
}

/// What shapes are wanted for.
#[derive(Args)]
pub struct Choice {
    /// An operator, and keys that choose among its tables [default: all tables]
    #[arg(value_name = "OPERATOR|KEY=VALUE")]
    words: Vec<String>,
    /// How many shapes
    #[arg(long, short = 'n', default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    count: u16,
    /// Choose among the rows of this table, which needs no latencies
    #[arg(long, value_name = "FILE", conflicts_with_all = ["model", "words"])]
    among: Option<PathBuf>,
    /// Choose among the calls of the model with this config.json
    #[arg(long, value_name = "CONFIG")]
    model: Option<PathBuf>,
    #[command(flatten, next_help_heading = "With --model")]
    sweep: Sweep,
}

impl Choice {
    pub fn suggestions(&self, source: &Source, host: &Host) -> Result<Vec<Suggestion>> {
        let (pairs, operators): (Vec<_>, Vec<_>) =
            self.words.iter().cloned().partition(|it| it.contains('='));
        let (keys, count, tables) = (keys(&pairs)?, self.count.into(), source.tables()?);
        let is_wanted = |operator: &String| operators.is_empty() || operators.contains(operator);
        if let Some(path) = &self.among {
            let calls = Vec::from_iter(perf::read(path, host)?.rows.into_iter().map(|it| it.call));
            return Ok(perf::suggest_among(source, &calls, count)?);
        }
        if let Some(config) = &self.model {
            let plans = self.sweep.plans(config, &tables, &keys)?.into_iter().flat_map(|it| it.1);
            let planned = Vec::from_iter(plans.filter(|it| is_wanted(&it.row.operator)));
            return Ok(perf::suggest_for_plan(source, &planned, count)?);
        }
        Ok(perf::suggest_for_tables(source, &operators, &keys, count)?)
    }
}

impl Suggest {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        if let Some(out) = &self.out {
            let inputs = [&self.choice.among, &self.choice.model].into_iter().flatten();
            crate::commands::refuse_to_overwrite(out, inputs.chain([&self.source]))?;
        }
        let found = self.choice.suggestions(&Source::open_with(&self.source, host)?, host)?;
        if let Some(out) = &self.out {
            write(&found, out, host)?;
        }
        let describe = |it: &Suggestion| {
            let mut report =
                it.estimate.map_or_else(|| json!({ "latency_us": null }), |it| json!(it));
            report["operator"] = json!(it.call.operator);
            report["axes"] =
                Map::from_iter(it.call.axes.iter().map(|it| (it.0.clone(), json!(it.1)))).into();
            report["keys"] =
                Map::from_iter(it.call.keys.iter().map(|it| (it.0.clone(), json!(it.1)))).into();
            report["shapes"] = it.call.inputs.iter().map(|input| json!(input.shape)).collect();
            report
        };
        let report = json!({ "suggestions": found.iter().map(describe).collect::<Value>() });
        terminal.report(&report, || {
            let lines = found.iter().map(|Suggestion { call, estimate, .. }| {
                let took = estimate.map_or("unknown".into(), |it| microseconds(it.latency_us));
                let band = estimate.map(|it| {
                    format!("{} to {}", microseconds(it.low_us), microseconds(it.high_us))
                });
                vec![call.operator.clone(), describe_call(call), took, band.unwrap_or_default()]
            });
            match found.is_empty() {
                true => "Nothing is left to measure".into(),
                false => table(&["operator", "shape", "estimate", "90% interval"], 2, lines),
            }
        })
    }
}

fn write(found: &[Suggestion], out: &Path, host: &Host) -> Result<()> {
    let has_latencies = |it: perf::Reading| it.rows.iter().any(|row| row.latency_us.is_some());
    let holds_other = out.metadata().is_ok_and(|it| it.len() > 0)
        && perf::read(out, host).map_or(true, has_latencies);
    ensure!(!holds_other, "{} is not a table of shapes, so it is not replaced", out.display());
    Ok(perf::write_shapes(out, &Vec::from_iter(found.iter().map(|it| it.call.clone())))?)
}

pub fn describe_call(call: &Call) -> String {
    let axes = call.axes.iter().map(|(name, value)| format!("{name}={value}"));
    let keys = call.keys.iter().map(|(name, value)| format!("{name}={value}"));
    let shapes = call.inputs.iter().map(|input| format!("{:?}", input.shape));
    Vec::from_iter(shapes.chain(axes).chain(keys)).join(" ")
}
