//! A Parquet file's rows.

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use tensormill_unwind::unless_it_panics;

use super::Outcome;
use super::numbers::Notation;
use super::sheet::{Row, Sheet, column_name};

pub fn read(bytes: &[u8]) -> Outcome<Sheet> {
    let read = unless_it_panics(|| sheet(bytes).map_err(|error| error.to_string()));
    let read = read.unwrap_or_else(|| Err("its pages do not fit its schema".into()));
    read.map_err(|cause| format!("it is Parquet, but cut short or damaged: {cause}"))
}

fn sheet(bytes: &[u8]) -> Result<Sheet> {
    let reader = SerializedFileReader::new(Bytes::copy_from_slice(bytes))?;
    let mut chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    if chunks.any(|it| {
        it.dictionary_page_offset().unwrap_or(it.data_page_offset()).min(it.compressed_size()) < 0
    }) {
        return Err(ParquetError::General("a column lies before the start of the file".into()));
    }
    let fields = reader.metadata().file_metadata().schema().get_fields().iter();
    // pandas keeps its index in such a column.
    let named = fields.map(|it| if it.name().starts_with("__index") { "" } else { it.name() });
    let names = named.map(column_name).collect();
    let rows = reader.get_row_iter(None)?.zip(1..).map(|(row, place)| {
        let cells = row?.into_columns().into_iter().map(|(_, field)| cell(field)).collect();
        Ok(Row { place, cells })
    });
    Ok(Sheet { names, rows: rows.collect::<Result<_>>()?, notation: Notation::PLAIN, device: None })
}

/// A number's text reads back as the same number.
fn cell(field: Field) -> String {
    match field {
        Field::Null => String::new(),
        Field::Str(text) => text,
        Field::Double(number) => number.to_string(),
        other => other.to_string(),
    }
}
