//! The statistics role: a summary of a field that is streamed past.

use std::cell::RefCell;

use serde::de::DeserializeOwned;

use crate::bindings::statistics::exports::tensormill::data::statistics as wit;
use crate::error::parse_config;
use crate::log::report_panics;
use crate::{Field, Result, Summary, Tensor};

/// The statistics of one field, under way.
pub trait Accumulator: Sized + 'static {
    /// What is asked for.
    type Config: DeserializeOwned;

    /// Starts the first pass.
    fn new(config: Self::Config, field: &Field) -> Result<Self>;

    /// Takes in a block of frames. A 0 in `mask` leaves that element out.
    fn update(&mut self, block: &Tensor, mask: Option<&[u8]>) -> Result<()>;

    /// Removes what this pass has taken in so far, and returns it as bytes.
    fn take_partial(&mut self) -> Result<Vec<u8>>;

    /// Takes in the partial result of an accumulator with the same configuration and history.
    fn merge(&mut self, partial: &[u8]) -> Result<()>;

    /// Ends a pass. Returns the result, or `None` to have the same frames sent again.
    fn end_pass(&mut self) -> Result<Option<Summary>>;
}

/// Makes an [`Accumulator`] the component's export.
#[macro_export]
macro_rules! export_statistics {
    ($accumulator:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::statistics::Export<$accumulator>;
            $crate::bindings::statistics::export!(Export with_types_in $crate::bindings::statistics);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::statistics::Export<$accumulator>> = None;
    };
}

#[doc(hidden)]
pub struct Export<A>(RefCell<A>);

impl<A: Accumulator> wit::Guest for Export<A> {
    type Accumulator = Self;
}

impl<A: Accumulator> wit::GuestAccumulator for Export<A> {
    fn create(config: String, field: Field) -> Result<wit::Accumulator> {
        report_panics();
        Ok(wit::Accumulator::new(Self(A::new(parse_config(&config)?, &field)?.into())))
    }

    fn update(&self, block: Tensor, mask: Option<Vec<u8>>) -> Result<()> {
        self.0.borrow_mut().update(&block, mask.as_deref())
    }

    fn take_partial(&self) -> Result<Vec<u8>> {
        self.0.borrow_mut().take_partial()
    }

    fn merge(&self, partial: Vec<u8>) -> Result<()> {
        self.0.borrow_mut().merge(&partial)
    }

    fn end_pass(&self) -> Result<Option<Summary>> {
        self.0.borrow_mut().end_pass()
    }
}
