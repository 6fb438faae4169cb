//! The kv-merge role, as calls into wasmtime.

use crate::{BatchMeta, CellMeta, ColumnMeta, FieldType, Padding, Plan, Side};
use tensormill_core::{DType, Result};

use super::bindings::{kv_merge as wit, types};
use tensormill_sandbox::{
    Instance, Interface, Plugin, Policy, lift_dtype, lift_shape, lower_dtype, lower_shape,
};

/// One instance of a merger. `wit/kv-merge.wit` documents each call.
///
/// Its answers are not checked, and the batches among them have no partition.
pub struct MergerInstance {
    instance: Instance,
    guest: wit::Guest,
}

impl MergerInstance {
    /// Compiles the plugin if need be.
    pub fn new(plugin: &Plugin, policy: &Policy) -> Result<Self> {
        let (instance, guest) =
            policy.instantiate(plugin, Interface::KvMerge, |compiled, store, exports| {
                wit::GuestIndices::new(compiled)?.load(store, exports)
            })?;
        Ok(Self { instance, guest })
    }

    /// The keys' bytes and offsets.
    pub fn keys(&mut self, fields: &[&str], indexes: &[u64]) -> Result<(Vec<u8>, Vec<u64>)> {
        let keys = self.instance.ask(async |s| self.guest.call_keys(s, fields, indexes).await)?;
        Ok((keys.data, keys.offsets))
    }

    pub fn cells(&mut self, batch: &BatchMeta) -> Result<Vec<CellMeta>> {
        let cells = with_batches(&[batch], |it| {
            self.instance.ask(async |s| self.guest.call_cells(s, it[0].clone()).await)
        })?;
        let lift = |wit::CellMeta { dtype, shape, backend }| CellMeta {
            dtype: dtype.map(lift_dtype),
            shape: lift_shape(shape),
            backend,
        };
        Ok(cells.into_iter().map(lift).collect())
    }

    pub fn split(
        &mut self,
        name: &str,
        field_type: &FieldType,
        shape: &[usize],
        offsets: &[u64],
    ) -> Result<Plan> {
        let (cell, shape) = (cell_shape(field_type), lower_shape(shape));
        let field = lower_field(name, field_type, &cell);
        let plan =
            self.instance.ask(async |s| self.guest.call_split(s, field, &shape, offsets).await);
        plan.map(lift_plan)
    }

    pub fn merge(
        &mut self,
        name: &str,
        field_type: &FieldType,
        lengths: &[u64],
        padding: Option<&Padding>,
    ) -> Result<Plan> {
        let cell = cell_shape(field_type);
        let (field, padding) = (lower_field(name, field_type, &cell), padding.map(lower_padding));
        let plan =
            self.instance.ask(async |s| self.guest.call_merge(s, field, lengths, padding).await);
        plan.map(lift_plan)
    }

    pub fn select(
        &mut self,
        batch: &BatchMeta,
        positions: &[u64],
        fields: &[&str],
    ) -> Result<BatchMeta> {
        let selected = with_batches(&[batch], |it| {
            self.instance
                .ask(async |s| self.guest.call_select(s, it[0].clone(), positions, fields).await)
        });
        selected.map(lift_batch)
    }

    pub fn concat(&mut self, batches: &[&BatchMeta]) -> Result<BatchMeta> {
        with_batches(batches, |it| self.instance.ask(async |s| self.guest.call_concat(s, it).await))
            .map(lift_batch)
    }

    pub fn union(&mut self, first: &BatchMeta, second: &BatchMeta) -> Result<BatchMeta> {
        let united = with_batches(&[first, second], |it| {
            self.instance
                .ask(async |s| self.guest.call_union(s, it[0].clone(), it[1].clone()).await)
        });
        united.map(lift_batch)
    }

    pub fn chunk(&mut self, batch: &BatchMeta, count: u32) -> Result<Vec<BatchMeta>> {
        let parts = with_batches(&[batch], |it| {
            self.instance.ask(async |s| self.guest.call_chunk(s, it[0].clone(), count).await)
        })?;
        Ok(parts.into_iter().map(lift_batch).collect())
    }
}

fn cell_shape(field_type: &FieldType) -> Vec<u64> {
    lower_shape(&field_type.shape_at(0))
}

fn lower_field<'a>(name: &'a str, of: &FieldType, shape: &'a [u64]) -> types::FieldParam<'a> {
    let (dtype, layout) = match *of {
        FieldType::Tensor { dtype, ragged: None, .. } => (dtype, types::Layout::Dense),
        FieldType::Tensor { dtype, ragged: Some(axis), .. } => {
            (dtype, types::Layout::Ragged(axis as u32))
        }
        FieldType::Any => (DType::UInt8, types::Layout::Bytes),
    };
    types::FieldParam { name, dtype: lower_dtype(dtype), layout, shape, steps: None, anchor: None }
}

fn lower_padding(&Padding { side, multiple, length, .. }: &Padding) -> wit::Padding {
    let side = if side == Side::Left { wit::Side::Left } else { wit::Side::Right };
    wit::Padding { side, multiple, length }
}

/// Lends batches in the borrowed form that a call takes.
fn with_batches<T>(
    batches: &[&BatchMeta],
    call: impl FnOnce(&[wit::BatchMetaParam<'_>]) -> T,
) -> T {
    let columns = || batches.iter().flat_map(|batch| &batch.columns);
    let parts = Vec::from_iter(columns().map(|(_, column)| {
        (
            cell_shape(&column.field_type),
            Vec::from_iter(column.backend.iter().map(Option::as_deref)),
        )
    }));
    let columns =
        Vec::from_iter(columns().zip(&parts).map(|((name, column), (shape, backend))| {
            let field = lower_field(name, &column.field_type, shape);
            wit::ColumnMetaParam { field, lengths: &column.lengths, backend }
        }));
    let mut rest = &columns[..];
    call(&Vec::from_iter(batches.iter().map(|batch| {
        let columns;
        (columns, rest) = rest.split_at(batch.columns.len());
        wit::BatchMetaParam { indexes: &batch.indexes, columns }
    })))
}

fn lift_plan(wit::Plan { shape, rows, stride, starts, sizes, offsets, mask }: wit::Plan) -> Plan {
    Plan { shape: lift_shape(shape), rows, stride, starts, sizes, offsets, mask }
}

fn lift_batch(wit::BatchMetaResult { indexes, columns }: wit::BatchMetaResult) -> BatchMeta {
    let column = |wit::ColumnMetaResult { field, lengths, backend }| {
        let (dtype, shape) = (lift_dtype(field.dtype), lift_shape(field.shape));
        let field_type = match field.layout {
            types::Layout::Dense => FieldType::Tensor { dtype, shape, ragged: None },
            types::Layout::Ragged(axis) => {
                FieldType::Tensor { dtype, shape, ragged: Some(axis as usize) }
            }
            types::Layout::Bytes => FieldType::Any,
        };
        (field.name, ColumnMeta { field_type, lengths, backend })
    };
    BatchMeta {
        partition: String::new(),
        indexes,
        columns: columns.into_iter().map(column).collect(),
    }
}
