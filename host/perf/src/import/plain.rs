//! A table with a column for the operator, for each axis and key, and for the latency.

use super::sheet::{OPERATORS, Row, Sheet, is_latency_column};
use super::{Format, Outcome, Reading, Timed};

/// What a spreadsheet calls a row that is no measurement.
const TOTALS: [&str; 3] = ["total", "subtotal", "grand total"];

pub fn read(stem: &str, sheet: &Sheet) -> Outcome<Reading> {
    let (operators, latencies) = (sheet.find_any(&OPERATORS), sheet.latencies());
    if latencies.is_none() && sheet.find("latency").is_some() {
        return Err("its column 'latency' has no unit; name it latency_us or latency_ms".into());
    }
    let mut columns =
        sheet.columns(|name| !OPERATORS.contains(&name) && !is_latency_column(name))?;
    // TensorCast's tables of collectives.
    let is_in_bytes = sheet.find("message_bytes").is_some();
    for column in columns.iter_mut().filter(|_| is_in_bytes) {
        match column.name.as_str() {
            "message_bytes" => column.name = "size".into(),
            "num_devices" => column.name = "devices".into(),
            _ => column.is_axis = false,
        }
    }
    columns.retain(|column| !(is_in_bytes && column.name.starts_with("bandwidth")));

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
    sheet.rows.iter().for_each(|row| reading.add_or_skip(row.place, timed(row)));
    Ok(reading)
}
