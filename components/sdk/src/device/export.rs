//! A [`DeviceTransform`] behind the generated interface.

use std::marker::PhantomData;

use super::{Buffer, DeviceBatch, DeviceTensor, DeviceTransform};
use crate::bindings::device_transform::exports::tensormill::data::device_transform as wit;
use crate::error::parse_config;
use crate::log::report_panics;
use crate::transform::Description;
use crate::{Field, Result, Schema, Summary};

#[doc(hidden)]
pub struct Export<T>(PhantomData<T>);

pub struct Prepared<T> {
    transform: T,
    description: Description,
}

impl<T: DeviceTransform> wit::Guest for Export<T> {
    type Transformer = Prepared<T>;

    fn describe(config: String, fields: Vec<Field>) -> Result<Description> {
        report_panics();
        parse_config::<T>(&config)?.describe(&Schema::new(fields))
    }
}

impl<T: DeviceTransform> wit::GuestTransformer for Prepared<T> {
    fn create(
        config: String,
        fields: Vec<Field>,
        statistics: Vec<Summary>,
    ) -> Result<wit::Transformer> {
        report_panics();
        let schema = Schema::new(fields);
        let mut transform = parse_config::<T>(&config)?;
        let description = transform.describe(&schema)?;
        transform.prepare(&schema, statistics)?;
        Ok(wit::Transformer::new(Self { transform, description }))
    }

    fn forward(&self, columns: Vec<wit::Column>, keys: Vec<u64>) -> Result<Vec<wit::Column>> {
        let mut batch = lift(columns, keys);
        self.transform.forward(&mut batch)?;
        Ok(lower(batch).filter(|column| self.description.is_written(&column.name)).collect())
    }

    fn inverse(&self, columns: Vec<wit::Column>) -> Result<Vec<wit::Column>> {
        let mut batch = lift(columns, Vec::new());
        self.transform.inverse(&mut batch)?;
        Ok(lower(batch).filter(|column| self.description.is_restored(&column.name)).collect())
    }
}

fn lift(columns: Vec<wit::Column>, keys: Vec<u64>) -> DeviceBatch {
    let tensor = |wit::Column { name, dtype, shape, data }| {
        (name, DeviceTensor { dtype, shape, buffer: Buffer(data) })
    };
    DeviceBatch { tensors: columns.into_iter().map(tensor).collect(), keys }
}

fn lower(batch: DeviceBatch) -> impl Iterator<Item = wit::Column> {
    let column = |(name, DeviceTensor { dtype, shape, buffer })| wit::Column {
        name,
        dtype,
        shape,
        data: buffer.0,
    };
    batch.tensors.into_iter().map(column)
}
