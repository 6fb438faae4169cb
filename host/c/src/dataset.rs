//! Datasets.

use std::ffi::c_char;

use tensormill::Dataset;

use crate::status::{TensormillStatus, make, string};

/// Fields over the same frames, cut into episodes.
pub struct TensormillDataset(pub Dataset);

/// Opens a dataset in any of the formats: LeRobot, HDF5, Zarr or NumPy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_dataset_open(
    path: *const c_char,
    out: *mut *mut TensormillDataset,
) -> TensormillStatus {
    make(out, || tensormill::open(string(path, "path")?).map(TensormillDataset))
}

/// Makes the small synthetic dataset of `tensormill demo`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_dataset_demo(
    out: *mut *mut TensormillDataset,
) -> TensormillStatus {
    make(out, || tensormill::demo_dataset().map(TensormillDataset))
}

/// Frees a dataset.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_dataset_free(_dataset: Option<Box<TensormillDataset>>) {}
