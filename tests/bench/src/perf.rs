//! Latency estimates: their accuracy beside known baselines, and their speed from Python.

use anyhow::{Context, Result};
use serde_json::json;
use tensormill::Host;
use tensormill::perf::{self, Accuracy};
use tensormill_testing::fixture;

use crate::perf_planning as planning;
use crate::python::Python;
use crate::race::{Line, Row, Target, race};

/// Each split, with the mean errors in percent of aiconfigurator's engine and of the best of ten
/// methods. They were measured when the splits were cut, and are not run here.
const SPLITS: [(&str, f64, f64); 11] = [
    ("h100-gemm.random", 5.4, 3.3),
    ("h100-gemm.unseen-nk", 6.5, 3.5),
    ("h100-gemm.beyond", 12.1, 5.3),
    ("h100-prefill.random", 5.4, 2.4),
    ("h100-prefill.beyond", 5.4, 3.8),
    ("a100-mlp.random", 2.0, 1.6),
    ("a100-mlp.beyond", 1.6, 1.3),
    ("a100-all-reduce.random", 2.6, 2.5),
    ("a100-all-reduce.beyond", 2.0, 1.8),
    ("h100-nccl.random", 9.4, 4.5),
    ("h100-nccl.beyond", 13.7, 3.3),
];
const SINGLE_LOOKUPS: u32 = 500;

pub fn run() -> Result<Vec<Line>> {
    let mut lines = accuracy()?;
    lines.push(planning::kernel_switch()?);
    lines.extend(planning::suggestions()?);
    lines.extend(planning::model()?);
    lines.extend(speed()?.into_iter().map(Line::from));
    Ok(lines)
}

fn accuracy() -> Result<Vec<Line>> {
    let (mut errors, mut coverages, mut logs) = (Vec::new(), Vec::new(), [0.0; 2]);
    for (split, engine, best) in SPLITS {
        let [train, test] =
            ["train", "test"].map(|it| fixture(&format!("data/perf/splits/{split}.{it}.csv")));
        let Accuracy { mape, coverage90, answered, .. } =
            perf::validate(&train, Some(&test), &Host::new())?;
        let (error, coverage) =
            mape.zip(coverage90).with_context(|| format!("{split} has no answers"))?;
        let most = if split == "h100-gemm.beyond" { 5.0 } else { engine };
        logs = [logs[0] + error.ln(), logs[1] + best.ln()];
        let cells = [
            format!("Error on {split}"),
            format!("{error:.2}%, {:.0}% missed", (100.0 - answered).ceil()),
            "aiconfigurator; best of ten".into(),
            format!("{engine:.1}%; {best:.1}%"),
            format!("{:.2}×; {:.2}×", error / engine, error / best),
            format!("no misses, and at most {most:.1}%"),
        ];
        errors.push(Line::new(cells, answered == 100.0 && error <= most));

        let (target, wanted) = match split.rsplit('.').next() {
            Some("random") => ("85 to 95%", 85.0..=95.0),
            Some("beyond") => ("at least 75%", 75.0..=100.0),
            _ => ("", 0.0..=100.0),
        };
        let (job, shown) = (format!("Coverage on {split}"), format!("{coverage:.1}%"));
        let cells = [&*job, &shown, "", "", "", target].map(String::from);
        coverages.push(Line::new(cells, wanted.contains(&coverage)));
    }
    let [ours, best] = logs.map(|sum| (sum / SPLITS.len() as f64).exp());
    let cells = [
        "Geometric mean of the errors".into(),
        format!("{ours:.2}%"),
        "best of ten".into(),
        format!("{best:.2}%"),
        format!("{:.2}×", ours / best),
        "at most 1.15×".into(),
    ];
    errors.push(Line::new(cells, ours <= 1.15 * best));
    Ok(errors.into_iter().chain(coverages).collect())
}

fn speed() -> Result<Vec<Row>> {
    let folder = tempfile::tempdir()?;
    let (split, saved) =
        (fixture("data/perf/splits/h100-gemm.random"), folder.path().join("gemm.perf"));
    let points = perf::read(split.with_added_extension("test.csv"), &Host::new())?.rows.len();
    let start = || Python::start_with(include_str!("../perf.py"));
    let (mut ours, mut peers) = (start()?, start()?);
    // This also writes the saved source.
    let fit = json!(["fit", split, saved]);
    peers.time(&fit)?;
    let mut time = |rounds, job, peer| race(rounds, || ours.time(&job), || peers.time(&peer));

    let singly = json!(["one_by_one", split, saved, SINGLE_LOOKUPS]);
    let singly = time(11, singly, json!(["one_by_one_in_scipy", split, SINGLE_LOOKUPS]))?;
    Ok(vec![
        Row {
            job: "One GEMM lookup, in Python".into(),
            peer: "SciPy's LinearNDInterpolator",
            seconds: singly.map(|seconds| seconds / f64::from(SINGLE_LOOKUPS)),
            work: None,
            target: Target::Faster(5.0),
        },
        Row {
            job: "A batch of GEMM estimates, in Python".into(),
            peer: "scikit-learn's 500 rounds of boosting",
            seconds: time(21, json!(["batch", split, saved]), json!(["batch_in_sklearn", split]))?,
            work: Some((points as f64 / 1e3, "k estimates")),
            target: Target::Faster(2.0),
        },
        Row {
            job: "Opening the saved GEMM source".into(),
            peer: "importing and fitting it",
            seconds: time(3, json!(["open_saved", saved]), fit)?,
            work: None,
            target: Target::Faster(10.0),
        },
        Row {
            job: "Storing one measurement in the GEMM source".into(),
            peer: "saving the whole source",
            seconds: time(
                11,
                json!(["store", saved, folder.path().join("a")]),
                json!(["save", saved, folder.path().join("b")]),
            )?,
            work: None,
            target: Target::None,
        },
    ])
}
