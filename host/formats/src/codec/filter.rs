//! The arithmetic filters of numcodecs, with NumPy's rounding.
//!
//! Of these filters zarrs has only `fixedscaleoffset`, and casts its values through float32.

use anyhow::{Result, ensure};
use tensormill_core::DType;

use crate::array::grow;
use crate::element::{Element, Number};

pub(crate) struct Filter {
    pub formula: Formula,
    pub decoded: Element,
    pub stored: Element,
}

/// What turns stored values into decoded ones.
#[derive(Clone, Copy)]
pub(crate) enum Formula {
    Cast,
    RunningSum,
    Unscale { scale: f64, offset: f64 },
}

impl Filter {
    pub(super) fn decode(&self, input: &[u8]) -> Result<Vec<u8>> {
        let Self { formula, decoded, stored } = *self;
        ensure!(input.len().is_multiple_of(stored.size()), "it ends inside a {}", stored.dtype);
        let mut out = Vec::new();
        let output = grow(&mut out, (input.len() / stored.size()).saturating_mul(decoded.size()))?;
        let values = input.chunks_exact(stored.size()).map(|element| stored.load(element));
        let mut previous = None;
        for (value, element) in values.zip(output.chunks_exact_mut(decoded.size())) {
            let value = match (formula, previous) {
                (Formula::Cast, _) | (Formula::RunningSum, None) => value,
                (Formula::RunningSum, Some(sum)) => self.add(sum, value),
                (Formula::Unscale { scale, offset }, _) => self.unscale(value, scale, offset),
            };
            decoded.store(value, element);
            previous = Some(value);
        }
        Ok(out)
    }

    fn add(&self, sum: Number, step: Number) -> Number {
        match (self.decoded.cast(sum), self.decoded.cast(step)) {
            (Number::Int(sum), Number::Int(step)) => Number::Int(sum + step),
            (sum, step) => Number::Float(sum.to_f64() + step.to_f64()),
        }
    }

    /// NumPy works in the stored type if that is a float, and in float64 otherwise.
    fn unscale(&self, value: Number, scale: f64, offset: f64) -> Number {
        let round = |value| match self.stored.dtype {
            DType::Float16 | DType::Float32 => self.stored.cast(Number::Float(value)).to_f64(),
            _ => value,
        };
        Number::Float(round(round(value.to_f64() / round(scale)) + round(offset)))
    }
}
