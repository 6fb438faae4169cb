//! `tensormill graph`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use tensormill::front::text::{self, counted, grouped};
use tensormill::graph::{AutoGraph, GraphRecipe, read_recipe};
use tensormill::{Cpu, DType, Device, Digest, GraphData, GraphFolder, Host, Residency};

use crate::device::{Chosen, DeviceOptions};
use crate::options::one_of;
use crate::table::table;
use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum GraphCommand {
    /// Run one epoch of steps, and report its digest
    Batches(Batches),
    /// Print the preset's recipe, as a start for a graph.toml
    Recipe,
}

#[derive(Args)]
pub struct Batches {
    /// A folder of npy and npz files
    folder: PathBuf,
    /// A recipe, which the flags override [default: the folder's graph.toml, or the preset]
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
    /// The nodes of a step
    #[arg(long, default_value_t = 512, value_name = "N")]
    size: u32,
    /// The fold that they come from
    #[arg(long, default_value_t = 0, value_name = "N", allow_negative_numbers = true)]
    fold: i64,
    /// The period that targets come from
    #[arg(long, default_value_t = 0, value_name = "N")]
    period: u32,
    /// The epoch to run
    #[arg(long, default_value_t = 0, value_name = "N")]
    epoch: u64,
    /// Stop after this many steps [default: one for each target day]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
    /// The days of input
    #[arg(long, value_name = "N")]
    window: Option<u32>,
    /// The days of targets
    #[arg(long, value_name = "N")]
    horizons: Option<u32>,
    /// How many days after the last input the first target is
    #[arg(long, value_name = "N")]
    horizon_offset: Option<u32>,
    /// The days on which the second and later periods start
    #[arg(long, value_name = "DAYS", value_delimiter = ',')]
    split_days: Option<Vec<u32>>,
    /// Decides every draw
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Keep floats exact or as float16
    #[arg(long, value_parser = one_of::<Residency>(Residency::NAMES))]
    resident: Option<Residency>,
    #[command(flatten)]
    device: DeviceOptions,
}

#[derive(Serialize)]
struct Report {
    days: u32,
    nodes: usize,
    edges: usize,
    resident_bytes: u64,
    steps: usize,
    digest: String,
    device: String,
    /// The fields of the first step.
    fields: BTreeMap<String, FieldReport>,
}

#[derive(Serialize)]
struct FieldReport {
    dtype: DType,
    shape: Vec<usize>,
}

impl GraphCommand {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<()> {
        let Self::Batches(batches) = self else {
            let recipe = GraphRecipe::atmos()?;
            let toml = recipe.to_toml()?;
            return terminal.report(&recipe, || toml);
        };
        let folder = batches.open()?;
        let graph = match batches.device.open()? {
            Chosen::Cpu => AutoGraph::Cpu(folder.load(host, Cpu)?),
            Chosen::Gpu(gpu) => AutoGraph::Gpu(folder.load(host, gpu)?),
            Chosen::Auto(gpu) => folder.load_auto(host, gpu, batches.size)?,
        };
        let report = match graph {
            AutoGraph::Cpu(graph) => batches.run_epoch(&graph, terminal)?,
            AutoGraph::Gpu(graph) => batches.run_epoch(&graph, terminal)?,
        };
        terminal.report(&report, || report.to_text())
    }
}

impl Batches {
    fn open(&self) -> Result<GraphFolder> {
        let mut folder = match &self.recipe {
            Some(file) => GraphFolder::with_recipe(&self.folder, read_recipe(file)?)?,
            None => GraphFolder::open(&self.folder)?,
        };
        let recipe = &mut folder.recipe;
        recipe.window = self.window.unwrap_or(recipe.window);
        recipe.horizons = self.horizons.unwrap_or(recipe.horizons);
        recipe.horizon_offset = self.horizon_offset.unwrap_or(recipe.horizon_offset);
        recipe.seed = self.seed.unwrap_or(recipe.seed);
        recipe.resident = self.resident.unwrap_or(recipe.resident);
        self.split_days.iter().for_each(|days| recipe.split_days.clone_from(days));
        Ok(folder)
    }

    fn run_epoch<D: Device>(&self, graph: &GraphData<D>, terminal: &Terminal) -> Result<Report> {
        let mut days = graph.epoch(self.epoch, self.fold, Some(self.period))?;
        days.truncate(self.steps.unwrap_or(usize::MAX));
        let (mut digest, mut fields) = (Digest::new(), BTreeMap::new());
        for (done, &day) in (1..).zip(&days) {
            for (name, tensor) in graph.step(day, self.size, self.fold, self.epoch)? {
                let tensor = graph.device().download(tensor)?;
                digest.update_field(&name, &tensor);
                fields
                    .entry(name)
                    .or_insert(FieldReport { dtype: tensor.dtype(), shape: tensor.shape().into() });
            }
            tensormill::Observer::progress(terminal, "steps", done, days.len() as u64);
        }
        Ok(Report {
            days: graph.days(),
            nodes: graph.topology().folds.len(),
            edges: graph.topology().sources.len(),
            resident_bytes: graph.resident_bytes(),
            steps: days.len(),
            digest: digest.hex(),
            device: graph.device().name().into(),
            fields,
        })
    }
}

impl Report {
    fn to_text(&self) -> String {
        let fields = self
            .fields
            .iter()
            .map(|(name, it)| vec![name.clone(), it.dtype.to_string(), format!("{:?}", it.shape)]);
        let sizes =
            [(self.days.into(), "day"), (self.nodes as u64, "node"), (self.edges as u64, "edge")];
        let facts = [
            ("graph", sizes.map(|(count, noun)| counted(count, noun)).join(", ")),
            ("device", format!("{}, holding {}", self.device, text::bytes(self.resident_bytes))),
            ("steps", grouped(self.steps as u64)),
            ("digest", self.digest.clone()),
        ];
        let facts = table(&[], 2, facts.map(|(name, value)| vec![name.into(), value]));
        format!("{}\n\n{facts}", table(&["field", "dtype", "shape in the first step"], 3, fields))
    }
}
