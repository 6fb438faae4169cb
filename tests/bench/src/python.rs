//! The Python process that runs the peers.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tensormill_testing::fixture;

const PEERS: &str = "TENSORMILL_PYTHON";
const LEROBOT: &str = "TENSORMILL_LEROBOT";
const FOR_GPU: &str = "TENSORMILL_GPU_PYTHON";

pub struct Python(Child);

impl Python {
    pub fn start() -> Result<Self> {
        Self::serving(PEERS, include_str!("../peers.py"), &[])
    }

    /// The peers' own PyTorch is for the CPU, so `TENSORMILL_GPU_PYTHON` may name another Python.
    pub fn start_for_gpu() -> Result<Self> {
        let given = Some(FOR_GPU).filter(|name| std::env::var_os(name).is_some());
        Self::serving(given.unwrap_or(PEERS), include_str!("../peers.py"), &[])
    }

    /// Like [`start_with`](Self::start_with) in that other Python, if one is named.
    pub fn start_for_gpu_with(source: &str) -> Result<Option<Self>> {
        let start = |_| Self::serving(FOR_GPU, source, &wheel_and_scripts()?);
        std::env::var_os(FOR_GPU).map(start).transpose()
    }

    /// Serves the jobs of `package.py` too, from the wheel that `cargo xtask bench` has unpacked.
    pub fn start_with_package() -> Result<Self> {
        Self::start_with(include_str!("../package.py"))
    }

    /// Serves the jobs of a script that imports LeRobot.
    pub fn start_with_lerobot(source: &str) -> Result<Self> {
        Self::serving(LEROBOT, source, &[])
    }

    /// Serves the jobs of a script that imports that wheel.
    pub fn start_with(source: &str) -> Result<Self> {
        Self::serving(PEERS, source, &wheel_and_scripts()?)
    }

    /// Serves the jobs of a script that imports the wheel and LeRobot, with these variables set.
    pub fn start_with_both(source: &str, variables: &[(&str, &str)]) -> Result<Self> {
        let mut command = Self::command(LEROBOT, source, &wheel_and_scripts()?)?;
        Ok(Self(command.envs(variables.iter().copied()).spawn()?))
    }

    /// Serves the jobs of a script that imports TransferQueue. Ray reaches out to the network by
    /// default, so it gets one with nothing but loopback, and process ids that end with the script.
    pub fn start_with_transfer_queue(source: &str) -> Result<Self> {
        let python = std::env::var_os("TENSORMILL_TRANSFER_QUEUE");
        let script = r#"PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$0" -B -c "$1""#;
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]);
        command.args(["sh", "-c", script]).arg(python.context("run `cargo xtask bench`")?);
        Ok(Self(command.arg(source).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
    }

    fn serving(variable: &str, source: &str, modules: &[PathBuf]) -> Result<Self> {
        Ok(Self(Self::command(variable, source, modules)?.spawn()?))
    }

    fn command(variable: &str, source: &str, modules: &[PathBuf]) -> Result<Command> {
        let path = std::env::join_paths([&fixture("prototypes")].into_iter().chain(modules))?;
        let python = std::env::var_os(variable).context("run `cargo xtask bench`")?;
        let mut command = Command::new(python);
        command.args(["-B", "-c", source]).env("PYTHONPATH", path);
        command.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
        // These would hold the peer to an older processor's code.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(command)
    }

    /// Runs a job of `peers.py` once, and returns the seconds that it took.
    pub fn time(&mut self, job: &Value) -> Result<f64> {
        writeln!(self.0.stdin.as_mut().context("Python has no input")?, "{job}")?;
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().context("Python has no output")?)
            .read_line(&mut line)?;
        line.trim().parse().with_context(|| format!("the peer failed at {job}"))
    }
}

fn wheel_and_scripts() -> Result<[PathBuf; 2]> {
    let package = std::env::var_os("TENSORMILL_PACKAGE").context("run `cargo xtask bench`")?;
    Ok([package.into(), env!("CARGO_MANIFEST_DIR").into()])
}

/// Runs `tensormill`, and returns its report and its peak of resident memory in bytes.
pub fn peak_of_command(arguments: &[&str]) -> Result<(Value, u64)> {
    // A child of this process would start out with its peak.
    const MEASURE: &str = "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); \
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)";
    let program = std::env::var("TENSORMILL_COMMAND").context("run `cargo xtask bench`")?;
    let printed = tensormill_testing::python(MEASURE, [&program, "--json"].iter().chain(arguments));
    let (report, peak) = printed.trim().rsplit_once('\n').context("the command printed nothing")?;
    Ok((serde_json::from_str(report)?, peak.parse()?))
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
