//! `tensormill batches` and `tensormill demo`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use tensormill::front::text::{counted, grouped};
use tensormill::{
    AutoLoader, BatchWriter, Checkpoint, Dataset, Decoding, Device, Digest, FrozenRecipe, Host,
    Loader, Mode, Observer, Outline, Part, Recipe,
};

use crate::device::{Chosen, DeviceOptions};
use crate::options::{RecipeOptions, one_of};
use crate::table::table;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Batches {
    /// Save the epoch, one array for each field
    #[arg(long, value_name = "FILE.npz|FILE.safetensors")]
    out: Option<PathBuf>,
    #[command(flatten)]
    device: DeviceOptions,
    /// The side of the split by episode
    #[arg(long, default_value = "train", value_parser = one_of::<Part>(Part::NAMES))]
    part: Part,
    /// This process's number
    #[arg(long, default_value_t = 0, value_name = "N")]
    rank: u64,
    /// The number of processes
    #[arg(long, default_value_t = 1, value_name = "N")]
    world_size: u64,
    /// The epoch to run
    #[arg(long, default_value_t = 0, value_name = "N")]
    epoch: u64,
    /// Resume the epoch at this batch
    #[arg(long, default_value_t = 0, value_name = "N")]
    start_batch: u64,
    /// Refuse to run unless the data and recipe have this fingerprint, from an earlier --json
    #[arg(long, value_name = "HEX")]
    fingerprint: Option<String>,
    #[command(flatten)]
    recipe: RecipeOptions,
}

#[derive(Serialize)]
struct Report {
    samples: u64,
    batches: u64,
    digest: String,
    device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    adapter: Option<String>,
    windows: u64,
    episodes: usize,
    short_episodes: u64,
    fields: BTreeMap<String, SampleField>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    decoding: BTreeMap<String, Decoding>,
    fingerprint: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    synthetic: bool,
}

#[derive(Serialize)]
struct SampleField {
    dtype: &'static str,
    shape: Vec<usize>,
}

impl Batches {
    pub fn run(self, dataset: PathBuf, host: &Host, terminal: &Terminal) -> Result<()> {
        if let Some(out) = &self.out {
            super::refuse_to_overwrite(out, [&dataset])?;
        }
        let report = self.load_and_run(&host.open(dataset)?, Recipe::new(), host, terminal)?;
        terminal.report(&report, || report.to_text())
    }

    pub fn demo(self, host: &Host, terminal: &Terminal) -> Result<()> {
        terminal.note("This dataset is synthetic. `tensormill fetch pusht` gets the real Push-T.");
        terminal.note("It has a camera too: add `--cameras img`, or `--preset lerobot`.");
        let recipe =
            Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MeanStd);
        let report = self.load_and_run(&tensormill::demo_dataset()?, recipe, host, terminal)?;
        let report = Report { synthetic: true, ..report };
        terminal.report(&report, || report.to_text())
    }

    fn load_and_run(
        &self,
        dataset: &Dataset,
        default: Recipe,
        host: &Host,
        terminal: &Terminal,
    ) -> Result<Report> {
        let frozen = self.recipe.recipe.as_ref().filter(|path| FrozenRecipe::is_frozen(path));
        let frozen = frozen.map(|path| FrozenRecipe::load(path, host)).transpose()?;
        let recipe = match &frozen {
            Some(frozen) => self.recipe.apply(frozen.recipe_for(dataset))?,
            None => self.recipe.read(default)?,
        };
        let builder = Loader::builder(dataset, &recipe).host(host).part(self.part);
        let builder = frozen
            .iter()
            .fold(builder.rank(self.rank, self.world_size), |b, f| b.frozen_as_given(f));
        let loader = match self.device.open()? {
            Chosen::Cpu => AutoLoader::Cpu(builder.build()?),
            Chosen::Gpu(gpu) => AutoLoader::Gpu(builder.build_on(gpu)?),
            Chosen::Auto(gpu) => builder.build_auto(gpu)?,
        };
        match loader {
            AutoLoader::Cpu(loader) => self.run_epoch(&loader, terminal),
            AutoLoader::Gpu(loader) => {
                let adapter = Some(loader.device().device().adapter_info().name);
                Ok(Report { adapter, ..self.run_epoch(&loader, terminal)? })
            }
        }
    }

    fn run_epoch<D: Device>(&self, loader: &Loader<D>, terminal: &Terminal) -> Result<Report> {
        let fingerprint = self.fingerprint.as_deref().unwrap_or(loader.fingerprint()).to_owned();
        let start = Checkpoint { epoch: self.epoch, batch: self.start_batch, fingerprint };
        let epoch = loader.resume(&start)?;
        let writer = self.out.as_ref().map(|out| BatchWriter::create(out, loader.schema()));
        let mut writer = writer.transpose()?;

        let (mut digest, mut samples, mut batches) = (Digest::new(), 0, 0);
        for batch in epoch {
            let batch = batch?.try_map(|tensor| loader.device().download(tensor))?;
            digest.update(&batch);
            writer.iter_mut().try_for_each(|writer| writer.write(&batch))?;
            (samples, batches) = (samples + batch.samples() as u64, batches + 1);
            terminal.progress("batches", start.batch + batches, loader.batches());
        }
        writer.map(BatchWriter::finish).transpose()?;

        let Outline { windows, short_episodes, ref episodes, .. } = *loader.outline();
        let fields = loader.schema().iter().map(|field| {
            let shape = field.batch_shape(1).split_off(1);
            (field.name.clone(), SampleField { dtype: field.dtype.name(), shape })
        });
        let text = |name: &str| (name.into(), SampleField { dtype: "str", shape: Vec::new() });
        Ok(Report {
            samples,
            batches,
            digest: digest.hex(),
            device: loader.device().name().into(),
            adapter: None,
            windows,
            episodes: episodes.len(),
            short_episodes,
            fields: fields.chain(loader.texts().map(text)).collect(),
            decoding: loader.decoding(),
            fingerprint: start.fingerprint,
            synthetic: false,
        })
    }
}

impl Report {
    fn to_text(&self) -> String {
        let fields = self.fields.iter().map(|(name, field)| {
            let axes = field.shape.iter().map(|axis| format!(", {axis}"));
            vec![name.clone(), field.dtype.to_string(), format!("[B{}]", String::from_iter(axes))]
        });
        let short = match self.short_episodes {
            0 => String::new(),
            count => format!(", of which {} too short for a window", grouped(count)),
        };
        let batches = counted(self.batches, "batch");
        let adapter = String::from_iter(self.adapter.iter().map(|name| format!(", {name}")));
        let decoders = BTreeSet::from_iter(self.decoding.values().map(|it| it.decoder.clone()));
        let facts = [
            ("samples", format!("{} in {batches}", grouped(self.samples))),
            ("episodes", format!("{}{short}", grouped(self.episodes as u64))),
            ("device", format!("{}{adapter}", self.device)),
            ("digest", self.digest.clone()),
        ];
        let facts = facts.into_iter().chain(decoders.into_iter().map(|name| ("decoder", name)));
        let facts = table(&[], 2, facts.map(|(name, value)| vec![name.into(), value]));
        format!("{}\n\n{facts}", table(&["field", "dtype", "shape"], 3, fields))
    }
}
