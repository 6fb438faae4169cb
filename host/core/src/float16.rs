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
    convert(tensor, widen_into)
}

/// Widens a slice into one of the same length.
pub fn widen_into(from: &[f16], to: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        // SAFETY: the processor has the feature.
        #[allow(unsafe_code)]
        return unsafe { widen_by_eights(from, to) };
    }
    from.convert_to_f32_slice(to);
}

/// `half` uses the same instruction, but makes a call for each eight values.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "f16c")]
fn widen_by_eights(from: &[f16], to: &mut [f32]) {
    let ((from, rest), (to, to_rest)) = (from.as_chunks::<8>(), to.as_chunks_mut::<8>());
    for (from, to) in from.iter().zip(to) {
        *to = bytemuck::cast(std::arch::x86_64::_mm256_cvtph_ps(bytemuck::cast(*from)));
    }
    rest.convert_to_f32_slice(to_rest);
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
