//! `tensormill perf lookup`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use serde_json::{Map, json};
use tensormill::Host;
use tensormill::perf::{self, Answer, Call, Lookup as _, Source, Stack};

use super::{microseconds, pricing};
use crate::table::table;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Lookup {
    /// A saved source, a profile, a folder of profiles, or a plugin
    source: PathBuf,
    /// Such as gemm, aten.mm or MatMulV3
    #[arg(required_unless_present = "trace")]
    operator: Option<String>,
    /// Axes and keys, such as m=1024 or dtype=bf16
    #[arg(value_name = "NAME=VALUE")]
    values: Vec<String>,
    /// The inputs' shapes, such as '1024,4096;4096,512'
    #[arg(long)]
    shapes: Option<String>,
    /// The inputs' types: one for all, or one for each
    #[arg(long, alias = "dtype", requires = "shapes")]
    dtypes: Option<String>,
    /// Price every call of a trace, a profile or a table
    #[arg(long, value_name = "FILE", conflicts_with_all = ["operator", "shapes"])]
    trace: Option<PathBuf>,
    /// Another source, for what those before it cannot answer
    #[arg(long, value_name = "SOURCE")]
    then: Vec<PathBuf>,
}

impl Lookup {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let sources = || {
            let first = Stack::new(open(&self.source, host)?);
            self.then.iter().try_fold(first, |stack, it| anyhow::Ok(stack.then(open(it, host)?)))
        };
        if let Some(trace) = &self.trace {
            let calls = perf::read(trace, host)?.rows;
            return pricing::report(&perf::price(&sources()?, &calls)?, terminal);
        }
        let operator = self.operator.as_deref().unwrap_or_default();
        let call = Call::from_words(
            operator,
            &self.values,
            self.shapes.as_deref(),
            self.dtypes.as_deref(),
        )?;
        report(&sources()?.lookup(&call)?, terminal)
    }
}

fn open(path: &Path, host: &Host) -> tensormill::Result<Source> {
    match path.extension().is_some_and(|ending| ending == "wasm") {
        true => Source::from_plugin(host.read_plugin(path)?, Map::new(), host),
        false => Source::open_with(path, host),
    }
}

fn report(answer: &Answer, terminal: &Terminal) -> Result<()> {
    let mut report = match answer.estimate {
        Some(estimate) => json!(estimate),
        None => json!({ "latency_us": null, "source": null, "reason": answer.parts[0].rule }),
    };
    report["missing"] = answer.missing().map(|part| part.kernel.as_str()).collect();
    report["parts"] = json!(answer.parts);
    terminal.report(&report, || {
        let mut facts = match answer.estimate {
            Some(it) => vec![
                ("latency", microseconds(it.latency_us)),
                (
                    "90% interval",
                    format!("{} to {}", microseconds(it.low_us), microseconds(it.high_us)),
                ),
                ("confidence", format!("{:.2}", it.confidence)),
                ("source", it.source.name().into()),
            ],
            None => vec![("latency", "unknown".into())],
        };
        for part in &answer.parts {
            let (kernel, rule, note) = (&part.kernel, &part.rule, &part.note);
            facts.push(match part.estimate.map(|it| microseconds(it.latency_us)) {
                Some(took) if answer.composite => {
                    ("kernel", format!("{kernel}, {took}: {rule}, {note}"))
                }
                Some(_) => ("kernel", format!("{kernel}: {rule}, {note}")),
                None => ("missed", format!("{kernel}: {rule}, {note}")),
            });
            if !part.matched_shapes.is_empty() {
                facts.push(("nearest row", format!("{:?}", part.matched_shapes)));
            }
        }
        table(&[], 2, facts.into_iter().map(|(label, value)| vec![label.into(), value]))
    })
}
