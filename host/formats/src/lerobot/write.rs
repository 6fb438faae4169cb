//! Parquet tables as LeRobot keeps them, and the pictures in their cells.

use std::io::{Cursor, Write};
use std::sync::Arc;

use ::parquet::basic::Compression;
use ::parquet::column::writer::ColumnWriter;
use ::parquet::data_type::ByteArray;
use ::parquet::file::metadata::KeyValue;
use ::parquet::file::properties::{EnabledStatistics, WriterProperties};
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use ::parquet::schema::types::{ColumnPath, Type};
use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use tensormill_core::{DType, Tensor};

/// One column's cells in some rows.
pub enum Cells {
    /// Rows on the first axis, and a nested list for each further one.
    Numbers(Tensor),
    /// A text in each row.
    Texts(Vec<Arc<str>>),
    /// A list of texts in each row.
    TextLists(Vec<Vec<Arc<str>>>),
    /// A picture's file in each row.
    Pictures(Vec<Vec<u8>>),
}

/// A column's name and some of its cells.
pub type Column = (String, Cells);

/// A Parquet file that is written a group of rows at a time.
pub struct TableWriter<W: Write + Send>(SerializedFileWriter<W>);

fn column_type(name: &str, cells: &Cells) -> Result<Arc<Type>> {
    let (leaf, annotation, depth) = match cells {
        Cells::Texts(_) => ("binary", "(STRING)", 0),
        Cells::TextLists(_) => ("binary", "(STRING)", 1),
        Cells::Pictures(_) => {
            ("group", "{ required binary bytes; optional binary path (STRING); }", 0)
        }
        Cells::Numbers(tensor) => {
            let (leaf, annotation) = match tensor.dtype() {
                DType::Bool => ("boolean", ""),
                DType::Int8 => ("int32", "(INTEGER(8,true))"),
                DType::Int16 => ("int32", "(INTEGER(16,true))"),
                DType::Int32 => ("int32", ""),
                DType::Int64 => ("int64", ""),
                DType::UInt8 => ("int32", "(INTEGER(8,false))"),
                DType::UInt16 => ("int32", "(INTEGER(16,false))"),
                DType::UInt32 => ("int32", "(INTEGER(32,false))"),
                DType::UInt64 => ("int64", "(INTEGER(64,false))"),
                DType::Float16 | DType::BFloat16 | DType::Float32 => ("float", ""),
                DType::Float64 => ("double", ""),
            };
            (leaf, annotation, tensor.shape().len() - 1)
        }
    };
    let mut written =
        format!("required {leaf} element {annotation}{}", if leaf == "group" { "" } else { ";" });
    for _ in 0..depth {
        written =
            format!("required group element (LIST) {{ repeated group list {{ {written} }} }}");
    }
    // The schema's language cannot spell every name, so that is set afterwards.
    let parsed = parse_message_type(&format!("message row {{ {written} }}"))?;
    let (unnamed, info) = (&*parsed.get_fields()[0], parsed.get_fields()[0].get_basic_info());
    let logical = info.logical_type_ref().cloned();
    Ok(Arc::new(match unnamed {
        Type::GroupType { fields, .. } => {
            let group = Type::group_type_builder(name).with_repetition(info.repetition());
            group.with_logical_type(logical).with_fields(fields.clone()).build()?
        }
        Type::PrimitiveType { physical_type, .. } => {
            let leaf = Type::primitive_type_builder(name, *physical_type);
            leaf.with_repetition(info.repetition()).with_logical_type(logical).build()?
        }
    }))
}

impl<W: Write + Send> TableWriter<W> {
    /// Starts a file for columns like these.
    pub fn new(out: W, like: &[Column]) -> Result<Self> {
        Self::with_notes(out, like, None)
    }

    fn with_notes(out: W, like: &[Column], notes: Option<Vec<KeyValue>>) -> Result<Self> {
        let types =
            like.iter().map(|(name, cells)| column_type(name, cells)).collect::<Result<_>>()?;
        let schema = Type::group_type_builder("schema").with_fields(types).build()?;
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            // Smaller batches make smaller pages, and so cheaper reads of one picture.
            .set_write_batch_size(64)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_column_statistics_enabled(
                ColumnPath::from("episode_index"),
                EnabledStatistics::Chunk,
            )
            .set_key_value_metadata(notes);
        Ok(Self(SerializedFileWriter::new(out, schema.into(), properties.build().into())?))
    }

    /// Adds a group of rows.
    pub fn write(&mut self, columns: Vec<Column>) -> Result<()> {
        let mut group = self.0.next_row_group()?;
        let mut write = |fill: &dyn Fn(&mut ColumnWriter<'_>) -> Result<()>| {
            let mut leaf = group.next_column()?.context("the rows have a column too many")?;
            fill(leaf.untyped()).and_then(|()| Ok(leaf.close()?))
        };
        let text = |text: &Arc<str>| ByteArray::from(&**text);
        for (_, cells) in columns {
            match cells {
                Cells::Numbers(tensor) => write(&|leaf| write_numbers(leaf, &tensor))?,
                Cells::Texts(texts) => {
                    write(&|leaf| write_bytes(leaf, &Vec::from_iter(texts.iter().map(text)), None))?
                }
                Cells::TextLists(lists) => {
                    ensure!(lists.iter().all(|list| !list.is_empty()), "a list of texts is empty");
                    let repeats = Vec::from_iter(
                        lists.iter().flat_map(|it| (0..it.len()).map(|at| i16::from(at > 0))),
                    );
                    let texts = Vec::from_iter(lists.iter().flatten().map(text));
                    write(&|leaf| {
                        write_bytes(leaf, &texts, Some([&vec![1; texts.len()], &repeats]))
                    })?
                }
                Cells::Pictures(files) => {
                    let files = Vec::from_iter(files.into_iter().map(ByteArray::from));
                    write(&|leaf| write_bytes(leaf, &files, None))?;
                    write(&|leaf| write_bytes(leaf, &[], Some([&vec![0; files.len()]; 2])))?
                }
            }
        }
        Ok(group.close().map(drop)?)
    }

