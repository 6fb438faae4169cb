//! `tensormill stats`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::{Map, Value, json};
use tensormill::front::json::nested;
use tensormill::front::text::{counted, grouped, printable};
use tensormill::{
    Episodes, FrozenRecipe, Host, Recipe, StatisticsFormat, StatisticsOptions, Summary,
};

use crate::options::{one_of, pair};
use crate::table::{number, table};
use crate::terminal::Terminal;

/// A wider field is cut short in the table, though never in JSON.
const MOST_ROWS: usize = 32;

#[derive(Args)]
pub struct Stats {
    /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address
    dataset: PathBuf,
    /// A field to summarize [default: all]
    #[arg(long)]
    field: Vec<String>,
    /// The episodes to use, such as 0:20,25 [default: all]
    #[arg(long, value_name = "LIST")]
    episodes: Option<Episodes>,
    /// Leave out the cells of FIELD where the field MASK is 0
    #[arg(long, value_name = "FIELD=MASK", value_parser = pair::<String>)]
    mask: Vec<(String, String)>,
    /// The levels of the exact quantiles
    #[arg(long, value_name = "LEVELS", value_delimiter = ',', default_value = "0.01,0.99")]
    quantiles: Vec<f64>,
    /// Skip the quantiles, and so read the data only once
    #[arg(long, conflicts_with = "quantiles")]
    no_quantiles: bool,
    /// Write them as LeRobot's stats.json or openpi's norm_stats.json
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mask", "quantiles", "no_quantiles"])]
    out: Option<PathBuf>,
    /// Which of the two [default: openpi for a norm_stats.json, or else lerobot]
    #[arg(long, requires = "out", value_parser = one_of::<StatisticsFormat>(StatisticsFormat::NAMES))]
    format: Option<StatisticsFormat>,
    /// A recipe, as TOML or frozen, whose statistics in training are written
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with = "field")]
    recipe: Option<PathBuf>,
}

impl Stats {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        if let Some(out) = &self.out {
            return self.export(out, host, terminal);
        }
        let dataset = host.open(&self.dataset)?;
        let mut names: Vec<&str> = self.field.iter().map(String::as_str).collect();
        let mut options = StatisticsOptions::new();
        options.episodes = self.episodes;
        if names.is_empty() {
            names = host.complete_fields(&dataset, &options)?;
            ensure!(!names.is_empty(), dataset.nothing_readable());
            dataset
                .faulty_fields()
                .try_for_each(|(_, error)| host.warn_or_refuse(error.clone()))?;
        }
        let chosen = dataset.select(names)?;
        for (field, _) in &self.mask {
            dataset.field(field)?;
            ensure!(
                chosen.field(field).is_ok(),
                "--mask names field '{field}', which no --field does"
            );
        }
        let is_level = |level| (0.0..=1.0).contains(level);
        ensure!(self.quantiles.iter().all(is_level), "a quantile's level must lie between 0 and 1");

        options.quantiles = if self.no_quantiles { Vec::new() } else { self.quantiles };
        let mut summaries = BTreeMap::new();
        for name in chosen.fields().map(|field| field.name()) {
            options.mask = self.mask.iter().rfind(|(field, _)| field == name).map(|m| m.1.clone());
            summaries.insert(name, host.statistics(&dataset, name, &options)?);
        }

        let frames = options.frames(&chosen)?;
        let fields: Map<_, _> =
            summaries.iter().map(|(&name, s)| (name.into(), to_json(s, frames))).collect();
        let text = || format!("over {}\n\n{}", counted(frames, "frame"), to_table(&summaries));
        terminal.report(&json!({ "fields": fields }), text)
    }

    fn export(&self, out: &Path, host: &Host, terminal: &Terminal) -> Result<()> {
        super::refuse_to_overwrite(out, self.recipe.iter().chain([&self.dataset]))?;
        let path = out.display().to_string();
        let format = self.format.unwrap_or(StatisticsFormat::of_file(&path));
        let is_for_lerobot = format == StatisticsFormat::LeRobot;
        ensure!(
            is_for_lerobot || self.field.is_empty(),
            "openpi's file takes --recipe, not --field"
        );
        if let Some(frozen) = self.recipe.as_ref().filter(|path| FrozenRecipe::is_frozen(path)) {
            ensure!(
                self.episodes.is_none(),
                "a frozen recipe fits nothing, and takes no --episodes"
            );
            let frozen = FrozenRecipe::load(frozen, host)?;
            host.export_frozen_statistics(&host.open(&self.dataset)?, &frozen, format, out)?;
        } else {
            let recipe = self.recipe.as_ref().map_or(Ok(Recipe::new()), tensormill::read_recipe)?;
            let mut recipe =
                self.field.iter().fold(recipe, |recipe, field| recipe.window(field, 0));
            recipe.episodes = self.episodes.clone().or(recipe.episodes);
            host.export_statistics(&host.open(&self.dataset)?, &recipe, format, out)?;
        }
        terminal.report(&json!({ "path": path, "format": format }), || {
            printable(&format!("wrote {path}, for {format}")).into()
        })
    }
}

fn to_json(summary: &Summary, frames: u64) -> Value {
    let shape = &summary.shape;
    let mut report = json!({
        "count": frames,
        "used": nested(&summary.used, shape),
        "non_finite": nested(&summary.non_finite, shape),
        "masked": nested(&summary.masked, shape),
    });
    for (name, values) in summary.measures() {
        report[name] = nested(values, shape);
    }
    report
}

fn to_table(summaries: &BTreeMap<&str, Summary>) -> String {
    let left_out =
        |summary: &Summary, at: usize| summary.non_finite[at].saturating_add(summary.masked[at]);
    let has_gaps = summaries.values().any(|s| (0..s.used.len()).any(|at| left_out(s, at) > 0));
    let names = summaries.values().next().map(Summary::measures).unwrap_or_default();
    let mut header = vec!["field"];
    header
        .extend(names.iter().map(|(name, _)| name.as_str()).chain(has_gaps.then_some("left out")));

    let mut rows = Vec::new();
    for (name, summary) in summaries {
        let (columns, measures) = (summary.used.len(), summary.measures());
        for at in 0..columns.min(MOST_ROWS) {
            let mut row = vec![format!("{name}{}", index(at, &summary.shape))];
            row.extend(measures.iter().map(|(_, values)| number(values[at])));
            row.extend(has_gaps.then(|| grouped(left_out(summary, at))));
            rows.push(row);
        }
        if columns > MOST_ROWS {
            rows.push(vec![format!("({} more in --json)", columns - MOST_ROWS)]);
        }
    }
    table(&header, 1, rows)
}

fn index(mut flat: usize, shape: &[usize]) -> String {
    let mut index = vec![0; shape.len()];
    for (index, axis) in index.iter_mut().zip(shape).rev() {
        (flat, *index) = (flat / axis, flat % axis);
    }
    if index.is_empty() { String::new() } else { format!("{index:?}") }
}
