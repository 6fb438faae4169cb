//! The fields that reach a step.

use crate::element::expect_dtype;
use crate::{Dtype, Element, Error, Field, Layout, Result};

/// The fields that reach a step of a recipe.
#[derive(Clone, Debug)]
pub struct Schema(Vec<Field>);

impl Schema {
    /// A schema of these fields.
    pub fn new(fields: impl Into<Vec<Field>>) -> Self {
        Self(fields.into())
    }

    /// Every field, in name order.
    pub fn fields(&self) -> &[Field] {
        &self.0
    }

    /// One field by name.
    pub fn field(&self, name: &str) -> Result<&Field> {
        self.0.iter().find(|field| field.name == name).ok_or_else(|| {
            let names: Vec<&str> = self.0.iter().map(|field| field.name.as_str()).collect();
            Error::new(format!("no such field; choose from {}", names.join(", "))).in_field(name)
        })
    }

    /// One field by name, which must hold elements of type `T`.
    pub fn field_of<T: Element>(&self, name: &str) -> Result<&Field> {
        let field = self.field(name)?;
        expect_dtype::<T>(field.dtype).map_err(|error| error.in_field(name))?;
        Ok(field)
    }
}

impl Field {
    /// Whether it is taken for an image of the shape `[channels, height, width]`: at most 4 on the
    /// third axis from the end, and more than that on the last.
    pub fn has_channels_first(&self) -> bool {
        matches!(self.shape[..], [.., 0..=4, _, width] if width > 4)
    }

    /// A dense field with frames of this shape. A sample has one of them, at its anchor.
    pub fn new(name: &str, dtype: Dtype, shape: &[u64]) -> Self {
        let (name, shape) = (name.into(), shape.into());
        Self { name, dtype, layout: Layout::Dense, shape, steps: None, anchor: Some(0) }
    }

    /// The field with this many frames in each sample, of which `anchor` is at offset 0.
    pub fn with_steps(self, steps: u32, anchor: Option<u32>) -> Self {
        Self { steps: Some(steps), anchor, ..self }
    }
}
