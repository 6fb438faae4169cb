//! Rows of one column in one row group.

use std::ops::Range;
use std::sync::Arc;

use ::parquet::basic::{ConvertedType, LogicalType, Type};
use ::parquet::column::page::PageReader;
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use ::parquet::data_type::{AsBytes, ByteArray, DataType};
use ::parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use anyhow::{Context, Result, bail, ensure};
use tensormill_core::DType;

use super::Table;
use super::footer::Chunk;
use super::window::Window;
use crate::array::guarded;
use crate::element::Element;

/// A column's part of a row group is read at once if it is no larger than this.
const WHOLE_CHUNK_BYTES: u64 = 1 << 20;
/// Where row groups are much smaller than this, so much is read at a time.
const READ_AHEAD_BYTES: u64 = 64 << 10;

/// The values of some rows, with nested lists flattened.
pub(super) struct Cells {
    pub values: Values,
    /// How many values each row has. A null counts for nothing.
    pub lengths: Vec<usize>,
    /// For each null in the place of a value, which of these rows has it.
    pub nulls: Vec<usize>,
}

pub(super) enum Values {
    /// The numbers' type and their little-endian bytes.
    Numbers(DType, Vec<u8>),
    Bytes(Vec<ByteArray>),
}

impl Cells {
    pub fn into_numbers(self) -> Result<Vec<f64>> {
        let numbers = self.numbers()?;
        ensure!(self.lengths.iter().all(|&it| it == 1), "a row has not exactly one number");
        Ok(numbers.collect())
    }

    pub fn into_lists(self) -> Result<Vec<Vec<f64>>> {
        let mut numbers = self.numbers()?;
        Ok(self.lengths.iter().map(|&length| numbers.by_ref().take(length).collect()).collect())
    }

    fn numbers(&self) -> Result<impl Iterator<Item = f64>> {
        let Values::Numbers(dtype, bytes) = &self.values else { bail!("it holds no numbers") };
        let element = Element::little_endian(*dtype);
        Ok(bytes.chunks_exact(dtype.size()).map(move |it| element.load(it).to_f64()))
    }

    pub fn into_texts(self) -> Result<Vec<Vec<String>>> {
        let Values::Bytes(cells) = self.values else { bail!("it holds no text") };
        let mut texts = cells.iter().map(|cell| String::from_utf8_lossy(cell.data()).into_owned());
        Ok(self.lengths.iter().map(|&length| texts.by_ref().take(length).collect()).collect())
    }
}

/// A place in a column. It only moves forward.
pub(super) struct Cursor {
    reader: ColumnReader,
    column: ColumnDescPtr,
    pub row: u64,
}

impl Cursor {
    /// `window` is the part of the file that was read last, and may be moved.
    pub fn new(table: &Table, leaf: usize, group: usize, window: &mut Arc<Window>) -> Result<Self> {
        guarded(|| {
            let (footer, Chunk { start, len, .. }) =
                (&table.footer, table.footer.chunk(group, leaf));
            if len <= WHOLE_CHUNK_BYTES && !window.holds(start, len) {
                let next =
                    (group + 1 < footer.group_ends.len()).then(|| footer.chunk(group + 1, leaf));
                let is_near =
                    next.is_some_and(|it| it.start.wrapping_sub(start) < READ_AHEAD_BYTES / 4);
                let len = if is_near { READ_AHEAD_BYTES.max(len) } else { len };
                *window = Window::new(window.file.clone(), start, len)?.into();
            }
            Ok(Self::over(table, leaf, table.pages(leaf, group, window.clone())?))
        })
    }

    pub fn over(table: &Table, leaf: usize, pages: impl PageReader + 'static) -> Self {
        let column = table.leaves()[leaf].clone();
        Self { reader: get_column_reader(column.clone(), Box::new(pages)), column, row: 0 }
    }

    /// Reads on in a column with one whole number in each row.
    pub fn read_integers(&mut self, rows: u64) -> Result<Vec<i64>> {
        let (ColumnReader::Int64ColumnReader(reader), 0) =
            (&mut self.reader, self.column.max_rep_level())
        else {
            let numbers = self.read(self.row..self.row + rows)?.into_numbers()?;
            let whole = numbers.into_iter().map(|it| (it.fract() == 0.0).then_some(it as i64));
            return whole.collect::<Option<_>>().context("it has a number that is not whole");
        };
        let (mut values, levels) = (Vec::new(), &mut Vec::new());
        guarded(|| Ok(reader.read_records(rows as usize, Some(levels), None, &mut values)?))?;
        ensure!(values.len() as u64 == rows, "a row has not exactly one number");
        self.row += rows;
        Ok(values)
    }

