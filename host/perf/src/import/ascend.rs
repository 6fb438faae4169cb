//! Ascend's `kernel_details.csv`, and TensorCast's tables, which have one kernel each.

use crate::{Call, Operand};

use super::sheet::{Column, Row, Sheet};
use super::{Format, Outcome, Reading, Timed};

/// What TensorCast adds to the shapes, and whether each is an axis.
const EXTRA_COLUMNS: [(&str, bool); 3] =
    [("avg_seq_len", true), ("runtime_avg_seq_len", true), ("ep_size", false)];

pub fn recognizes(sheet: &Sheet) -> bool {
    sheet.find_any(&["input_shapes", "accelerator_core"]).is_some()
}

pub fn read(stem: &str, sheet: &Sheet) -> Outcome<Reading> {
    if sheet.find("input_shapes").is_none() {
        return Err("it has no 'Input Shapes'; profile at level 1 or above, with shapes".into());
    }
    let (kernels, latencies) = (sheet.find_any(&["type", "op_type"]), sheet.latencies());
    let [inputs, outputs] = ["input", "output"].map(|side| {
        ["shapes", "data_types", "formats"].map(|what| sheet.find(&format!("{side}_{what}")))
    });
    let extras = Vec::from_iter(EXTRA_COLUMNS.into_iter().filter_map(|(name, is_axis)| {
        Some(Column { at: sheet.find(name)?, name: name.replace("runtime_", ""), is_axis })
    }));
    let timed = |row: &Row| {
        let cells =
            |columns: [Option<usize>; 3]| columns.map(|at| at.map_or("", |at| &row.cells[at]));
        let (inputs, outputs) = (operands(cells(inputs))?, operands(cells(outputs)));
        let call = sheet.call(kernels.map_or(stem, |at| &row.cells[at]), row, &extras)?;
        if let Some((name, _)) = call.axes.iter().find(|(_, value)| *value < 0.0) {
            return Err(format!("{name} is negative"));
        }
        let latency_us = latencies.map(|column| sheet.latency_us(row, column)).transpose()?;
        Ok(Timed {
            call: Call { inputs, outputs: outputs.unwrap_or_default(), ..call },
            latency_us,
        })
    };
    let mut reading = Reading::new(Format::Ascend);
    sheet.rows.iter().for_each(|row| reading.add_or_skip(row.place, timed(row)));
    Ok(reading)
}

/// Reads shapes as Ascend writes them, such as `136,5120;;64`. An empty one has no axes.
pub fn parse_shapes(text: &str) -> Option<Vec<Vec<u64>>> {
    let shape = |text: &str| {
        let lengths = text.split(',').map(str::trim).filter(|length| !length.is_empty());
        lengths.map(|length| length.parse().ok()).collect()
    };
    text.split(';').map(shape).collect()
}

/// An empty slot is a scalar if it has a type, and is otherwise absent.
fn operands([shapes, dtypes, formats]: [&str; 3]) -> Outcome<Vec<Operand>> {
    if shapes.eq_ignore_ascii_case("N/A") {
        return Err("the shapes are N/A".into());
    }
    let shapes = parse_shapes(shapes).ok_or("the shapes are not whole numbers")?;
    let (mut dtypes, mut formats) = (dtypes.split(';').map(str::trim), formats.split(';'));
    let operands = shapes.into_iter().map(|shape| {
        let dtype = dtypes.next().filter(|it| *it != "N/A" && !it.ends_with("UNDEFINED"));
        let format = formats.next().map(str::trim).filter(|it| it.contains("FRACTAL"));
        Operand { format: format.unwrap_or("").into(), ..Operand::new(shape, dtype.unwrap_or("")) }
    });
    Ok(operands.filter(|it| !it.shape.is_empty() || !it.dtype.is_empty()).collect())
}
