//! Reads LeRobot, HDF5, Zarr and NumPy stores as datasets, and writes arrays as npz or safetensors.
//!
//! The crate knows no file system or clock: every byte comes through a [`ByteSource`].
//!
//! ```
//! use std::io::Cursor;
//! use std::sync::Arc;
//! use tensormill_core::DType;
//! use tensormill_formats::{ArrayFormat, ArrayHeader, MemorySource, open, write_arrays};
//!
//! let header = ArrayHeader { name: "action".into(), dtype: DType::UInt8, shape: vec![3, 2] };
//! let mut npz = Cursor::new(Vec::new());
//! write_arrays(ArrayFormat::Npz, vec![(header, &[1, 2, 3, 4, 5, 6][..])], &mut npz)?;
//!
//! let dataset = open("demo.npz", Arc::new(MemorySource::file(npz.into_inner())))?;
//! assert_eq!(dataset.field("action")?.read(1..3)?.bytes(), [3, 4, 5, 6]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod array;
mod codec;
mod element;
mod episodes;
mod graph;
mod hdf5;
mod lerobot;
mod npy;
mod parallel;
mod parquet;
mod picture;
mod recent;
mod recognize;
mod recording;
mod source;
mod strided;
mod write;
mod zarr;

pub use episodes::{open, open_with_cameras};
pub use graph::{graph_recipe, is_graph, open_arrays};
pub use lerobot::corrected_lists;
pub use lerobot::write::{Cells, Column, TableWriter, encode_picture, tasks_table};
pub use npy::Npz;
pub use recording::{Depth, OpenCamera, Quantizer, Recording};
pub use source::{
    BackgroundJob, ByteSource, Entry, Medium, MemorySource, Server, Version, list_keys,
    refuse_lfs_pointer,
};
pub use write::{ArrayFormat, ArrayHeader, write_arrays};
