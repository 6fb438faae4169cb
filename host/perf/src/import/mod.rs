//! Other tools' files, as calls and their latencies.

mod aiconfigurator;
mod ascend;
mod delimited;
mod further;
mod mapping;
mod numbers;
mod parquet;
mod plain;
mod reading;
mod sheet;
mod trace;
mod vidur;

use std::io::Read;

use flate2::read::MultiGzDecoder;
use tensormill_core::{Error, Result, text};

pub use ascend::parse_shapes;
pub use mapping::{is_mapping, mappings};
pub use reading::{Format, Reading, Skipped, Timed};
use sheet::Sheet;
#[cfg(not(target_arch = "wasm32"))]
pub use {further::kept, sheet::is_size};

/// The size of a profile, unpacked. A small file must not become more than a machine can hold.
pub const MOST_BYTES: u64 = 4_000_000_000;

/// What is wrong with a file, which the caller names.
type Outcome<T> = Result<T, String>;

/// Reads a profile of any format, gzipped or not. A table may lack latencies, as a workload does.
pub fn read(name: &str, bytes: &[u8]) -> Result<Reading> {
    let file = name.rsplit(['/', '\\']).next().unwrap_or(name);
    let stem = file.split('.').next().unwrap_or(file);
    let reading = match bytes {
        [0x1f, 0x8b, ..] => unpack(bytes).and_then(|bytes| recognize(name, stem, &bytes)),
        _ => recognize(name, stem, bytes),
    };
    reading.map_err(|cause| Error::file(name, text::shortened(&cause)))
}

fn unpack(bytes: &[u8]) -> Outcome<Vec<u8>> {
    let mut unpacked = Vec::new();
    let read = MultiGzDecoder::new(bytes).take(MOST_BYTES).read_to_end(&mut unpacked);
    match read.map_err(|error| format!("its gzip stream is damaged: {error}"))? as u64 {
        MOST_BYTES => Err(format!("it unpacks to over {}", text::bytes(MOST_BYTES))),
        _ => Ok(unpacked),
    }
}

/// `stem` is the operator of a table that names none.
fn recognize(path: &str, stem: &str, bytes: &[u8]) -> Outcome<Reading> {
    if bytes.starts_with(b"PAR1") {
        return from_sheet(path, stem, &parquet::read(bytes)?);
    }
    if crate::saved::is_saved(bytes) {
        return Err("it is a saved source, and a profile or a table is needed here".into());
    }
    if bytes.starts_with(b"PK\x03\x04") {
        return Err("it is a workbook or a zip archive; save or unpack it as CSV".into());
    }
    // PyTorch copies the names of Python's frames into a trace byte for byte.
    let is_trace = bytes.trim_ascii_start().starts_with(b"{");
    let text = if is_trace { String::from_utf8_lossy(bytes) } else { decode(bytes)?.into() };
    match text.trim_start().as_bytes() {
        [] => Err("it is empty".into()),
        [b'{' | b'[', ..] => trace::read(&text),
        _ => from_sheet(path, stem, &delimited::read(&text)?),
    }
}

fn decode(bytes: &[u8]) -> Outcome<String> {
    let text = text::decode(bytes)?;
    if text.starts_with("version https://git-lfs") {
        return Err("it is a Git LFS pointer, and not the file itself; run `git lfs pull`".into());
    }
    Ok(text)
}

fn from_sheet(path: &str, stem: &str, sheet: &Sheet) -> Outcome<Reading> {
    let mut reading = if ascend::recognizes(sheet) {
        ascend::read(stem, sheet)
    } else if vidur::recognizes(sheet) {
        vidur::read(path, sheet)
    } else if aiconfigurator::recognizes(sheet) {
        aiconfigurator::read(sheet)
    } else {
        plain::read(stem, sheet)
    }?;
    if let Some(device) = &sheet.device {
        let calls = reading.rows.iter_mut().chain(&mut reading.restated).map(|row| &mut row.call);
        let silent = calls.filter(|call| !call.keys.iter().any(|it| crate::devices::is_key(&it.0)));
        silent.for_each(|call| call.keys.push(("device".into(), device.clone())));
    }
    Ok(reading)
}
