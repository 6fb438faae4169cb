//! `tensormill check`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use tensormill::check::{CODES, Severity};
use tensormill::{Correction, GraphFolder, Host};

use crate::Verdict;
use crate::terminal::Terminal;

#[derive(Args)]
pub struct Check {
    /// A LeRobot, HDF5, Zarr or NumPy dataset, by path or address
    dataset: PathBuf,
    /// Check the dataset as it is after this recipe's edits
    #[arg(long, value_name = "FILE", conflicts_with = "correct_statistics")]
    recipe: Option<PathBuf>,
    /// Write the findings as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Report one kind of error as a warning
    #[arg(long, value_name = "CODE", value_parser = PossibleValuesParser::new(CODES))]
    allow: Vec<String>,
    /// First recompute the statistics that a LeRobot dataset stores. The old file is kept
    #[arg(long)]
    correct_statistics: bool,
}

impl Check {
    pub fn run(self, host: &Host, terminal: &Terminal) -> Result<Verdict> {
        if let Some(junit) = &self.junit {
            super::refuse_to_overwrite(junit, [&self.dataset])?;
        }
        if self.correct_statistics {
            let main = host.correct_statistics(&self.dataset)?;
            for Correction { file, backup, .. } in [&main].into_iter().chain(&main.others) {
                let kept = backup
                    .as_ref()
                    .map(|backup| format!(", and kept the old one as {}", backup.display()));
                terminal.note(&format!("wrote {}{}", file.display(), kept.unwrap_or_default()));
            }
        }
        let dataset = super::open_edited(&self.dataset, self.recipe.as_ref(), host)?;
        ensure!(
            dataset.metadata().format.is_some() || GraphFolder::open(&self.dataset).is_err(),
            "{}: it is a graph, which `tensormill graph batches` checks as it loads",
            dataset.origin()
        );
        let mut report = host.check(&dataset)?;
        self.allow.iter().for_each(|code| report.allow(code));
        if let Some(junit) = &self.junit {
            let xml = report.to_junit(dataset.origin());
            tensormill::front::write_atomically(junit, |out| out.write_all(xml.as_bytes()))?;
        }
        terminal.report(&report, || report.to_text())?;
        let is_stale = |it: &tensormill::check::Finding| it.code == "stored-statistics";
        if report.findings.iter().any(is_stale) && !self.correct_statistics {
            terminal.note(
                "--correct-statistics corrects the stored statistics, and keeps the old file",
            );
        }
        Ok(if report.count(Severity::Error) == 0 { Verdict::Fine } else { Verdict::Faults })
    }
}
