//! The graph-sampler role: the nodes, edges, days and masks of a step on a graph.

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use crate::Result;
use crate::bindings::graph_sampler::exports::tensormill::data::graph_sampler as wit;
use crate::error::parse_config;
use crate::log::report_panics;
pub use wit::{Induced, Rates, Span, Topology};

/// A sampler over one graph. A `key` must be its only source of randomness.
pub trait GraphSampler: Sized + 'static {
    /// The number of days, and the recipe's options for windows and periods.
    type Config: DeserializeOwned;

    /// A sampler for this graph, whose indexes the host has checked.
    fn new(config: Self::Config, topology: Topology) -> Result<Self>;

    /// The days that can be a step's: ascending, or shuffled by a key.
    fn target_days(
        &self,
        has_target: &[bool],
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>>;

    /// The window that ends on `day`, and its targets.
    fn days(&self, day: u32, horizons: u32) -> Result<Span>;

    /// Different nodes of a fold: `size` of them, or all if it has fewer.
    fn draw(&mut self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>>;

    /// The edges whose ends are both among these nodes, which exist.
    fn induce(&mut self, nodes: &[u32]) -> Result<Induced>;

    /// A byte for each group, step and node, which is 1 where the input is hidden.
    fn masks(
        &self,
        blackouts: &[bool],
        rates: Rates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>>;
}

/// Makes a [`GraphSampler`] the component's export.
#[macro_export]
macro_rules! export_graph_sampler {
    ($sampler:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::graph_sampler::Export<$sampler>;
            $crate::bindings::graph_sampler::export!(
                Export with_types_in $crate::bindings::graph_sampler
            );
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::graph_sampler::Export<$sampler>> = None;
    };
}

#[doc(hidden)]
pub struct Export<S>(RefCell<S>);

impl<S: GraphSampler> wit::Guest for Export<S> {
    type Sampler = Self;
}

impl<S: GraphSampler> wit::GuestSampler for Export<S> {
    fn create(config: String, topology: Topology) -> Result<wit::Sampler> {
        report_panics();
        Ok(wit::Sampler::new(Self(S::new(parse_config(&config)?, topology)?.into())))
    }

    fn target_days(
        &self,
        has_target: Vec<bool>,
        period: Option<u32>,
        key: Option<u64>,
    ) -> Result<Vec<u32>> {
        self.0.borrow().target_days(&has_target, period, key)
    }

    fn days(&self, day: u32, horizons: u32) -> Result<Span> {
        self.0.borrow().days(day, horizons)
    }

    fn draw(&self, fold: i64, size: u32, key: u64) -> Result<Vec<u32>> {
        self.0.borrow_mut().draw(fold, size, key)
    }

    fn induce(&self, nodes: Vec<u32>) -> Result<Induced> {
        self.0.borrow_mut().induce(&nodes)
    }

    fn masks(
        &self,
        blackouts: Vec<bool>,
        rates: Rates,
        steps: u32,
        nodes: u32,
        key: u64,
    ) -> Result<Vec<u8>> {
        self.0.borrow().masks(&blackouts, rates, steps, nodes, key)
    }
}
