//! A table with a column for the operator, for each axis and key, and for the latency.

use super::sheet::{OPERATORS, Row, Sheet, is_latency_column};
use super::{Format, Outcome, Reading, Timed};

/// What a spreadsheet calls a row that is no measurement.
const TOTALS: [&str; 3] = ["total", "subtotal", "grand total"];
/// Last words of the names of columns that hold other results of a measurement.
const RESULTS: &str = "us ms ns std stddev stdev sem tflops gflops flops tops gbps bandwidth \
    throughput utilization efficiency mfu speedup";
/// Names of columns that describe a measurement's taking, and not its call.
const NOTES: &str = "note notes comment comments remark remarks timestamp date datetime time run \
    run_id trial repeat repeats iteration iterations iters warmup";
/// A column whose name starts so describes the call, whatever follows.
const KEPT: &str = "keep_";

fn is_ignored(name: &str) -> bool {
    let last = name.rsplit('_').next().unwrap_or(name);
    let is_among = |words: &str, word| words.split(' ').any(|it| it == word);
    !name.starts_with(KEPT) && (is_among(RESULTS, last) || is_among(NOTES, name))
}

pub fn read(stem: &str, sheet: &Sheet) -> Outcome<Reading> {
    let (operators, latencies) = (sheet.find_any(&OPERATORS), sheet.latencies());
    if latencies.is_none() && sheet.find("latency").is_some() {
        return Err("its column 'latency' has no unit; name it latency_us or latency_ms".into());
    }
    // TensorCast's tables of collectives.
    let is_in_bytes = sheet.find("message_bytes").is_some();
    let is_further = |name: &str| {
        !(OPERATORS.contains(&name)
            || is_latency_column(name)
            || is_in_bytes && name.starts_with("bandwidth"))
    };
    let mut columns = sheet.columns(|name| is_further(name) && !is_ignored(name))?;
    for column in &mut columns {
        column.name = column.name.trim_start_matches(KEPT).into();
    }
    for column in columns.iter_mut().filter(|_| is_in_bytes) {
        match column.name.as_str() {
            "message_bytes" => column.name = "size".into(),
            "num_devices" => column.name = "devices".into(),
            _ => column.is_axis = false,
        }
    }

    let timed = |row: &Row| {
        let latency_us = latencies.map(|column| sheet.latency_us(row, column)).transpose()?;
        let call = sheet.call(operators.map_or(stem, |at| &row.cells[at]), row, &columns)?;
        if TOTALS.iter().any(|total| call.operator.eq_ignore_ascii_case(total)) {
            return Err("the others are added up".into());
        }
        let call = if is_in_bytes { call.key("size_unit", "bytes") } else { call };
        Ok(Timed { call, latency_us })
    };
    let mut reading = Reading::new(Format::Plain);
    reading
        .ignored
        .extend(sheet.names.iter().filter(|it| is_further(it) && is_ignored(it)).cloned());
    sheet.rows.iter().for_each(|row| reading.add_or_skip(row.place, timed(row)));
    Ok(reading)
}
