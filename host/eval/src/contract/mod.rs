//! What each role promises, whatever the plugin is for.

pub mod graph_sampler;
pub mod kv_merge;
pub mod mixer;
pub mod perf_lookup;
pub mod sampler;
pub mod statistics;
pub mod transform;
pub mod user_state;

use anyhow::Result;
use tensormill::{Host, Interface};

use crate::report::Checks;

type Check = fn(&Host, &mut Checks<'_>) -> Result<()>;

/// The roles that are checked through a host in which the plugin has taken the built-in's place.
pub const REPLACEMENT_CHECKS: [(Interface, Check); 6] = [
    (Interface::Sampler, sampler::check),
    (Interface::Mixer, mixer::check),
    (Interface::Statistics, statistics::check),
    (Interface::GraphSampler, graph_sampler::check),
    (Interface::KvMerge, kv_merge::check),
    (Interface::PerfLookup, perf_lookup::check),
];
