//! Frozen recipes.

use std::ffi::c_char;

use tensormill::FrozenRecipe;

use crate::host::{TensormillHost, or_default};
use crate::loader::TensormillLoader;
use crate::recipe::TensormillRecipe;
use crate::status::{TensormillStatus, call, given, make, string};
use crate::tensors::TensormillTensors;

/// A recipe with its statistics and plugins. It needs no dataset.
pub struct TensormillFrozen(pub FrozenRecipe);

/// Gives a loader's recipe with its statistics and plugins.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_loader_freeze(
    loader: Option<&TensormillLoader>,
    out: *mut *mut TensormillFrozen,
) -> TensormillStatus {
    make(out, || Ok(TensormillFrozen(given(loader, "loader")?.loader.freeze())))
}

/// Writes a frozen recipe to a file, atomically.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_save(
    frozen: Option<&TensormillFrozen>,
    path: *const c_char,
) -> TensormillStatus {
    call(|| given(frozen, "frozen")?.0.save(string(path, "path")?))
}

/// Gives the recipe that was frozen, for a loader whose options have the frozen one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_recipe(
    frozen: Option<&TensormillFrozen>,
    out: *mut *mut TensormillRecipe,
) -> TensormillStatus {
    make(out, || Ok(TensormillRecipe(given(frozen, "frozen")?.0.recipe().clone())))
}

/// Reads a frozen recipe.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_load(
    host: Option<&TensormillHost>,
    path: *const c_char,
    out: *mut *mut TensormillFrozen,
) -> TensormillStatus {
    make(out, || FrozenRecipe::load(string(path, "path")?, &or_default(host)).map(TensormillFrozen))
}

/// Takes any of the raw fields, of one sample or a batch, to what training fed the model. A text is
/// a uint8 tensor of its UTF-8, or for a batch rows of that, filled up with zeros.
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

/// Like `tensormill_frozen_denormalize`, beside the raw observation that the model acted on.
/// Relative actions, in a chunk of any length, become absolute by its state.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_denormalize_with_raw(
    frozen: Option<&TensormillFrozen>,
    tensors: Option<&TensormillTensors>,
    raw: Option<&TensormillTensors>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || {
        let (tensors, raw) = (given(tensors, "tensors")?, given(raw, "raw")?);
        let frozen = &given(frozen, "frozen")?.0;
        frozen.denormalize_with_raw(tensors.tensors.clone(), &raw.tensors).map(Into::into)
    })
}

/// Reads the processors of a LeRobot checkpoint, or openpi's `norm_stats.json`. `openpi` is null,
/// or JSON with what that file does not say: `{"normalize": "quantile", "relative": [true, false]}`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_from_checkpoint(
    host: Option<&TensormillHost>,
    folder: *const c_char,
    openpi: *const c_char,
    out: *mut *mut TensormillFrozen,
) -> TensormillStatus {
    make(out, || {
        let options = if openpi.is_null() { "{}".into() } else { string(openpi, "openpi")? };
        let (folder, host) = (string(folder, "folder")?, or_default(host));
        FrozenRecipe::from_checkpoint_with(folder, &options.parse()?, &host).map(TensormillFrozen)
    })
}

/// Writes the recipe into a checkpoint's folder, in the format `lerobot` or `openpi`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_export(
    frozen: Option<&TensormillFrozen>,
    folder: *const c_char,
    format: *const c_char,
) -> TensormillStatus {
    call(|| {
        let format = string(format, "format")?.parse()?;
        given(frozen, "frozen")?.0.export(string(folder, "folder")?, format)
    })
}

/// Gives one source of a frozen mixture, by its name, to normalize and denormalize with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_frozen_source(
    frozen: Option<&TensormillFrozen>,
    name: *const c_char,
    out: *mut *mut TensormillFrozen,
) -> TensormillStatus {
    make(out, || given(frozen, "frozen")?.0.source(&string(name, "name")?).map(TensormillFrozen))
}

/// Frees a frozen recipe.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_frozen_free(_frozen: Option<Box<TensormillFrozen>>) {}
