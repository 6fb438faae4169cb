//! The part of Tensormill that every front shares, the browser included.
//!
//! It is synchronous and knows no engine, file system, thread or clock. A front supplies those
//! through an [`Environment`], and may supply another [`Device`] than the [`Cpu`].

mod account;
mod batch;
pub mod cache;
pub mod component;
mod cpu;
mod dataset;
mod demo;
mod device;
mod digest;
mod dtype;
mod environment;
mod error;
mod farm;
mod field;
mod float16;
mod frozen;
pub mod graph;
pub mod json;
mod limits;
mod manifest;
mod metadata;
pub mod mix;
mod picture;
pub mod pipeline;
pub mod plan;
mod quota;
pub mod recipe;
mod schema;
pub mod sharing;
mod spares;
mod storage;
mod stored;
mod summary;
mod task;
mod tensor;
pub mod text;
mod units;
pub mod video;
mod view;
mod workers;

pub use account::{Charge, MemoryAccount};
pub use batch::{Batch, Texts};
pub use cpu::{Cpu, ask_for_huge_pages};
pub use dataset::{ACTION_NAMES, Dataset, STATE_NAMES};
pub use demo::demo_dataset;
pub use device::{ByteRange, Columns, Device};
pub use digest::{Digest, sha256};
pub use dtype::{DType, Element};
pub use environment::{Bound, Environment, Observer, Role, Work};
pub use error::{Error, Fault, Result};
pub use farm::{Answers, Farm};
pub use field::{AbsentChunks, Field, FrameReader, Gap, Pages};
pub use frozen::{Frozen, StoredPlugin};
pub use limits::{Limit, Limits};
pub use manifest::{Interface, Manifest, WIT_VERSION};
pub(crate) use metadata::is_index_or_time;
pub use metadata::{Catalog, Clip, Discrepancy, Metadata, is_bookkeeping};
pub use picture::Framing;
pub use quota::{DeviceQuota, OverQuota};
pub use schema::FieldSchema;
pub use storage::{REMOTE_CONNECTIONS, Storage};
pub use stored::{
    Measures, Pooling, StatisticsFormat, StoredStatistics, export_frozen_statistics,
    export_statistics, lerobot_entry, pooled_measures, quantile_name,
};
pub use summary::{Quantile, Summary};
pub use task::{TASK, TextReader};
pub use tensor::{Tensor, TensorView, byte_len, try_with_capacity, try_zeros};
pub use units::parse_bytes;
pub use view::{Dimension, Edit, IDLE_SECONDS, IDLE_SHARE, USUAL_FPS};
pub use workers::{Job, Workers};
