//! Between float32 and float16, for fields that are kept at half the size.

use half::f16;
use half::slice::HalfFloatSliceExt;

use crate::{Element, Error, Result, Tensor, try_with_capacity};

/// Rounds a float32 tensor to the nearest float16s. No finite value may become infinite.
pub fn narrow(tensor: &Tensor) -> Result<Tensor> {
    if let Some(value) = first_misfit(tensor.as_slice()?, false) {
        return Err(Error::usage(format!(
            "it holds {value}, and float16 ends at {}; normalize it before any step that runs for \
             each batch, or set its `resident` to \"exact\"",
            f16::MAX
        )));
    }
    convert(tensor, |from: &[f32], to: &mut [f16]| to.convert_from_f32_slice(from))
}

/// The first value that float16 would make infinite, or with `exactly` would change at all.
pub fn first_misfit(values: &[f32], exactly: bool) -> Option<f32> {
    /// Halfway from the largest float16 to the next power of two.
    const OVERFLOWS: f32 = 65_520.0;
    let overflows = |value: &f32| (OVERFLOWS..f32::INFINITY).contains(&value.abs());
    let changes =
        |&value: &f32| value != 0.0 && value != 1.0 && f16::from_f32(value).to_f32() != value;
    if exactly {
        values.iter().copied().find(changes)
    } else {
        values.iter().copied().find(overflows)
    }
}

/// A float16 tensor as float32, which is exact.
pub fn widen(tensor: &Tensor) -> Result<Tensor> {
    convert(tensor, |from: &[f16], to: &mut [f32]| from.convert_to_f32_slice(to))
}

fn convert<From: Element, To: Element + Default>(
    tensor: &Tensor,
    convert: impl Fn(&[From], &mut [To]),
) -> Result<Tensor> {
    let (values, mut block) = (tensor.as_slice()?, [To::default(); 1024]);
    let mut bytes = try_with_capacity(values.len() * size_of::<To>())?;
    for values in values.chunks(block.len()) {
        let block = &mut block[..values.len()];
        convert(values, block);
        bytes.extend_from_slice(bytemuck::cast_slice(block));
    }
    Tensor::from_bytes(To::DTYPE, tensor.shape().into(), bytes)
}
