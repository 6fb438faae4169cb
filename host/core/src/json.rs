//! JSON as Python and NumPy write it.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::text;

/// Reads JSON as editors and Python save it, or says what is wrong with it.
pub fn parse(bytes: &[u8]) -> Result<Value, String> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err("it is a Git LFS pointer and not the data; run `git lfs pull`".into());
    }
    let quoted = quote_non_finite(text::decode(bytes)?.as_bytes());
    serde_json::from_slice(&quoted).map_err(|error| format!("broken JSON: {error}"))
}

/// Lists within lists, as NumPy would give them. NaN becomes null.
pub fn nested<T: Copy + Into<Value>>(values: &[T], shape: &[usize]) -> Value {
    match shape {
        [rows, inner @ ..] if !inner.is_empty() && !values.is_empty() => {
            values.chunks(values.len() / rows).map(|row| nested(row, inner)).collect()
        }
        _ => values.iter().copied().collect(),
    }
}

/// With keys sorted and nulls left out, so that neither their order nor a new option that is unset
/// changes a hash.
pub(crate) fn canonical(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(canonical).collect(),
        Value::Object(entries) => {
            let set = BTreeMap::from_iter(entries.into_iter().filter(|(_, it)| !it.is_null()));
            set.into_iter().map(|(key, it)| (key, canonical(it))).collect()
        }
        other => other,
    }
}

/// Python writes `NaN` and `Infinity` bare, which JSON forbids. They become strings.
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
