//! From one range of values to another.

use tensormill_sdk::{Dtype, Element, Error, Result, Tensor, with_element};

/// Resizing overshoots a little, so a value may lie this share of the range outside it.
const OVERSHOOT: f32 = 0.25;

/// A type, and its values for black and white.
#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub dtype: Dtype,
    pub black: f64,
    pub white: f64,
}

impl Range {
    /// Refuses values far outside, which show that the range was stated wrongly.
    pub fn check(&self, tensor: &Tensor) -> Result<()> {
        let Self { black, white, .. } = *self;
        let margin = (white - black) as f32 * OVERSHOOT;
        let (low, high) = (black as f32 - margin, white as f32 + margin);
        if self.dtype == Dtype::Uint8 && low <= 0.0 && high >= 255.0 {
            return Ok(());
        }
        with_element!(self.dtype, T => {
            let values = tensor.as_slice::<T>()?.iter().map(|value| value.to_f64() as f32);
            let is_outside = |value: f32| (value < low) | (value > high);
            // Without an early exit the usual case vectorizes.
            let has_any = values.clone().fold(false, |found, value| found | is_outside(value));
            match has_any.then(|| values.clone().find(|&value| is_outside(value))).flatten() {
                None => Ok(()),
                Some(value) => Err(Error::new(format!(
                    "it holds {value}, far outside its image's range of {black} to {white}"
                ))),
            }
        })
    }
}

/// The arithmetic is float32's, so that a byte becomes just what `x / 255` gives in PyTorch.
pub fn rescale(tensor: &mut Tensor, from: &Range, to: &Range) -> Result<()> {
    let [black, width] = [from.black, from.white - from.black].map(|value| value as f32);
    let [new_black, new_width] = [to.black, to.white - to.black].map(|value| value as f32);
    let scale = move |value: f32| (value - black) / width * new_width + new_black;
    let mut output = Tensor::zeros(to.dtype, &tensor.shape);
    match (from.dtype, to.dtype) {
        (Dtype::Uint8, Dtype::Float32) => map(tensor, &mut output, |x: u8| scale(x.into()))?,
        (Dtype::Float32, Dtype::Float32) => map(tensor, &mut output, scale)?,
        (Dtype::Float32, Dtype::Uint8) => map(tensor, &mut output, |x| to_byte(scale(x)))?,
        _ => {
            let scaled: Vec<f32> = with_element!(from.dtype, T => {
                tensor.as_slice::<T>()?.iter().map(|x| scale(x.to_f64() as f32)).collect()
            });
            with_element!(to.dtype, T => {
                let cells = output.as_slice_mut::<T>()?.iter_mut().zip(scaled);
                cells.for_each(|(cell, value)| *cell = T::from_f64(value.into()));
            });
        }
    }
    *tensor = output;
    Ok(())
}

fn map<A: Element, B: Element>(from: &Tensor, to: &mut Tensor, map: impl Fn(A) -> B) -> Result<()> {
    to.as_slice_mut()?.iter_mut().zip(from.as_slice()?).for_each(|(to, &from)| *to = map(from));
    Ok(())
}

/// Adding 2^23 rounds to a whole number, which then stands in the lowest bits.
fn to_byte(value: f32) -> u8 {
    let value = if value > 0.0 { value } else { 0.0 };
    let value = if value < 255.0 { value } else { 255.0 };
    (value + 8_388_608.0).to_bits() as u8
}
