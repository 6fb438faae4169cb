//! A plugin that does wrong on request, for tests of hosts. It is not embedded in any.

mod sampler;
mod transform;

tensormill_sdk::export_sampler!(sampler::Misplanner);
tensormill_sdk::export_transform!(transform::Misbehaving);
