//! aiconfigurator's tables, which are in milliseconds.

use crate::Call;

use super::sheet::{Row, Sheet};
use super::{Format, Outcome, Reading, Timed};

const RENAMED: [(&str, &str); 11] = [
    ("gemm_dtype", "dtype"),
    ("attn_dtype", "dtype"),
    ("nccl_dtype", "dtype"),
    ("allreduce_dtype", "dtype"),
    ("kv_cache_dtype", "kv_dtype"),
    ("batch_size", "batch"),
    ("num_heads", "heads"),
    ("num_key_value_heads", "kv_heads"),
    ("window_size", "window"),
    ("num_gpus", "devices"),
    ("message_size", "size"),
];
/// Numbers that choose another kernel, and do not scale one.
const KEYS: [&str; 3] = ["version", "window", "beam_width"];
/// The library chooses `kernel_source` by the shape, so it must not split a table.
const IGNORED: [&str; 5] = ["op_name", "latency", "kernel_source", "power", "power_limit"];

pub fn recognizes(sheet: &Sheet) -> bool {
    ["op_name", "latency"].iter().all(|name| sheet.find(name).is_some())
}

pub fn read(sheet: &Sheet) -> Outcome<Reading> {
    let [operators, latencies] = ["op_name", "latency"].map(|it| sheet.find(it).unwrap_or(0));
    let mut columns = sheet.columns(|name| !IGNORED.contains(&name))?;
    for column in &mut columns {
        if let Some((_, name)) = RENAMED.iter().find(|(old, _)| *old == column.name) {
            column.name = (*name).into();
        }
        column.is_axis &= !KEYS.contains(&column.name.as_str());
    }
    let timed = |row: &Row| {
        let latency_us = Some(sheet.latency_us(row, (latencies, 1e3))?);
        let mut call = sheet.call(&row.cells[operators], row, &columns)?;
        call.keys.retain(|(name, value)| name != "beam_width" || value != "1");
        Ok(Timed { call: as_attention(call), latency_us })
    };
    let mut reading = Reading::new(Format::Aiconfigurator);
    sheet.rows.iter().for_each(|row| reading.add_or_skip(row.place, timed(row)));
    Ok(reading)
}

/// A step of decoding sees the input, and all that the earlier steps have added.
fn as_attention(mut call: Call) -> Call {
    let place = |name| call.axes.iter().position(|(own, _)| own == name);
    let (Some(input), Some(step)) = (place("isl"), place("step")) else { return call };
    call.operator = match (call.operator.as_str(), call.axes[step].1) {
        ("context_attention", 0.0) => "attention-prefill".into(),
        ("generation_attention", _) => "attention-decode".into(),
        _ => return call,
    };
    call.axes[input] = ("seq".into(), call.axes[input].1 + call.axes[step].1);
    call.axes.remove(step);
    call
}
