//! The fields that reach a step.

use crate::element::expect_dtype;
use crate::{Dtype, Element, Error, Field, Layout, Result};

/// The fields that reach a step of a recipe, and the files that it was given.
#[derive(Clone, Debug)]
pub struct Schema {
    dense: Vec<Field>,
    others: Vec<Field>,
    files: Vec<(String, Vec<u8>)>,
}

impl Schema {
    /// A schema of these fields.
    pub fn new(fields: impl Into<Vec<Field>>) -> Self {
        let (dense, others) = fields.into().into_iter().partition(|it| it.layout == Layout::Dense);
        Self { dense, others, files: Vec::new() }
    }

    /// The schema with one more file.
    pub fn with_file(mut self, key: &str, contents: impl Into<Vec<u8>>) -> Self {
        self.files.push((key.into(), contents.into()));
        self
    }

    /// The bytes of the file that the configuration names as `key = { file = "PATH" }`.
    pub fn file(&self, key: &str) -> Result<&[u8]> {
        let absent = || Error::new(format!("it needs a file: set {key} = {{ file = \"PATH\" }}"));
        self.files.iter().find(|(own, _)| own == key).map(|(_, it)| &it[..]).ok_or_else(absent)
    }

    /// Every dense field, in name order.
    pub fn fields(&self) -> &[Field] {
        &self.dense
    }

    /// One dense field by name.
    pub fn field(&self, name: &str) -> Result<&Field> {
        self.laid_out(name, Layout::Dense)
    }

    /// One field of text by name.
    pub fn text(&self, name: &str) -> Result<&Field> {
        self.laid_out(name, Layout::Bytes)
    }

    /// One ragged field by name.
    pub fn ragged(&self, name: &str) -> Result<&Field> {
        self.laid_out(name, Layout::Ragged(0))
    }

    fn laid_out(&self, name: &str, layout: Layout) -> Result<&Field> {
        let kind = |layout| match layout {
            Layout::Dense => "a dense tensor",
            Layout::Ragged(_) => "a ragged tensor",
            Layout::Bytes => "text",
        };
        let field = self.find(name)?;
        if field.layout != layout {
            let cause = format!("it is {}, and {} is needed", kind(field.layout), kind(layout));
            return Err(Error::new(cause).in_field(name));
        }
        Ok(field)
    }

    pub(crate) fn find(&self, name: &str) -> Result<&Field> {
        let all = || self.dense.iter().chain(&self.others);
        all().find(|field| field.name == name).ok_or_else(|| {
            let names: Vec<&str> = all().map(|field| field.name.as_str()).collect();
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

    /// A field with one text for each sample.
    pub fn text(name: &str) -> Self {
        Self { layout: Layout::Bytes, ..Self::new(name, Dtype::Uint8, &[]) }
    }

    /// A field whose samples differ on their first axis. `shape` starts with the longest allowed.
    pub fn ragged(name: &str, dtype: Dtype, shape: &[u64]) -> Self {
        Self { layout: Layout::Ragged(0), ..Self::new(name, dtype, shape) }
    }

    /// The field with this many frames in each sample, of which `anchor` is at offset 0.
    pub fn with_steps(self, steps: u32, anchor: Option<u32>) -> Self {
        Self { steps: Some(steps), anchor, ..self }
    }
}
