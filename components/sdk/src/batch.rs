//! The fields that a transform works on.

use ndarray::{ArrayViewD, ArrayViewMutD};

use crate::bindings::types::{Column, Values};
use crate::{Element, Error, Result, Rng, Tensor};

/// The fields that a transform reads, to be changed in place or replaced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub(crate) columns: Vec<Column>,
    pub(crate) keys: Vec<u64>,
}

impl Batch {
    /// An empty batch, for a test to fill.
    pub fn new() -> Self {
        Self::default()
    }

    /// The batch with one more field.
    pub fn with(mut self, name: &str, tensor: impl Into<Tensor>) -> Self {
        self.insert(name, tensor);
        self
    }

    /// The batch with a random key for each sample.
    pub fn with_keys(self, keys: impl IntoIterator<Item = u64>) -> Self {
        Self { keys: keys.into_iter().collect(), ..self }
    }

    /// Adds a field, or replaces the one of that name.
    pub fn insert(&mut self, name: &str, tensor: impl Into<Tensor>) {
        self.columns.retain(|column| column.name != name);
        self.columns.push(Column { name: name.into(), values: Values::Dense(tensor.into()) });
    }

    /// Takes a field out, to use it while another is being changed.
    pub fn remove(&mut self, name: &str) -> Result<Tensor> {
        match self.columns.remove(self.position(name)?).values {
            Values::Dense(tensor) => Ok(tensor),
            _ => Err(not_dense(name)),
        }
    }

    /// One field by name.
    pub fn tensor(&self, name: &str) -> Result<&Tensor> {
        match &self.columns[self.position(name)?].values {
            Values::Dense(tensor) => Ok(tensor),
            _ => Err(not_dense(name)),
        }
    }

    /// One field by name, to change in place.
    pub fn tensor_mut(&mut self, name: &str) -> Result<&mut Tensor> {
        let position = self.position(name)?;
        match &mut self.columns[position].values {
            Values::Dense(tensor) => Ok(tensor),
            _ => Err(not_dense(name)),
        }
    }

    /// Every dense field. A frame transform that reads several may be given any of them.
    pub fn tensors_mut(&mut self) -> impl Iterator<Item = (&str, &mut Tensor)> {
        self.columns.iter_mut().filter_map(|column| match &mut column.values {
            Values::Dense(tensor) => Some((column.name.as_str(), tensor)),
            _ => None,
        })
    }

    /// A view of a field whose elements are of type `T`.
    pub fn array<T: Element>(&self, name: &str) -> Result<ArrayViewD<'_, T>> {
        self.tensor(name)?.array().map_err(|error| error.in_field(name))
    }

    /// A view of a field, to change in place.
    pub fn array_mut<T: Element>(&mut self, name: &str) -> Result<ArrayViewMutD<'_, T>> {
        self.tensor_mut(name)?.array_mut().map_err(|error| error.in_field(name))
    }

    /// A generator for each sample, if the transform describes itself as random.
    ///
    /// Each depends on the seed, epoch, sample and step alone, never on batch size or rank.
    pub fn rngs(&self) -> Vec<Rng> {
        self.keys.iter().map(|&key| Rng::new(key)).collect()
    }

    fn position(&self, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| Error::not_given(name))
    }
}

fn not_dense(name: &str) -> Error {
    Error::new("it is not a dense tensor").in_field(name)
}
