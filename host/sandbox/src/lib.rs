//! Runs components in wasmtime, within limits. `docs/sandbox.md` has the threat model.
//!
//! The pipeline's roles are bound here. Any other role generates its bindings in its own crate,
//! over [`wit_types`], and gets an [`Instance`] from [`Policy::instantiate`].

mod bindings;
pub mod builtin;
mod cache;
mod compiling;
mod convert;
mod device;
mod engine;
mod float_mode;
mod graph;
mod instance;
mod meter;
mod mixer;
mod plugin;
mod roles;
mod sandbox;
mod transforms;

pub use bindings::types as wit_types;
pub use convert::lift::shape as lift_shape;
pub use convert::lower::shape as lower_shape;
pub use convert::{lift_dtype, lower_dtype};
pub use instance::Instance;
pub use meter::Usage;
pub use plugin::Plugin;
pub use sandbox::{Policy, Sandbox};
pub use tensormill_core::{Interface, Manifest, WIT_VERSION};
