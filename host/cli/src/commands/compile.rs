//! The hidden command through which `eval` compiles a stranger's plugin in a child process.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use clap::Args;
use tensormill::front::CappedCompiler;

pub const NAME: &str = "compile-for-eval";

#[derive(Args)]
pub struct Compile {
    cache: PathBuf,
    memory: u64,
}

impl Compile {
    /// The child for a compiler. `relaunch` holds the words that start this program again.
    pub fn child(relaunch: &[OsString], compiler: &CappedCompiler<'_>) -> Result<Command> {
        let (program, words) = relaunch.split_first().context("this program cannot find itself")?;
        let mut child = Command::new(program);
        child.args(words).arg(NAME).arg(compiler.cache).arg(compiler.memory.to_string());
        Ok(child)
    }

    pub fn run(self) -> Result<()> {
        Ok(CappedCompiler::serve(&self.cache, self.memory)?)
    }
}
