//! The path from stored data to a model's batch, through sandboxed WebAssembly components.
//!
//! ```
//! use tensormill::{Loader, Mode, Recipe};
//!
//! let dataset = tensormill::demo_dataset()?; // or tensormill::open("pusht.zarr")?
//! let recipe = Recipe::new().window("state", 0).window("action", 0..16).normalize(Mode::MeanStd);
//! let loader = Loader::new(&dataset, &recipe)?;
//! for batch in loader.epoch(0) {
//!     let batch = batch?;
//!     assert_eq!(batch["action"].shape(), [batch.samples(), 16, 2]);
//!     let actions: &[f32] = batch["action"].as_slice()?;
//! }
//! # Ok::<(), tensormill::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | get data | [`open`], [`Dataset::from_tensors`], [`Download`], [`demo_dataset`] |
//! | say what a batch holds | [`Recipe`], [`read_recipe`] |
//! | get batches, on one rank or many, and resume | [`Loader`], [`LoaderBuilder`], [`Checkpoint`] |
//! | get them as `wgpu::Buffer`s | [`Gpu`], [`GpuTensor`], [`AutoLoader`] |
//! | get statistics | [`Host::statistics`], [`Host::export_statistics`] |
//! | find bad data | [`Host::check`], [`Host::correct_statistics`] |
//! | normalize and denormalize at deployment | [`FrozenRecipe`] |
//! | load plugins, set limits and threads | [`Host`], [`Plugin`], [`Limits`] |
//! | compare or save an epoch | [`Digest`], [`BatchWriter`] |
//! | get subgraphs, time windows and masks | [`GraphFolder`], [`GraphData`] |
//! | keep and update a vector for each user | [`UserStore`], [`UserRule`] |
//! | put ragged batches in a key-value store | [`kv`] |
//! | ask what an operator costs | [`perf`] |
//!
//! What these pages show keeps working in later versions. The crates beneath this one are no API.

mod auto;
mod builtin;
pub mod check;
mod correction;
mod disk;
mod fetch;
mod files;
mod frame_cache;
mod frozen;
pub mod graph;
mod host;
pub mod kv;
mod loader;
mod memory;
pub mod perf;
mod resolve;
mod statistics;
pub mod users;
mod writer;

pub use auto::AutoLoader;
pub use correction::Correction;
pub use fetch::Download;
pub use files::{open, read_recipe};
#[doc(hidden)]
pub use files::{read_settings, write_atomically};
pub use frozen::FrozenRecipe;
pub use graph::{GraphData, GraphFolder};
pub use host::Host;
pub use loader::{Batches, Checkpoint, Loader, LoaderBuilder};
pub use tensormill_core::component::{Accumulator, Outline};
pub use tensormill_core::pipeline::{StatisticsOptions, Tensors};
pub use tensormill_core::recipe::{
    Channels, Episodes, FieldSpec, Fit, ImageSpec, Mode, Offsets, Pad, Part, Pixels, Preset,
    Recipe, Residency, TransformSpec,
};
pub use tensormill_core::video::{Decoding, Encoding};
pub use tensormill_core::{
    Batch, Clip, Cpu, DType, Dataset, Device, Digest, Element, Error, Fault, Field, FieldSchema,
    FrameReader, Limit, Limits, Metadata, Observer, Quantile, Result, StatisticsFormat,
    StoredStatistics, Summary, TASK, Tensor, TensorView, Texts, demo_dataset,
};
pub use tensormill_device::{Gpu, GpuTensor, GpuUsage, wgpu};
pub use tensormill_sandbox::{Interface, Manifest, Plugin, Usage, WIT_VERSION};
#[doc(hidden)]
pub use tensormill_video::search_for_libavcodec_in;
pub use users::{UserRule, UserState, UserStore};
pub use writer::BatchWriter;
