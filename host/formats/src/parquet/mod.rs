//! Columns of Parquet files, through the `parquet` crate.

mod array;
mod cells;
mod footer;
mod pages;
mod pictures;
mod rewrite;
mod series;
mod snappy;
mod text;
mod window;

use std::ops::Range;
use std::sync::Arc;

use ::parquet::basic::ConvertedType;
use ::parquet::file::reader::ChunkReader;
use ::parquet::file::serialized_reader::SerializedPageReader;
use ::parquet::schema::types::ColumnDescPtr;
use anyhow::{Context, Result, ensure};
use tensormill_core::DType;

use crate::source::File;
pub(crate) use array::{Opened, open_column};
use cells::{Cells, Cursor};
pub(crate) use footer::{Footer, Schemas};
use pages::FullPages;
pub(crate) use pictures::Pictures;
pub(crate) use series::{Part, Run, Series};
pub(crate) use text::TextColumn;
use window::Window;

/// So much of a file's end is read at once. It holds most footers, and all of a small file.
const TAIL_BYTES: u64 = 16 << 10;

/// A Parquet file whose footer has been read.
#[derive(Clone)]
pub(crate) struct Table {
    tail: Arc<Window>,
    pub footer: Arc<Footer>,
}

impl Table {
    pub fn open(file: File) -> Result<Self> {
        Self::open_among(file, &Schemas::new(None))
    }

    /// Opens one of many files that are alike.
    pub fn open_among(file: File, schemas: &Schemas) -> Result<Self> {
        let start = file.size().saturating_sub(TAIL_BYTES);
        let tail = Window::new(file, start, TAIL_BYTES)?;
        let footer = Footer::read(&tail, schemas).or_else(|cause| {
            ensure!(tail.file.signature()?.starts_with(b"PAR1"), "it is not a Parquet file");
            Err(cause.context("truncated or damaged"))
        })?;
        Ok(Self { tail: tail.into(), footer: footer.into() })
    }

    /// Opens a file whose footer is known already, and so reads nothing.
    pub fn reopen(file: File, footer: Arc<Footer>) -> Result<Self> {
        Ok(Self { tail: Window::new(file, 0, 0)?.into(), footer })
    }

    /// The rows of each row group.
    fn group_rows(&self) -> impl Iterator<Item = u64> {
        let ends = &self.footer.group_ends;
        ends.iter().zip([0].iter().chain(ends)).map(|(end, start)| end - start)
    }

    /// The rows of one row group.
    fn rows_of(&self, group: usize) -> Range<u64> {
        let ends = &self.footer.group_ends;
        group.checked_sub(1).map_or(0, |earlier| ends[earlier])..ends[group]
    }

    /// The pages of a column's part of a row group.
    fn pages<R: ChunkReader + 'static>(
        &self,
        leaf: usize,
        group: usize,
        file: Arc<R>,
    ) -> Result<FullPages<SerializedPageReader<R>>> {
        let (chunk, rows) = (self.footer.chunk_metadata(group, leaf)?, self.rows_of(group));
        Ok(FullPages(SerializedPageReader::new(
            file,
            &chunk,
            (rows.end - rows.start) as usize,
            None,
        )?))
    }

    fn leaves(&self) -> &[ColumnDescPtr] {
        self.footer.schema.columns()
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

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|it| it == name)
    }

    /// The type of a column's numbers, if it has any.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        cells::dtype_of(&self.leaves()[self.leaf(name).ok()?]).ok()
    }

    /// Reads all of a small column, a row group at a time.
    fn read<T>(&self, name: &str, take: impl Fn(Cells) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let (leaf, mut all, mut window) = (self.leaf(name)?, Vec::new(), self.tail.clone());
        for (group, rows) in self.group_rows().enumerate() {
            let cursor = Cursor::new(self, leaf, group, &mut window);
            let cells = cursor.and_then(|mut it| it.read(0..rows));
            all.extend(cells.and_then(&take).with_context(|| format!("column '{name}'"))?);
        }
        Ok(all)
    }

    /// A column with one number in each row.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        self.read(name, Cells::into_numbers)
    }

    /// A column with any count of numbers in each row, which may be nested.
    pub fn lists(&self, name: &str) -> Result<Vec<Vec<f64>>> {
        self.read(name, Cells::into_lists)
    }

    /// A column with a text, or a list of them, in each row.
    pub fn texts(&self, name: &str) -> Result<Vec<Vec<String>>> {
        self.read(name, Cells::into_texts)
    }

    /// A column with one whole number in each row, as runs of its first value and their lengths.
    /// Within a run each value is `step` more than the last. That is 0 only for the schemas' key.
    pub fn runs(&self, name: &str, step: i64) -> Result<Vec<(i64, u64)>> {
        const ROWS_PER_READ: u64 = 1 << 16;
        let (leaf, mut window) = (self.leaf(name)?, self.tail.clone());
        let mut runs: Vec<(i64, u64)> = Vec::new();
        let mut push = |value: i64, rows: u64| match runs.last_mut() {
            Some((first, len)) if first.checked_add(step * *len as i64) == Some(value) => {
                *len += rows
            }
            _ => runs.push((value, rows)),
        };
        let mut read_group = |(group, rows): (usize, u64)| -> Result<()> {
            if let (0, Some(value)) = (step, self.footer.keys[group]) {
                push(value, rows);
                return Ok(());
            }
            let mut cursor = Cursor::new(self, leaf, group, &mut window)?;
            for start in (0..rows).step_by(ROWS_PER_READ as usize) {
                let values = cursor.read_integers(ROWS_PER_READ.min(rows - start))?;
                let runs = values.chunk_by(|a, b| a.checked_add(step) == Some(*b));
                runs.for_each(|run| push(run[0], run.len() as u64));
            }
            Ok(())
        };
        let mut groups = self.group_rows().enumerate().filter(|(_, rows)| *rows > 0);
        groups.try_for_each(&mut read_group).with_context(|| format!("column '{name}'"))?;
        Ok(runs)
    }
}
