//! The main job: Push-T's states and chunks of 16 actions, normalized and shuffled.

use std::hint::black_box;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use tensormill::{Dataset, Host, Loader, Mode, Recipe, Tensor};
use tensormill_testing::pusht;

use crate::python::Python;
use crate::race::{Row, Target, race, seconds};

const EPOCHS: u64 = 20;

fn loader(dataset: &Dataset, batch_size: u32, host: &Host) -> Result<Loader> {
    let recipe = Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MeanStd);
    Ok(Loader::builder(dataset, &recipe.batch_size(batch_size)).host(host).build()?)
}

fn drain(loader: &Loader, epochs: u64) -> Result<()> {
    let mut batches = (0..epochs).flat_map(|epoch| loader.epoch(epoch));
    Ok(batches.try_for_each(|batch| batch.map(|batch| drop(black_box(batch))))?)
}

pub fn throughput() -> Result<Vec<Row>> {
    let (dataset, host) = (tensormill::open(pusht())?, Host::new().threads(1));
    let (mut python, mut rows) = (Python::start()?, Vec::new());
    for (batch_size, peer, job, epochs, target) in [
        (
            256,
            "tuned NumPy",
            json!(["tuned_numpy", pusht(), 256, EPOCHS]),
            EPOCHS,
            Target::Faster(2.0),
        ),
        (32, "tuned NumPy", json!(["tuned_numpy", pusht(), 32, EPOCHS]), EPOCHS, Target::None),
        (4096, "tuned NumPy", json!(["tuned_numpy", pusht(), 4096, EPOCHS]), EPOCHS, Target::None),
        (256, "per-sample PyTorch", json!(["per_sample_pytorch", pusht(), 256]), 1, Target::None),
    ] {
        let loader = loader(&dataset, batch_size, &host)?;
        let ours = || Ok(seconds(|| drain(&loader, EPOCHS))? / EPOCHS as f64);
        let seconds = race(if epochs > 1 { 101 } else { 15 }, ours, || {
            Ok(python.time(&job)? / epochs as f64)
        })?;
        let work = Some((loader.outline().samples as f64 / 1e6, "M samples"));
        rows.push(Row { job: format!("Push-T, batch {batch_size}"), peer, seconds, work, target });
    }
    Ok(rows)
}

/// Push-T's states and actions in memory, repeated.
fn repeated(times: usize) -> Result<Dataset> {
    let dataset = tensormill::open(pusht())?;
    let tensor = |name| -> Result<_> {
        let once = dataset.field(name)?.read_all()?;
        let shape = vec![once.shape()[0] * times, once.shape()[1]];
        Ok((name, Tensor::from_bytes(once.dtype(), shape, once.bytes().repeat(times))?))
    };
    let offsets = (0..times as u64).map(|copy| copy * dataset.frames());
    let ends =
        offsets.flat_map(|offset| dataset.episode_ends().into_iter().map(move |end| offset + end));
    Ok(Dataset::from_tensors([tensor("state")?, tensor("action")?], Some(ends.collect()))?)
}

pub fn scaling() -> Result<Vec<Row>> {
    let host = Host::new().threads(1);
    let row = |times: usize| {
        let (large, small) = (repeated(times)?, repeated(times / 10)?);
        let whole_job = |dataset| seconds(|| drain(&loader(dataset, 256, &host)?, 1));
        let seconds = race(15, || whole_job(&large), || whole_job(&small))?;
        let job = format!("Fit, load and one epoch of {times} × Push-T");
        Ok(Row {
            job,
            peer: "a tenth of the frames",
            seconds,
            work: None,
            target: Target::CostsAtMost(12.0),
        })
    };
    [10, 100].into_iter().map(row).collect()
}

pub fn make_first_batch() -> Result<()> {
    let loader = loader(&tensormill::open(pusht())?, 256, &Host::new().threads(1))?;
    Ok(loader.epoch(0).next().transpose().map(drop)?)
}

pub fn startup() -> Result<Vec<Row>> {
    let cache = tempfile::tempdir()?;
    let row = |(label, cache)| {
        let ours = || {
            let mut subject = Command::new(std::env::current_exe()?);
            let status = subject.arg("--first-batch").env("TENSORMILL_CACHE", cache).status()?;
            ensure!(status.success(), "the first batch failed");
            Ok(())
        };
        let prototype = || {
            let mut python = None;
            seconds(|| python.insert(Python::start()?).time(&json!(["first_batch", pusht()])))
        };
        let seconds = race(5, || seconds(ours), prototype)?;
        let job = format!("Process start to first batch, {label}");
        Ok(Row {
            job,
            peer: "per-sample PyTorch",
            seconds,
            work: None,
            target: Target::Faster(1.0),
        })
    };
    [("compiling", "".as_ref()), ("cached", cache.path().as_os_str())]
        .into_iter()
        .map(row)
        .collect()
}
