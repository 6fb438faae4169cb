//! Compiling a stranger's plugin in a child process, which can be capped and killed.
//!
//! The engine promises nothing about the time and memory that compiling takes.

use std::ffi::OsString;
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use tensormill::{Host, Limits, Plugin};
use tensormill_core::text;

pub const NAME: &str = "compile-for-eval";

/// The child's side: compiles the plugin on standard input into a cache folder.
#[derive(Args)]
pub struct Compile {
    cache: PathBuf,
    memory: u64,
    #[arg(last = true)]
    name: String,
}

impl Compile {
    pub fn run(self) -> Result<()> {
        let mut bytes = Vec::new();
        std::io::stdin().read_to_end(&mut bytes)?;
        cap_memory(self.memory)?;
        // Nothing runs here. The parent has checked the size, and grants the device or not.
        let mut limits = Limits::default();
        (limits.file, limits.device) = (u64::MAX, u64::MAX);
        let host = Host::new().limits(limits).cache(Some(self.cache));
        Ok(host.compile(&Plugin::from_bytes(&self.name, bytes)?)?)
    }
}

#[cfg(unix)]
fn cap_memory(bytes: u64) -> std::io::Result<()> {
    for (resource, most) in [(libc::RLIMIT_DATA, bytes as libc::rlim_t), (libc::RLIMIT_CORE, 0)] {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both calls are given a valid `rlimit`.
        #[allow(unsafe_code)]
        let status = unsafe {
            libc::getrlimit(resource, &raw mut limit);
            limit.rlim_cur = limit.rlim_cur.min(most);
            libc::setrlimit(resource, &raw const limit)
        };
        if status != 0 {
            return Err(std::io::Error::last_os_error());
        }
    }
    Ok(())
}

#[cfg(not(unix))]
fn cap_memory(_: u64) -> std::io::Result<()> {
    Ok(())
}

/// The parent's side.
pub struct Compiler<'a> {
    pub relaunch: &'a [OsString],
    pub cache: &'a Path,
    pub time: Duration,
    pub memory: u64,
}

impl Compiler<'_> {
    pub fn compile(&self, plugin: &Plugin) -> Result<()> {
        // Files and not pipes, so that waiting for the child never blocks on it.
        let (mut input, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(plugin.bytes()).and_then(|()| input.rewind())?;
        let (program, words) =
            self.relaunch.split_first().context("this program cannot find itself")?;
        let mut command = Command::new(program);
        command.args(words).arg(NAME).arg(self.cache).args([
            &self.memory.to_string(),
            "--",
            plugin.name(),
        ]);
        let mut child =
            command.stdin(input).stdout(Stdio::null()).stderr(errors.try_clone()?).spawn()?;

        let (name, started) = (plugin.name(), Instant::now());
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if started.elapsed() > self.time {
                child.kill().and_then(|()| child.wait())?;
                bail!(
                    "plugin '{name}' took over {:?} to compile; raise that with --compile-time",
                    self.time
                );
            }
            std::thread::sleep(Duration::from_millis(5));
        };
        let mut said = String::new();
        errors.rewind().and_then(|()| errors.read_to_string(&mut said))?;
        match said.strip_prefix("error: ") {
            _ if status.success() => Ok(()),
            Some(cause) if !cause.contains("os error") && !cause.contains("out of memory") => {
                bail!("{}", cause.trim())
            }
            _ => bail!(
                "plugin '{name}' did not compile within {} ({status}); raise that with --compile-memory",
                text::bytes(self.memory)
            ),
        }
    }
}
