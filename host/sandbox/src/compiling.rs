//! Compiling a plugin within the limits, or taking it from the cache.
//!
//! The engine promises nothing about the time and memory that compiling takes, and cannot be
//! interrupted. So any plugin but this release's built-ins is compiled in a child process.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use tensormill_core::{Error, Fault, Limit, Limits, Result, text};
use tensormill_process::{POLL_INTERVAL, fork, go_on};
use wasmtime::component::{Component, InstancePre};

use crate::cache::Cache;
use crate::float_mode::DefaultFloatMode;
use crate::meter::Meter;
use crate::{Plugin, Policy, engine};

/// The compiler needs more stack than a host application's thread may have.
const STACK_BYTES: usize = 16 << 20;
const NOTICE_DELAY: Duration = Duration::from_secs(2);
const NOTICE_INTERVAL: Duration = Duration::from_secs(15);

/// Compiles on a thread of its own, which a cancelled caller leaves behind.
pub fn compile(plugin: &Plugin, policy: &Policy) -> Result<InstancePre<Meter>> {
    if let Some(objection) = plugin.manifest().objection() {
        return Err(unloadable(plugin, objection));
    }
    // Forks wait for all of this, since a store compiles its component with its own locks held.
    let _busy = fork::enter()?;
    let (own, terms, (done, waiting)) = (plugin.clone(), policy.clone(), channel());
    let interest = Arc::new(());
    let watch = Arc::downgrade(&interest);
    let work = move || done.send(load(&own, &terms, &|| watch.strong_count() == 0));
    let compiler = thread::Builder::new().name("tensormill-compile".into()).stack_size(STACK_BYTES);
    compiler.spawn(work).map_err(cannot_start)?;
    let (started, mut due) = (Instant::now(), NOTICE_DELAY);
    loop {
        go_on(&*policy.observer)?;
        match waiting.recv_timeout(POLL_INTERVAL) {
            Ok(compiled) => return compiled,
            Err(RecvTimeoutError::Timeout) => {}
            Err(_) => return Err(unloadable(plugin, "the compiler gave up on it")),
        }
        if started.elapsed() > due {
            let (name, size) = (plugin.name(), text::bytes(plugin.bytes().len() as u64));
            let seconds = started.elapsed().as_secs();
            policy
                .observer
                .notice(&format!("compiling plugin '{name}' ({size}), {seconds} s so far"));
            due = started.elapsed() + NOTICE_INTERVAL;
        }
        if cfg!(not(unix))
            && !plugin.is_embedded()
            && started.elapsed() > policy.limits.compile_time
        {
            return Err(plugin.fault(policy.limits.exceeded(Limit::CompileTime)));
        }
    }
}

fn load(
    plugin: &Plugin,
    policy: &Policy,
    is_cancelled: &dyn Fn() -> bool,
) -> Result<InstancePre<Meter>> {
    let (_busy, _mode) = (fork::enter_at_once()?, DefaultFloatMode::enter());
    let rejected = |error| unloadable(plugin, format!("{error:#}"));
    let linker = engine::linker().map_err(rejected)?;
    let cache = policy.cache.as_ref().and_then(|folder| Cache::open(folder, linker.engine()));
    // SAFETY: the code is this engine's own work, from here or from a cache that only this user can
    // have written to.
    #[allow(unsafe_code)]
    let deserialize = |code: &[u8]| unsafe { Component::deserialize(linker.engine(), code) };
    let cached = cache.as_ref().and_then(|it| it.get(plugin.sha256(), deserialize));
    let component = match cached {
        Some(component) => component,
        None => {
            let code = match plugin.is_embedded() {
                true => engine::precompile(plugin.bytes()).map_err(rejected)?,
                false => capped(plugin, &policy.limits, is_cancelled)?,
            };
            cache.filter(|_| policy.fills_cache).inspect(|cache| cache.put(plugin.sha256(), &code));
            deserialize(&code).map_err(rejected)?
        }
    };
    linker.instantiate_pre(&component).map_err(rejected)
}

#[cfg(unix)]
fn capped(plugin: &Plugin, limits: &Limits, is_cancelled: &dyn Fn() -> bool) -> Result<Vec<u8>> {
    use tensormill_process::capped::{self, Stop};
    const CODE: u8 = 0;
    const REJECTION: u8 = 1;
    let bytes = plugin.bytes();
    let work = || {
        let (mut reply, kind) = match std::panic::catch_unwind(|| engine::precompile(bytes)) {
            Ok(Ok(code)) => (code, CODE),
            Ok(Err(error)) if error.is::<wasmtime::OutOfMemory>() => return Vec::new(),
            Ok(Err(error)) => (format!("{error:#}").into(), REJECTION),
            Err(_) => ("the compiler gave up on it".into(), REJECTION),
        };
        reply.reserve_exact(1);
        reply.push(kind);
        reply
    };
    let outcome = capped::run(limits.compile_time, limits.compile_memory, work, is_cancelled);
    let mut reply = match outcome.map_err(cannot_start)? {
        Err(Stop::Cancelled) => return Err(Error::Cancelled),
        Err(Stop::Time) => return Err(plugin.fault(limits.exceeded(Limit::CompileTime))),
        Err(Stop::Died) => Vec::new(),
        Ok(reply) => reply,
    };
    match reply.pop() {
        Some(CODE) => Ok(reply),
        Some(_) => Err(unloadable(plugin, String::from_utf8_lossy(&reply))),
        None => Err(plugin.fault(limits.exceeded(Limit::CompileMemory))),
    }
}

/// Without a fork, only the caller's wait is bounded.
#[cfg(not(unix))]
fn capped(plugin: &Plugin, _: &Limits, _: &dyn Fn() -> bool) -> Result<Vec<u8>> {
    engine::precompile(plugin.bytes()).map_err(|error| unloadable(plugin, format!("{error:#}")))
}

fn unloadable(plugin: &Plugin, cause: impl AsRef<str>) -> Error {
    plugin.fault(Fault::Load(text::shortened(cause.as_ref())))
}

fn cannot_start(error: std::io::Error) -> Error {
    Error::Memory(format!("cannot start the compiler: {error}"))
}
