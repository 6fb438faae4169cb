//! The host's readers and pipeline, as a WebAssembly module for the JavaScript package's workers.
//!
//! JavaScript supplies the bytes and runs the components. Each `protocol.ts` has the types of
//! what these functions return.
#![cfg(target_arch = "wasm32")]

mod batches;
mod device;
mod distribution;
mod environment;
mod graph;
mod guest;
mod library;
mod overlay;
mod profile;
mod query;
mod series;
mod session;
mod source;
mod wit;

use serde::Serialize;
use tensormill_core::recipe::Recipe;
use tensormill_core::{Manifest, sha256};
use wasm_bindgen::prelude::*;

/// A panic would otherwise reach the page as a bare trap.
#[wasm_bindgen(start)]
fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        wasm_bindgen::throw_val(js_sys::Error::new(&format!("a defect: {panic}")).into())
    }));
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Inspected {
    sha256: String,
    needs_device: bool,
}

/// A plugin's hash and needs, or why it cannot be a step of a recipe. Nothing of it runs.
#[wasm_bindgen]
pub fn inspect(bytes: &[u8]) -> Result<JsValue, String> {
    let manifest = Manifest::read(bytes)?;
    match manifest.objection() {
        Some(objection) => Err(objection),
        None if manifest.interfaces().iter().any(|it| it.is_step()) => {
            reply(Ok(Inspected { sha256: sha256(bytes), needs_device: manifest.needs_device() }))
        }
        None => Err("it is no transform; the command's --component takes other roles".into()),
    }
}

/// What a source holds: a `graph`, a `profile` or a `dataset`.
#[wasm_bindgen(js_name = kindOf)]
pub fn kind_of(name: &str, source: &source::Source) -> String {
    let kinds = [
        ("graph", tensormill_formats::is_graph(source)),
        ("profile", profile::is_profile_source(name, source)),
    ];
    kinds.into_iter().find_map(|(kind, is)| is.then_some(kind)).unwrap_or("dataset").into()
}

/// A recipe, given as JSON, as the text of its file.
#[wasm_bindgen(js_name = recipeFile)]
pub fn recipe_file(recipe: &str) -> Result<String, String> {
    batches::parse::<Recipe>(recipe).and_then(|recipe| recipe.to_toml()).map_err(message)
}

/// Edits, given as JSON, as the text of a recipe's file that has nothing else.
#[wasm_bindgen(js_name = editsFile)]
pub fn edits_file(edits: &str) -> Result<String, String> {
    Recipe::edits_to_toml(&batches::parse::<Vec<_>>(edits).map_err(message)?).map_err(message)
}

/// Errors that were foreseen reach JavaScript as strings. Any other leaves the module unusable.
fn message(error: impl ToString) -> String {
    error.to_string()
}

fn reply(value: tensormill_core::Result<impl Serialize>) -> Result<JsValue, String> {
    serde_wasm_bindgen::to_value(&value.map_err(message)?).map_err(message)
}

/// Numbers that reach JavaScript as a `Float64Array`.
#[derive(Serialize)]
struct Floats(#[serde(with = "serde_wasm_bindgen::preserve")] js_sys::Float64Array);

impl From<&[f64]> for Floats {
    fn from(values: &[f64]) -> Self {
        Self(values.into())
    }
}
