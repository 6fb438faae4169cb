//! The fields that a transform works on.

use ndarray::{ArrayViewD, ArrayViewMutD, Axis, Slice};

use crate::bindings::types::{Blobs, Column, Ragged, Values};
use crate::{Dtype, Element, Error, Result, Rng, Tensor};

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
        self.put(name, Values::Dense(tensor.into()));
    }

    /// Adds or replaces a field of text, with one text for each sample.
    pub fn insert_texts(&mut self, name: &str, texts: &[impl AsRef<str>]) {
        let data = texts.iter().flat_map(|text| text.as_ref().bytes()).collect();
        let offsets = offsets_of(texts.iter().map(|text| text.as_ref().len() as u64));
        self.put(name, Values::Bytes(Blobs { data, offsets }));
    }

    /// Adds or replaces a ragged field, with one array for each sample. The arrays may differ only
    /// on their first axis.
    pub fn insert_ragged(
        &mut self,
        name: &str,
        arrays: impl IntoIterator<Item: Into<Tensor>>,
    ) -> Result<()> {
        let (mut values, mut lengths) = (Tensor::zeros(Dtype::Uint8, &[0]), Vec::new());
        for Tensor { dtype, shape, data } in arrays.into_iter().map(Into::into) {
            let unlike = || Error::new("its arrays differ beyond their first axis").in_field(name);
            let (&length, rest) = shape.split_first().ok_or_else(unlike)?;
            if lengths.is_empty() {
                (values.dtype, values.shape) = (dtype, [&[0], rest].concat());
            } else if (dtype, rest) != (values.dtype, &values.shape[1..]) {
                return Err(unlike());
            }
            values.shape[0] += length;
            values.data.extend(data);
            lengths.push(length);
        }
        self.put(name, Values::Ragged(Ragged { values, axis: 0, offsets: offsets_of(lengths) }));
        Ok(())
    }

    /// Each sample's text.
    pub fn texts(&self, name: &str) -> Result<Vec<&str>> {
        let no_text = || Error::new("it is not text").in_field(name);
        let Values::Bytes(Blobs { data, offsets }) = &self.columns[self.position(name)?].values
        else {
            return Err(no_text());
        };
        let texts = offsets.windows(2).map(|it| &data[it[0] as usize..it[1] as usize]);
        texts.map(|bytes| str::from_utf8(bytes).map_err(|_| no_text())).collect()
    }

    /// Each sample's array of a ragged field, whose elements are of type `T`.
    pub fn ragged<T: Element>(&self, name: &str) -> Result<Vec<ArrayViewD<'_, T>>> {
        let Values::Ragged(Ragged { values, offsets, .. }) =
            &self.columns[self.position(name)?].values
        else {
            return Err(Error::new("it is not ragged").in_field(name));
        };
        let all = values.array().map_err(|error| error.in_field(name))?;
        let rows = offsets.windows(2).map(|it| Slice::from(it[0] as usize..it[1] as usize));
        Ok(rows.map(|rows| all.clone().slice_axis_move(Axis(0), rows)).collect())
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
        match self.values_mut(name)? {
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

    pub(crate) fn values_mut(&mut self, name: &str) -> Result<&mut Values> {
        self.position(name).map(|at| &mut self.columns[at].values)
    }

    fn put(&mut self, name: &str, values: Values) {
        self.columns.retain(|column| column.name != name);
        self.columns.push(Column { name: name.into(), values });
    }

    fn position(&self, name: &str) -> Result<usize> {
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| Error::not_given(name))
    }
}

pub(crate) fn offsets_of(lengths: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let mut offsets = vec![0];
    lengths.into_iter().for_each(|length| offsets.push(offsets[offsets.len() - 1] + length));
    offsets
}

fn not_dense(name: &str) -> Error {
    Error::new("it is not a dense tensor").in_field(name)
}