    /// The bytes so far.
    pub fn bytes(&self) -> u64 {
        self.0.bytes_written() as u64
    }

    /// Writes the footer.
    pub fn finish(self) -> Result<W> {
        Ok(self.0.into_inner()?)
    }
}

/// `levels` are those of definition and of repetition.
fn write_bytes(
    leaf: &mut ColumnWriter<'_>,
    values: &[ByteArray],
    levels: Option<[&[i16]; 2]>,
) -> Result<()> {
    let ColumnWriter::ByteArrayColumnWriter(leaf) = leaf else {
        bail!("a column has changed its type")
    };
    Ok(leaf.write_batch(values, levels.map(|it| it[0]), levels.map(|it| it[1])).map(drop)?)
}

fn write_numbers(leaf: &mut ColumnWriter<'_>, tensor: &Tensor) -> Result<()> {
    let axes = &tensor.shape()[1..];
    // A value repeats at the depth of the outermost list in which it starts an item.
    let inner = Vec::from_iter((0..axes.len()).map(|axis| axes[axis..].iter().product::<usize>()));
    let level =
        |at: usize| inner.iter().take_while(|&&size| !at.is_multiple_of(size)).count() as i16;
    let repetitions =
        Vec::from_iter((0..axes.iter().product()).map(level)).repeat(tensor.shape()[0]);
    let definitions = vec![axes.len() as i16; repetitions.len()];
    let [definitions, repetitions] =
        [&definitions[..], &repetitions].map(|it| (!axes.is_empty()).then_some(it));
    let values = || tensor.to_f64().into_iter();
    macro_rules! write {
        ($leaf:expr, $values:expr) => {
            $leaf.write_batch(&Vec::from_iter($values), definitions, repetitions)?
        };
    }
    match leaf {
        ColumnWriter::BoolColumnWriter(it) => write!(it, values().map(|it| it != 0.0)),
        ColumnWriter::Int32ColumnWriter(it) => write!(it, values().map(|it| it as i64 as i32)),
        ColumnWriter::Int64ColumnWriter(it) => {
            write!(it, tensor.bytes().as_chunks().0.iter().map(|&it| i64::from_le_bytes(it)))
        }
        ColumnWriter::FloatColumnWriter(it) => write!(it, values().map(|it| it as f32)),
        ColumnWriter::DoubleColumnWriter(it) => write!(it, values()),
        _ => bail!("a column has changed its type"),
    };
    Ok(())
}

/// `meta/tasks.parquet`. LeRobot takes the texts from the index of a pandas frame.
pub fn tasks_table(tasks: Vec<Arc<str>>) -> Result<Vec<u8>> {
    let indexes = Tensor::from_slice(&[tasks.len()], &Vec::from_iter(0..tasks.len() as i64))?;
    let columns =
        vec![("task_index".into(), Cells::Numbers(indexes)), ("task".into(), Cells::Texts(tasks))];
    let column = |name, pandas_type, numpy_type| json!({"name": name, "field_name": name, "pandas_type": pandas_type, "numpy_type": numpy_type, "metadata": null});
    let described = [column("task_index", "int64", "int64"), column("task", "unicode", "object")];
    let pandas = json!({ "index_columns": ["task"], "column_indexes": [], "columns": described });
    let notes = vec![KeyValue::new("pandas".into(), pandas.to_string())];
    let mut table = TableWriter::with_notes(Vec::new(), &columns, Some(notes))?;
    table.write(columns)?;
    table.finish()
}

/// A picture as a file that loses nothing: PNG, or TIFF for depths in floats.
pub fn encode_picture(
    pixels: &[u8],
    dtype: DType,
    [height, width, channels]: [usize; 3],
) -> Result<Vec<u8>> {
    let (mut file, [height, width]) = (Vec::new(), [height as u32, width as u32]);
    if (dtype, channels) == (DType::Float32, 1) {
        let depths = Vec::from_iter(pixels.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)));
        let mut tiff = tiff::encoder::TiffEncoder::new(Cursor::new(&mut file))?;
        tiff.write_image::<tiff::encoder::colortype::Gray32Float>(width, height, &depths)?;
        return Ok(file);
    }
    let mut png = png::Encoder::new(&mut file, width, height);
    png.set_compression(png::Compression::Fast);
    png.set_color(match channels {
        1 => png::ColorType::Grayscale,
        3 => png::ColorType::Rgb,
        4 => png::ColorType::Rgba,
        _ => bail!("a picture of {channels} channels cannot be written"),
    });
    let big_endian = match dtype {
        DType::UInt8 => pixels.into(),
        DType::UInt16 => {
            Vec::from_iter(pixels.as_chunks().0.iter().flat_map(|&[low, high]| [high, low]))
        }
        _ => bail!("a picture of {dtype} cannot be written"),
    };
    png.set_depth(if dtype == DType::UInt8 {
        png::BitDepth::Eight
    } else {
        png::BitDepth::Sixteen
    });
    let mut writer = png.write_header()?;
    writer.write_image_data(&big_endian)?;
    writer.finish()?;
    Ok(file)
}
