//! Writes npz.

use std::io::{self, Read, Seek, Write};

use tensormill_core::DType;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, System, ZipWriter};

use super::ArrayHeader;
use crate::npy;

pub(super) fn write(
    arrays: Vec<(ArrayHeader, impl Read)>,
    out: impl Write + Seek,
) -> io::Result<()> {
    if let Some((header, _)) = arrays.iter().find(|(header, _)| header.dtype == DType::BFloat16) {
        return Err(header.refuse("npz cannot hold bfloat16; write .safetensors instead"));
    }
    // The time and the system are fixed, so that the bytes depend on the arrays alone.
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::default())
        .system(System::Unix)
        .large_file(true);
    let mut zip = ZipWriter::new(out);
    for (header, elements) in arrays {
        zip.start_file(format!("{}.npy", header.name), options)?;
        zip.write_all(&npy::Header::encode(header.dtype, &header.shape))?;
        header.copy_elements(elements, &mut zip)?;
    }
    zip.finish()?.flush()
}
