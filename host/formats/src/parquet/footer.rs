//! What is kept of a file's footer. It is small, so that every file's can be.

use std::sync::Arc;

use ::parquet::basic::CompressionCodec;
use ::parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};
use ::parquet::file::reader::ChunkReader;
use ::parquet::file::statistics::Statistics;
use ::parquet::schema::types::SchemaDescPtr;
use anyhow::{Context, Result, ensure};

use super::window::Window;
use crate::array::{ends_of, guarded};
use crate::recent::Recent;

const KEPT_SCHEMAS: usize = 4;
/// The size of what follows the footer: its length and the signature.
const TRAILER_BYTES: u64 = 8;

pub(crate) struct Footer {
    pub(super) schema: SchemaDescPtr,
    /// Where each row group's rows end.
    pub(super) group_ends: Vec<u64>,
    /// Each column's chunk, row group by row group.
    chunks: Vec<Chunk>,
    /// For each row group, the value of the key column if every row has the same.
    pub(super) keys: Vec<Option<i64>>,
}

/// A column's part of a row group.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub start: u64,
    pub len: u64,
    pub decompressed_len: u64,
    dictionary_bytes: Option<u32>,
    pub codec: CompressionCodec,
}

/// The schemas that were seen last, each with the bytes that spell it. In a dataset of small files,
/// parsing the same one again and again would take most of the time.
pub(crate) struct Schemas {
    /// The column whose statistics are wanted.
    pub(super) key: Option<&'static str>,
    known: Recent<(Vec<u8>, ParquetMetaDataOptions)>,
}

impl Schemas {
    pub fn new(key: Option<&'static str>) -> Self {
        Self { key, known: Recent::new(KEPT_SCHEMAS) }
    }

    fn key_leaf(&self, schema: &SchemaDescPtr) -> Option<usize> {
        schema.columns().iter().position(|it| it.path().parts() == self.key.as_slice())
    }

    fn parse(&self, footer: &[u8]) -> Result<ParquetMetaData> {
        let known = match self.known.find(|(spelling, _)| footer.starts_with(spelling)) {
            Some(known) => known,
            None => {
                let schema = ParquetMetaDataReader::decode_schema(footer)?;
                // The schema ends where the shortest start of the footer that holds it does.
                let (mut short, mut enough) = (0, footer.len());
                while self.key.is_some() && enough - short > 1 {
                    let middle = short.midpoint(enough);
                    let holds_it = ParquetMetaDataReader::decode_schema(&footer[..middle]).is_ok();
                    *(if holds_it { &mut enough } else { &mut short }) = middle;
                }
                let keys = ParquetStatisticsPolicy::skip_except(self.key_leaf(&schema).as_slice());
                let options = ParquetMetaDataOptions::new()
                    .with_schema(schema)
                    .with_column_stats_policy(keys)
                    .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
                    .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
                self.known.insert((footer[..enough].into(), options))
            }
        };
        Ok(ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&known.1))?)
    }
}

impl Footer {
    /// `tail` holds the file's end.
    pub(super) fn read(tail: &Window, schemas: &Schemas) -> Result<Self> {
        let end = tail.file.size().checked_sub(TRAILER_BYTES).context("it is too short")?;
        let trailer = tail.get_bytes(end, TRAILER_BYTES as usize)?;
        let (len, signature) = trailer.split_first_chunk().context("it is too short")?;
        ensure!(signature == b"PAR1", "it does not end as a Parquet file does");
        let len = u32::from_le_bytes(*len);
        let start = end.checked_sub(len.into()).context("its footer is longer than it")?;
        let metadata = guarded(|| schemas.parse(&tail.get_bytes(start, len as usize)?))?;
        Self::of(&metadata, schemas).context("its footer is damaged")
    }

    fn of(metadata: &ParquetMetaData, schemas: &Schemas) -> Option<Self> {
        let (schema, groups) = (metadata.file_metadata().schema_descr_ptr(), metadata.row_groups());
        let (mut chunks, mut rows) =
            (Vec::with_capacity(groups.len() * schema.num_columns()), Vec::new());
        for group in groups {
            rows.push(u64::from(u32::try_from(group.num_rows()).ok()?));
            for leaf in 0..schema.num_columns() {
                chunks.push(Chunk::of(group.columns().get(leaf)?)?);
            }
        }
        let key = schemas.key_leaf(&schema);
        let keys = groups.iter().map(|group| only_value(group.columns().get(key?)?)).collect();
        Some(Self { group_ends: ends_of(rows), chunks, keys, schema })
    }

    pub(super) fn chunk(&self, group: usize, leaf: usize) -> Chunk {
        self.chunks[group * self.schema.num_columns() + leaf]
    }

    /// As much of a column chunk's metadata as a reader of pages needs.
    pub(super) fn chunk_metadata(&self, group: usize, leaf: usize) -> Result<ColumnChunkMetaData> {
        let Chunk { start, len, dictionary_bytes, codec, .. } = self.chunk(group, leaf);
        let metadata =
            ColumnChunkMetaData::builder(self.schema.column(leaf))
                .set_compression_codec(codec)
                .set_total_compressed_size(len as i64)
                .set_dictionary_page_offset(dictionary_bytes.map(|_| start as i64))
                .set_data_page_offset(
                    start.saturating_add(dictionary_bytes.unwrap_or(0).into()) as i64
                );
        Ok(metadata.build()?)
    }

    /// A number that is equal for two files whose schemas were found to be the same.
    pub fn schema_address(&self) -> usize {
        Arc::as_ptr(&self.schema).addr()
    }

    pub fn rows(&self) -> u64 {
        self.group_ends.last().copied().unwrap_or(0)
    }
}

impl Chunk {
    fn of(chunk: &ColumnChunkMetaData) -> Option<Self> {
        let (dictionary, data) = (chunk.dictionary_page_offset(), chunk.data_page_offset());
        Some(Self {
            start: dictionary.unwrap_or(data).try_into().ok()?,
            len: chunk.compressed_size().try_into().ok()?,
            decompressed_len: chunk.uncompressed_size().try_into().unwrap_or(0),
            dictionary_bytes: dictionary
                .map(|start| data.saturating_sub(start).try_into().unwrap_or(0)),
            codec: chunk.compression_codec(),
        })
    }
}

fn only_value(chunk: &ColumnChunkMetaData) -> Option<i64> {
    let Statistics::Int64(of) = chunk.statistics()? else { return None };
    let is_full = of.null_count_opt() == Some(0);
    of.min_opt().copied().filter(|min| is_full && Some(min) == of.max_opt())
}
