//! A [`Transform`] behind the generated interface, whose calls carry values without their names.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::mem::take;

use super::{Description, Transform};
use crate::batch::offsets_of;
use crate::bindings::packed_transform::exports::tensormill::data::packed_transform as wit;
use crate::bindings::types::{Blobs, Column, Ragged, Values};
use crate::error::parse_config;
use crate::log::report_panics;
use crate::{Batch, Error, Field, Layout, Result, Schema, Summary, Tensor};

#[doc(hidden)]
pub struct Export<T>(PhantomData<T>);

pub struct Prepared<T> {
    transform: T,
    forward: Signature,
    inverse: Signature,
    /// The last call's batch, whose names and shapes the next call reuses.
    batch: RefCell<Batch>,
}

/// The fields that a call takes and returns, in order.
struct Signature {
    given: Vec<Field>,
    returned: Vec<Field>,
}

fn schema_of(fields: Vec<Field>, files: Vec<wit::File>) -> Schema {
    files.into_iter().fold(Schema::new(fields), |all, it| all.with_file(&it.key, it.contents))
}

impl<T: Transform> wit::Guest for Export<T> {
    type Transformer = Prepared<T>;

    fn describe(config: String, fields: Vec<Field>, files: Vec<wit::File>) -> Result<Description> {
        report_panics();
        parse_config::<T>(&config)?.describe(&schema_of(fields, files))
    }
}

impl<T: Transform> wit::GuestTransformer for Prepared<T> {
    fn create(
        config: String,
        fields: Vec<Field>,
        files: Vec<wit::File>,
        statistics: Vec<Summary>,
    ) -> Result<wit::Transformer> {
        report_panics();
        let (schema, mut transform) = (schema_of(fields, files), parse_config::<T>(&config)?);
        let it = transform.describe(&schema)?;
        transform.prepare(&schema, statistics)?;
        let read = it.reads.iter().map(|name| schema.find(name).cloned());
        let read = read.collect::<Result<Vec<_>>>()?;
        let (restored, kept): (Vec<_>, Vec<_>) =
            read.iter().cloned().partition(|field| it.is_restored(&field.name));
        let inverse = Signature { given: [&it.writes[..], &kept].concat(), returned: restored };
        let (forward, batch) = (Signature { given: read, returned: it.writes }, RefCell::default());
        Ok(wit::Transformer::new(Self { transform, forward, inverse, batch }))
    }

    fn forward(
        &self,
        rows: u32,
        only: Option<u32>,
        given: Vec<wit::Cells>,
        keys: Option<Vec<u64>>,
    ) -> Result<Vec<wit::Cells>> {
        self.batch.borrow_mut().keys = keys.unwrap_or_default();
        self.call(&self.forward, rows, only, given, T::forward)
    }

    fn inverse(
        &self,
        rows: u32,
        only: Option<u32>,
        given: Vec<wit::Cells>,
    ) -> Result<Vec<wit::Cells>> {
        self.batch.borrow_mut().keys.clear();
        self.call(&self.inverse, rows, only, given, T::inverse)
    }
}

impl<T: Transform> Prepared<T> {
    fn call(
        &self,
        Signature { given, returned }: &Signature,
        rows: u32,
        only: Option<u32>,
        mut cells: Vec<wit::Cells>,
        work: fn(&T, &mut Batch) -> Result<()>,
    ) -> Result<Vec<wit::Cells>> {
        let only = only.and_then(|at| self.forward.given.get(at as usize));
        let is_in_call = |field: &&Field| only.is_none_or(|it| it.name == field.name);
        let leading = |field: &Field| {
            [rows].into_iter().chain(field.steps.filter(|_| only.is_none())).map(u64::from)
        };
        let batch = &mut *self.batch.borrow_mut();
        let blank = || Column { name: String::new(), values: Values::Dense(empty_tensor()) };
        batch.columns.resize_with(cells.len(), blank);
        let fields = given.iter().filter(is_in_call);
        for ((column, field), cells) in batch.columns.iter_mut().zip(fields).zip(cells.drain(..)) {
            unpack(column, field, leading(field), cells);
        }
        work(&self.transform, batch)?;
        for field in returned.iter().filter(is_in_call) {
            let values = batch.values_mut(&field.name)?;
            cells.push(pack(values, field, leading(field)).map_err(|it| it.in_field(&field.name))?);
        }
        Ok(cells)
    }
}

fn empty_tensor() -> Tensor {
    Tensor { dtype: crate::Dtype::Uint8, shape: Vec::new(), data: Vec::new() }
}

fn unpack(
    column: &mut Column,
    field: &Field,
    leading: impl Iterator<Item = u64>,
    wit::Cells { data, lengths }: wit::Cells,
) {
    if column.name != field.name {
        column.name.clone_from(&field.name);
    }
    let dtype = field.dtype;
    column.values = match (field.layout, lengths) {
        (Layout::Bytes, Some(lengths)) => {
            Values::Bytes(Blobs { data, offsets: offsets_of(lengths) })
        }
        (_, Some(lengths)) => {
            let shape = [&[lengths.iter().sum()], &field.shape[1..]].concat();
            let (values, offsets) = (Tensor { dtype, shape, data }, offsets_of(lengths));
            Values::Ragged(Ragged { values, axis: 0, offsets })
        }
        (_, None) => {
            let mut shape = match &mut column.values {
                Values::Dense(earlier) => take(&mut earlier.shape),
                _ => Vec::new(),
            };
            shape.clear();
            leading.chain(field.shape.iter().copied()).for_each(|axis| shape.push(axis));
            Values::Dense(Tensor { dtype, shape, data })
        }
    };
}

/// The host sees only bytes, so it could not tell a wrong type or shape of the right size.
fn pack(
    values: &mut Values,
    field: &Field,
    leading: impl Iterator<Item = u64> + Clone,
) -> Result<wit::Cells> {
    let lengths = |offsets: &[u64]| Some(offsets.windows(2).map(|it| it[1] - it[0]).collect());
    let differs = |Tensor { dtype, shape, .. }: &Tensor, declared: &[u64]| {
        let own = field.dtype;
        Error::new(format!("it became {dtype} {shape:?}, and was declared as {own} {declared:?}"))
    };
    match (values, field.layout) {
        (Values::Dense(tensor), Layout::Dense) => {
            let declared = leading.chain(field.shape.iter().copied());
            if tensor.dtype != field.dtype || !declared.clone().eq(tensor.shape.iter().copied()) {
                return Err(differs(tensor, &Vec::from_iter(declared)));
            }
            Ok(wit::Cells { data: take(&mut tensor.data), lengths: None })
        }
        (Values::Ragged(Ragged { values, offsets, .. }), Layout::Ragged(_)) => {
            let is_alike = values.dtype == field.dtype && values.shape[1..] == field.shape[1..];
            if !is_alike && !values.data.is_empty() {
                return Err(differs(values, &field.shape));
            }
            Ok(wit::Cells { data: take(&mut values.data), lengths: lengths(offsets) })
        }
        (Values::Bytes(Blobs { data, offsets }), Layout::Bytes) => {
            Ok(wit::Cells { data: take(data), lengths: lengths(offsets) })
        }
        _ => Err(Error::new("it does not have the layout that was declared")),
    }
}
