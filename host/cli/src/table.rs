//! Tables and numbers for people to read.

use comfy_table::{CellAlignment, Table, presets};
use tensormill::front::text::printable;

/// Aligned columns without rules. The first `text_columns` are set left, and the others right.
pub fn table(
    header: &[&str],
    text_columns: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if index >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// A number to six significant digits.
pub fn number(value: f64) -> String {
    let scientific = format!("{value:.5e}");
    let rounded: f64 = scientific.parse().unwrap_or(value);
    if rounded == 0.0 || (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_six_digits() {
        let shown = [229.111028, 42.0, 0.0, -0.000012345678, 3e12, f64::NAN].map(number);
        assert_eq!(shown, ["229.111", "42", "0", "-1.23457e-5", "3e12", "NaN"]);
    }
}
