//! The Python process that runs the peers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;
use tensormill_testing::fixture;

pub struct Python(Child);

impl Python {
    pub fn start() -> Result<Self> {
        let python = std::env::var_os("TENSORMILL_PYTHON").context("run `cargo xtask bench`")?;
        let mut command = Command::new(python);
        command
            .args(["-B", "-c", include_str!("../peers.py")])
            .env("PYTHONPATH", fixture("prototypes"));
        command.env("OMP_NUM_THREADS", "1").env("OPENBLAS_NUM_THREADS", "1");
        // These would hold the peer to an older processor's code.
        command.env_remove("OPENBLAS_CORETYPE").env_remove("OPENBLAS_L2_SIZE");
        Ok(Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?))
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

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
