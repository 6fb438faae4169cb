//! Draws subgraphs, time windows and masks.

use anyhow::Result;
use clap::Subcommand;
use tensormill::Host;

use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum GraphCommand {}

impl GraphCommand {
    pub fn run(self, _: &Host, _: &Terminal) -> Result<()> {
        match self {}
    }
}
