//! Writes named arrays to one file.

mod npz;
mod safetensors;

use std::collections::BTreeSet;
use std::io::{self, BufReader, Read, Seek, Write};

use tensormill_core::DType;

use crate::array::checked_bytes;

/// A file format that holds named arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArrayFormat {
    /// NumPy's zip of npy files, uncompressed. It has no bfloat16.
    Npz,
    /// The safetensors format.
    Safetensors,
}

impl ArrayFormat {
    /// The format with this file extension, given without its dot and in any case.
    pub fn from_extension(extension: &str) -> Option<Self> {
        match extension.to_ascii_lowercase().as_str() {
            "npz" => Some(Self::Npz),
            "safetensors" => Some(Self::Safetensors),
            _ => None,
        }
    }
}

/// What describes an array, apart from its elements.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayHeader {
    /// Its name in the file.
    pub name: String,
    /// The element type.
    pub dtype: DType,
    /// The length of each axis.
    pub shape: Vec<u64>,
}

/// Streams arrays into `out`. The same arrays always give the same bytes.
///
/// Each reader must give exactly its array's elements, little-endian and in C order. The readers
/// are drained one at a time, though not always in the order given. Headers that the format
/// cannot hold are refused before anything is written.
pub fn write_arrays(
    format: ArrayFormat,
    arrays: Vec<(ArrayHeader, impl Read)>,
    out: impl Write + Seek,
) -> io::Result<()> {
    let mut names = BTreeSet::new();
    for (header, _) in &arrays {
        header.byte_len()?;
        if !names.insert(&header.name) {
            return Err(header.refuse("another array has the same name"));
        }
    }
    match format {
        ArrayFormat::Npz => npz::write(arrays, out),
        ArrayFormat::Safetensors => safetensors::write(arrays, out),
    }
}

impl ArrayHeader {
    fn byte_len(&self) -> io::Result<u64> {
        checked_bytes(self.dtype, &self.shape).map_err(|cause| self.refuse(&cause.to_string()))
    }

    fn copy_elements(&self, elements: impl Read, out: &mut impl Write) -> io::Result<()> {
        let len = self.byte_len()?;
        let mut elements = BufReader::with_capacity(1 << 20, elements.take(len.saturating_add(1)));
        if io::copy(&mut elements, out)? != len {
            return Err(self.refuse(&format!("its data is not the {len} bytes of its shape")));
        }
        Ok(())
    }

    fn refuse(&self, cause: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidInput, format!("array '{}': {cause}", self.name))
    }
}
