//! Element types.

use std::fmt;

use half::{bf16, f16};

use crate::Dtype;

/// A Rust type that tensors can hold.
pub trait Element: bytemuck::NoUninit + bytemuck::CheckedBitPattern {
    /// The matching element type.
    const DTYPE: Dtype;

    /// The value as an `f64`, which rounds only integers beyond 2^53.
    fn to_f64(self) -> f64;

    /// The nearest value of this type. Integers saturate, and take NaN as 0.
    fn from_f64(value: f64) -> Self;
}

macro_rules! elements {
    ($($($rust:ty => $dtype:ident),+: $to:expr, $from:expr;)+) => {
        $($(impl Element for $rust {
            const DTYPE: Dtype = Dtype::$dtype;

            #[inline]
            fn to_f64(self) -> f64 {
                $to(self)
            }

            #[inline]
            fn from_f64(value: f64) -> Self {
                $from(value)
            }
        })+)+
    };
}

elements! {
    bool => Bool: f64::from, |value| value >= 0.5;
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64,
    u8 => Uint8, u16 => Uint16, u32 => Uint32, u64 => Uint64:
        |value| value as f64, |value: f64| value.round_ties_even() as Self;
    f16 => Float16, bf16 => Bfloat16: f64::from, Self::from_f64;
    f32 => Float32: f64::from, |value| value as f32;
    f64 => Float64: f64::from, f64::from;
}

/// Evaluates an expression with a type name bound to a [`Dtype`]'s [`Element`].
///
/// ```
/// use tensormill_sdk::{Dtype, with_element};
///
/// assert_eq!(with_element!(Dtype::Float16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $name:ident => $body:expr) => {
        $crate::with_element!(@match $dtype, $name, $body,
            Bool bool, Int8 i8, Int16 i16, Int32 i32, Int64 i64,
            Uint8 u8, Uint16 u16, Uint32 u32, Uint64 u64,
            Float16 $crate::half::f16, Bfloat16 $crate::half::bf16, Float32 f32, Float64 f64)
    };
    (@match $dtype:expr, $name:ident, $body:expr, $($case:ident $rust:ty),+) => {
        match $dtype {
            $($crate::Dtype::$case => {
                type $name = $rust;
                $body
            })+
        }
    };
}

/// NumPy's name for the type.
impl fmt::Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 13] = [
            "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
            "float16", "bfloat16", "float32", "float64",
        ];
        f.write_str(NAMES[*self as usize])
    }
}

pub(crate) fn expect_dtype<T: Element>(found: Dtype) -> crate::Result<()> {
    if found == T::DTYPE {
        return Ok(());
    }
    Err(crate::Error::new(format!("it holds {found}, and {} is needed", T::DTYPE)))
}
