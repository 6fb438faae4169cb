//! A plugin that does wrong on request, for tests of hosts. It is not embedded in any.

mod named;
mod sampler;
mod transform;

pub use transform::Misbehaving;

tensormill_sdk::export_sampler!(sampler::Misplanner);
