//! A table with a column for the operator, for each axis and key, and for the latency.

use super::further::{self, KEPT};
use super::sheet::{OPERATORS, Row, Sheet, is_latency_column, is_size};
use super::{Format, Outcome, Reading, Timed};

/// What a spreadsheet calls a row that is no measurement.
const TOTALS: [&str; 3] = ["total", "subtotal", "grand total"];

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
    // Without a known size, a column of fractions may be the table's only axis.
    let has_sizes = is_in_bytes || sheet.names.iter().any(|name| is_size(name));
    let ignored = sheet.names.iter().enumerate().filter(|&(at, name)| {
        let is_open =
            !name.is_empty() && is_further(name) && !is_size(name) && !name.starts_with(KEPT);
        is_open && (further::is_named_so(name) || has_sizes && further::is_filled_so(sheet, at))
    });
    let ignored = Vec::from_iter(ignored.map(|(_, name)| name.clone()));
    let mut columns =
        sheet.columns(|name| is_further(name) && !ignored.iter().any(|it| it == name))?;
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
    reading.ignored.extend(ignored.into_iter().filter(|name| !name.starts_with(further::IGNORED)));
    sheet.rows.iter().for_each(|row| reading.add_or_skip(row.place, timed(row)));
    Ok(reading)
}
