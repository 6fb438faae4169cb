//! `tensormill graph`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use tensormill::front::text::{self, counted, grouped};
use tensormill::graph::{AutoGraph, GraphRecipe, Named, read_recipe};
use tensormill::{
    Cpu, DType, Device, Digest, FrozenRecipe, GraphData, GraphFolder, GraphLoader, GraphOptions,
    Host, Residency,
};

use crate::device::{Chosen, DeviceOptions};
use crate::options::one_of;
use crate::table::table;
use crate::terminal::Terminal;

const USUAL_SIZE: u32 = 512;

type Steps<T> = Box<dyn Iterator<Item = tensormill::Result<Named<T>>>>;

#[derive(Subcommand)]
pub enum GraphCommand {
    /// Run one epoch of steps, and report its digest
    Batches(Batches),
    /// Save the fitted normalization, to use without the dataset
    Freeze {
        #[command(flatten)]
        graph: Opening,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
    },
    /// Print the preset's recipe, as a start for a graph.toml
    Recipe,
}

#[derive(Args)]
pub struct Opening {
    /// A folder of npy and npz files
    folder: PathBuf,
    /// A recipe, which the flags override [default: the folder's graph.toml, or the preset]
    #[arg(long, value_name = "FILE")]
    recipe: Option<PathBuf>,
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
}

#[derive(Args)]
pub struct Batches {
    #[command(flatten)]
    graph: Opening,
    /// The nodes of a step [default: 512, or with --batch-size all]
    #[arg(long, value_name = "N")]
    size: Option<u32>,
    /// Run the loader, whose batches have this many days
    #[arg(long, value_name = "N")]
    batch_size: Option<u32>,
    /// Draw neighbourhoods: for each hop, the most neighbours that a node brings
    #[arg(long, value_name = "COUNTS", value_delimiter = ',', requires_all = ["batch_size", "size"])]
    neighbours: Vec<u32>,
    /// This process's number, from 0
    #[arg(long, default_value_t = 0, value_name = "N", requires = "batch_size")]
    rank: u64,
    /// The number of processes that share the days
    #[arg(long, default_value_t = 1, value_name = "N", requires = "batch_size")]
    world_size: u64,
    /// The fold that they come from
    #[arg(long, default_value_t = 0, value_name = "N", allow_negative_numbers = true)]
    fold: i64,
    /// The period that targets come from
    #[arg(long, default_value_t = 0, value_name = "N")]
    period: u32,
    /// The epoch to run
    #[arg(long, default_value_t = 0, value_name = "N")]
    epoch: u64,
    /// Stop after this many steps or batches [default: the whole epoch]
    #[arg(long, value_name = "N")]
    steps: Option<usize>,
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
    /// That of the loader's checkpoints.
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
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
        let batches = match self {
            Self::Batches(batches) => batches,
            Self::Freeze { graph, out } => {
                FrozenRecipe::of_graph(&graph.open()?.load_within(0, host, Cpu)?).save(&out)?;
                let path = out.display().to_string();
                let said = || text::printable(&format!("wrote {path}")).into();
                return terminal.report(&serde_json::json!({ "path": path }), said);
            }
            Self::Recipe => {
                let recipe = GraphRecipe::atmos()?;
                let toml = recipe.to_toml()?;
                return terminal.report(&recipe, || toml);
            }
        };
        let folder = batches.graph.open()?;
        let graph = match batches.device.open()? {
            Chosen::Cpu => AutoGraph::Cpu(folder.load(host, Cpu)?),
            Chosen::Gpu(gpu) => AutoGraph::Gpu(folder.load(host, gpu)?),
            Chosen::Auto(gpu) => folder.load_auto(host, gpu, batches.size.unwrap_or(USUAL_SIZE))?,
        };
        let report = match graph {
            AutoGraph::Cpu(graph) => batches.run_epoch(graph.into(), host, terminal)?,
            AutoGraph::Gpu(graph) => batches.run_epoch(graph.into(), host, terminal)?,
        };
        terminal.report(&report, || report.to_text())
    }
}

impl Opening {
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
}

impl Batches {
    /// An epoch's steps or batches, their number, and the loader's fingerprint.
    fn steps<D: Device>(
        &self,
        graph: Arc<GraphData<D>>,
        host: &Host,
    ) -> Result<(Steps<D::Tensor>, usize, Option<String>)> {
        let Self { size, fold, period, epoch, rank, world_size, .. } = *self;
        let Some(batch_size) = self.batch_size else {
            let days = graph.epoch(epoch, fold, Some(period))?;
            let (count, size) = (days.len(), size.unwrap_or(USUAL_SIZE));
            return Ok((
                Box::new(days.into_iter().map(move |day| graph.step(day, size, fold, epoch))),
                count,
                None,
            ));
        };
        let mut options = GraphOptions::default();
        (options.size, options.batch_size) = (size, batch_size);
        (options.fold, options.period) = (Some(fold), Some(period));
        (options.rank, options.world_size) = (rank, world_size);
        options.neighbours.clone_from(&self.neighbours);
        let loader = GraphLoader::new(graph, &options, host)?;
        Ok((
            Box::new(loader.epoch(epoch)),
            loader.batches() as usize,
            Some(loader.fingerprint().into()),
        ))
    }

    fn run_epoch<D: Device>(
        &self,
        graph: Arc<GraphData<D>>,
        host: &Host,
        terminal: &Terminal,
    ) -> Result<Report> {
        let (steps, count, fingerprint) = self.steps(graph.clone(), host)?;
        let count = count.min(self.steps.unwrap_or(usize::MAX));
        let (mut digest, mut fields) = (Digest::new(), BTreeMap::new());
        for (done, step) in (1..).zip(steps.take(count)) {
            for (name, tensor) in step? {
                let tensor = graph.device().download(tensor)?;
                digest.update_field(&name, &tensor);
                fields
                    .entry(name)
                    .or_insert(FieldReport { dtype: tensor.dtype(), shape: tensor.shape().into() });
            }
            tensormill::Observer::progress(terminal, "steps", done, count as u64);
        }
        Ok(Report {
            days: graph.days(),
            nodes: graph.topology().folds.len(),
            edges: graph.topology().sources.len(),
            resident_bytes: graph.resident_bytes(),
            steps: count,
            digest: digest.hex(),
            fingerprint,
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
