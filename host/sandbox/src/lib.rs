//! Runs components in wasmtime, within limits. `docs/sandbox.md` has the threat model.

mod bindings;
mod cache;
mod convert;
mod device;
mod engine;
mod float_mode;
mod instance;
mod manifest;
mod meter;
mod plugin;
mod roles;
mod rule;

pub use manifest::{Interface, Manifest, WIT_VERSION};
pub use meter::Usage;
pub use plugin::{Plugin, Policy, builtin, load};
pub use rule::RuleInstance;
