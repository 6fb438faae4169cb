//! Write Tensormill components in Rust.
//!
//! Implement the trait of a role and export it. The same crate builds natively, so plain
//! `cargo test` checks its logic.
//!
//! ```
//! use tensormill_sdk::prelude::*;
//!
//! /// The struct is the step's configuration in a recipe.
//! #[derive(serde::Deserialize)]
//! struct Scale {
//!     field: String,
//!     factor: f32,
//! }
//!
//! impl Transform for Scale {
//!     fn describe(&self, schema: &Schema) -> Result<Description> {
//!         Ok(Description::new(Scope::Frame).updates(schema.field_of::<f32>(&self.field)?))
//!     }
//!
//!     fn forward(&self, batch: &mut Batch) -> Result<()> {
//!         batch.array_mut::<f32>(&self.field)?.mapv_inplace(|x| x * self.factor);
//!         Ok(())
//!     }
//! }
//!
//! export_transform!(Scale);
//!
//! let mut batch = Batch::new().with("x", ndarray::arr1(&[1.0f32, 2.0]));
//! Scale { field: "x".into(), factor: 3.0 }.forward(&mut batch)?;
//! assert_eq!(batch.tensor("x")?.as_slice::<f32>()?, [3.0, 6.0]);
//! # Ok::<(), Error>(())
//! ```

mod batch;
#[doc(hidden)]
pub mod bindings;
pub mod device;
mod element;
mod error;
pub mod graph_sampler;
pub mod kv_merge;
mod log;
pub mod mixer;
pub mod perf_lookup;
mod random;
pub mod sampler;
mod schema;
pub mod statistics;
mod tensor;
pub mod transform;
pub mod user_state;

pub use batch::Batch;
pub use bindings::types::{Dtype, Error, Field, Layout, Quantile, Summary, Tensor};
pub use element::Element;
pub use error::Result;
pub use log::log;
#[doc(hidden)]
pub use log::report_panics;
pub use random::Rng;
pub use schema::Schema;
pub use {half, ndarray};

/// All that a transform needs.
pub mod prelude {
    pub use crate::transform::{Description, Scope, Transform};
    pub use crate::{Batch, Dtype, Error, Field, Result, Rng, Schema, Summary, Tensor};
    pub use crate::{export_transform, log, ndarray};
}
