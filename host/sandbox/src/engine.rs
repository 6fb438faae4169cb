//! The one engine configuration, and compiling with it.

use std::path::Path;
use std::sync::LazyLock;
use std::thread;

use tensormill_core::Limit;
use wasmtime::component::{Component, HasSelf, InstancePre, Linker};
use wasmtime::{Config, Engine, format_err};

use crate::bindings::{device, log};
use crate::cache::Cache;
use crate::float_mode::DefaultFloatMode;
use crate::meter::Meter;

/// Room for the host's own frames, which share a call's stack with the guest's.
const HOST_STACK_BYTES: usize = 1 << 20;
const COMPILER_STACK_BYTES: usize = 16 << 20;

static LINKER: LazyLock<wasmtime::Result<Linker<Meter>>> = LazyLock::new(|| {
    let mut linker = Linker::new(&Engine::new(&config())?);
    log::add_to_linker::<_, HasSelf<_>>(&mut linker, |meter| meter)?;
    device::add_to_linker::<_, HasSelf<_>>(&mut linker, |meter: &mut Meter| &mut meter.grant)?;
    Ok(linker)
});

fn config() -> Config {
    let mut config = Config::new();
    // A PyTorch worker replaces the SIGSEGV handler, so every access is checked in code instead.
    config.signals_based_traps(false);
    // The usual 4 GiB for each instance would soon exhaust a cluster's `ulimit -v`.
    config.memory_reservation(0).memory_guard_size(0).memory_init_cow(false);
    config.memory_reservation_for_growth(16 << 20);
    // Fuel returns control to the host without a timer thread, which a fork would lose.
    config.consume_fuel(true);
    // Calls run on stacks of their own, so the calling thread's may be small.
    config
        .max_wasm_stack(Limit::STACK_BYTES)
        .async_stack_size(Limit::STACK_BYTES + HOST_STACK_BYTES);
    // Relaxed SIMD gives different results on different processors.
    config.wasm_relaxed_simd(false);
    config.wasm_memory64(false);
    config.wasm_backtrace_max_frames(None).generate_address_map(false);
    config
}

/// Compiles a component, or takes it from the cache in `cache_folder`.
pub fn compile(
    bytes: &[u8],
    sha256: &str,
    cache_folder: Option<&Path>,
) -> wasmtime::Result<InstancePre<Meter>> {
    let work = || {
        let _mode = DefaultFloatMode::enter();
        let linker = LINKER.as_ref().map_err(|error| format_err!("{error:#}"))?;
        let cache = cache_folder.and_then(|folder| Cache::open(folder, linker.engine()));
        let component = match cache.as_ref().and_then(|cache| cache.get(sha256)) {
            Some(component) => component,
            None => {
                let component = Component::from_binary(linker.engine(), bytes)?;
                cache.inspect(|cache| cache.put(sha256, &component));
                component
            }
        };
        linker.instantiate_pre(&component)
    };
    // The compiler needs more stack than a host application's thread may have.
    thread::scope(|scope| {
        let compiler = thread::Builder::new().name("tensormill-compile".into());
        let compiler = compiler.stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, work)?;
        compiler.join().unwrap_or_else(|_| Err(format_err!("the compiler gave up on it")))
    })
}
