//! Saving batches.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};

use tensormill_core::{Batch, DType, Error, FieldSchema, Result, Texts};
use tensormill_formats::{ArrayFormat, ArrayHeader, write_arrays};

use tensormill_files::{At, folder_of, refuse_address, write_atomically};

/// Writes batches to an `.npz` or `.safetensors` file, as one array for each field.
/// Texts become rows of UTF-8, filled up with zeros to the length of the longest.
///
/// Memory stays bounded, and the file appears only when [`finish`](Self::finish) succeeds.
pub struct BatchWriter {
    path: PathBuf,
    format: ArrayFormat,
    /// Each field's bytes so far, in a file without a name.
    spools: Vec<(FieldSchema, BufWriter<File>)>,
    texts: Texts,
    samples: usize,
}

impl BatchWriter {
    /// Starts a file for batches of these fields. Its extension chooses the format.
    pub fn create(path: impl AsRef<Path>, schema: &[FieldSchema]) -> Result<Self> {
        let path = path.as_ref();
        refuse_address(path)?;
        let format =
            path.extension().and_then(|ending| ArrayFormat::from_extension(ending.to_str()?));
        let unknown = || Error::file(path.display(), "its name must end in .npz or .safetensors");
        let format = format.ok_or_else(unknown)?;
        // A dry run, so that a field that the format cannot hold is refused before the epoch.
        let empty = schema.iter().map(|field| (header(field, 0), io::empty()));
        write_arrays(format, empty.collect(), Cursor::new(Vec::new())).at(path)?;
        let spool = |field: &FieldSchema| {
            Ok((field.clone(), BufWriter::new(tempfile::tempfile_in(folder_of(path)).at(path)?)))
        };
        let spools = schema.iter().map(spool).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), format, spools, texts: Texts::new(), samples: 0 })
    }

    /// Appends a batch.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        for (field, spool) in &mut self.spools {
            let absent = || Error::field(self.path.display(), &field.name, "the batch lacks it");
            spool.write_all(batch.get(&field.name).ok_or_else(absent)?.bytes()).at(&self.path)?;
        }
        for (name, texts) in batch.texts() {
            self.texts.entry(name.clone()).or_default().extend_from_slice(texts);
        }
        self.samples += batch.samples();
        Ok(())
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<()> {
        write_atomically(&self.path, |out| {
            let mut arrays = Vec::new();
            for (field, spool) in self.spools {
                arrays.push((header(&field, self.samples), spool.into_inner()?));
            }
            for (name, texts) in self.texts {
                let width = texts.iter().map(|text| text.len() as u64).max().unwrap_or(0);
                let mut spool = BufWriter::new(tempfile::tempfile_in(folder_of(&self.path))?);
                for text in &texts {
                    io::copy(&mut text.as_bytes().chain(io::repeat(0)).take(width), &mut spool)?;
                }
                let shape = vec![texts.len() as u64, width];
                let header = ArrayHeader { name, dtype: DType::UInt8, shape };
                arrays.push((header, spool.into_inner()?));
            }
            arrays.iter_mut().try_for_each(|(_, file)| file.rewind())?;
            write_arrays(self.format, arrays, out)
        })
    }
}

fn header(field: &FieldSchema, samples: usize) -> ArrayHeader {
    let shape = field.batch_shape(samples).into_iter().map(|axis| axis as u64).collect();
    ArrayHeader { name: field.name.clone(), dtype: field.dtype, shape }
}
