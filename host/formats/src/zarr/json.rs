//! JSON as Python writes it.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tensormill_core::text;

use crate::source::{File, refuse_lfs_pointer};

const MAX_BYTES: u64 = 16_000_000;

pub(super) fn read(file: &File) -> Result<Value> {
    let (size, limit) = (text::bytes(file.size()), text::bytes(MAX_BYTES));
    ensure!(file.size() <= MAX_BYTES, "it has {size}, and the limit for metadata is {limit}");
    let bytes = file.read(0, file.size())?;
    refuse_lfs_pointer(&bytes)?;
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    serde_json::from_slice(&quote_non_finite(bytes)).context("broken JSON")
}

/// Python writes `NaN` and `Infinity` bare, which JSON forbids. Zarr's own spelling is quoted.
fn quote_non_finite(mut json: &[u8]) -> Vec<u8> {
    const WORDS: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];
    let mut quoted = Vec::with_capacity(json.len());
    let mut in_string = false;
    while let Some(&byte) = json.first() {
        if !in_string && let Some(word) = WORDS.iter().find(|word| json.starts_with(word)) {
            quoted.extend([b"\"", *word, b"\""].concat());
            json = &json[word.len()..];
            continue;
        }
        in_string ^= byte == b'"';
        let (token, rest) = json.split_at(if byte == b'\\' { json.len().min(2) } else { 1 });
        quoted.extend_from_slice(token);
        json = rest;
    }
    quoted
}
