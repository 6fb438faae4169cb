//! Ragged batches in a key-value store.

use anyhow::Result;
use clap::Subcommand;
use tensormill::Host;

use crate::terminal::Terminal;

#[derive(Subcommand)]
pub enum KvCommand {}

impl KvCommand {
    pub fn run(self, _: &Host, _: &Terminal) -> Result<()> {
        match self {}
    }
}
