//! User state from Python, beside the prototype's store and the rule in NumPy.

use anyhow::Result;
use serde_json::{Value, json};

use crate::python::Python;
use crate::race::{Row, Target, race};

const FEW: u32 = 10_000;
const MANY: u32 = 100_000;
const STEPS: u32 = 1000;

/// A job of `users.py` for a kind of store and a number of users.
type Job<'a> = &'a dyn Fn(&str, u32) -> Value;

pub fn run() -> Result<Vec<Row>> {
    // Beside the program, since a temporary folder may be in memory, where syncing is free.
    let folder = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
    let path = |users: u32| folder.path().join(format!("{users}.npz"));
    let start = || Python::start_with(include_str!("../users.py"));
    for users in [FEW, MANY] {
        start()?.time(&json!(["write_users", path(users), users]))?;
    }
    let (mut ours, mut peers) = (start()?, start()?);
    let mut time = |rounds, job: Value, peer: Value| {
        let peer = || {
            let seconds = peers.time(&peer)?;
            peers.time(&json!(["flush", path(FEW)])).map(|_| seconds)
        };
        race(rounds, || ours.time(&job), peer)
    };

    let persist = |kind: &str, users: u32| json!(["persist_one", kind, path(users), users]);
    let open = |kind: &str, users: u32| json!(["open_store", kind, path(users)]);
    let jobs: [(&str, Job<'_>); 2] =
        [("Persisting one changed user", &persist), ("Opening and reading one user", &open)];
    let mut rows = Vec::new();
    for (name, job) in jobs {
        rows.push(Row {
            job: format!("{name} of 10,000"),
            peer: "the prototype",
            seconds: time(7, job("ours", FEW), job("prototype", FEW))?,
            work: None,
            target: Target::Faster(100.0),
        });
        rows.push(Row {
            job: format!("{name} of 100,000"),
            peer: "Tensormill at 10,000",
            seconds: time(101, job("ours", MANY), job("ours", FEW))?,
            work: None,
            target: Target::CostsAtMost(2.0),
        });
    }
    for (peer, job) in
        [("plain NumPy", "rule_in_plain_numpy"), ("tuned NumPy", "rule_in_tuned_numpy")]
    {
        let seconds = time(51, json!(["rule_in_sandbox", STEPS]), json!([job, STEPS]))?;
        rows.push(Row {
            job: "Ranking 64 candidates and learning, in memory".into(),
            peer,
            seconds: seconds.map(|seconds| seconds / f64::from(STEPS)),
            work: None,
            target: Target::Faster(1.0),
        });
    }
    Ok(rows)
}
