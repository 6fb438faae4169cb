//! One transform on an application's own tensors.

use std::ffi::c_char;

use tensormill::front::Kinds;
use tensormill::{Error, Step, TransformSpec};

use crate::host::{TensormillHost, or_default};
use crate::status::{TensormillStatus, given, make, string};
use crate::tensors::TensormillTensors;

/// A plugin or a built-in that runs on any batch, with no dataset.
pub struct TensormillStep {
    step: Step,
    kinds: Kinds,
}

fn from_json<T: serde::de::DeserializeOwned>(
    text: *const c_char,
    name: &str,
) -> tensormill::Result<T> {
    let text = if text.is_null() { "{}".into() } else { string(text, name)? };
    serde_json::from_str(&text).map_err(|error| Error::usage(format!("{name}: {error}")))
}

/// Loads a step. `plugin` is a path that ends in ".wasm", or the name of a built-in or of one of the
/// host's plugins. `config` is null or JSON. `kinds` is null, or JSON that names the fields with a
/// time axis, the ragged ones and the texts: `{"timed": ["action"], "ragged": [], "texts": []}`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_step_new(
    host: Option<&TensormillHost>,
    plugin: *const c_char,
    config: *const c_char,
    kinds: *const c_char,
    out: *mut *mut TensormillStep,
) -> TensormillStatus {
    make(out, || {
        let mut spec = TransformSpec::new(&string(plugin, "plugin")?);
        spec.config = from_json(config, "config")?;
        let kinds = from_json(kinds, "kinds")?;
        Step::new(&spec, &or_default(host)).map(|step| TensormillStep { step, kinds })
    })
}

/// Applies the step to a batch, whose tensors have the samples on their first axis. A text is a
/// uint8 tensor with a row of UTF-8 for each sample, filled up with zeros. `seed` may be null unless
/// the step is random.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_step_forward(
    step: Option<&TensormillStep>,
    batch: Option<&TensormillTensors>,
    seed: Option<&u64>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || {
        let (it, mut batch) = (given(step, "step")?, given(batch, "batch")?.with_texts()?);
        it.step.forward_as(&mut batch, &it.kinds, seed.copied()).map(|_| batch.into())
    })
}

/// Undoes `tensormill_step_forward`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensormill_step_inverse(
    step: Option<&TensormillStep>,
    batch: Option<&TensormillTensors>,
    out: *mut *mut TensormillTensors,
) -> TensormillStatus {
    make(out, || {
        let (it, mut batch) = (given(step, "step")?, given(batch, "batch")?.with_texts()?);
        it.step.inverse_as(&mut batch, &it.kinds).map(|_| batch.into())
    })
}

/// Frees a step.
#[unsafe(no_mangle)]
pub extern "C" fn tensormill_step_free(_step: Option<Box<TensormillStep>>) {}
