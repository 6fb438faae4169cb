//! `tensormill perf`.

mod lookup;
mod measure;
mod model;
mod pricing;
mod suggest;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Subcommand;
use serde_json::{Map, Value, json};
use tensormill::Host;
use tensormill::front::text::{counted, grouped, printable};
use tensormill::perf::{self, Format, Source, Table};

use crate::table::{number, table};
use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum PerfCommand {
    /// Read profiles, fit them, and save them as one source
    Import {
        /// Profiles, tables, an op_mapping.yaml, saved sources, or folders of those
        #[arg(required = true)]
        files: Vec<PathBuf>,
        /// The source to write
        #[arg(long, short, value_name = "SOURCE")]
        out: PathBuf,
        /// Fit saved sources again, and do not keep their models
        #[arg(long)]
        refit: bool,
    },
    /// List a source's tables, with their keys and axes
    Tables {
        /// A saved source, or a profile
        source: PathBuf,
    },
    /// Say what one call costs, or a whole trace
    Lookup(lookup::Lookup),
    /// Price a language model's prefill and decoding, from its config.json
    Model(model::Model),
    /// Name the shapes that are most worth measuring next
    Suggest(suggest::Suggest),
    /// Time such shapes with PyTorch on this machine, and store them
    Measure(measure::Measure),
    /// Measure the error and the coverage on rows that were not fitted
    Validate {
        /// The rows to fit
        #[arg(value_name = "TRAIN.csv")]
        train: PathBuf,
        /// The rows to predict [default: a fifth of TRAIN.csv, held out]
        #[arg(long, value_name = "TEST.csv")]
        test: Option<PathBuf>,
    },
}

impl PerfCommand {
    pub fn run(self, host: &Host, relaunch: &[OsString], terminal: &Terminal) -> Result<()> {
        match self {
            Self::Import { files, out, refit } => import(&files, &out, refit, host, terminal),
            Self::Tables { source } => list(&Source::open_with(source, host)?.tables()?, terminal),
            Self::Lookup(lookup) => lookup.run(host, terminal),
            Self::Model(model) => model.run(host, terminal),
            Self::Suggest(suggest) => suggest.run(host, terminal),
            Self::Measure(measure) => measure.run(host, relaunch, terminal),
            Self::Validate { train, test } => {
                let accuracy = perf::validate(&train, test.as_deref(), host)?;
                terminal.report(&accuracy, || {
                    let figures = [
                        ("mean error", accuracy.mape),
                        ("median error", accuracy.median_ape),
                        ("95th percentile of the error", accuracy.p95_ape),
                        ("within the 90% interval", accuracy.coverage90),
                        (
                            &format!("answered, of {}", grouped(accuracy.rows as u64)),
                            Some(accuracy.answered),
                        ),
                    ];
                    let percent = |it: Option<f64>| it.map_or("-".into(), |it| format!("{it:.2}%"));
                    table(&[], 1, figures.map(|(label, it)| vec![label.into(), percent(it)]))
                })
            }
        }
    }
}

fn import(
    files: &[PathBuf],
    out: &Path,
    refit: bool,
    host: &Host,
    terminal: &Terminal,
) -> Result<()> {
    let (mut profile, reports) = perf::import(files, host)?;
    if refit {
        profile.models.clear();
    }
    let has_only_mappings = reports.iter().all(|report| report.format == Format::Mapping);
    ensure!(!has_only_mappings, "a mapping has no measurements; name some profiles too");
    let (rows, source) = (profile.len(), Source::from_profile(profile, host)?);
    source.save(out)?;
    let tables = source.tables()?.len();
    let skipped_in = |report: &perf::Report| report.skipped.iter().map(|it| it.rows).sum::<usize>();
    let skipped: usize = reports.iter().map(skipped_in).sum();
    let report = json!({ "rows": rows, "skipped": skipped, "tables": tables, "files": reports });
    terminal.report(&report, || {
        let lines = reports.iter().map(|it| {
            let counts = [it.rows, it.repeats, skipped_in(it)].map(|count| grouped(count as u64));
            [it.file.clone(), it.format.to_string()].into_iter().chain(counts).collect()
        });
        let files = table(&["file", "format", "rows", "repeats", "skipped"], 2, lines);
        let (tables, out) = (counted(tables as u64, "table"), out.display().to_string());
        format!("{files}\n\nFitted {tables} and wrote {}", printable(&out))
    })
}

fn list(tables: &[Table], terminal: &Terminal) -> Result<()> {
    let describe = |table: &Table| {
        let keys = table.keys.iter().map(|(name, value)| (name.clone(), Value::from(&**value)));
        let axes =
            ranges(table).map(|(name, min, max)| json!({ "name": name, "min": min, "max": max }));
        let (keys, axes, rows) =
            (Map::from_iter(keys), Vec::from_iter(axes), table.latencies_us.len());
        json!({ "operator": table.operator, "keys": keys, "axes": axes, "rows": rows })
    };
    terminal.report(&json!({ "tables": Vec::from_iter(tables.iter().map(describe)) }), || {
        let lines = tables.iter().map(|table| {
            let keys = table.keys.iter().map(|(name, value)| format!("{name}={value}"));
            let axes = ranges(table).map(|(name, min, max)| match min < max {
                true => format!("{name}={min}..{max}"),
                false => format!("{name}={min}"),
            });
            let (keys, axes) = (Vec::from_iter(keys).join(" "), Vec::from_iter(axes).join(" "));
            vec![table.operator.clone(), keys, axes, grouped(table.latencies_us.len() as u64)]
        });
        table(&["operator", "keys", "axes", "rows"], 3, lines)
    })
}

fn ranges(table: &Table) -> impl Iterator<Item = (&str, f64, f64)> {
    table.axes.iter().enumerate().map(|(at, name)| {
        let values = || table.rows().map(|(point, _)| point[at]);
        (name.as_str(), values().fold(f64::MAX, f64::min), values().fold(f64::MIN, f64::max))
    })
}

/// To four digits, which is more than any estimate deserves.
fn microseconds(latency_us: f64) -> String {
    number(format!("{latency_us:.3e}").parse().unwrap_or(latency_us)) + " µs"
}
