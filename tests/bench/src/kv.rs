//! Cells to a jagged tensor in Python, beside PyTorch, a plain copy and redis-py, and claims.

use anyhow::Result;
use serde_json::{Value, json};
use tensormill_testing::valkey::Valkey;

use crate::python::Python;
use crate::race::{Line, Row, Target, race};

const CELLS: u64 = 1024;
const MIB: u64 = 1 << 20;
/// The mean cell where their number grows.
const CELL_BYTES: u64 = 2048;

pub fn run() -> Result<Vec<Line>> {
    let folder = tempfile::tempdir()?;
    let server = Valkey::start(folder.path(), "");
    let (url, mut lines) = (server.url(), Vec::new());
    // Each row has new processes, so that none works in memory that an earlier one has left.
    let mut row = |job: String, peer, rounds, [ours, theirs]: [Value; 2], target| {
        let start = || Python::start_with(include_str!("../kv.py"));
        let (mut first, mut second) = (start()?, start()?);
        let seconds = race(rounds, || first.time(&ours), || second.time(&theirs))?;
        lines.push(Line::from(Row { job, peer, seconds, work: None, target }));
        anyhow::Ok(())
    };

    let (pytorch, copy) = ("`frombuffer` and `as_nested_tensor`", "one plain copy");
    for (size, rounds, peer, job, target) in [
        (2, 201, pytorch, "merge_in_pytorch", Target::Faster(5.0)),
        (64, 31, copy, "plain_copy", Target::CostsAtMost(1.5)),
        (1024, 7, copy, "plain_copy", Target::CostsAtMost(1.5)),
    ] {
        let jobs = ["merge", job].map(|job| json!([job, CELLS, size * MIB]));
        row(format!("Merging 1,024 cells, {size} MiB in all"), peer, rounds, jobs, target)?;
    }
    let jobs =
        ["merge", "merge_in_pytorch"].map(|job| json!(["repeated", 20, job, CELLS, 2 * MIB]));
    row("Merging 1,024 cells, 2 MiB, 20 times".into(), pytorch, 51, jobs, Target::Faster(5.0))?;
    let jobs = [json!(["get", null, CELLS, 2 * MIB]), json!(["merge_in_pytorch", CELLS, 2 * MIB])];
    row("Getting 1,024 cells, 2 MiB, from memory".into(), pytorch, 201, jobs, Target::None)?;
    for (size, rounds) in [(2, 101), (64, 11)] {
        let jobs = ["get", "get_with_redis_py"].map(|job| json!([job, url, CELLS, size * MIB]));
        let job = format!("Getting 1,024 cells, {size} MiB, from Valkey");
        row(job, "redis-py with hiredis, and PyTorch", rounds, jobs, Target::Faster(1.5))?;
    }
    for (place, url) in [("in memory", None), ("on Valkey", Some(&url))] {
        let jobs =
            [100_000, 10_000].map(|cells| json!(["put_and_get", url, cells, cells * CELL_BYTES]));
        let job = format!("Put, get and clear 100,000 cells {place}");
        row(job, "a tenth of the cells", 7, jobs, Target::CostsAtMost(12.0))?;
    }
    lines.extend(claims(&url)?.into_iter().map(Line::from));
    Ok(lines)
}

fn claims(url: &str) -> Result<Vec<Row>> {
    // The smaller partition has free samples for 15 claims.
    const ROUNDS: usize = 13;
    const SCRIPT: &str = include_str!("../claims.py");
    // Beside the program, since a temporary folder may be in memory, where syncing is free.
    let folder = tempfile::tempdir_in(std::env::current_exe()?.with_file_name(""))?;
    let files = ["many", "few"].map(|name| json!(folder.path().join(name)));
    let places = [
        ("in memory", [Value::Null, Value::Null]),
        ("in a file", files),
        ("on Valkey", [json!(url), json!(url)]),
    ];
    let mut rows = Vec::new();
    for (place, [many, few]) in places {
        let (mut first, mut second) = (Python::start_with(SCRIPT)?, Python::start_with(SCRIPT)?);
        let many = json!(["claim_and_get", many, 1_000_000]);
        let few = json!(["claim_and_get", few, 10_000]);
        let mut row = |peer, seconds, most| {
            let job = format!("Claiming and getting 64 of a million samples {place}");
            rows.push(Row { job, peer, seconds, work: None, target: Target::CostsAtMost(most) });
        };
        row("Tensormill at 10,000", race(ROUNDS, || first.time(&many), || second.time(&few))?, 2.0);
        if place == "on Valkey" {
            let mut peer = Python::start_with_transfer_queue(SCRIPT)?;
            let theirs = json!(["claim_and_get_in_transfer_queue"]);
            let seconds = race(51, || first.time(&many), || peer.time(&theirs))?;
            row("TransferQueue's own storage at 10,000", seconds, 1.0);
        }
    }
    Ok(rows)
}
