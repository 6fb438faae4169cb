//! Dense tensors in host memory.

use std::fmt;
use std::ops::Range;

use crate::spares::Storage;
use crate::{DType, Element, Error, Result, text};

/// The bytes that a tensor of this type and shape takes, unless that overflows.
pub fn byte_len(dtype: DType, shape: &[usize]) -> Option<usize> {
    // Zeros count as ones here, so that no product over some of the axes can overflow either.
    let bound = shape.iter().try_fold(dtype.size(), |len, &axis| len.checked_mul(axis.max(1)))?;
    Some(if shape.contains(&0) { 0 } else { bound })
}

/// Like [`Vec::with_capacity`], but too large a request is an error and not an abort.
pub fn try_with_capacity<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(len).map_err(|_| {
        let size = text::bytes((len as u64).saturating_mul(size_of::<T>() as u64));
        Error::Memory(format!("cannot allocate {size}"))
    })?;
    Ok(items)
}

/// This many zeros, unless that is too many. The system clears large blocks as they are touched.
pub fn try_zeros(len: usize) -> Result<Vec<u8>> {
    let refused = |()| Error::Memory(format!("cannot allocate {}", text::bytes(len as u64)));
    bytemuck::try_zeroed_vec(len).map_err(refused)
}

/// A dense array in C order, aligned for its element type.
pub struct Tensor {
    dtype: DType,
    shape: Vec<usize>,
    storage: Storage,
    /// Where the elements start: 0, unless the allocator gave a misaligned block.
    start: usize,
}

impl Tensor {
    /// Takes little-endian bytes as a tensor, without a copy.
    pub fn from_bytes(dtype: DType, shape: Vec<usize>, bytes: Vec<u8>) -> Result<Self> {
        Self::from_storage(dtype, shape, bytes.into())
    }

    #[inline]
    pub(crate) fn from_storage(dtype: DType, shape: Vec<usize>, storage: Storage) -> Result<Self> {
        let bytes = &storage.bytes;
        if byte_len(dtype, &shape) != Some(bytes.len()) {
            let len = bytes.len();
            return Err(Error::usage(format!("{len} bytes do not make {dtype} {shape:?}")));
        }
        if dtype == DType::Bool && bytes.iter().fold(0, |seen, byte| seen | byte) > 1 {
            return Err(Error::usage("a bool is neither 0 nor 1"));
        }
        Ok(Self::aligned(dtype, shape, storage))
    }

    /// Spares a pass over bytes that the host has itself set to 0 or 1.
    pub(crate) fn from_own_mask(shape: Vec<usize>, mask: Vec<u8>) -> Self {
        assert_eq!(byte_len(DType::Bool, &shape), Some(mask.len()));
        Self::aligned(DType::Bool, shape, mask.into())
    }

