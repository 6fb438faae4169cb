//! Runs components in wasmtime, within limits. `docs/sandbox.md` has the threat model.

mod bindings;
mod cache;
mod convert;
mod device;
mod engine;
mod float_mode;
pub mod graph;
mod instance;
pub mod kv;
mod meter;
pub mod perf;
mod plugin;
mod roles;
mod rule;

pub use meter::Usage;
pub use plugin::{Plugin, Policy, builtin, load};
pub use rule::RuleInstance;
pub use tensormill_core::{Interface, Manifest, WIT_VERSION};
