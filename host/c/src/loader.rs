//! Loaders and their epochs.

use std::ffi::{CString, c_char};

use tensormill::{Batches, Checkpoint, Error, Loader};

use crate::dataset::TensormillDataset;
use crate::host::{TensormillHost, or_default};
use crate::options::TensormillLoaderOptions;
use crate::recipe::TensormillRecipe;
use crate::status::{TensormillStatus, given, make, string};
use crate::tensors::TensormillTensors;

/// A recipe fitted to a dataset, ready to give batches.
pub struct TensormillLoader {
    pub loader: Loader,
    fingerprint: CString,
}

/// Fits a recipe and loads its fields. The host and the options may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_loader_new(
    host: Option<&TensormillHost>,
    dataset: Option<&TensormillDataset>,
    recipe: Option<&TensormillRecipe>,
    options: Option<&TensormillLoaderOptions>,
    out: *mut *mut TensormillLoader,
) -> TensormillStatus {
    make(out, || {
        let (host, defaults) = (or_default(host), TensormillLoaderOptions::default());
        let builder = Loader::builder(&given(dataset, "dataset")?.0, &given(recipe, "recipe")?.0);
        let loader = options.unwrap_or(&defaults).apply(builder.host(&host)).build()?;
        let fingerprint = CString::new(loader.fingerprint()).unwrap_or_default();
        Ok(TensormillLoader { loader, fingerprint })
    })
}

/// The number of batches in an epoch, or 0 for a null loader.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_batches(loader: Option<&TensormillLoader>) -> u64 {
    loader.map_or(0, |it| it.loader.batches())
}

/// A hash of the data and recipe, to store with a checkpoint. It lasts as long as the loader.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_fingerprint(
    loader: Option<&TensormillLoader>,
) -> *const c_char {
    loader.map_or(c"", |it| &it.fingerprint).as_ptr()
}

/// Frees a loader.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_loader_free(_loader: Option<Box<TensormillLoader>>) {}

/// The batches of one epoch.
pub struct TensormillEpoch(Batches);

/// Starts an epoch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_epoch_start(
    loader: Option<&TensormillLoader>,
    epoch: u64,
    out: *mut *mut TensormillEpoch,
) -> TensormillStatus {
    make(out, || Ok(TensormillEpoch(given(loader, "loader")?.loader.epoch(epoch))))
}

/// Goes on with an epoch after `batch` of its batches, unless the fingerprint has changed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_epoch_resume(
    loader: Option<&TensormillLoader>,
    epoch: u64,
    batch: u64,
    fingerprint: *const c_char,
    out: *mut *mut TensormillEpoch,
) -> TensormillStatus {
    make(out, || {
        let checkpoint =
            Checkpoint { epoch, batch, fingerprint: string(fingerprint, "fingerprint")? };
        given(loader, "loader")?.loader.resume(&checkpoint).map(TensormillEpoch)
    })
}

/// Gives the next batch, or returns TENSORMILL_END.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_epoch_next(
    epoch: Option<&mut TensormillEpoch>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    let mut has_ended = false;
    let status = make(out, || {
        let batch = given(epoch, "epoch")?.0.next();
        has_ended = batch.is_none();
        batch.unwrap_or_else(|| Err(Error::usage("the epoch has ended"))).map(Into::into)
    });
    if has_ended { TensormillStatus::TensormillEnd } else { status }
}

/// Frees an epoch, and ends its threads.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_epoch_free(_epoch: Option<Box<TensormillEpoch>>) {}
