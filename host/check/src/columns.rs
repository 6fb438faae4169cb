//! A field's recomputed statistics, as the checks consult them.

use tensormill_core::{Field, Summary};

/// The quantiles that tools store, each between two levels that bound what passes for it.
pub const LEVELS: [f64; 15] =
    [0.005, 0.01, 0.015, 0.09, 0.1, 0.11, 0.49, 0.5, 0.51, 0.89, 0.9, 0.91, 0.985, 0.99, 0.995];

pub struct Columns<'a> {
    pub field: &'a Field,
    pub summary: Summary,
    pub names: Option<&'a Vec<String>>,
}

impl Columns<'_> {
    pub fn count(&self) -> usize {
        self.summary.used.len()
    }

    /// A column's name in a message.
    pub fn label(&self, column: usize) -> String {
        let word = if self.field.is_image() { "channel" } else { "dimension" };
        match self.names.and_then(|names| names.get(column)) {
            Some(name) => format!("{word} {column} ('{name}')"),
            None => format!("{word} {column}"),
        }
    }

    pub fn range(&self, column: usize) -> f64 {
        self.summary.max[column] - self.summary.min[column]
    }

    /// A column's q01 and q99.
    pub fn usual(&self, column: usize) -> (f64, f64) {
        let quantiles = &self.summary.quantiles;
        (quantiles[1].values[column], quantiles[LEVELS.len() - 2].values[column])
    }
}
