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

mod fetched;
mod merger;
mod meta;
mod put;
mod ready;
mod store;

pub use fetched::Fetched;
pub use merger::Merger;
pub use ready::{TimedOut, Wanted};
pub use store::Store;
pub use tensormill_core::kv::{
    Backend, BackendMeta, BatchMeta, Cell, CellMeta, Column, ColumnMeta, Columns, Content,
    FieldType, Keys, Padding, Scalar, Schema, Side, check_types, parse_key,
};
pub use tensormill_store::kv::{FileBackend, MemoryBackend, ValkeyBackend};

/// The first few of many names, for a message.
fn some_of(names: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    const MOST_LISTED: usize = 5;
    let mut names = names.into_iter();
    let listed = Vec::from_iter(names.by_ref().take(MOST_LISTED).map(|name| format!("'{name}'")));
    match names.count() {
        0 => listed.join(", "),
        more => format!(
            "{} and {} more",
            listed.join(", "),
            tensormill_core::text::grouped(more as u64)
        ),
    }
}
