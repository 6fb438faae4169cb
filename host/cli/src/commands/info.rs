//! `tensormill info`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tensormill::front::text::{self, counted, printable};
use tensormill::{DType, Dataset, Encoding, Error, Host, Source};

use crate::table::table;
use crate::terminal::Terminal;

const MOST_TASKS: usize = 5;

#[derive(Args)]
pub struct Info {
    /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address
    dataset: PathBuf,
    /// Show the dataset as it is after this recipe's edits
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report<'a> {
    frames: u64,
    episodes: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fps: Option<f64>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    tasks: BTreeSet<&'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    splits: &'a BTreeMap<String, Vec<u64>>,
    fields: BTreeMap<&'a str, FieldReport<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unreadable: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct FieldReport<'a> {
    dtype: DType,
    shape: &'a [usize],
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<&'a Vec<String>>,
    /// The field's length, if that is not the dataset's.
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<u64>,
    #[serde(flatten)]
    encoding: Option<&'a Encoding>,
}

impl Info {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let dataset = super::open_edited(&self.dataset, self.recipe.as_ref(), host)?;
        if !dataset.sources().is_empty() {
            return report_sources(&dataset, terminal);
        }
        ensure!(dataset.fields().next().is_some(), dataset.nothing_readable());
        host.survey(&dataset)?;
        let (frames, metadata) = (dataset.frames(), dataset.metadata());
        let fields = dataset.fields().map(|field| {
            let frames = (field.frames() != frames).then_some(field.frames());
            let names = metadata.names.get(field.name());
            let (dtype, shape, encoding) = (field.dtype(), field.shape(), field.encoding());
            (field.name(), FieldReport { dtype, shape, names, frames, encoding })
        });
        let unreadable = dataset.unreadable_fields().map(|(name, error)| match error {
            Error::Data { cause, .. } => (name, cause.clone()),
            other => (name, other.to_string()),
        });
        let tasks = metadata.tasks.iter().flatten().chain(metadata.task_texts.values());
        let report = Report {
            frames,
            episodes: dataset.episode_ends().len(),
            format: metadata.format.as_deref(),
            fps: metadata.fps,
            tasks: tasks.map(String::as_str).collect(),
            splits: &metadata.splits,
            fields: fields.collect(),
            unreadable: unreadable.collect(),
        };
        terminal.report(&report, || describe(&dataset, &report))
    }
}

fn report_sources(mixture: &Dataset, terminal: &Terminal) -> Result<()> {
    let sources = mixture.sources();
    let weight = |source: &Source| source.weight.unwrap_or(source.dataset.frames() as f64);
    let (sum, mut listed, mut lines) = (sources.iter().map(weight).sum::<f64>(), vec![], vec![]);
    for (at, source) in sources.iter().enumerate() {
        let (name, path, share) =
            (source.name_at(at), source.dataset.origin(), weight(source) / sum);
        let (frames, episodes) = (source.dataset.frames(), source.dataset.episode_ends().len());
        let size = [counted(frames, "frame"), counted(episodes as u64, "episode")].join(" in ");
        let line = format!("source {name} ({path}): {size}, {:.1}% of the samples", share * 100.0);
        lines.push(printable(&line).into_owned());
        listed.push(json!({
            "name": name, "path": path, "frames": frames, "episodes": episodes, "share": share,
        }));
    }
    let (frames, episodes) = (mixture.frames(), mixture.episode_ends().len());
    let report = json!({ "frames": frames, "episodes": episodes, "sources": listed });
    terminal.report(&report, || lines.join("\n"))
}

fn describe(dataset: &Dataset, report: &Report<'_>) -> String {
    let ends = dataset.episode_ends();
    let mut lengths: Vec<u64> =
        ends.iter().zip([0].iter().chain(&ends)).map(|(end, start)| end - start).collect();
    lengths.sort_unstable();
    let spread = match lengths[..] {
        [shortest, .., longest] => {
            format!(" of {shortest} to {longest} frames (median {})", lengths[lengths.len() / 2])
        }
        _ => String::new(),
    };
    let rows = dataset.fields().map(|field| {
        let (shape, size) = (format!("{:?}", field.shape()), text::bytes(field.total_bytes()));
        vec![
            field.name().into(),
            field.dtype().to_string(),
            shape,
            text::grouped(field.frames()),
            size,
        ]
    });
    let unreadable = report.unreadable.iter().map(|(name, cause)| {
        format!("\n{}", printable(&format!("{name} cannot be read: {cause}")))
    });
    let videos = dataset.fields().filter_map(|field| {
        let (Encoding { codec, keyframe_distance, .. }, shape) = (field.encoding()?, field.shape());
        let (name, distance) = (printable(field.name()), counted(*keyframe_distance, "frame"));
        let size = format!("{} high and {} wide", shape[0], shape[1]);
        Some(format!("\n{name} is a video: {codec}, {size}, with a keyframe every {distance}"))
    });
    let mut facts = Vec::from_iter(report.format.map(|format| format!("format: {format}")));
    facts.extend(report.fps.map(|fps| format!("fps: {fps}")));
    facts.extend(
        report
            .splits
            .iter()
            .map(|(name, it)| format!("split {name}: {}", counted(it.len() as u64, "episode"))),
    );
    facts.extend(report.tasks.iter().take(MOST_TASKS).map(|task| format!("task: {task}")));
    facts.extend((report.tasks.len() > MOST_TASKS).then(|| "more tasks are in --json".into()));
    let facts = String::from_iter(facts.iter().map(|fact| format!("\n{}", printable(fact))));
    format!(
        "{} in {}{spread}{facts}\n\n{}\n{}",
        counted(report.frames, "frame"),
        counted(report.episodes as u64, "episode"),
        table(&["field", "dtype", "shape", "frames", "size"], 3, rows),
        String::from_iter(videos.chain(unreadable)),
    )
}