    /// Copies elements into a tensor of the given shape.
    pub fn from_slice<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape.to_vec(), bytemuck::cast_slice(values).to_vec())
    }

    /// One sample's text, as a step takes it: its bytes of UTF-8.
    pub fn from_text(text: &str) -> Self {
        Self::aligned(DType::UInt8, vec![text.len()], text.as_bytes().to_vec().into())
    }

    /// A batch's texts, as a step takes them: rows of UTF-8, filled up with zeros.
    pub fn from_texts(texts: &[impl AsRef<str>]) -> Result<Self> {
        let width = texts.iter().map(|text| text.as_ref().len()).max().unwrap_or(0);
        let mut bytes = try_zeros(width.saturating_mul(texts.len()))?;
        for (row, text) in bytes.chunks_mut(width.max(1)).zip(texts) {
            row[..text.as_ref().len()].copy_from_slice(text.as_ref().as_bytes());
        }
        Self::from_bytes(DType::UInt8, vec![texts.len(), width], bytes)
    }

    /// The text in each row of a tensor that was made by those two functions, or by a step.
    pub fn to_texts(&self) -> Result<Vec<&str>> {
        let (DType::UInt8, &[width] | &[_, width]) = (self.dtype, &self.shape[..]) else {
            return Err(Error::usage(format!("text is rows of uint8, and this is {self:?}")));
        };
        let rows = 0..if self.shape.len() == 1 { 1 } else { self.shape[0] };
        let texts = rows.map(|row| str::from_utf8(&self.bytes()[row * width..][..width]));
        let texts = texts.map(|text| text.map(|text| text.trim_end_matches('\0')));
        texts.collect::<Result<_, _>>().map_err(|_| Error::usage("a text is not UTF-8"))
    }

    fn aligned(dtype: DType, shape: Vec<usize>, mut storage: Storage) -> Self {
        let (bytes, mut start) = (&mut storage.bytes, 0);
        if !bytes.as_ptr().addr().is_multiple_of(dtype.size()) {
            bytes.reserve_exact(dtype.size());
            start = bytes.as_ptr().addr().wrapping_neg() % dtype.size();
            bytes.splice(..0, std::iter::repeat_n(0, start));
        }
        Self { dtype, shape, storage, start }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements' little-endian bytes.
    pub fn bytes(&self) -> &[u8] {
        &self.storage.bytes[self.start..]
    }

    pub(crate) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage.bytes[self.start..]
    }

    /// Where the elements start, for handing them to foreign code that may write to them.
    pub fn as_mut_ptr(&mut self) -> *mut u8 {
        self.storage.bytes.as_mut_ptr().wrapping_add(self.start)
    }

    /// Whether its memory returns to a loader when it is dropped, for a later batch.
    #[doc(hidden)]
    pub fn is_reused(&self) -> bool {
        self.storage.is_reused()
    }

    /// Gives up the elements' bytes, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        let mut bytes = self.storage.into_bytes();
        bytes.drain(..self.start);
        bytes
    }

    /// The elements, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        if T::DTYPE != self.dtype {
            return Err(Error::usage(format!("the tensor holds {}, not {}", self.dtype, T::DTYPE)));
        }
        bytemuck::checked::try_cast_slice(self.bytes()).map_err(Error::usage)
    }

    /// The elements converted to `f64`, for display and comparison.
    pub fn to_f64(&self) -> Vec<f64> {
        macro_rules! widen {
            ($rust:ty, $to_f64:expr) => {
                bytemuck::cast_slice::<u8, $rust>(self.bytes())
                    .iter()
                    .copied()
                    .map($to_f64)
                    .collect()
            };
        }
        match self.dtype {
            DType::Bool | DType::UInt8 => widen!(u8, f64::from),
            DType::UInt16 => widen!(u16, f64::from),
            DType::UInt32 => widen!(u32, f64::from),
            DType::UInt64 => widen!(u64, |value| value as f64),
            DType::Int8 => widen!(i8, f64::from),
            DType::Int16 => widen!(i16, f64::from),
            DType::Int32 => widen!(i32, f64::from),
            DType::Int64 => widen!(i64, |value| value as f64),
            DType::Float16 => widen!(half::f16, f64::from),
            DType::BFloat16 => widen!(half::bf16, f64::from),
            DType::Float32 => widen!(f32, f64::from),
            DType::Float64 => widen!(f64, f64::from),
        }
    }

    /// A borrowed form of the tensor.
    pub fn view(&self) -> TensorView<'_> {
        TensorView { dtype: self.dtype, shape: self.shape.clone(), bytes: self.bytes() }
    }

    /// A range of the first axis. Panics if there is no such range.
    pub fn rows(&self, rows: Range<usize>) -> TensorView<'_> {
        self.view().rows(rows)
    }

    /// The same elements under another shape.
    pub fn reshape(self, shape: Vec<usize>) -> Result<Self> {
        if byte_len(self.dtype, &shape) != Some(self.bytes().len()) {
            return Err(Error::usage(format!("cannot reshape {:?} to {shape:?}", self.shape)));
        }
        Ok(Self { shape, ..self })
    }
}

/// A tensor's type, shape and bytes, borrowed. The bytes need not be aligned.
#[derive(Clone, Debug)]
pub struct TensorView<'a> {
    /// The element type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The elements, little-endian and in C order.
    pub bytes: &'a [u8],
}

impl<'a> TensorView<'a> {
    /// A range of the first axis, which must exist and hold that range.
    pub(crate) fn rows(&self, rows: Range<usize>) -> TensorView<'a> {
        let row_bytes = self.bytes.len() / self.shape[0].max(1);
        let bytes = &self.bytes[rows.start * row_bytes..rows.end * row_bytes];
        TensorView { dtype: self.dtype, shape: [&[rows.len()], &self.shape[1..]].concat(), bytes }
    }

    /// A copy that owns its bytes.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Tensor::from_bytes(self.dtype, self.shape.clone(), self.bytes.to_vec())
    }
}

impl Clone for Tensor {
    fn clone(&self) -> Self {
        Self::aligned(self.dtype, self.shape.clone(), self.bytes().to_vec().into())
    }
}

/// Tensors are equal when their bits are.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape, self.bytes()) == (other.dtype, &other.shape, other.bytes())
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?})", self.dtype, self.shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_bytes_that_disagree_with_the_shape() {
        assert!(Tensor::from_bytes(DType::Float32, vec![2], vec![0; 7]).is_err());
        assert!(Tensor::from_bytes(DType::Bool, vec![1], vec![2]).is_err());
        assert!(Tensor::from_bytes(DType::Int64, vec![0, usize::MAX, 2], vec![]).is_err());
    }

    #[test]
    fn an_empty_tensor_is_aligned_too() {
        let empty = Tensor::from_bytes(DType::Float64, vec![0, 3], Vec::new()).unwrap();
        assert_eq!(empty.clone().as_slice::<f64>().unwrap(), [0.0; 0]);
        assert!(empty.as_slice::<f32>().is_err());
    }
}
