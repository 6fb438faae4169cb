//! Compiling a stranger's plugin in a child process, which can be capped and killed.
//!
//! The engine promises nothing about the time and memory that compiling takes.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use tensormill_core::{Error, Fault, Result, sha256, text};

use crate::{Plugin, engine};

/// Fills a cache folder with a plugin's compiled code, within caps on time and memory.
///
/// The child reads the plugin from standard input. It exits with success unless it has run out of
/// memory, and prints nothing unless the engine rejects the plugin.
pub struct CappedCompiler<'a> {
    /// The folder from which a host then loads the code.
    pub cache: &'a Path,
    /// How long compiling may take.
    pub time: Duration,
    /// The bytes that compiling may take.
    pub memory: u64,
}

impl CappedCompiler<'_> {
    /// The parent's side. `child` must start a process that calls [`serve`](Self::serve) with the
    /// same cache and memory.
    pub fn compile(&self, plugin: &Plugin, child: Command) -> Result<()> {
        if let Some(objection) = plugin.manifest().objection() {
            return Err(plugin.fault(Fault::Load(text::shortened(&objection))));
        }
        let (name, time, memory) = (plugin.name(), self.time, text::bytes(self.memory));
        let not_run = |error| Error::usage(format!("the compiler cannot be run: {error}"));
        match self.run(plugin, child).map_err(not_run)? {
            None => Err(Error::usage(format!(
                "plugin '{name}' took over {time:?} to compile; raise that with --compile-time"
            ))),
            Some((status, _)) if !status.success() => Err(Error::Memory(format!(
                "plugin '{name}' did not compile within {memory} ({status}); raise that with --compile-memory"
            ))),
            Some((_, rejection)) if rejection.is_empty() => Ok(()),
            Some((_, rejection)) => Err(plugin.fault(Fault::Load(text::shortened(&rejection)))),
        }
    }

    /// The child's status and output, unless it had to be killed.
    fn run(&self, plugin: &Plugin, mut child: Command) -> io::Result<Option<(ExitStatus, String)>> {
        // Files and not pipes, so that waiting for the child never blocks on it.
        let (mut input, mut output) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input.write_all(plugin.bytes()).and_then(|()| input.rewind())?;
        let mut child =
            child.stdin(input).stdout(output.try_clone()?).stderr(Stdio::null()).spawn()?;
        let started = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                output.rewind()?;
                return Ok(Some((status, io::read_to_string(output)?)));
            }
            if started.elapsed() > self.time || tensormill_process::signals::is_ending() {
                return child.kill().and_then(|()| child.wait()).map(|_| None);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// The child's side. It caps this whole process, which must exit with a failure after an error.
    pub fn serve(cache: &Path, memory: u64) -> io::Result<()> {
        let mut bytes = Vec::new();
        io::stdin().read_to_end(&mut bytes)?;
        cap_memory(memory)?;
        match engine::compile(&bytes, &sha256(&bytes), Some(cache)) {
            Ok(_) => Ok(()),
            Err(error) if is_from_the_system(&error) => Err(io::ErrorKind::OutOfMemory.into()),
            Err(rejection) => write!(io::stdout(), "{rejection:#}").and(io::stdout().flush()),
        }
    }
}

/// Under the cap, the system refuses a mapping or a thread. Neither says that the plugin is invalid.
fn is_from_the_system(error: &wasmtime::Error) -> bool {
    #[cfg(unix)]
    if error.is::<rustix::io::Errno>() {
        return true;
    }
    error.is::<io::Error>() || error.is::<wasmtime::OutOfMemory>()
}

#[cfg(unix)]
fn cap_memory(bytes: u64) -> io::Result<()> {
    use rustix::process::{Resource, getrlimit, setrlimit};
    for (resource, most) in [(Resource::Data, bytes), (Resource::Core, 0)] {
        let mut limit = getrlimit(resource);
        limit.current = Some(limit.current.map_or(most, |current| current.min(most)));
        setrlimit(resource, limit)?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn cap_memory(_: u64) -> io::Result<()> {
    Ok(())
}
