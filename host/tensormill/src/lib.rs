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
//! | get data, from a path or an address | [`open`], [`Dataset::from_tensors`], [`Download`], [`demo_dataset`] |
//! | clean, mix and save datasets | [`Dataset::edited`], [`Dataset::mix`], [`Host::save`] |
//! | say what a batch holds | [`Recipe`], [`read_recipe`] |
//! | get batches, on one rank or many, and resume | [`Loader`], [`LoaderBuilder`], [`Checkpoint`] |
//! | get them as `wgpu::Buffer`s | [`Gpu`], [`GpuTensor`], [`AutoLoader`] |
//! | get statistics | [`Host::statistics`], [`Host::export_statistics`] |
//! | find bad data | [`Host::check`], [`Host::correct_statistics`] |
//! | normalize and denormalize at deployment | [`FrozenRecipe`] |
//! | read and write LeRobot's and openpi's checkpoints | [`FrozenRecipe::from_checkpoint`], [`FrozenRecipe::export`] |
//! | run a plugin on your own tensors | [`Step`] |
//! | load plugins, set limits and threads | [`Host`], [`Plugin`], [`Limits`] |
//! | compare or save an epoch | [`Digest`], [`BatchWriter`] |
//! | get subgraphs, time windows and masks | [`GraphFolder`], [`GraphData`], [`GraphLoader`] |
//! | keep and update a vector for each user | [`UserStore`], [`UserRule`] |
//! | put ragged batches in a key-value store | [`kv`] |
//! | ask what an operator costs | [`perf`] |
//!
//! The features `datasets`, `video`, `remote`, `fetch`, `gpu`, `kv`, `users` and `perf` are all on by default.
//! Without them, the crate hosts plugins and runs frozen recipes.
//!
//! What these pages show keeps working in later versions, except for [`front`]. The crates beneath
//! this one are no API.

#[cfg(feature = "gpu")]
mod auto;
#[cfg(feature = "datasets")]
pub mod check;
mod checkpoint;
#[cfg(feature = "datasets")]
mod correction;
#[cfg(feature = "datasets")]
mod disk;
mod farm;
#[cfg(feature = "fetch")]
mod fetch;
#[cfg(feature = "video")]
mod frame_cache;
pub mod front;
mod frozen;
pub mod graph;
mod host;
mod loader;
mod memory;
#[cfg(feature = "datasets")]
mod mixture_file;
#[cfg(feature = "datasets")]
mod opening;
mod resolve;
#[cfg(feature = "video")]
mod save;
mod sharing;
mod statistics;
mod step;
#[cfg(feature = "datasets")]
mod writer;

#[cfg(feature = "gpu")]
pub use auto::AutoLoader;
pub use checkpoint::OpenPiOptions;
#[cfg(feature = "datasets")]
pub use correction::Correction;
#[cfg(feature = "fetch")]
pub use fetch::Download;
pub use frozen::FrozenRecipe;
pub use graph::{GraphData, GraphFolder, GraphLoader, GraphOptions};
pub use host::Host;
pub use loader::{Batches, Checkpoint, Loader, LoaderBuilder, Pass};
#[cfg(feature = "datasets")]
pub use opening::open;
pub use resolve::read_recipe;
#[cfg(feature = "video")]
pub use save::{Pictures, SaveOptions};
pub use step::Step;
pub use tensormill_core::component::{Accumulator, Outline};
pub use tensormill_core::mix::{SOURCE, Source};
pub use tensormill_core::pipeline::{StatisticsOptions, Tensors};
pub use tensormill_core::recipe::{
    Absent, Channels, Episodes, FieldSpec, Fit, ImageSpec, Mode, Offsets, Pad, Part, Pixels,
    Preset, Recipe, Residency, TransformSpec,
};
pub use tensormill_core::video::{Decoding, Encoding};
pub use tensormill_core::{
    Batch, Clip, Cpu, DType, Dataset, Device, Digest, Dimension, Edit, Element, Error, Fault,
    Field, FieldSchema, FrameReader, Frozen, Limit, Limits, Metadata, Observer, Quantile, Result,
    StatisticsFormat, StoredStatistics, Summary, TASK, Tensor, TensorView, Texts, demo_dataset,
};
#[cfg(feature = "gpu")]
pub use tensormill_gpu::{Gpu, GpuTensor, GpuUsage, wgpu};
#[cfg(feature = "kv")]
#[doc(inline)]
pub use tensormill_kv as kv;
#[cfg(feature = "perf")]
#[doc(inline)]
pub use tensormill_perf as perf;
pub use tensormill_sandbox::{Interface, Manifest, Plugin, Sandbox, Usage, WIT_VERSION};
#[cfg(feature = "users")]
#[doc(inline)]
pub use tensormill_users as users;
#[cfg(feature = "users")]
pub use users::{UserRule, UserState, UserStore};
#[cfg(feature = "datasets")]
pub use writer::BatchWriter;
