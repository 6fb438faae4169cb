//! Steps on a graph, beside the prototype.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use tensormill::front::text::{bytes, grouped};
use tensormill::{Cpu, GraphFolder, Host};

use crate::python::{Python, peak_of_command};
use crate::race::{Line, Row, Target, race, rounded, seconds};

const NODES: u32 = 20_000;
const DAYS: u32 = 180;
const STEPS: u32 = 50;
const DRAWS: u64 = 2000;

pub fn run() -> Result<Vec<Line>> {
    let (scratch, start) =
        (tempfile::tempdir()?, || Python::start_with(include_str!("../graph.py")));
    let (mut ours, mut peer) = (start()?, start()?);
    let [usual, large] = ["usual", "large"].map(|name| scratch.path().join(name));
    peer.time(&json!(["write", usual, DAYS, NODES, 8 * NODES]))?;
    peer.time(&json!(["write", large, 8, 10 * NODES, 80 * NODES]))?;

    let mut row = |how: &str, job: Value| -> Result<Line> {
        let of_peer = || peer.time(&json!(["loop", usual, false, STEPS]));
        let seconds = race(15, || ours.time(&job), of_peer)?.map(|it| it / f64::from(STEPS));
        let job = format!("A step of 512 among 20,000 nodes, {how}");
        Ok(Row { job, peer: "the prototype", seconds, work: None, target: Target::Faster(8.0) }
            .into())
    };
    let mut lines = vec![
        row("by the prototype's calls", json!(["loop", usual, true, STEPS]))?,
        row("by `step`", json!(["whole_steps", usual, STEPS]))?,
    ];
    for (days, nodes, batch_size) in [(12_000, 207, 64), (200, NODES, 8)] {
        let [own, theirs] =
            ["whole_graph", "whole_graph_in_numpy"].map(|it| json!([it, days, nodes, batch_size]));
        let job =
            format!("An epoch of all {} nodes, {batch_size} days a batch", grouped(nodes.into()));
        let seconds = race(9, || ours.time(&own), || peer.time(&theirs))?;
        lines.push(
            Row { job, peer: "tuned NumPy", seconds, work: None, target: Target::Faster(1.0) }
                .into(),
        );
    }
    lines.extend(on_cuda(&usual)?);
    lines.extend([scaling(&usual, &large)?.into(), loading(&usual)?]);
    Ok(lines)
}

/// Both sides keep their arrays on the GPU. It needs a Python whose PyTorch has CUDA.
fn on_cuda(folder: &Path) -> Result<Option<Line>> {
    let start = || Python::start_for_gpu_with(include_str!("../graph.py"));
    let (Some(mut ours), Some(mut peer)) = (start()?, start()?) else { return Ok(None) };
    let job = |is_ours: bool| json!(["loop", folder, is_ours, STEPS, "cuda"]);
    let seconds = race(15, || ours.time(&job(true)), || peer.time(&job(false)))?;
    let row = Row {
        job: "A step of 512 among 20,000 nodes, on CUDA".into(),
        peer: "the prototype",
        seconds: seconds.map(|it| it / f64::from(STEPS)),
        work: None,
        target: Target::Faster(1.0),
    };
    Ok(Some(row.into()))
}

fn scaling(usual: &Path, large: &Path) -> Result<Row> {
    let subgraphs = |folder: &Path| -> Result<_> {
        let (graph, mut epoch) = (GraphFolder::open(folder)?.load(&Host::new(), Cpu)?, 0);
        Ok(move || {
            epoch += 1;
            let one = |number| graph.subgraph(&graph.draw(512, 0, epoch, number)?).map(drop);
            Ok(seconds(|| Ok((0..DRAWS).try_for_each(one)?))? / DRAWS as f64)
        })
    };
    Ok(Row {
        job: "A subgraph of 512 among 200,000 nodes, in Rust".into(),
        peer: "among 20,000",
        seconds: race(15, subgraphs(large)?, subgraphs(usual)?)?,
        work: None,
        target: Target::CostsAtMost(2.0),
    })
}

fn loading(folder: &Path) -> Result<Line> {
    let (report, peak) =
        peak_of_command(&["graph", "batches", "--steps=1", &folder.to_string_lossy()])?;
    let resident = report["resident_bytes"].as_u64().unwrap_or(0);
    let ratio = peak as f64 / resident as f64;
    let cells = [
        "The whole process's peak as it loads 180 days".into(),
        bytes(peak),
        "the resident arrays".into(),
        bytes(resident),
        format!("{}× the size", rounded(ratio)),
        "at most 1.3×".into(),
    ];
    Ok(Line::new(cells, ratio <= 1.3))
}
