//! Normalization and its inverse.

use std::collections::BTreeMap;

use serde::Deserialize;
use tensormill_sdk::prelude::*;

use crate::formulas::{Formulas, Mode};
use crate::scaling::Scaling;

/// Maps each column `x` to `(x - center) / spread + shift`, computed in float64 and given as float32.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Normalize {
    /// Without it, every field but the bools gets `mean-std`.
    modes: Option<BTreeMap<String, Mode>>,
    #[serde(default)]
    formulas: Formulas,
    #[serde(skip)]
    scalings: Vec<Scaling>,
}

impl Normalize {
    /// Normalizes each named field in its own way.
    pub fn new(modes: BTreeMap<String, Mode>) -> Self {
        Self { modes: Some(modes), formulas: Formulas::default(), scalings: Vec::new() }
    }

    fn scaled_fields<'a>(&self, schema: &'a Schema) -> Result<Vec<(&'a Field, Mode)>> {
        let Some(modes) = &self.modes else {
            let numeric = schema.fields().iter().filter(|field| field.dtype != Dtype::Bool);
            return Ok(numeric.map(|field| (field, Mode::MeanStd)).collect());
        };
        let scaled = modes.iter().filter(|(_, mode)| **mode != Mode::None);
        scaled.map(|(name, &mode)| Ok((schema.field(name)?, mode))).collect()
    }

    fn map_each(
        &self,
        batch: &mut Batch,
        map: impl Fn(&Scaling, &mut Tensor) -> Result<()>,
    ) -> Result<()> {
        for (name, tensor) in batch.tensors_mut() {
            if let Some(scaling) = self.scalings.iter().find(|scaling| scaling.field == name) {
                map(scaling, tensor).map_err(|error| error.in_field(name))?;
            }
        }
        Ok(())
    }
}

impl Transform for Normalize {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let mut description = Description::new(Scope::Frame).invertible();
        for (field, mode) in self.scaled_fields(schema)? {
            let normalized = Field { dtype: Dtype::Float32, ..field.clone() };
            description = description.reads(field).writes(normalized).fits(field, mode.quantiles());
        }
        Ok(description)
    }

    fn prepare(&mut self, schema: &Schema, statistics: Vec<Summary>) -> Result<()> {
        let scalings = self.scaled_fields(schema)?.into_iter().zip(&statistics).map(
            |((field, mode), summary)| {
                Scaling::new(field, self.formulas, mode, summary)
                    .map_err(|error| error.in_field(&field.name))
            },
        );
        self.scalings = scalings.collect::<Result<_>>()?;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        self.map_each(batch, Scaling::forward)
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        self.map_each(batch, Scaling::inverse)
    }
}
