//! Columns of Parquet files, through the `parquet` crate.

mod array;
mod cells;
mod pages;

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use ::parquet::basic::ConvertedType;
use ::parquet::errors::{ParquetError, Result as ParquetResult};
use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use ::parquet::file::reader::{ChunkReader, Length};
use ::parquet::schema::types::ColumnDescPtr;
use anyhow::{Context, Result, ensure};
use bytes::Bytes;

use crate::array::guarded;
use crate::source::File;
pub(crate) use array::{Series, open_column};
use cells::{Cells, Cursor};

/// A page's header is read through a buffer of this size.
const HEADER_BYTES: usize = 1024;

/// A Parquet file whose footer has been read.
pub(crate) struct Table {
    file: Arc<File>,
    metadata: ParquetMetaData,
}

impl Table {
    pub fn open(file: File) -> Result<Self> {
        ensure!(file.signature()?.starts_with(b"PAR1"), "it is not a Parquet file");
        let metadata = guarded(|| Ok(ParquetMetaDataReader::new().parse_and_finish(&file)?));
        let table = Self { metadata: metadata.context("truncated or damaged")?, file: file.into() };
        let is_sane = |rows| (0..=i64::from(u32::MAX)).contains(&rows);
        let groups = table.metadata.row_groups();
        ensure!(groups.iter().all(|it| is_sane(it.num_rows())), "its footer is damaged");
        Ok(table)
    }

    /// The rows of each row group.
    fn group_rows(&self) -> impl Iterator<Item = u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u64)
    }

    pub fn rows(&self) -> u64 {
        self.group_rows().sum()
    }

    fn leaves(&self) -> &[ColumnDescPtr] {
        self.metadata.file_metadata().schema_descr().columns()
    }

    /// The names of the columns. One with several members, as a picture has, comes that often.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.leaves().iter().filter_map(|leaf| Some(leaf.path().parts().first()?.as_str()))
    }

    /// Where a column's values are. Those of a picture are its member `bytes`.
    fn leaf(&self, name: &str) -> Result<usize> {
        let own = Vec::from_iter(self.names().enumerate().filter(|it| it.1 == name).map(|it| it.0));
        ensure!(!own.is_empty(), "it has no column '{name}'");
        let is_whole = |&at: &usize| own.len() == 1 || self.leaves()[at].name() == "bytes";
        own.iter()
            .copied()
            .find(is_whole)
            .with_context(|| format!("column '{name}' is a structure"))
    }

    fn is_text(&self, leaf: usize) -> bool {
        self.leaves()[leaf].converted_type() == ConvertedType::UTF8
    }

    /// Reads all of a small column, a row group at a time.
    fn read<T>(&self, name: &str, take: impl Fn(Cells) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let (leaf, mut all) = (self.leaf(name)?, Vec::new());
        for (group, rows) in self.group_rows().enumerate() {
            let cells = Cursor::new(self, leaf, group).and_then(|mut it| it.read(0..rows));
            all.extend(cells.and_then(&take).with_context(|| format!("column '{name}'"))?);
        }
        Ok(all)
    }

    /// A column with one number in each row.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.read(name, |cells| cells.into_numbers())
    }

    /// A column with a text, or a list of them, in each row.
    pub fn texts(&self, name: &str) -> Result<Vec<Vec<String>>> {
        self.read(name, |cells| cells.into_texts())
    }
}

impl Length for File {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for File {
    type T = BufReader<Rest>;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        Ok(BufReader::with_capacity(HEADER_BYTES, Rest { file: self.clone(), start }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        let bytes = self.read(start, length as u64);
        bytes.map(Bytes::from).map_err(|cause| ParquetError::General(format!("{cause:#}")))
    }
}

/// A file from some byte on.
pub(crate) struct Rest {
    file: File,
    start: u64,
}

impl Read for Rest {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let len = self.file.size().saturating_sub(self.start).min(into.len() as u64);
        if len > 0 {
            self.file.read_at(self.start, &mut into[..len as usize])?;
            self.start += len;
        }
        Ok(len as usize)
    }
}
