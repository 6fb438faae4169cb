//! Runs components in wasmtime, within limits. `docs/sandbox.md` has the threat model.

mod bindings;
mod cache;
mod convert;
mod device;
mod engine;
mod float_mode;
mod instance;
mod meter;
mod plugin;
mod roles;
mod rule;

pub use meter::Usage;
pub use plugin::{Plugin, Policy, builtin, load};
pub use rule::RuleInstance;
pub use tensormill_core::{Interface, Manifest, WIT_VERSION};
