//! Saving batches.

use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensormill_core::{Batch, DType, Error, FieldSchema, Result, TASK};
use tensormill_formats::{ArrayFormat, ArrayHeader, write_arrays};

use crate::files::{At, folder_of, write_atomically};

/// Writes batches to an `.npz` or `.safetensors` file, as one array for each field.
/// Tasks become rows of UTF-8, filled up with zeros to the length of the longest.
///
/// Memory stays bounded, and the file appears only when [`finish`](Self::finish) succeeds.
pub struct BatchWriter {
    path: PathBuf,
    format: ArrayFormat,
    /// Each field's bytes so far, in a file without a name.
    spools: Vec<(FieldSchema, BufWriter<File>)>,
    tasks: Vec<Arc<str>>,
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
        Ok(Self { path: path.into(), format, spools, tasks: Vec::new(), samples: 0 })
    }

    /// Appends a batch.
    pub fn write(&mut self, batch: &Batch) -> Result<()> {
        for (field, spool) in &mut self.spools {
            let absent = || Error::field(self.path.display(), &field.name, "the batch lacks it");
            spool.write_all(batch.get(&field.name).ok_or_else(absent)?.bytes()).at(&self.path)?;
        }
        self.tasks.extend_from_slice(batch.tasks().unwrap_or_default());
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
            if let Some(width) = self.tasks.iter().map(|task| task.len() as u64).max() {
                let mut spool = BufWriter::new(tempfile::tempfile_in(folder_of(&self.path))?);
                for task in &self.tasks {
                    io::copy(&mut task.as_bytes().chain(io::repeat(0)).take(width), &mut spool)?;
                }
                let shape = vec![self.tasks.len() as u64, width];
                let header = ArrayHeader { name: TASK.into(), dtype: DType::UInt8, shape };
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
