//! Quantities as users type them.

use std::time::Duration;

use crate::{Error, Result};

/// A number with an optional unit, such as `2e6`, `5G` or `1.5 GiB`. One that is too large stands
/// for no bound.
pub fn parse_quantity(text: &str) -> Option<u64> {
    match parse_size::parse_size(text.trim()) {
        Err(parse_size::Error::PosOverflow) => Some(u64::MAX),
        parsed => parsed.ok(),
    }
}

/// Reads a size such as `512MB` or `1.5 GiB` as a number of bytes.
pub fn parse_bytes(text: &str) -> Result<u64> {
    parse_quantity(text)
        .ok_or_else(|| Error::usage(format!("a size is written like 4GB, not '{text}'")))
}

/// A time such as `250ms` or `2min`. Unlike in the usual parsers, a bare number is seconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    const UNITS: [(&str, f64); 4] = [("", 1.0), ("ms", 1e-3), ("s", 1.0), ("min", 60.0)];
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = &text.trim()[number.len()..];
    let (_, scale) = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit))?;
    let seconds = number.trim().replace('_', "").parse::<f64>().ok()? * scale;
    (seconds >= 0.0).then(|| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
