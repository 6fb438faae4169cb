//! A latency profile, as the arguments from which JavaScript creates the component's source.

use serde::Serialize;
use serde_bytes::Bytes;
use tensormill_core::{Error, Observer, Result, try_zeros};
use tensormill_formats::ByteSource;
use tensormill_perf::{Call, Measurement, Operand, Profile, Table, is_profile};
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
struct WitCall<'a> {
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

fn measurement(Measurement { call, latencies_us }: &Measurement) -> WitMeasurement<'_> {
    fn operands(all: &[Operand]) -> Vec<WitOperand<'_>> {
        all.iter()
            .map(|Operand { shape, dtype, format }| WitOperand { shape, dtype, format })
            .collect()
    }
    let Call { operator, inputs, outputs, axes, keys } = call;
    let call =
        WitCall { operator, inputs: operands(inputs), outputs: operands(outputs), axes, keys };
    WitMeasurement { call, latencies_us }
}

/// Up to `most` bytes of a source that is one file.
fn read(name: &str, source: &Source, most: u64) -> Result<Vec<u8>> {
    let size = source.size("").map_err(|cause| Error::file(name, cause))?;
    let size = size.ok_or_else(|| Error::file(name, "it is no file"))?.min(most);
    let mut bytes = try_zeros(size.try_into().unwrap_or(usize::MAX))?;
    source.read_at("", 0, &mut bytes).map(|()| bytes).map_err(|cause| Error::file(name, cause))
}

pub fn is_profile_source(name: &str, source: &Source) -> bool {
    read(name, source, 8).is_ok_and(|start| is_profile(name, &start))
}

/// The arguments of `source.create`. Rows that are left out get a warning.
#[wasm_bindgen(js_name = readProfile)]
pub fn read_profile(name: &str, source: &Source, listener: &Listener) -> Result<JsValue, String> {
    let mut profile = Profile::default();
    let report = read(name, source, u64::MAX).and_then(|bytes| profile.import(name, &bytes));
    for skipped in report.map_err(message)?.skipped {
        listener.warn(&format!("{name}: skipping {skipped}"));
    }
    let arguments = (
        serde_json::Value::from(profile.config.clone()).to_string(),
        Vec::from_iter(profile.tables.iter().map(table)),
        Vec::from_iter(profile.measurements.iter().map(measurement)),
        Vec::from_iter(profile.models.iter().map(|model| Bytes::new(model))),
    );
    let to_jco =
        serde_wasm_bindgen::Serializer::new().serialize_large_number_types_as_bigints(true);
    arguments.serialize(&to_jco).map_err(message)
}
