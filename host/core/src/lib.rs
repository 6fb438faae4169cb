//! The part of Tensormill that every front shares, the browser included.
//!
//! It is synchronous and knows no engine, file system, thread or clock.

mod dataset;
mod dtype;
mod error;
mod field;
mod tensor;
pub mod text;

pub use dataset::Dataset;
pub use dtype::{DType, Element};
pub use error::{Error, Result};
pub use field::{AbsentChunks, Field, FrameReader};
pub use tensor::{Tensor, byte_len, try_with_capacity};
