//! A table of text, whichever kind of file it came from.

use crate::{Call, MOST_AXES, is_axis_value};

use super::Outcome;
use super::numbers::{self, Notation};

/// The names of a column of latencies in order of preference, each with the microseconds in its unit.
const LATENCIES: [(&str, f64); 9] = [
    ("latency_us", 1.0),
    ("average_duration_us", 1.0),
    ("profiling_average_duration_us", 1.0),
    ("duration_us", 1.0),
    ("task_duration_us", 1.0),
    ("latency_ms", 1e3),
    ("duration_ms", 1e3),
    ("latency_ns", 1e-3),
    ("latency_s", 1e6),
];

/// The axes that are known to count something. Any other may be negative.
const SIZES: &str = "m n k batch seq heads kv_heads head_dim devices size elements";

pub const OPERATORS: [&str; 3] = ["op", "operator", "op_name"];

pub struct Sheet {
    /// The columns' names, as [`column_name`] gives them.
    pub names: Vec<String>,
    pub rows: Vec<Row>,
    pub notation: Notation,
    /// What a title above the header says that the rows were measured on.
    pub device: Option<String>,
}

pub struct Row {
    pub place: usize,
    /// One for each column, trimmed.
    pub cells: Vec<String>,
}

/// A column that describes a call.
pub struct Column {
    pub at: usize,
    pub name: String,
    pub is_axis: bool,
}

/// `Average Duration(µs)` is `average_duration_us`.
pub fn column_name(header: &str) -> String {
    let header = header.to_lowercase().replace(['µ', 'μ'], "u");
    let words = header.split(|c: char| !c.is_alphanumeric() && c != '.');
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("_")
}

/// Whether a column's name shows that its row is the header.
pub fn marks_header_row(name: &str) -> bool {
    is_latency_column(name)
        || OPERATORS.contains(&name)
        || ["latency", "input_shapes", super::vidur::OVERHEADS_MARK].contains(&name)
        || name.starts_with("time_stats.")
}

pub fn is_size(name: &str) -> bool {
    SIZES.split(' ').any(|size| size == name)
}

pub fn is_latency_column(name: &str) -> bool {
    LATENCIES.iter().any(|&(own, _)| own == name)
}

impl Sheet {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    pub fn find_any(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.find(name))
    }

    /// The column of latencies, and the microseconds in its unit.
    pub fn latencies(&self) -> Option<(usize, f64)> {
        LATENCIES.iter().find_map(|&(name, unit)| Some((self.find(name)?, unit)))
    }

    pub fn latency_us(&self, row: &Row, (at, unit): (usize, f64)) -> Outcome<f64> {
        let latency = self.notation.parse(&row.cells[at]);
        latency.map(|latency| latency * unit).ok_or_else(|| "the latency is not a number".into())
    }

    /// The columns of these names: axes where cells are numbers, slips aside, and otherwise keys.
    pub fn columns(&self, is_wanted: impl Fn(&str) -> bool) -> Outcome<Vec<Column>> {
        let named = self.names.iter().enumerate().filter(|(_, name)| {
            !name.is_empty() && !name.starts_with("unnamed_") && is_wanted(name)
        });
        let columns = Vec::from_iter(named.map(|(at, name)| {
            let cells = || self.rows.iter().map(|row| &row.cells[at]).filter(|it| !is_blank(it));
            let numbers = cells().filter(|cell| numbers::is_number(cell)).count();
            // Files that were joined repeat their header.
            let is_word = |cell: &&String| {
                cell.starts_with(char::is_alphabetic) && column_name(cell) != *name
            };
            let (all, words) = (cells().count(), cells().filter(is_word).count());
            // A column may mix numbers and names, as do the GPUs 3090, 4090 and A100.
            let has_names = words > 1 && 10 * words >= all;
            let is_axis = 2 * numbers >= all && !has_names && !crate::devices::is_key(name);
            Column { at, name: name.clone(), is_axis }
        }));
        let axes = || columns.iter().filter(|column| column.is_axis);
        for row in &self.rows {
            let cells = || axes().map(|column| &row.cells[column.at]).filter(|it| !it.is_empty());
            if cells().count() > MOST_AXES {
                return Err(format!("row {} has more than {MOST_AXES} numeric axes", row.place));
            }
            cells().try_for_each(|cell| self.notation.check_size(row.place, cell))?;
        }
        Ok(columns)
    }

    /// An empty cell is a column that this row's operator does not have.
    pub fn call(&self, operator: &str, row: &Row, columns: &[Column]) -> Outcome<Call> {
        let mut call = Call::new(operator);
        for Column { at, name, is_axis } in columns {
            match &row.cells[*at] {
                cell if cell.is_empty() => {}
                cell if *is_axis => {
                    let value = self.notation.parse(cell).filter(|&value| is_axis_value(value));
                    let value = value.ok_or_else(|| format!("{name} is not a number"))?;
                    if value < 0.0 && is_size(name) {
                        return Err(format!("{name} is negative"));
                    }
                    call = call.axis(name, value);
                }
                cell => call = call.key(name, cell),
            }
        }
        Ok(call)
    }
}

fn is_blank(cell: &str) -> bool {
    ["", "-", "n/a", "#n/a", "na", "nan", "null"].iter().any(|it| cell.eq_ignore_ascii_case(it))
}
