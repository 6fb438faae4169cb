//! A file of which one part is in memory, so that small pages cost no read of their own.

use std::io::{self, BufReader, Read};

use ::parquet::errors::{ParquetError, Result as ParquetResult};
use ::parquet::file::reader::{ChunkReader, Length};
use anyhow::Result;
use bytes::{Buf, Bytes};

use crate::source::File;

/// A page's header is read through a buffer of this size.
const HEADER_BYTES: usize = 1024;

pub(super) struct Window {
    pub file: File,
    start: u64,
    bytes: Bytes,
}

impl Window {
    /// Reads as much of a range as the file has.
    pub fn new(file: File, start: u64, len: u64) -> Result<Self> {
        let start = start.min(file.size());
        let bytes = file.read(start, len.min(file.size() - start))?.into();
        Ok(Self { file, start, bytes })
    }

    pub fn holds(&self, start: u64, len: u64) -> bool {
        start >= self.start && start.saturating_add(len) <= self.start + self.bytes.len() as u64
    }

    /// What it holds from some byte on.
    pub fn rest(&self, start: u64) -> Bytes {
        let is_held = self.holds(start, 0);
        if is_held { self.bytes.slice((start - self.start) as usize..) } else { Bytes::new() }
    }
}

impl Length for Window {
    fn len(&self) -> u64 {
        self.file.size()
    }
}

impl ChunkReader for Window {
    type T = BufReader<Rest>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        let held = self.rest(start);
        let rest = Rest { file: self.file.clone(), start: start + held.len() as u64, held };
        // What is in memory needs no buffer.
        Ok(BufReader::with_capacity(if rest.held.is_empty() { HEADER_BYTES } else { 0 }, rest))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        if self.holds(start, length as u64) {
            return Ok(self.rest(start).slice(..length));
        }
        let bytes = self.file.read(start, length as u64);
        bytes.map(Bytes::from).map_err(|cause| ParquetError::General(format!("{cause:#}")))
    }
}

/// A file from some byte on: first what is `held`, and then what follows from `start`.
pub(super) struct Rest {
    held: Bytes,
    file: File,
    start: u64,
}

impl Read for Rest {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if !self.held.is_empty() {
            return (&mut self.held).reader().read(into);
        }
        let len = self.file.size().saturating_sub(self.start).min(into.len() as u64);
        if len > 0 {
            self.file.read_at(self.start, &mut into[..len as usize])?;
            self.start += len;
        }
        Ok(len as usize)
    }
}
