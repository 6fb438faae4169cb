//! The one engine configuration.

use std::sync::LazyLock;

use tensormill_core::Limit;
use wasmtime::component::{HasSelf, Linker};
use wasmtime::{Config, Engine, format_err};

use crate::bindings::{device, log};
use crate::meter::Meter;

/// Room for the host's own frames, which share a call's stack with the guest's.
const HOST_STACK_BYTES: usize = 1 << 20;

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

pub fn linker() -> wasmtime::Result<&'static Linker<Meter>> {
    LINKER.as_ref().map_err(|error| format_err!("{error:#}"))
}

/// A component's native code, from an engine that shares no lock with any other.
pub fn precompile(bytes: &[u8]) -> wasmtime::Result<Vec<u8>> {
    Engine::new(&config())?.precompile_component(bytes)
}
