//! The part of Tensormill that every front shares, the browser included.
//!
//! It is synchronous and knows no engine, file system, thread or clock. A front supplies those
//! through an [`Environment`] and a [`Device`].

mod batch;
pub mod component;
mod dataset;
mod demo;
mod device;
mod digest;
mod dtype;
mod environment;
mod error;
mod field;
mod limits;
pub mod pipeline;
pub mod plan;
pub mod recipe;
mod schema;
mod summary;
mod tensor;
pub mod text;

pub use batch::Batch;
pub use dataset::Dataset;
pub use demo::demo_dataset;
pub use device::Device;
pub use digest::{Digest, sha256};
pub use dtype::{DType, Element};
pub use environment::{Environment, Observer, Role, Work};
pub use error::{Error, Fault, Result};
pub use field::{AbsentChunks, Field, FrameReader};
pub use limits::{Limit, Limits};
pub use schema::FieldSchema;
pub use summary::{Quantile, Summary};
pub use tensor::{Tensor, TensorView, byte_len, try_with_capacity};
