//! `tensormill perf model`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tensormill::Host;
use tensormill::front::text::{grouped, printable};
use tensormill::perf::{Breakdown, Phase, Planned, Source, Step, Table, Transformer};

use super::microseconds;
use crate::table::table;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Model {
    /// A saved source, a profile, or a folder of profiles
    source: PathBuf,
    /// A Hugging Face config.json, or the folder that holds it
    config: PathBuf,
    /// Keys that choose among tables, such as device=h100 or kv_dtype=fp8
    #[arg(value_name = "KEY=VALUE")]
    keys: Vec<String>,
    #[command(flatten)]
    sweep: Sweep,
    /// Also show what each part of the model costs
    #[arg(long)]
    breakdown: bool,
}

/// The steps of a model that are priced.
#[derive(Args)]
pub struct Sweep {
    /// Numbers of sequences
    #[arg(long, value_delimiter = ',', default_value = "1,8,32", value_name = "N,...")]
    batch: Vec<u64>,
    /// Tokens in each sequence
    #[arg(long, value_delimiter = ',', default_value = "512,2048", value_name = "N,...")]
    length: Vec<u64>,
    /// Numbers of devices, by tensor parallelism
    #[arg(long, value_delimiter = ',', default_value = "1", value_name = "N,...")]
    tp: Vec<u64>,
    /// The model's type [default: the configuration's]
    #[arg(long)]
    dtype: Option<String>,
    /// The type of the layers' weights, such as fp8 [default: the configuration's]
    #[arg(long, value_name = "DTYPE")]
    weights: Option<String>,
}

#[derive(Serialize)]
struct Priced {
    #[serde(flatten)]
    step: Step,
    #[serde(flatten)]
    price: Breakdown,
}

impl Sweep {
    /// Each size's prefill, followed by its decoding.
    pub fn plans(
        &self,
        config: &Path,
        tables: &[Table],
        keys: &[(String, String)],
    ) -> Result<Vec<(Step, Vec<Planned>)>> {
        let mut model = Transformer::open(config)?;
        ensure!(keys.iter().all(|it| it.0 != "dtype"), "give the model's type with --dtype");
        model.dtype = self.dtype.clone().or(model.dtype);
        model.weights = self.weights.clone().or(model.weights);
        let mut plans = Vec::new();
        for &tp in &self.tp {
            for &batch in &self.batch {
                for &length in &self.length {
                    for phase in [Phase::Prefill, Phase::Decode] {
                        let step = Step { phase, batch, length, tp };
                        plans.push((step, model.plan(step, tables, keys)?));
                    }
                }
            }
        }
        Ok(plans)
    }
}

pub fn keys(pairs: &[String]) -> Result<Vec<(String, String)>> {
    let key = |pair: &String| {
        let (name, value) =
            pair.split_once('=').with_context(|| format!("'{pair}' is not KEY=VALUE"))?;
        Ok((name.into(), value.into()))
    };
    pairs.iter().map(key).collect()
}

impl Model {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let (keys, source) = (keys(&self.keys)?, Source::open_with(&self.source, host)?);
        let mut steps = Vec::new();
        for (step, plan) in self.sweep.plans(&self.config, &source.tables()?, &keys)? {
            steps.push(Priced { step, price: Breakdown::new(&source, &plan)? });
        }
        terminal.report(&json!({ "steps": steps }), || {
            let details = steps.iter().filter(|_| self.breakdown).map(details);
            let parts = [summary(&steps)].into_iter().chain(details).chain(misses(&steps));
            Vec::from_iter(parts).join("\n\n")
        })
    }
}

fn summary(steps: &[Priced]) -> String {
    let milliseconds = |us: f64| microseconds(us / 1e3).replace(" µs", "");
    let cells = |price: &Breakdown| match price.entries.iter().any(|it| it.estimate.is_some()) {
        true => [
            format!(
                "{}{} ms",
                if price.partial { "≥ " } else { "" },
                milliseconds(price.latency_us)
            ),
            format!("{} to {}", milliseconds(price.low_us), milliseconds(price.high_us)),
        ],
        false => ["unknown".into(), String::new()],
    };
    let lines = steps.chunks(2).map(|pair| {
        let Step { tp, batch, length, .. } = pair[0].step;
        let prices = pair.iter().flat_map(|it| cells(&it.price));
        [tp, batch, length].map(grouped).into_iter().chain(prices).collect()
    });
    table(&["tp", "batch", "length", "prefill", "90% interval", "decode", "90% interval"], 0, lines)
}

fn details(Priced { step, price }: &Priced) -> String {
    let lines = price.entries.iter().map(|entry| {
        let (source, took, share) = match entry.estimate {
            Some(it) => {
                let share = 100.0 * it.latency_us / price.latency_us.max(f64::MIN_POSITIVE);
                (it.source.name(), microseconds(it.latency_us), format!("{share:.1}%"))
            }
            None => (entry.reason.as_str(), "unknown".into(), String::new()),
        };
        vec![
            entry.module.clone(),
            entry.operator.clone(),
            source.into(),
            grouped(entry.calls),
            took,
            share,
        ]
    });
    let Step { phase, batch, length, tp } = step;
    let parts = table(&["module", "operator", "source", "calls", "latency", "share"], 3, lines);
    format!("{phase:?}, tp {tp}, batch {batch}, length {length}\n{parts}")
}

fn misses(steps: &[Priced]) -> Option<String> {
    let entries = steps.iter().flat_map(|it| &it.price.entries);
    let missed =
        entries.filter(|entry| entry.estimate.is_none_or(|it| it.source.name() == "partial"));
    let missed = BTreeMap::from_iter(missed.map(|it| ((&it.operator, &it.reason), &it.note)));
    let lines = missed.into_iter().map(|((operator, reason), note)| match reason.as_str() {
        "no_data" | "unmapped" => format!("  {operator}: it is not measured"),
        "dtype_mismatch" => format!("  {operator}: {}; see --dtype", printable(note)),
        _ => format!("  {operator}: {}", printable(note)),
    });
    let lines = Vec::from_iter(lines).join("\n");
    (!lines.is_empty()).then(|| format!("The totals with ≥ are partial. They leave out:\n{lines}"))
}
