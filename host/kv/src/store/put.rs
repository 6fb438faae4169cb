//! Putting batches in a store.

use std::collections::{BTreeMap, HashSet};

use crate::{
    BackendMeta, BatchMeta, Cell, Column, ColumnMeta, FieldType, Keys, Schema, check_name,
};
use tensormill_core::{Error, Result, TensorView, text};

use super::Store;
use crate::merger::{lengths, own_type};

/// One field of a put, checked and cut into cells.
struct Part {
    field_type: FieldType,
    keys: Keys,
    cells: Vec<Cell>,
    lengths: Vec<u64>,
}

impl Store {
    /// Gives fields their types before any is put. A field keeps its type until the partition is cleared.
    pub fn declare(&self, schema: &Schema) -> Result<()> {
        self.put_fields(schema, []).map(drop)
    }

    /// Stores these fields of these samples, wholly or not at all, over any that were there.
    ///
    /// A field that has no type yet takes the one that its column's form stands for.
    pub fn put<'a>(
        &self,
        indexes: &[u64],
        columns: impl IntoIterator<Item = (&'a str, Column<TensorView<'a>>)>,
    ) -> Result<BatchMeta> {
        let fields = columns.into_iter().map(|(name, column)| (name, indexes, column));
        let columns = self.put_fields(&Schema::new(), fields)?;
        Ok(BatchMeta { partition: self.partition.clone(), indexes: indexes.into(), columns })
    }

    /// Like [`declare`](Self::declare) and [`put`](Self::put) in one, with samples for each field.
    pub fn put_fields<'a, 'b>(
        &self,
        declared: &Schema,
        fields: impl IntoIterator<Item = (&'a str, &'b [u64], Column<TensorView<'a>>)>,
    ) -> Result<BTreeMap<String, ColumnMeta>> {
        for (name, field_type) in declared {
            check_name("field", name).and_then(|()| field_type.check())?;
        }
        let (stored, mut schema, mut parts) = (self.schema()?, declared.clone(), BTreeMap::new());
        for (name, indexes, column) in fields {
            let known = declared.get(name).or(stored.get(name));
            // An empty list says nothing of a type, and must not bind the puts that follow.
            let says_nothing = matches!(&column, Column::Cells(cells) if cells.is_empty());
            let part = self.prepare(name, known, indexes, column)?;
            if !says_nothing {
                schema.insert(name.into(), part.field_type.clone());
            }
            if parts.insert(name, part).is_some() {
                return Err(Error::usage(format!("field '{name}' is given twice")));
            }
        }
        let cells =
            parts.values().flat_map(|part| part.keys.iter().zip(part.cells.iter().cloned()));
        let mut backend = self.write(&schema, &Vec::from_iter(cells))?.into_iter();
        let describe = |(name, Part { field_type, lengths, .. }): (&str, Part)| {
            let backend = backend.by_ref().take(lengths.len()).collect();
            (name.into(), ColumnMeta { field_type, lengths, backend })
        };
        Ok(parts.into_iter().map(describe).collect())
    }

    fn prepare(
        &self,
        name: &str,
        known: Option<&FieldType>,
        indexes: &[u64],
        column: Column<TensorView<'_>>,
    ) -> Result<Part> {
        check_distinct(indexes)?;
        let keys = self.merger.keys(&[name], indexes)?;
        let field_type = known.cloned().map_or_else(|| own_type(name, &column), Ok)?;
        let cells = self.merger.split(name, column)?;
        if cells.len() != indexes.len() {
            let (given, wanted) = (text::counted(cells.len() as u64, "sample"), indexes.len());
            return Err(Error::usage(format!("field '{name}' has {given}, not {wanted}")));
        }
        let lengths = lengths(name, &field_type, &cells, |at| format!("sample {}", indexes[at]));
        let lengths = lengths.map_err(|error| match known {
            None => {
                Error::usage(format!("{error}; declare its type, as in 'float32[4,*]' or 'any'"))
            }
            Some(_) => error,
        })?;
        Ok(Part { field_type, keys, cells, lengths })
    }

    /// Returns the store's metadata for each cell.
    fn write(&self, schema: &Schema, cells: &[(&str, Cell)]) -> Result<Vec<BackendMeta>> {
        let backend = self.backend.put(&self.partition, schema, cells)?;
        let backend = backend.unwrap_or_else(|| vec![None; cells.len()]);
        let (given, wanted) = (backend.len(), cells.len());
        if given != wanted {
            // No one could tell which belongs to which, so these cells must not look ready.
            let keys = Vec::from_iter(cells.iter().map(|(key, _)| *key));
            self.backend.clear(&self.partition, Some(&keys))?;
            return Err(self.fault(format!(
                "gave metadata for {given} cells, which does not match the {wanted} that were put"
            )));
        }
        Ok(backend)
    }
}

fn check_distinct(indexes: &[u64]) -> Result<()> {
    if indexes.is_sorted_by(|a, b| a < b) {
        return Ok(());
    }
    let mut seen = HashSet::with_capacity(indexes.len());
    match indexes.iter().find(|&index| !seen.insert(index)) {
        Some(index) => Err(Error::usage(format!("index {index} is given twice in one put"))),
        None => Ok(()),
    }
}
