//! Columns of Parquet files, through the `parquet` crate.

mod array;
mod cells;
mod pages;
mod rewrite;
mod series;
mod text;
mod window;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use ::parquet::basic::ConvertedType;
use ::parquet::file::metadata::{
    ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy,
};
use ::parquet::file::statistics::Statistics;
use ::parquet::schema::types::ColumnDescPtr;
use anyhow::{Context, Result, ensure};
use tensormill_core::DType;

use crate::array::{ends_of, guarded};
use crate::source::File;
pub(crate) use array::{Opened, open_column};
use cells::{Cells, Cursor};
pub(crate) use series::{Part, Run, Series};
pub(crate) use text::TextColumn;
use window::Window;

/// So much of a file's end is read at once. It holds most footers, and all of a small file.
const TAIL_BYTES: u64 = 32 << 10;

/// A Parquet file whose footer has been read.
pub(crate) struct Table {
    tail: Arc<Window>,
    metadata: ParquetMetaData,
    /// Where each row group's rows end.
    group_ends: Vec<u64>,
}

impl Table {
    pub fn open(file: File) -> Result<Self> {
        let tail = Window::new(file.clone(), file.size().saturating_sub(TAIL_BYTES), TAIL_BYTES)?;
        let options = ParquetMetaDataOptions::new()
            .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
            .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
        let reader = ParquetMetaDataReader::new().with_metadata_options(Some(options));
        let metadata = guarded(|| Ok(reader.parse_and_finish(&tail)?)).or_else(|cause| {
            ensure!(file.signature()?.starts_with(b"PAR1"), "it is not a Parquet file");
            Err(cause.context("truncated or damaged"))
        })?;
        let rows = metadata.row_groups().iter().map(|group| u32::try_from(group.num_rows()).ok());
        let rows = rows.collect::<Option<Vec<_>>>().context("its footer is damaged")?;
        let group_ends = ends_of(rows.into_iter().map(u64::from));
        Ok(Self { tail: tail.into(), metadata, group_ends })
    }

    /// The rows of each row group.
    fn group_rows(&self) -> impl Iterator<Item = u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows() as u64)
    }

    pub fn rows(&self) -> u64 {
        self.group_ends.last().copied().unwrap_or(0)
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

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|it| it == name)
    }

    /// The type of a column's numbers, if it has any.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        cells::dtype_of(&self.leaves()[self.leaf(name).ok()?]).ok()
    }

    /// The same for two files whose columns have the same types in the same order.
    pub fn hash_of_types(&self) -> u64 {
        let mut hash = DefaultHasher::new();
        for leaf in self.leaves() {
            (leaf.path().parts().first(), leaf.physical_type() as u8, leaf.converted_type() as u8)
                .hash(&mut hash);
        }
        hash.finish()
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
    /// Within a run each value is `step` more than the last.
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
            if let (0, Some(value)) = (step, self.only_value(leaf, group)) {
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

    /// The value of every row in a row group, if the footer says that they have the same.
    fn only_value(&self, leaf: usize, group: usize) -> Option<i64> {
        let chunk = self.metadata.row_group(group).columns().get(leaf)?;
        let Statistics::Int64(of) = chunk.statistics()? else { return None };
        let is_full = of.null_count_opt() == Some(0);
        of.min_opt().copied().filter(|min| is_full && Some(min) == of.max_opt())
    }
}
