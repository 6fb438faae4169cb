//! The transform behind the interface `transform`, where the SDK would put it behind a newer one.

use tensormill_sdk::bindings::transform::exports::tensormill::data::transform as wit;
use tensormill_sdk::bindings::types::{Column, Values};
use tensormill_sdk::prelude::*;

use crate::transform::{FIELD, Misbehaving};

#[cfg(target_arch = "wasm32")]
const _: () = {
    use tensormill_sdk::bindings::transform;
    transform::export!(Misbehaving with_types_in transform);
};

fn parse(config: &str) -> Result<Misbehaving> {
    tensormill_sdk::report_panics();
    serde_json::from_str(config).map_err(|error| Error::new(error.to_string()))
}

impl wit::Guest for Misbehaving {
    type Transformer = Self;

    fn describe(config: String, fields: Vec<Field>) -> Result<Description> {
        parse(&config)?.describe(&Schema::new(fields))
    }
}

impl wit::GuestTransformer for Misbehaving {
    fn create(config: String, fields: Vec<Field>, _: Vec<Summary>) -> Result<wit::Transformer> {
        let mut transform = parse(&config)?;
        transform.prepare(&Schema::new(fields), Vec::new())?;
        Ok(wit::Transformer::new(transform))
    }

    fn forward(&self, columns: Vec<Column>, _: Vec<u64>) -> Result<Vec<Column>> {
        let mut batch = Batch::new();
        for Column { name, values } in columns {
            if let Values::Dense(tensor) = values {
                batch.insert(&name, tensor);
            }
        }
        Transform::forward(self, &mut batch)?;
        let column = |tensor| Column { name: FIELD.into(), values: Values::Dense(tensor) };
        Ok(batch.remove(FIELD).map(column).into_iter().collect())
    }

    fn inverse(&self, columns: Vec<Column>) -> Result<Vec<Column>> {
        Ok(columns)
    }
}
