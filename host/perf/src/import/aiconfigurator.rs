//! aiconfigurator's tables, which are in milliseconds but for DeepEP's.

use std::collections::{BTreeMap, BTreeSet};

use crate::Call;

use super::sheet::{Row, Sheet};
use super::{Format, Outcome, Reading, Timed, further};

const RENAMED: [(&str, &str); 20] = [
    ("gemm_dtype", "dtype"),
    ("attn_dtype", "dtype"),
    ("mla_dtype", "dtype"),
    ("bmm_dtype", "dtype"),
    ("moe_dtype", "dtype"),
    ("quant_dtype", "dtype"),
    ("nccl_dtype", "dtype"),
    ("allreduce_dtype", "dtype"),
    ("kv_cache_dtype", "kv_dtype"),
    ("batch_size", "batch"),
    ("isl", "seq"),
    ("seqlen", "seq"),
    ("seq_len", "seq"),
    ("num_token", "num_tokens"),
    ("num_topk", "topk"),
    ("num_heads", "heads"),
    ("num_key_value_heads", "kv_heads"),
    ("window_size", "window"),
    ("num_gpus", "devices"),
    ("message_size", "size"),
];
/// Numbers that choose another kernel, and do not scale one.
const KEYS: [&str; 3] = ["version", "window", "beam_width"];
/// The columns that add up to a row's latency, and the microseconds in their unit.
const LATENCIES: [(&[&str], f64); 4] = [
    (&["latency"], 1e3),
    (&["avg_ms"], 1e3),
    (&["dispatch_avg_t_us", "combine_avg_t_us"], 1.0),
    (
        &["dispatch_transmit_us", "dispatch_notify_us", "combine_transmit_us", "combine_notify_us"],
        1.0,
    ),
];

pub fn recognizes(sheet: &Sheet) -> bool {
    sheet.find("op_name").is_some() && latencies(sheet).is_some()
}

fn latencies(sheet: &Sheet) -> Option<Vec<(usize, f64)>> {
    let known =
        LATENCIES.iter().take(if sheet.find("framework").is_some() { usize::MAX } else { 1 });
    known.into_iter().find_map(|&(names, unit)| {
        names.iter().map(|name| Some((sheet.find(name)?, unit))).collect()
    })
}

pub fn read(sheet: &Sheet) -> Outcome<Reading> {
    let (operators, latencies) = (sheet.find("op_name").unwrap_or(0), latencies(sheet));
    let mut columns = sheet
        .columns(|it| !["op_name", "kernel_source"].contains(&it) && !further::is_named_so(it))?;
    for (old, new) in RENAMED {
        let is_free = columns.iter().all(|column| column.name != new);
        if let Some(column) = columns.iter_mut().find(|column| is_free && column.name == old) {
            column.name = new.into();
        }
    }
    columns.iter_mut().for_each(|it| it.is_axis &= !KEYS.contains(&it.name.as_str()));
    let timed = |row: &Row| {
        let parts = latencies.iter().flatten().map(|&column| sheet.latency_us(row, column));
        let latency_us = Some(parts.sum::<Outcome<f64>>()?);
        let mut call = sheet.call(&row.cells[operators], row, &columns)?;
        call.keys.retain(|(name, value)| name != "beam_width" || value != "1");
        Ok(Timed { call: in_common_terms(call), latency_us })
    };
    let mut rows = Vec::from_iter(sheet.rows.iter().map(timed));
    if let Some(at) = sheet.find("kernel_source") {
        let timed = rows.iter_mut().zip(&sheet.rows);
        let calls =
            timed.filter_map(|(it, row)| Some((&mut it.as_mut().ok()?.call, &*row.cells[at])));
        name_rival_kernels(calls.collect());
    }
    let mut reading = Reading::new(Format::Aiconfigurator);
    sheet.rows.iter().zip(rows).for_each(|(row, timed)| reading.add_or_skip(row.place, timed));
    Ok(reading)
}

/// A library that chooses its kernel by the shape has one table. Where one call was timed with
/// several kernels, the user chooses, so each kernel has its own.
fn name_rival_kernels(calls: Vec<(&mut Call, &str)>) {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (call, kernel) in calls {
        tables.entry((call.operator.clone(), call.keys.clone())).or_default().push((call, kernel));
    }
    for rows in tables.into_values() {
        let point = |call: &Call| Vec::from_iter(call.axes.iter().map(|it| it.1.to_bits()));
        let timed = Vec::from_iter(BTreeSet::from_iter(rows.iter().map(|it| (point(it.0), it.1))));
        if timed.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            rows.into_iter().for_each(|(call, it)| call.keys.push(("kernel".into(), it.into())));
        }
    }
}

fn in_common_terms(mut call: Call) -> Call {
    let is_decoding = call.operator.contains("generation");
    match (call.value("seq"), call.value("step")) {
        // A step of decoding sees the input, and all that the earlier steps have added.
        (Some(input), Some(step)) if is_decoding => call.set("seq", input + step),
        (Some(_), Some(step)) if step > 0.0 => call.set("cached", step),
        _ => {}
    }
    if call.value("seq").is_some() {
        call.axes.retain(|(name, _)| name != "step");
    }
    let operator = match (call.operator.as_str(), call.value("cached")) {
        ("context_attention", None) => "attention-prefill",
        ("context_attention", Some(_)) => "attention-chunk",
        ("generation_attention", _) => "attention-decode",
        ("encoder_attention", _) => "attention-encoder",
        ("context_mla" | "mla_context", _) => "mla-prefill",
        ("generation_mla" | "mla_generation", _) => "mla-decode",
        ("custom_allreduce" | "allreduce", _) => "all_reduce",
        _ => return call,
    };
    if operator.starts_with("mla") {
        // Older tables give only the number of devices that share DeepSeek's 128 heads.
        if let Some(heads) = call.value("heads").or(call.value("tp_size").map(|it| 128.0 / it)) {
            call.set("heads", heads);
        }
        call.axes.retain(|(name, _)| name != "tp_size");
    } else if let (Some(heads), None) = (call.value("heads"), call.value("kv_heads")) {
        call.set("kv_heads", heads);
    }
    Call { operator: operator.into(), ..call }
}
