//! Frozen recipes.

use std::ffi::c_char;

use tensormill::Frozen;

use crate::host::{TensormillHost, or_default};
use crate::loader::TensormillLoader;
use crate::status::{TensormillStatus, call, given, make, string};
use crate::tensors::TensormillTensors;

/// A recipe with its statistics and plugins. It needs no dataset.
pub struct TensormillFrozen(Frozen);

/// Writes a loader's recipe, statistics and plugins to a file, atomically.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_loader_freeze(
    loader: Option<&TensormillLoader>,
    path: *const c_char,
) -> TensormillStatus {
    call(|| given(loader, "loader")?.loader.freeze().save(string(path, "path")?))
}

/// Reads a frozen recipe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_load(
    host: Option<&TensormillHost>,
    path: *const c_char,
    out: *mut *mut TensormillFrozen,
) -> TensormillStatus {
    make(out, || Frozen::load(string(path, "path")?, &or_default(host)).map(TensormillFrozen))
}

/// Takes any of the raw fields, of one sample or a batch, to what training fed the model.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_normalize(
    frozen: Option<&TensormillFrozen>,
    tensors: Option<&TensormillTensors>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || {
        given(frozen, "frozen")?
            .0
            .normalize(given(tensors, "tensors")?.tensors.clone())
            .map(Into::into)
    })
}

/// Takes any of the model's fields back to raw values.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_denormalize(
    frozen: Option<&TensormillFrozen>,
    tensors: Option<&TensormillTensors>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || {
        given(frozen, "frozen")?
            .0
            .denormalize(given(tensors, "tensors")?.tensors.clone())
            .map(Into::into)
    })
}

/// Frees a frozen recipe.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_frozen_free(_frozen: Option<Box<TensormillFrozen>>) {}
