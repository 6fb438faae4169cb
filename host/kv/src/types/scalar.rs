//! Single numbers, on their way to and from tensors.

use std::fmt;

use half::{bf16, f16};

use tensormill_core::DType;

/// A number that has no element type yet. A bool is 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Scalar {
    Int(i128),
    Float(f64),
}

impl Scalar {
    /// Reads an element from its bytes. Panics unless they are as many as it has.
    #[doc(hidden)]
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        let mut wide = [0; 16];
        wide[..dtype.size()].copy_from_slice(bytes);
        let (bits, unused) = (i128::from_le_bytes(wide), 128 - 8 * dtype.size());
        match dtype {
            DType::Float16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::BFloat16 => Self::Float(bf16::from_bits(bits as u16).into()),
            DType::Float32 => Self::Float(f32::from_bits(bits as u32).into()),
            DType::Float64 => Self::Float(f64::from_bits(bits as u64)),
            DType::Int8 | DType::Int16 | DType::Int32 | DType::Int64 => {
                Self::Int(bits << unused >> unused)
            }
            _ => Self::Int(bits),
        }
    }

    /// Appends it as an element. A float may be rounded, but not to infinity, and all else must fit.
    #[doc(hidden)]
    pub fn write(self, dtype: DType, out: &mut Vec<u8>) -> Result<(), String> {
        let (whole, float) = match self {
            Self::Int(whole) => (Some(whole), whole as f64),
            Self::Float(float) => ((float.fract() == 0.0).then_some(float as i128), float),
        };
        let bits: i128 = match dtype {
            DType::Float16 => f16::from_f64(float).to_bits().into(),
            DType::BFloat16 => bf16::from_f64(float).to_bits().into(),
            DType::Float32 => (float as f32).to_bits().into(),
            DType::Float64 => float.to_bits().into(),
            DType::Bool => whole.unwrap_or(0) & 1,
            _ => whole.unwrap_or(0),
        };
        let bytes = &bits.to_le_bytes()[..dtype.size()];
        let fits = match Self::read(dtype, bytes) {
            Self::Int(kept) => Some(kept) == whole,
            Self::Float(kept) => kept.is_finite() == float.is_finite(),
        };
        fits.then(|| out.extend_from_slice(bytes))
            .ok_or_else(|| format!("{dtype} cannot hold {self}"))
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(whole) => write!(f, "{whole}"),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(value: Scalar, dtype: DType) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        value.write(dtype, &mut out).ok().map(|()| out)
    }

    #[test]
    fn a_number_must_fit_its_type() {
        assert_eq!(written(Scalar::Int(-128), DType::Int8), Some(vec![0x80]));
        assert_eq!(written(Scalar::Float(255.0), DType::UInt8), Some(vec![0xff]));
        assert_eq!(written(Scalar::Int(-2), DType::BFloat16), Some(vec![0x00, 0xc0]));
        assert_eq!(written(Scalar::Float(f64::NEG_INFINITY), DType::Float16), Some(vec![0, 0xfc]));
        for (value, dtype) in [
            (Scalar::Int(128), DType::Int8),
            (Scalar::Int(-1), DType::UInt64),
            (Scalar::Int(2), DType::Bool),
            (Scalar::Float(0.5), DType::Int64),
            (Scalar::Float(f64::NAN), DType::Int32),
            (Scalar::Float(1e5), DType::Float16),
        ] {
            assert_eq!(written(value, dtype), None, "{value} as {dtype}");
        }
    }
}
