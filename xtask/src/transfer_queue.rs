//! TransferQueue's own tests, with the wheel as its backend.

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, announce, command};
use crate::{python, tools};

/// Ray reaches out to the network by default, so it gets one with nothing but loopback. With
/// process ids of its own too, none of its workers outlives the run.
const ISOLATED: [&str; 7] =
    ["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c"];
const LOOPBACK_UP: &str = "PATH=$PATH:/usr/sbin:/sbin ip link set lo up";

pub fn test() -> Result<()> {
    let can_isolate = command("unshare").args(ISOLATED).arg(LOOPBACK_UP).read().is_some();
    ensure!(can_isolate, "Ray runs only in a network namespace, which needs `unshare` and `ip`");
    let python = tools::transfer_queue()?;
    let package = python::package("dev")?;

    announce("Running TransferQueue's tests");
    let mut run = command("unshare");
    run.args(ISOLATED).arg(format!(r#"{LOOPBACK_UP} && "$0" -B tests/transfer_queue/run.py"#));
    run.arg(python).env("PYTHONPATH", &package.folder);
    run.env("TENSORMILL_VALKEY", tools::valkey()?).run().context("a test of the backend failed")
}
