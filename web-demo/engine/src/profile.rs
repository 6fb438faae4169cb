//! A latency profile, as the arguments from which JavaScript creates the component's source.

use serde::Serialize;
use serde_bytes::Bytes;
use tensormill_core::{Error, Observer, Result, try_zeros};
use tensormill_formats::ByteSource;
use tensormill_perf::{
    Call, Measurement, Merger, Operand, Profile, Step, Table, Transformer, is_profile,
};
use wasm_bindgen::prelude::*;

use crate::environment::Listener;
use crate::source::Source;
use crate::{Floats, message};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WitTable<'a> {
    operator: &'a str,
    keys: &'a [(String, String)],
    axes: &'a [String],
    points: Floats,
    latencies_us: Floats,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct WitMeasurement<'a> {
    call: WitCall<'a>,
    latencies_us: &'a [f64],
}

#[derive(Serialize)]
pub struct WitCall<'a> {
    operator: &'a str,
    inputs: Vec<WitOperand<'a>>,
    outputs: Vec<WitOperand<'a>>,
    axes: &'a [(String, f64)],
    keys: &'a [(String, String)],
}

#[derive(Serialize)]
struct WitOperand<'a> {
    shape: &'a [u64],
    dtype: &'a str,
    format: &'a str,
}

fn table(Table { operator, keys, axes, points, latencies_us }: &Table) -> WitTable<'_> {
    WitTable {
        operator,
        keys,
        axes,
        points: points[..].into(),
        latencies_us: latencies_us[..].into(),
    }
}

fn measurement(measured: &Measurement) -> WitMeasurement<'_> {
    WitMeasurement { call: call(&measured.call), latencies_us: &measured.latencies_us }
}

pub fn call(Call { operator, inputs, outputs, axes, keys }: &Call) -> WitCall<'_> {
    fn operands(all: &[Operand]) -> Vec<WitOperand<'_>> {
        all.iter()
            .map(|Operand { shape, dtype, format }| WitOperand { shape, dtype, format })
            .collect()
    }
    WitCall { operator, inputs: operands(inputs), outputs: operands(outputs), axes, keys }
}

/// Up to `most` bytes of a file. The empty key is a source that is one file.
fn read(name: &str, source: &Source, key: &str, most: u64) -> Result<Vec<u8>> {
    let size = source.size(key).map_err(|cause| Error::file(name, cause))?;
    let size = size.ok_or_else(|| Error::file(name, "it is no file"))?.min(most);
    let mut bytes = try_zeros(size.try_into().unwrap_or(usize::MAX))?;
    source.read_at(key, 0, &mut bytes).map(|()| bytes).map_err(|cause| Error::file(name, cause))
}

/// The keys of a source's files, if it is one profile, or several and nothing else.
fn profile_keys(name: &str, source: &Source) -> Option<Vec<String>> {
    if let Ok(start) = read(name, source, "", 8) {
        return is_profile(name, &start).then(|| vec![String::new()]);
    }
    let mut entries = source.list("").ok()?;
    entries.retain(|entry| !entry.name.starts_with('.'));
    entries.sort();
    // A dataset's folder may hold JSON alone, as an empty Zarr group does.
    let is_table =
        |name: &str| is_profile(name, b"") && !name.ends_with(".json") || name.ends_with(".perf");
    let is_all = entries
        .iter()
        .all(|it| !it.is_folder && (is_table(&it.name) || it.name.ends_with(".json")));
    let has_table = entries.iter().any(|entry| is_table(&entry.name));
    (is_all && has_table).then(|| entries.into_iter().map(|entry| entry.name).collect())
}

pub fn is_profile_source(name: &str, source: &Source) -> bool {
    profile_keys(name, source).is_some()
}

fn merged(name: &str, source: &Source, listener: &Listener) -> Result<Profile> {
    let mut merger = Merger::default();
    for key in profile_keys(name, source).unwrap_or_default() {
        let name = if key.is_empty() { name } else { &key };
        let report = merger.add(name, &read(name, source, &key, u64::MAX)?)?;
        report.warnings().for_each(|warning| listener.warn(&format!("{name}: {warning}")));
    }
    Ok(merger.finish()?.0)
}

/// The module, the operator, the count and the call of each part of a model's step. `job` is JSON,
/// with the step, each table's operator, keys and axes, and the user's keys.
#[wasm_bindgen(js_name = planModel)]
pub fn plan_model(name: &str, config: &str, job: &str) -> Result<JsValue, String> {
    type Keys = Vec<(String, String)>;
    type Job = (Step, Vec<(String, Keys, Vec<String>)>, Keys);
    let (step, tables, mut keys): Job = serde_json::from_str(job).map_err(message)?;
    let tables = Vec::from_iter(tables.into_iter().map(|(operator, keys, axes)| Table {
        operator,
        keys,
        axes,
        ..Table::default()
    }));
    let mut model = Transformer::from_config(name, config.as_bytes()).map_err(message)?;
    for (key, dtype) in [("dtype", &mut model.dtype), ("weights", &mut model.weights)] {
        *dtype = keys.extract_if(.., |it| it.0 == key).last().map(|it| it.1).or(dtype.take());
    }
    let plan = model.plan(step, &tables, &keys).map_err(message)?;
    to_jco(&Vec::from_iter(
        plan.iter().map(|it| (it.module, &it.row.operator, it.count as f64, call(&it.call))),
    ))
}

/// The arguments of `source.create`. Rows and columns that are left out get a warning.
#[wasm_bindgen(js_name = readProfile)]
pub fn read_profile(name: &str, source: &Source, listener: &Listener) -> Result<JsValue, String> {
    let profile = merged(name, source, listener).map_err(message)?;
    let arguments = (
        serde_json::Value::from(profile.config.clone()).to_string(),
        Vec::from_iter(profile.tables.iter().map(table)),
        Vec::from_iter(profile.measurements.iter().map(measurement)),
        Vec::from_iter(profile.models.iter().map(|model| Bytes::new(model))),
    );
    to_jco(&arguments)
}

pub fn to_jco(value: &impl Serialize) -> Result<JsValue, String> {
    let serializer = serde_wasm_bindgen::Serializer::new();
    value.serialize(&serializer.serialize_large_number_types_as_bigints(true)).map_err(message)
}
