//! Element types as NumPy and Zarr spell them, and single values of those types.

use anyhow::{Result, anyhow};
use half::{bf16, f16};
use tensormill_core::DType;

/// Each type's code in a NumPy type string. NumPy has no bfloat16, and saves it as two raw bytes.
const CODES: [(DType, &str); 13] = [
    (DType::Bool, "b1"),
    (DType::Int8, "i1"),
    (DType::Int16, "i2"),
    (DType::Int32, "i4"),
    (DType::Int64, "i8"),
    (DType::UInt8, "u1"),
    (DType::UInt16, "u2"),
    (DType::UInt32, "u4"),
    (DType::UInt64, "u8"),
    (DType::Float16, "f2"),
    (DType::BFloat16, "V2"),
    (DType::Float32, "f4"),
    (DType::Float64, "f8"),
];

/// An element type with its byte order.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Element {
    pub dtype: DType,
    pub is_big_endian: bool,
}

/// A value of any element type, held exactly.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    pub fn to_i128(self) -> i128 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i128,
        }
    }
}

impl Element {
    pub fn little_endian(dtype: DType) -> Self {
        Self { dtype, is_big_endian: false }
    }

    /// Parses a type string such as `>f4`, or a name such as `float32`.
    pub fn parse(text: &str) -> Result<Self> {
        let code = text.strip_prefix(['<', '>', '|', '=']).unwrap_or(text);
        // Bytes that really are raw have no order: `|V2`, where bfloat16 is `<V2`.
        let known = (CODES.iter())
            .find(|(dtype, known)| text == dtype.name() || (code == *known && text != "|V2"));
        let &(dtype, _) = known.ok_or_else(|| unsupported(kind_of(code), text))?;
        Ok(Self { dtype, is_big_endian: text.starts_with('>') && dtype.size() > 1 })
    }

    pub fn size(self) -> usize {
        self.dtype.size()
    }

    /// Turns elements of this type little-endian, in place.
    pub fn to_little_endian(self, bytes: &mut [u8]) {
        fn reverse_each<const N: usize>(bytes: &mut [u8]) {
            bytes.as_chunks_mut::<N>().0.iter_mut().for_each(|element| element.reverse());
        }
        match (self.is_big_endian, self.size()) {
            (true, 2) => reverse_each::<2>(bytes),
            (true, 4) => reverse_each::<4>(bytes),
            (true, 8) => reverse_each::<8>(bytes),
            _ => {}
        }
    }

    /// The value in one element's bytes.
    pub fn load(self, element: &[u8]) -> Number {
        let push = |bits: u64, &byte: &u8| bits << 8 | u64::from(byte);
        let bits = match self.is_big_endian {
            true => element.iter().fold(0, push),
            false => element.iter().rev().fold(0, push),
        };
        match self.dtype {
            DType::Int8 => Number::Int((bits as i8).into()),
            DType::Int16 => Number::Int((bits as i16).into()),
            DType::Int32 => Number::Int((bits as i32).into()),
            DType::Int64 => Number::Int((bits as i64).into()),
            DType::Float16 => Number::Float(f16::from_bits(bits as u16).into()),
            DType::BFloat16 => Number::Float(bf16::from_bits(bits as u16).into()),
            DType::Float32 => Number::Float(f32::from_bits(bits as u32).into()),
            DType::Float64 => Number::Float(f64::from_bits(bits)),
            _ => Number::Int(bits.into()),
        }
    }

    /// Writes one element, rounding or wrapping the value as NumPy's `astype` does.
    pub fn store(self, value: Number, element: &mut [u8]) {
        let bits = match self.dtype {
            DType::Bool => u64::from(value.to_f64() != 0.0),
            DType::Float16 => f16::from_f64_const(value.to_f64()).to_bits().into(),
            DType::BFloat16 => bf16::from_f64(value.to_f64()).to_bits().into(),
            DType::Float32 => (value.to_f64() as f32).to_bits().into(),
            DType::Float64 => value.to_f64().to_bits(),
            _ => value.to_i128() as u64,
        };
        element.copy_from_slice(&bits.to_le_bytes()[..self.size()]);
        if self.is_big_endian {
            element.reverse();
        }
    }

    /// The value as this type would hold it.
    pub fn cast(self, value: Number) -> Number {
        let element = &mut [0; 8][..self.size()];
        self.store(value, element);
        self.load(element)
    }
}

/// The type string that NumPy gives a little-endian type.
pub(crate) fn type_string(dtype: DType) -> String {
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let code = CODES.iter().filter(|known| known.0 == dtype).map(|known| known.1);
    format!("{order}{}", code.collect::<String>())
}

/// The refusal of a type that is no real number.
pub(crate) fn unsupported(kind: &str, spelling: &str) -> anyhow::Error {
    anyhow!("{kind} arrays ({spelling}) are not supported; only integers, floats and bool are")
}

fn kind_of(code: &str) -> &'static str {
    let mentions = |words: &[&str]| words.iter().any(|word| code.contains(word));
    match code.as_bytes() {
        [b'c', b'0'..=b'9', ..] => "complex",
        [b'S' | b'U' | b'T', ..] => "string",
        [b'O', ..] => "object",
        [b'M' | b'm', b'8', ..] => "datetime",
        [b'V' | b'r', b'0'..=b'9', ..] => "raw byte",
        [b'f', b'1', b'2' | b'6'] => "long double",
        _ if mentions(&["complex"]) => "complex",
        _ if mentions(&["struct"]) => "structured",
        _ if mentions(&["string", "utf", "bytes"]) => "string",
        _ if mentions(&["datetime", "timedelta"]) => "datetime",
        _ => "unknown kinds of",
    }
}
