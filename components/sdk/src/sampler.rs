//! The sampler role: which frames make each sample, and in what order.

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use crate::Result;
use crate::bindings::sampler::exports::tensormill::data::sampler as wit;
use crate::error::parse_config;
use crate::log::report_panics;
pub use wit::{Outline, Plan, Runs, Starts, Window};

/// Plans the samples of a dataset, without seeing its values.
pub trait Sampler: Sized + 'static {
    /// The recipe's sampling options that this sampler uses.
    type Config: DeserializeOwned;

    /// A sampler over episodes that end at these frames, exclusive.
    fn new(config: Self::Config, episode_ends: &[u64], windows: &[Window]) -> Result<Self>;

    /// Describes an epoch.
    fn outline(&self) -> Outline;

    /// Plans `count` of this rank's samples in an epoch, from position `first` on.
    fn plan_epoch(&mut self, epoch: u64, first: u64, count: u32) -> Result<Plan>;

    /// Plans the samples at these indexes among all windows, unshuffled.
    fn plan_samples(&mut self, indexes: &[u64]) -> Result<Plan>;
}

/// Makes a [`Sampler`] the component's export.
#[macro_export]
macro_rules! export_sampler {
    ($sampler:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::sampler::Export<$sampler>;
    $crate::bindings::sampler::export!(Export with_types_in $crate::bindings::sampler);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::sampler::Export<$sampler>> = None;
    };
}

#[doc(hidden)]
pub struct Export<S>(RefCell<S>);

impl<S: Sampler> wit::Guest for Export<S> {
    type Planner = Self;
}

impl<S: Sampler> wit::GuestPlanner for Export<S> {
    fn create(config: String, ends: Vec<u64>, windows: Vec<Window>) -> Result<wit::Planner> {
        report_panics();
        Ok(wit::Planner::new(Self(S::new(parse_config(&config)?, &ends, &windows)?.into())))
    }

    fn outline(&self) -> Outline {
        self.0.borrow().outline()
    }

    fn plan_epoch(&self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        self.0.borrow_mut().plan_epoch(epoch, first, count)
    }

    fn plan_samples(&self, indexes: Vec<u64>) -> Result<Plan> {
        self.0.borrow_mut().plan_samples(&indexes)
    }
}
