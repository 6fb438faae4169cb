//! Typed views of a tensor's bytes.

use bytemuck::checked::{try_cast_slice, try_cast_slice_mut};
use ndarray::{ArrayBase, ArrayViewD, ArrayViewMutD, Data, Dimension, IxDyn};

use crate::element::expect_dtype;
use crate::{Dtype, Element, Error, Result, Tensor, with_element};

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(dtype: Dtype, shape: &[u64]) -> Self {
        let size = with_element!(dtype, T => size_of::<T>());
        let len = shape.iter().fold(size as u64, |len, &axis| len.saturating_mul(axis));
        let data = vec![0; usize::try_from(len).unwrap_or(usize::MAX)];
        Self { dtype, shape: shape.to_vec(), data }
    }

    /// Copies elements, in C order, into a tensor of the given shape.
    pub fn from_slice<T: Element>(shape: &[u64], values: &[T]) -> Self {
        Self { dtype: T::DTYPE, shape: shape.to_vec(), data: bytemuck::cast_slice(values).to_vec() }
    }

    /// The elements in C order, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        expect_dtype::<T>(self.dtype)?;
        // An empty vector's pointer is not aligned.
        if self.data.is_empty() { Ok(&[]) } else { try_cast_slice(&self.data).map_err(malformed) }
    }

    /// The elements in C order, to change in place.
    pub fn as_slice_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        expect_dtype::<T>(self.dtype)?;
        let data = &mut self.data;
        if data.is_empty() { Ok(&mut []) } else { try_cast_slice_mut(data).map_err(malformed) }
    }

    /// An ndarray view, if the elements are of type `T`.
    pub fn array<T: Element>(&self) -> Result<ArrayViewD<'_, T>> {
        Ok(ArrayViewD::from_shape(self.dimension(), self.as_slice()?)?)
    }

    /// An ndarray view, to change in place.
    pub fn array_mut<T: Element>(&mut self) -> Result<ArrayViewMutD<'_, T>> {
        Ok(ArrayViewMutD::from_shape(self.dimension(), self.as_slice_mut()?)?)
    }

    fn dimension(&self) -> IxDyn {
        IxDyn(&self.shape.iter().map(|&axis| axis as usize).collect::<Vec<_>>())
    }
}

fn malformed<E>(_: E) -> Error {
    Error::new("a tensor's bytes are not elements of its type")
}

impl<T: Element, S: Data<Elem = T>, D: Dimension> From<ArrayBase<S, D>> for Tensor {
    fn from(array: ArrayBase<S, D>) -> Self {
        let shape: Vec<u64> = array.shape().iter().map(|&axis| axis as u64).collect();
        match array.as_slice() {
            Some(values) => Self::from_slice(&shape, values),
            None => Self::from_slice(&shape, &array.iter().copied().collect::<Vec<_>>()),
        }
    }
}
