//! Quantities as users type them.

use crate::{Error, Result};

type Units = &'static [(&'static str, f64)];

pub const SECONDS: Units = &[("", 1.0), ("ms", 1e-3), ("s", 1.0), ("min", 60.0)];
pub const COUNT: Units = &[("", 1.0), ("k", 1e3), ("m", 1e6), ("g", 1e9)];
pub const BYTES: Units = &[
    ("", 1.0),
    ("b", 1.0),
    ("kb", 1e3),
    ("mb", 1e6),
    ("gb", 1e9),
    ("kib", 1024.0),
    ("mib", 1_048_576.0),
    ("gib", 1_073_741_824.0),
];

pub fn quantity(text: &str, units: Units) -> Option<f64> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = &text.trim()[number.len()..];
    let (_, scale) = units.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let value = number.trim().replace('_', "").parse::<f64>().ok()? * scale;
    (value >= 0.0).then_some(value)
}

/// Reads a size such as `512MB` or `1.5 GiB` as a number of bytes.
pub fn parse_bytes(text: &str) -> Result<u64> {
    let bytes = quantity(text, BYTES).map(|bytes| bytes as u64);
    bytes.ok_or_else(|| Error::usage(format!("a size is written like 4GB, not '{text}'")))
}
