//! Ragged batches into a key-value store and back: in memory, in a file, or on Valkey.
//!
//! ```
//! use tensormill::Tensor;
//! use tensormill::kv::{Column, Store, Padding, Side};
//!
//! let store = Store::in_memory()?; // or Store::open("redis://…", &host)?
//! let tokens = Tensor::from_slice(&[3], &[1i64, 2, 3])?;
//! let rows = Column::Ragged { values: tokens.view(), axis: 0, offsets: vec![0, 2, 3] };
//! store.put(&[8, 9], [("tokens", rows)])?;
//!
//! let batch = store.fetch(&[9, 8], None)?.pad("tokens", Padding::new(Side::Left))?.merge()?;
//! let Column::Padded { values, mask } = &batch["tokens"] else { unreachable!() };
//! assert_eq!(values.as_slice::<i64>()?, [0, 3, 1, 2]);
//! assert_eq!(mask.as_slice::<bool>()?, [false, true, true, true]);
//! # Ok::<(), tensormill::Error>(())
//! ```

mod backend;
mod merger;
mod samples;
mod store;
mod types;

pub use backend::{
    Backend, BackendMeta, ClaimRequest, ClaimState, FileBackend, MemoryBackend, PartSink, Parts,
    Settlement, ValkeyBackend, check_types,
};
pub use merger::Merger;
#[doc(hidden)]
pub use merger::plan::{CheckedPlan, Plan};
pub use samples::{SampleField, SampleFile, SampleFormat};
pub use store::{Claim, ClaimLost, ClaimOptions, Fetched, Store, TimedOut, Wanted};
use types::check_name;
pub use types::{
    BatchMeta, Cell, CellMeta, Column, ColumnMeta, Columns, Content, FieldType, Keys, Nested,
    Origin, Padding, Scalar, Schema, Side, parse_key,
};
