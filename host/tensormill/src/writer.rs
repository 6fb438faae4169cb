//! Saving batches.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Seek, Write};
use std::path::{Path, PathBuf};

use tensormill_core::{Batch, Error, FieldSchema, Result};
use tensormill_formats::{ArrayFormat, ArrayHeader, write_arrays};

use crate::files::{At, folder_of, write_atomically};

/// Writes batches to an `.npz` or `.safetensors` file, as one array for each field.
///
/// Memory stays bounded, and the file appears only when [`finish`](Self::finish) succeeds.
pub struct BatchWriter {
    path: PathBuf,
    format: ArrayFormat,
    /// Each field's bytes so far, in a file without a name.
    spools: Vec<(FieldSchema, BufWriter<File>)>,
    samples: usize,
}

impl BatchWriter {
    /// Starts a file for batches of these fields. Its extension chooses the format.
    pub fn create(path: impl AsRef<Path>, schema: &[FieldSchema]) -> Result<Self> {
        let path = path.as_ref();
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
        Ok(Self { path: path.into(), format, spools, samples: 0 })
    }

    /// Appends a batch.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        for (field, spool) in &mut self.spools {
            let absent = || Error::field(self.path.display(), &field.name, "the batch lacks it");
            spool.write_all(batch.get(&field.name).ok_or_else(absent)?.bytes()).at(&self.path)?;
        }
        self.samples += batch.samples();
        Ok(())
    }

    /// Puts the file in place.
    pub fn finish(self) -> Result<()> {
        write_atomically(&self.path, |out| {
            let arrays = self.spools.into_iter().map(|(field, spool)| {
                let mut file = spool.into_inner()?;
                file.rewind().map(|()| (header(&field, self.samples), file))
            });
            write_arrays(self.format, arrays.collect::<io::Result<_>>()?, out)
        })
    }
}

fn header(field: &FieldSchema, samples: usize) -> ArrayHeader {
    let shape = field.batch_shape(samples).into_iter().map(|axis| axis as u64).collect();
    ArrayHeader { name: field.name.clone(), dtype: field.dtype, shape }
}
