//! Statistics of a large table in memory.

use anyhow::Result;
use serde_json::json;
use tensormill::{Dataset, Host, StatisticsOptions};

use crate::python::Python;
use crate::race::{Row, Target, race, seconds};

pub fn run() -> Result<Vec<Row>> {
    let (folder, mut python) = (tempfile::tempdir()?, Python::start()?);
    let path = folder.path().join("x.npy");
    python.time(&json!(["write_table", path, 4_000_000, 14]))?;
    let table = tensormill::open(&path)?.field("x")?.read_all()?;
    let work = Some((table.bytes().len() as f64 / 1e9, "GB"));
    let (dataset, host) = (Dataset::from_tensors([("x", table)], None)?, Host::new().threads(1));

    let row = |(what, job, levels, target): (_, _, &[f64], _)| {
        let options = StatisticsOptions::new().quantiles(levels);
        let ours = || seconds(|| Ok(host.statistics(&dataset, "x", &options)?));
        let seconds = race(7, ours, || python.time(&json!([job, path])))?;
        let job = format!("{what} of [4M, 14] float32");
        Ok(Row { job, peer: "NumPy", seconds, work, target: Target::Faster(target) })
    };
    let cases: [(_, _, &[f64], _); 2] = [
        ("Mean and std", "mean_and_std", &[], 3.0),
        ("Exact q01 and q99", "quantiles", &[0.01, 0.99], 2.0),
    ];
    cases.into_iter().map(row).collect()
}
