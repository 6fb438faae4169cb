//! Batches without their values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{BackendMeta, FieldType};
use tensormill_core::DType;

/// Which cells make a batch, and what is known of them. It is small enough to send to a consumer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchMeta {
    /// The partition that holds the cells.
    pub partition: String,
    /// Each sample's index in it.
    pub indexes: Vec<u64>,
    /// The fields, by name.
    pub columns: BTreeMap<String, ColumnMeta>,
}

/// What is known of one field in a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnMeta {
    /// The type of its cells.
    pub field_type: FieldType,
    /// Each cell's length on the ragged axis, or 1 if there is no such axis.
    pub lengths: Vec<u64>,
    /// What the store said of each cell.
    pub backend: Vec<BackendMeta>,
}

/// What is known of one cell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellMeta {
    /// Its element type, unless its field's type is `any`.
    pub dtype: Option<DType>,
    /// Its shape, if it has an element type.
    pub shape: Vec<usize>,
    /// What the store said of the cell.
    pub backend: BackendMeta,
}

impl BatchMeta {
    /// The fields' names, sorted.
    pub fn fields(&self) -> Vec<&str> {
        self.columns.keys().map(String::as_str).collect()
    }

    /// Says what is wrong unless each field has a valid type, and one entry for each sample.
    pub(crate) fn check(&self) -> Result<(), String> {
        let samples = self.indexes.len();
        self.columns.iter().try_for_each(|(name, ColumnMeta { field_type, lengths, backend })| {
            if [lengths.len(), backend.len()] != [samples; 2] {
                return Err(format!("field '{name}' does not describe each of {samples} samples"));
            }
            field_type.check().map_err(|error| format!("field '{name}': {error}"))
        })
    }
}
