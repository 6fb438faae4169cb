//! A copy of a file, with other numbers in some of its columns.

use std::collections::BTreeMap;
use std::sync::Arc;

use ::parquet::basic::{Compression, Type};
use ::parquet::column::reader::{get_column_reader, get_typed_column_reader};
use ::parquet::column::writer::ColumnCloseResult;
use ::parquet::data_type::{BoolType, DataType, DoubleType, FloatType, Int32Type, Int64Type};
use ::parquet::file::metadata::ParquetMetaDataReader;
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::serialized_reader::SerializedPageReader;
use ::parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use anyhow::{Context, Result, bail, ensure};

use super::Table;
use super::pages::FullPages;
use crate::array::guarded;

/// Each row's new numbers, unless it keeps its own.
type NewRows = [Option<Vec<f64>>];

impl Table {
    pub fn rewritten(&self, columns: &BTreeMap<String, Vec<Option<Vec<f64>>>>) -> Result<Vec<u8>> {
        guarded(|| {
            let metadata = ParquetMetaDataReader::new().parse_and_finish(&*self.tail)?;
            let old = metadata.file_metadata();
            let properties = WriterProperties::builder()
                .set_compression(Compression::SNAPPY)
                .set_key_value_metadata(old.key_value_metadata().cloned());
            let schema = old.schema_descr().root_schema_ptr();
            let mut file =
                SerializedFileWriter::new(Vec::new(), schema, Arc::new(properties.build()))?;
            for (group, (rows, end)) in self.group_rows().zip(&self.footer.group_ends).enumerate() {
                let mut writer = file.next_row_group()?;
                for (leaf, name) in self.names().enumerate() {
                    let chunk = metadata.row_group(group).column(leaf);
                    let Some(new) = columns.get(name) else {
                        let copy = ColumnCloseResult {
                            bytes_written: chunk.compressed_size() as u64,
                            rows_written: rows,
                            metadata: chunk.clone(),
                            bloom_filter: None,
                            column_index: None,
                            offset_index: None,
                        };
                        writer.append_column(&*self.tail, copy)?;
                        continue;
                    };
                    let new = &new[(end - rows) as usize..*end as usize];
                    let mut column = writer.next_column()?.context("a column is lost")?;
                    let (at, out) = ((group, leaf), &mut column);
                    match chunk.column_type() {
                        Type::DOUBLE => self.replace::<DoubleType>(at, new, out, |it| it),
                        Type::FLOAT => self.replace::<FloatType>(at, new, out, |it| it as f32),
                        Type::INT64 => {
                            self.replace::<Int64Type>(at, new, out, |it| it.round() as i64)
                        }
                        Type::INT32 => {
                            self.replace::<Int32Type>(at, new, out, |it| it.round() as i32)
                        }
                        Type::BOOLEAN => self.replace::<BoolType>(at, new, out, |it| it >= 0.5),
                        _ => bail!("column '{name}' holds no numbers"),
                    }?;
                    column.close()?;
                }
                writer.close()?;
            }
            Ok(file.into_inner()?)
        })
    }

    fn replace<T: DataType>(
        &self,
        (group, leaf): (usize, usize),
        new: &NewRows,
        out: &mut SerializedColumnWriter,
        cast: fn(f64) -> T::T,
    ) -> Result<()> {
        let (chunk, column) = (&self.footer.chunk_metadata(group, leaf)?, &self.leaves()[leaf]);
        let pages = SerializedPageReader::new(self.tail.clone(), chunk, new.len(), None)?;
        let reader = get_column_reader(column.clone(), Box::new(FullPages(pages)));
        let mut reader = get_typed_column_reader::<T>(reader);
        for new in new {
            let (mut definitions, mut repetitions, mut values) =
                (Vec::new(), Vec::new(), Vec::new());
            reader.read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut values)?;
            if let Some(new) = new {
                // A row keeps its nesting if it can, and is otherwise laid along the outermost list.
                if new.len() != values.len() {
                    ensure!(
                        column.max_rep_level() > 0 || new.len() == 1,
                        "{} holds no lists",
                        column.path()
                    );
                    definitions = vec![column.max_def_level(); new.len()];
                    repetitions = (0..new.len()).map(|at| i16::from(at > 0)).collect();
                }
                values = new.iter().copied().map(cast).collect();
            }
            out.typed::<T>().write_batch(&values, Some(&definitions), Some(&repetitions))?;
        }
        Ok(())
    }
}
