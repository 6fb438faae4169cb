//! The transform role: one step of a recipe.

mod export;

use serde::de::DeserializeOwned;

pub use crate::bindings::types::{Description, Request, Scope};
use crate::{Batch, Error, Field, Result, Schema, Summary};
#[doc(hidden)]
pub use export::Export;

/// A step of a recipe, deserialized from that step's configuration.
pub trait Transform: DeserializeOwned + 'static {
    /// Checks the configuration against the fields at hand, and says what the step does to them.
    fn describe(&self, schema: &Schema) -> Result<Description>;

    /// Receives the statistics that the description asked for, in that order, before any batch.
    fn prepare(&mut self, _schema: &Schema, _statistics: Vec<Summary>) -> Result<()> {
        Ok(())
    }

    /// Changes, replaces or adds the fields that the description writes.
    fn forward(&self, batch: &mut Batch) -> Result<()>;

    /// Undoes `forward`. It is called only if the description says `invertible`.
    fn inverse(&self, _batch: &mut Batch) -> Result<()> {
        Err(Error::new("it is described as invertible, but has no inverse"))
    }
}

impl Description {
    /// A transform that touches no field yet, is not random and has no inverse.
    pub fn new(scope: Scope) -> Self {
        let (reads, writes, drops, statistics) = Default::default();
        Self { scope, random: false, invertible: false, reads, writes, drops, statistics }
    }

    /// It needs this field.
    pub fn reads(mut self, field: &Field) -> Self {
        self.reads.push(field.name.clone());
        self
    }

    /// It adds this field, or replaces the one of that name.
    pub fn writes(mut self, field: Field) -> Self {
        self.writes.push(field);
        self
    }

    /// It changes this field's values, and keeps its type and shape.
    pub fn updates(self, field: &Field) -> Self {
        self.reads(field).writes(field.clone())
    }

    /// This field leaves the batch after the step.
    pub fn drops(mut self, field: &Field) -> Self {
        self.drops.push(field.name.clone());
        self
    }

    /// It needs this field's statistics, with these quantiles.
    pub fn fits(mut self, field: &Field, quantiles: &[f64]) -> Self {
        let levels = serde_json::to_string(quantiles).unwrap_or_default();
        let config = format!(r#"{{"quantiles":{levels}}}"#);
        self.statistics.push(Request { field: field.name.clone(), config });
        self
    }

    /// It uses [`Batch::rngs`].
    pub fn random(self) -> Self {
        Self { random: true, ..self }
    }

    /// It implements [`Transform::inverse`].
    pub fn invertible(self) -> Self {
        Self { invertible: true, ..self }
    }

    /// Whether `forward` returns this field.
    pub(crate) fn is_written(&self, name: &str) -> bool {
        self.writes.iter().any(|field| field.name == name)
    }

    /// Whether `inverse` returns this field.
    pub(crate) fn is_restored(&self, name: &String) -> bool {
        self.reads.contains(name) && (self.is_written(name) || self.drops.contains(name))
    }
}

/// Makes a [`Transform`] the component's export.
#[macro_export]
macro_rules! export_transform {
    ($transform:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type Export = $crate::transform::Export<$transform>;
            use $crate::bindings::packed_transform;
    packed_transform::export!(Export with_types_in packed_transform);
        };
        #[cfg(not(target_arch = "wasm32"))]
        const _: Option<$crate::transform::Export<$transform>> = None;
    };
}