    /// Reads rows that start no earlier than [`row`](Self::row).
    pub fn read(&mut self, rows: Range<u64>) -> Result<Cells> {
        let mut request = Request {
            column: &self.column,
            skipped: (rows.start - self.row) as usize,
            rows: (rows.end - rows.start) as usize,
            lengths: Vec::new(),
            nulls: Vec::new(),
        };
        let values = guarded(|| {
            let dtype = || dtype_of(&self.column);
            Ok(match &mut self.reader {
                ColumnReader::BoolColumnReader(it) => numbers(dtype()?, &request.take(it)?),
                ColumnReader::Int32ColumnReader(it) => numbers(dtype()?, &request.take(it)?),
                ColumnReader::Int64ColumnReader(it) => numbers(dtype()?, &request.take(it)?),
                ColumnReader::FloatColumnReader(it) => numbers(dtype()?, &request.take(it)?),
                ColumnReader::DoubleColumnReader(it) => numbers(dtype()?, &request.take(it)?),
                ColumnReader::FixedLenByteArrayColumnReader(it) => {
                    numbers(dtype()?, &request.take(it)?)
                }
                ColumnReader::ByteArrayColumnReader(it) => Values::Bytes(request.take(it)?),
                ColumnReader::Int96ColumnReader(_) => bail!("it holds dates"),
            })
        })?;
        self.row = rows.end;
        Ok(Cells { values, lengths: request.lengths, nulls: request.nulls })
    }
}

struct Request<'a> {
    column: &'a ColumnDescriptor,
    skipped: usize,
    rows: usize,
    lengths: Vec<usize>,
    nulls: Vec<usize>,
}

impl Request<'_> {
    fn take<T: DataType>(&mut self, reader: &mut ColumnReaderImpl<T>) -> Result<Vec<T::T>> {
        let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
        let skipped = reader.skip_records(self.skipped)?;
        let (rows, _, levels) = reader.read_records(
            self.rows,
            Some(&mut definitions),
            Some(&mut repetitions),
            &mut values,
        )?;
        ensure!((skipped, rows) == (self.skipped, self.rows), "it has fewer rows than it claims");
        let full = self.column.max_def_level();
        // A lower level stands for a list that is empty or null, and so has no place for a value.
        let null = self.column.repeated_ancestor_def_level()..full;
        for level in 0..levels {
            if repetitions.get(level).is_none_or(|&repetition| repetition == 0) {
                self.lengths.push(0);
            }
            let length = self.lengths.last_mut().context("a list starts in its middle")?;
            *length += usize::from(definitions.get(level).is_none_or(|&it| it == full));
            if definitions.get(level).is_some_and(|it| null.contains(it)) {
                self.nulls.push(self.lengths.len() - 1);
            }
        }
        ensure!(self.lengths.len() == rows, "its lists are damaged");
        Ok(values)
    }
}

/// Parquet keeps narrow integers in 32 bits, whose first bytes are the value.
fn numbers<T: AsBytes>(dtype: DType, values: &[T]) -> Values {
    let size = dtype.size();
    let mut bytes = Vec::with_capacity(values.len() * size);
    match size {
        4 => values.iter().for_each(|value| bytes.extend_from_slice(&value.as_bytes()[..4])),
        _ => values.iter().for_each(|value| bytes.extend_from_slice(&value.as_bytes()[..size])),
    }
    Values::Numbers(dtype, bytes)
}

pub(super) fn dtype_of(column: &ColumnDescriptor) -> Result<DType> {
    let is_half = column.logical_type_ref() == Some(&LogicalType::Float16);
    Ok(match (column.physical_type(), column.converted_type()) {
        (_, ConvertedType::DECIMAL) => bail!("it holds decimals, which are not supported"),
        (Type::BOOLEAN, _) => DType::Bool,
        (Type::INT32, ConvertedType::INT_8) => DType::Int8,
        (Type::INT32, ConvertedType::INT_16) => DType::Int16,
        (Type::INT32, ConvertedType::UINT_8) => DType::UInt8,
        (Type::INT32, ConvertedType::UINT_16) => DType::UInt16,
        (Type::INT32, ConvertedType::UINT_32) => DType::UInt32,
        (Type::INT32, _) => DType::Int32,
        (Type::INT64, ConvertedType::UINT_64) => DType::UInt64,
        (Type::INT64, _) => DType::Int64,
        (Type::FLOAT, _) => DType::Float32,
        (Type::DOUBLE, _) => DType::Float64,
        (Type::FIXED_LEN_BYTE_ARRAY, _) if is_half && column.type_length() == 2 => DType::Float16,
        _ => bail!("it holds raw bytes, which are not supported"),
    })
}
