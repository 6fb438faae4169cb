//! The latency of operators, from profiles.

use anyhow::Result;
use clap::Subcommand;
use tensormill::Host;

use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum PerfCommand {}

impl PerfCommand {
    pub fn run(self, _: &Host, _: &Terminal) -> Result<()> {
        match self {}
    }
}
