//! The mixer role: which source each sample of a mixture comes from.

use serde::de::DeserializeOwned;

use crate::Result;
use crate::bindings::mixer::exports::tensormill::data::mixer as wit;
use crate::error::parse_config;
use crate::log::report_panics;
pub use wit::{Plan, Source};

/// Maps the positions of an epoch to draws from sources, without seeing their values.
pub trait Mixer: Sized + 'static {
    /// The options that this mixer uses.
    type Config: DeserializeOwned;

    /// A mixer over these sources.
    fn new(config: Self::Config, sources: &[Source]) -> Result<Self>;

    /// Plans `count` positions of an epoch, from `first` on.
    fn plan_epoch(&self, epoch: u64, first: u64, count: u32) -> Result<Plan>;
}

/// Makes a [`Mixer`] the component's export.
#[macro_export]
macro_rules! export_mixer {
    ($mixer:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::mixer::Export<$mixer>;
    $crate::bindings::mixer::export!(Export with_types_in $crate::bindings::mixer);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::mixer::Export<$mixer>> = None;
    };
}

#[doc(hidden)]
pub struct Export<M>(M);

impl<M: Mixer> wit::Guest for Export<M> {
    type Planner = Self;
}

impl<M: Mixer> wit::GuestPlanner for Export<M> {
    fn create(config: String, sources: Vec<Source>) -> Result<wit::Planner> {
        report_panics();
        Ok(wit::Planner::new(Self(M::new(parse_config(&config)?, &sources)?)))
    }

    fn plan_epoch(&self, epoch: u64, first: u64, count: u32) -> Result<Plan> {
        self.0.plan_epoch(epoch, first, count)
    }
}
