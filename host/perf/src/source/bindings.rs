//! The generated bindings of `wit/perf-lookup.wit`.
#![allow(unsafe_code, clippy::all, clippy::undocumented_unsafe_blocks)]

pub use self::exports::tensormill::data::perf_lookup;

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "perf-lookup-plugin",
    with: { "tensormill:data/types": tensormill_sandbox::wit_types },
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});
