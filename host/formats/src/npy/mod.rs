//! NumPy's npy files, alone or as members of an npz.

mod archive;
mod header;

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use tensormill_core::{DType, text};

use crate::array::{Array, checked_bytes, grow, reserve};
use crate::source::File;
use crate::strided;
pub use archive::Npz;
pub(crate) use header::{Header, MAGIC};

/// Fortran order scatters a frame over the whole file, so frames are gathered in large chunks.
const FORTRAN_CHUNK_BYTES: u64 = 32 << 20;

struct NpyArray {
    file: File,
    header: Header,
    data_start: u64,
}

pub(crate) fn open(file: File) -> Result<Box<dyn Array>> {
    let (mut header, data_start) = in_file(&file, Header::read(&file))?;
    in_file(&file, check_size(&header, file.size() - data_start))?;
    header.is_fortran &= header.shape.iter().filter(|&&axis| axis > 1).count() > 1;
    Ok(Box::new(NpyArray { file, header, data_start }))
}

fn check_size(header: &Header, held: u64) -> Result<()> {
    let (shape, needed) = (&header.shape, checked_bytes(header.element.dtype, &header.shape)?);
    ensure!(
        held >= needed,
        "truncated: shape {shape:?} claims {}, and the last {} of it are missing",
        text::bytes(needed),
        text::bytes(needed - held)
    );
    Ok(())
}

/// Names the file in an error, unless it is the dataset itself, which errors name anyway.
fn in_file<T>(file: &File, result: Result<T>) -> Result<T> {
    if file.key().is_empty() { result } else { result.with_context(|| file.key().to_owned()) }
}

impl NpyArray {
    fn read_c_order(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let start = self.data_start + frames.start * self.frame_bytes();
        self.file.append(start, (frames.end - frames.start) * self.frame_bytes(), out)
    }

    fn read_fortran_order(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let mut shape: Vec<usize> = self.shape().iter().map(|&axis| axis as usize).collect();
        let stored_order: Vec<usize> = (0..shape.len()).rev().collect();
        for start in frames.clone().step_by(self.chunk_frames() as usize) {
            let count = self.chunk_frames().min(frames.end - start);
            let columns = self.read_columns(start, count)?;
            shape[0] = count as usize;
            let chunk = grow(out, columns.len())?;
            strided::untranspose(&columns, chunk, &shape, &stored_order, self.dtype().size());
        }
        Ok(())
    }

    /// For each element of a frame in turn, its values in `count` frames from `start` on.
    fn read_columns(&self, start: u64, count: u64) -> Result<Vec<u8>> {
        let (frames, size) = (self.shape()[0], self.dtype().size() as u64);
        if count == frames {
            return self.file.read(self.data_start, count * self.frame_bytes());
        }
        let mut columns = Vec::new();
        reserve(&mut columns, (count * self.frame_bytes()) as usize)?;
        for column in 0..self.frame_bytes() / size {
            let offset = self.data_start + (column * frames + start) * size;
            self.file.append(offset, count * size, &mut columns)?;
        }
        Ok(columns)
    }
}

impl Array for NpyArray {
    fn dtype(&self) -> DType {
        self.header.element.dtype
    }

    fn shape(&self) -> &[u64] {
        &self.header.shape
    }

    fn chunk_frames(&self) -> u64 {
        match self.header.is_fortran {
            true => (FORTRAN_CHUNK_BYTES / self.frame_bytes().max(1)).min(self.shape()[0]).max(1),
            false => 1,
        }
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        let read = match self.header.is_fortran {
            true => self.read_fortran_order(frames, out),
            false => self.read_c_order(frames, out),
        };
        in_file(&self.file, read)?;
        self.header.element.to_little_endian(&mut out[start..]);
        Ok(())
    }
}
