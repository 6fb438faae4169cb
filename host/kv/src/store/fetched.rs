//! Cells on their way from a store into a batch.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{BatchMeta, Cell, Column, ColumnMeta, Columns, FieldType, Padding};
use tensormill_core::{Device, Error, Result, text};

use super::Store;
use crate::Merger;
use crate::merger::lengths;

/// The cells of some samples, which are yet to be merged. Clones share them.
#[derive(Clone)]
pub struct Fetched {
    merger: Merger,
    partition: String,
    indexes: Vec<u64>,
    fields: BTreeMap<String, Field>,
}

#[derive(Clone)]
struct Field {
    field_type: FieldType,
    cells: Arc<[Cell]>,
    padding: Option<Padding>,
}

impl Fetched {
    pub(super) fn new(
        store: &Store,
        indexes: &[u64],
        columns: Vec<(String, FieldType, Vec<Cell>)>,
    ) -> Self {
        let fields = columns.into_iter().map(|(name, field_type, cells)| {
            (name, Field { field_type, cells: cells.into(), padding: None })
        });
        let (merger, partition) = (store.merger.clone(), store.partition.clone());
        Self { merger, partition, indexes: indexes.into(), fields: fields.collect() }
    }

    /// The samples, in the batch's order.
    pub fn indexes(&self) -> &[u64] {
        &self.indexes
    }

    /// Each field's name, type and cells, in name order.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &FieldType, &[Cell])> {
        self.fields.iter().map(|(name, it)| (name.as_str(), &it.field_type, &it.cells[..]))
    }

    /// Has a ragged field merge into a padded tensor and its mask.
    pub fn pad(mut self, name: &str, padding: Padding) -> Result<Self> {
        let Some(field) = self.fields.get_mut(name) else {
            let hint = text::suggest(name, self.fields.keys().map(String::as_str));
            return Err(Error::usage(format!("there is no field '{name}' to pad; {hint}")));
        };
        field.padding = Some(padding);
        Ok(self)
    }

    /// Like [`pad`](Self::pad) for every ragged field.
    #[must_use]
    pub fn pad_all(mut self, padding: Padding) -> Self {
        for field in self.fields.values_mut() {
            field.padding = field.field_type.ragged_axis().map(|_| padding);
        }
        self
    }

    pub(crate) fn paddings(&self) -> BTreeMap<String, Padding> {
        self.fields.iter().filter_map(|(name, it)| Some((name.clone(), it.padding?))).collect()
    }

    /// The batch, in host memory.
    pub fn merge(&self) -> Result<Columns> {
        self.columns(|name, it| {
            self.merger.merge(name, &it.field_type, &it.cells, it.padding.as_ref())
        })
    }

    /// The batch, on a device such as a `Gpu`.
    pub fn merge_on<D: Device>(&self, device: &D) -> Result<Columns<D::Tensor>> {
        self.columns(|name, Field { field_type, cells, padding }| {
            self.merger.merge_on(device, name, field_type, cells, padding.as_ref())
        })
    }

    /// The batch's metadata, without what only a put learns from the store.
    pub fn describe(&self) -> Result<BatchMeta> {
        let column = |(name, field_type, cells): (&str, &FieldType, &[Cell])| {
            let lengths =
                lengths(name, field_type, cells, |at| format!("sample {}", self.indexes[at]))?;
            let (field_type, backend) = (field_type.clone(), vec![None; cells.len()]);
            Ok((name.into(), ColumnMeta { field_type, lengths, backend }))
        };
        let columns = self.fields().map(column).collect::<Result<_>>()?;
        Ok(BatchMeta { partition: self.partition.clone(), indexes: self.indexes.clone(), columns })
    }

    fn columns<T>(&self, merge: impl Fn(&str, &Field) -> Result<Column<T>>) -> Result<Columns<T>> {
        self.fields.iter().map(|(name, field)| Ok((name.clone(), merge(name, field)?))).collect()
    }
}
