//! Samples in a file, on their way into a store or out of one.

mod json;
mod jsonl;
mod tensors;

use std::io::Write;
use std::path::Path;

use tensormill_core::{Error, Result, TensorView};
use tensormill_files::write_atomically;

use crate::{Column, Fetched, FieldType, Schema};

/// A format of files that hold samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SampleFormat {
    /// One JSON object on each line, for each sample.
    Jsonl,
    /// Tensors with the samples on their first axis, and ragged fields as values and offsets.
    Safetensors,
}

/// What a file of samples holds.
#[non_exhaustive]
pub struct Samples<'a> {
    /// How many samples there are.
    pub count: usize,
    /// The fields that any of them has.
    pub fields: Vec<SampleField<'a>>,
}

/// One field of a file's [`Samples`].
#[non_exhaustive]
pub struct SampleField<'a> {
    /// The field's name.
    pub name: String,
    /// The type to declare, where the column's form alone would give the field another.
    pub field_type: Option<FieldType>,
    /// The samples that have the field, counted from the file's first.
    pub positions: Vec<usize>,
    /// The values of those samples.
    pub column: Column<TensorView<'a>>,
}

impl SampleFormat {
    /// The format that a file's extension stands for.
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "jsonl" | "ndjson" => Ok(Self::Jsonl),
            "safetensors" => Ok(Self::Safetensors),
            _ => Err(Error::file(path.display(), "its name must end in .jsonl or .safetensors")),
        }
    }

    /// Reads a file's bytes. Fields take the `known` types, and `origin` names the file in messages.
    pub fn read<'a>(self, origin: &str, bytes: &'a [u8], known: &Schema) -> Result<Samples<'a>> {
        let samples = match self {
            Self::Jsonl => jsonl::read(bytes, known),
            Self::Safetensors => tensors::read(bytes, known),
        };
        samples.map_err(|cause| Error::file(origin, format!("{cause:#}")))
    }

    /// Writes samples to a file, which appears whole or not at all.
    pub fn write(self, path: &Path, samples: &Fetched) -> Result<()> {
        if self == Self::Jsonl {
            return jsonl::write(path, samples);
        }
        let bytes = tensors::to_bytes(samples.merge()?);
        let bytes = bytes.map_err(|cause| Error::file(path.display(), format!("{cause:#}")))?;
        write_atomically(path, |out| out.write_all(&bytes))
    }
}
