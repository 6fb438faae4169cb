//! The main job again, and one observation at deployment, measured from Python.

use anyhow::Result;
use serde_json::{Value, json};
use tensormill::{Loader, Recipe};
use tensormill_testing::pusht;

use crate::python::Python;
use crate::race::{Row, Target, race};

const EPOCHS: u32 = 20;
const CALLS: u32 = 5000;

/// A job of `package.py`, and how many times it does the work that is reported.
type Repeated = (Value, u32);

pub fn run() -> Result<Vec<Row>> {
    let (mut ours, mut peers) = (Python::start_with_package()?, Python::start_with_package()?);
    let mut time = |rounds, (job, times): Repeated, (peer, peer_times): Repeated| {
        let peer = || Ok(peers.time(&peer)? / f64::from(peer_times));
        race(rounds, || Ok(ours.time(&job)? / f64::from(times)), peer)
    };
    let recipe = Recipe::new().window("action", 0..16);
    let samples = Loader::new(&tensormill::open(pusht())?, &recipe)?.outline().samples;
    let epochs = |job: &str| (json!([job, pusht(), 256, EPOCHS]), EPOCHS);
    let per_sample = || (json!(["per_sample_pytorch", pusht(), 256]), 1);

    let mut rows = Vec::new();
    for (job, peer, peer_job, rounds, target) in [
        ("arrays", "tuned NumPy", epochs("tuned_numpy"), 101, Target::Faster(2.0)),
        ("arrays", "per-sample PyTorch", per_sample(), 15, Target::Faster(250.0)),
        ("tensors", "per-sample PyTorch", per_sample(), 15, Target::None),
    ] {
        let seconds = time(rounds, epochs(job), peer_job)?;
        let work = Some((samples as f64 / 1e6, "M samples"));
        let job = format!("Push-T, batch 256, as {job} in Python");
        rows.push(Row { job, peer, seconds, work, target });
    }
    let observations = |is_frozen: bool| (json!(["observation", pusht(), is_frozen, CALLS]), CALLS);
    rows.push(Row {
        job: "One observation through a frozen recipe, in Python".into(),
        peer: "the NumPy expression",
        seconds: time(101, observations(true), observations(false))?,
        work: None,
        target: Target::CostsAtMost(2.0),
    });
    Ok(rows)
}
