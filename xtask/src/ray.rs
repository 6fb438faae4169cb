//! The tests that need Ray.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, announce, command, root};
use crate::{python, tools};

/// Ray reaches out to the network by default, so it gets one with nothing but loopback. With
/// process ids of its own too, none of its workers outlives the run.
const ISOLATED: [&str; 7] =
    ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c"];
const LOOPBACK_UP: &str = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up";

/// Runs a Python with these arguments and the wheel in such a namespace.
fn isolated(python: &Path, arguments: &str) -> Result<Command> {
    let can_isolate = command("unshare").args(ISOLATED).arg(LOOPBACK_UP).read().is_some();
    ensure!(can_isolate, "Ray runs only in a network namespace, which needs `unshare` and `ip`");
    let modules = [python::package("dev")?.folder, root().join("host/python/tests")];
    let mut run = command("unshare");
    run.args(ISOLATED).arg(format!(r#"{LOOPBACK_UP} && "$0" -B {arguments}"#));
    run.arg(python).env("PYTHONPATH", std::env::join_paths(modules)?);
    Ok(run)
}

/// `tensormill.ray` on a cluster of two nodes.
pub fn test_cluster() -> Result<()> {
    let mut run = isolated(&tools::ray()?, "-m pytest --quiet -p no:cacheprovider tests/ray")?;
    announce("Testing on Ray");
    run.run().context("a test on the cluster failed")
}

/// TransferQueue's own tests, with the wheel as its backend.
pub fn test_transfer_queue() -> Result<()> {
    let mut run = isolated(&tools::transfer_queue()?, "tests/transfer_queue/run.py")?;
    announce("Running TransferQueue's tests");
    run.env("TENSORMILL_VALKEY", tools::valkey()?).run().context("a test of the backend failed")
}
