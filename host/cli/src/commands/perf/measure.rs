//! `tensormill perf measure`, which leaves the timing to PyTorch in the Python package.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde::{Deserialize, Serialize};
use tensormill::Host;
use tensormill::front::text::{counted, printable};
use tensormill::perf::{self, Call, Source};

use super::microseconds;
use super::suggest::{Choice, describe_call};
use crate::table::table;
use crate::terminal::Terminal;

const NEEDS: &str = "measuring needs a Python with tensormill and PyTorch; name one with --python";

#[derive(Args)]
pub struct Measure {
    /// The saved source to add to, which is started if there is none
    source: PathBuf,
    /// Measure the rows of this table, and not what `perf suggest` would name
    #[arg(long, value_name = "SHAPES.csv", conflicts_with_all = ["model", "among", "words", "count"])]
    shapes: Option<PathBuf>,
    /// PyTorch's device, such as cpu or cuda:1 [default: the accelerator, or else the processor]
    #[arg(long)]
    device: Option<String>,
    /// The Python to run [default: the one that runs this command, or else python3]
    #[arg(long, value_name = "PROGRAM")]
    python: Option<OsString>,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Serialize, Deserialize)]
struct Report {
    device: String,
    /// One for each call, in order.
    calls: Vec<Outcome>,
}

#[derive(Serialize, Deserialize)]
struct Outcome {
    #[serde(default)]
    call: Call,
    latency_us: Option<f64>,
    reason: Option<String>,
}

impl Measure {
    pub fn run(self, host: &Host, relaunch: &[OsString], terminal: &Terminal) -> Result<()> {
        let calls = match &self.shapes {
            Some(path) => {
                Vec::from_iter(perf::read(path, host)?.rows.into_iter().map(|it| it.call))
            }
            None => {
                let source = Source::open_writable(&self.source, host)?;
                self.choice.suggestions(&source, host)?.into_iter().map(|it| it.call).collect()
            }
        };
        let mut report = self.in_python(&calls, relaunch)?;
        report.calls.iter_mut().zip(calls).for_each(|(outcome, call)| outcome.call = call);
        let stored = report.calls.iter().filter(|it| it.latency_us.is_some()).count();
        if let Some(reason) =
            report.calls.first().and_then(|it| it.reason.as_ref()).filter(|_| stored == 0)
        {
            bail!("nothing could be measured: {reason}");
        }
        terminal.report(&report, || {
            let lines = report.calls.iter().map(|Outcome { call, latency_us, reason }| {
                let took = latency_us.map(microseconds).or(reason.clone()).unwrap_or_default();
                let shape = Call { keys: Vec::new(), ..call.clone() };
                vec![call.operator.clone(), describe_call(&shape), took]
            });
            let (lines, stored) = (
                table(&["operator", "shape", "latency"], 3, lines),
                counted(stored as u64, "measurement"),
            );
            format!("{lines}\n\nStored {stored} of {}", printable(&report.device))
        })
    }

    fn in_python(&self, calls: &[Call], relaunch: &[OsString]) -> Result<Report> {
        let python = self.python.as_deref().unwrap_or(crate::commands::python_of(relaunch));
        let mut command = Command::new(python);
        // -P keeps the current folder, which may hold a stranger's files, off the import path.
        command.args(["-P", "-m", "tensormill.perf._command"]).arg(&self.source).args(&self.device);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context(NEEDS)?;
        if let Some(mut input) = child.stdin.take() {
            // A child that has not read this has failed, and says so below.
            let _ = input.write_all(&serde_json::to_vec(calls)?);
        }
        let output = child.wait_with_output()?.stdout;
        let last = output.trim_ascii().rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        match serde_json::from_slice::<Result<Report, String>>(last).ok().context(NEEDS)? {
            Ok(report) => Ok(report),
            Err(message) => bail!(message),
        }
    }
}
