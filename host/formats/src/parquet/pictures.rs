//! Single pictures of a column, without reading their whole page each time.
//!
//! A note is a picture's own bytes, or where in the file those lie. The `parquet` crate tells no
//! places, but its values are slices of their page, so watching the pages go by gives them.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ::parquet::basic::CompressionCodec;
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::errors::Result as ParquetResult;
use ::parquet::file::reader::{ChunkReader, Length};
use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;

use super::Table;
use super::array::NO_PICTURE;
use super::cells::{Cursor, Values};
use super::series::Series;
use super::snappy::{self, Restart};
use super::window::Window;
use crate::array::guarded;
use crate::picture::Layout;

/// A note's first byte.
const BYTES: u8 = 0;
const PLACE: u8 = 1;
const SAMPLED_FILES: u64 = 8;

pub(crate) struct Pictures {
    pub(super) series: Arc<Series>,
    pub(super) name: String,
    pub(super) layout: Layout,
}

/// An offset and a length in the file, the length once decompressed or 0 if it is not compressed,
/// the picture's offset and length in that, and its checksum.
type Place = [u64; 6];

/// The pages that values may still be slices of.
#[derive(Default)]
struct Trace {
    /// The bytes that were last read from the file, with their offset.
    stored: (u64, Bytes),
    dictionary: Option<TracedPage>,
    latest: Option<TracedPage>,
}

struct TracedPage {
    /// Its values, and the offset in the file of what they were made from.
    values: Bytes,
    offset: u64,
    /// Empty if it is not compressed.
    restarts: Vec<Restart>,
}

/// A file or a reader of pages that notes what it gives.
struct Traced<T>(T, Arc<Mutex<Trace>>);

fn locked(trace: &Mutex<Trace>) -> MutexGuard<'_, Trace> {
    trace.lock().unwrap_or_else(PoisonError::into_inner)
}

fn checksum(cell: &[u8]) -> u64 {
    tensormill_core::sharing::hash(&[cell]) as u64
}

impl Length for Traced<Arc<Window>> {
    fn len(&self) -> u64 {
        self.0.len()
    }
}

impl ChunkReader for Traced<Arc<Window>> {
    type T = <Window as ChunkReader>::T;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        self.0.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<Bytes> {
        self.0
            .get_bytes(start, length)
            .inspect(|bytes| locked(&self.1).stored = (start, bytes.clone()))
    }
}

impl<R: PageReader> PageReader for Traced<R> {
    fn get_next_page(&mut self) -> ParquetResult<Option<Page>> {
        self.0
            .get_next_page()
            .inspect(|page| page.iter().for_each(|page| locked(&self.1).note(page)))
    }

    fn peek_next_page(&mut self) -> ParquetResult<Option<PageMetadata>> {
        self.0.peek_next_page()
    }

    fn skip_next_page(&mut self) -> ParquetResult<()> {
        self.0.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> ParquetResult<bool> {
        self.0.at_record_boundary()
    }
}

impl<R: PageReader> Iterator for Traced<R> {
    type Item = ParquetResult<Page>;

    fn next(&mut self) -> Option<ParquetResult<Page>> {
        self.get_next_page().transpose()
    }
}

impl Trace {
    fn note(&mut self, page: &Page) {
        let ((offset, stored), buffer) = (std::mem::take(&mut self.stored), page.buffer());
        // The levels of such a page are never compressed.
        let levels = match page {
            Page::DataPageV2 { def_levels_byte_len: a, rep_levels_byte_len: b, .. } => {
                *a as usize + *b as usize
            }
            _ => 0,
        };
        let restarts = match buffer.as_ptr() == stored.as_ptr() {
            true => Some(Vec::new()),
            false => stored.get(levels..).and_then(snappy::restarts),
        };
        let fits = |all: &Vec<Restart>| {
            all.last().map_or(levels <= buffer.len(), |end| levels + end.0 == buffer.len())
        };
        let traced = restarts.filter(fits).map(|restarts| TracedPage {
            values: buffer.slice(levels..),
            offset: offset + levels as u64,
            restarts,
        });
        *(if matches!(page, Page::DictionaryPage { .. }) {
            &mut self.dictionary
        } else {
            &mut self.latest
        }) = traced;
    }

    fn place(&self, cell: &[u8]) -> Option<Place> {
        self.dictionary.iter().chain(&self.latest).find_map(
            |TracedPage { values, offset, restarts }| {
                let start = cell.as_ptr().addr().checked_sub(values.as_ptr().addr())?;
                let end = Some(start + cell.len()).filter(|&end| end <= values.len())?;
                let [from, len, made, skipped] = if restarts.is_empty() {
                    [start, cell.len(), 0, 0]
                } else {
                    let first =
                        restarts[restarts.partition_point(|it| it.0 <= start).checked_sub(1)?];
                    let last = *restarts.get(restarts.partition_point(|it| it.0 < end))?;
                    [first.1, last.1 - first.1, last.0 - first.0, start - first.0]
                };
                Some([
                    offset + from as u64,
                    len as u64,
                    made as u64,
                    skipped as u64,
                    cell.len() as u64,
                    checksum(cell),
                ])
            },
        )
    }
}

impl Pictures {
    fn in_file<T>(
        &self,
        frame: u64,
        work: impl FnOnce(&Table, u64, Range<u64>) -> Result<T>,
    ) -> Result<T> {
        let (part, row, run) = self.series.locate(frame)?;
        let done = self.series.table(part).and_then(|table| work(&table, row, run));
        done.with_context(|| self.series.parts[part].path.clone())
    }

    pub fn note_bytes(&self, is_brief: bool) -> Option<u64> {
        let frames = (0..SAMPLED_FILES).map(|at| self.series.rows() * at / SAMPLED_FILES);
        let sizes = frames.filter_map(|frame| {
            let size = self.in_file(frame, |table, row, _| {
                let group = table.footer.group_ends.partition_point(|&end| end <= row);
                let (chunk, rows) =
                    (table.footer.chunk(group, table.leaf(&self.name)?), table.rows_of(group));
                let has_places = matches!(
                    chunk.codec,
                    CompressionCodec::SNAPPY | CompressionCodec::UNCOMPRESSED
                );
                let of_place = has_places.then_some(size_of::<Place>() as u64);
                Ok(if is_brief {
                    of_place
                } else {
                    Some(chunk.decompressed_len / (rows.end - rows.start))
                })
            });
            size.ok()
        });
        let sizes = sizes.collect::<Option<Vec<_>>>()?;
        sizes
            .iter()
            .fold(0u64, |sum, &size| sum.saturating_add(size))
            .checked_div(sizes.len() as u64)
            .map(|it| it + 1)
    }

    pub fn group(&self, frame: u64) -> Result<Range<u64>> {
        self.in_file(frame, |table, row, run| {
            let rows = table.rows_of(table.footer.group_ends.partition_point(|&end| end <= row));
            Ok(frame.saturating_sub(row - rows.start).max(run.start)
                ..run.end.min(frame + rows.end - row))
        })
    }

    pub fn read_notes(
        &self,
        frames: Range<u64>,
        is_brief: bool,
        sink: &mut dyn FnMut(u64, &[u8]),
    ) -> Result<()> {
        self.in_file(frames.start, |table, first, _| {
            let (leaf, group) = (
                table.leaf(&self.name)?,
                table.footer.group_ends.partition_point(|&end| end <= first),
            );
            let trace = Arc::new(Mutex::default());
            let pages = guarded(|| {
                table.pages(leaf, group, Traced(table.tail.clone(), trace.clone()).into())
            })?;
            let mut cursor = match is_brief {
                true => Cursor::over(table, leaf, Traced(pages, trace.clone())),
                false => Cursor::over(table, leaf, pages),
            };
            for (frame, row) in frames.zip(first - table.rows_of(group).start..) {
                let Values::Bytes(cells) = cursor.read(row..row + 1)?.values else {
                    bail!(NO_PICTURE)
                };
                let [cell] = &cells[..] else { continue };
                match locked(&trace).place(cell.data()) {
                    Some(place) => sink(frame, &[&[PLACE], bytemuck::bytes_of(&place)].concat()),
                    None => sink(frame, &[&[BYTES], cell.data()].concat()),
                }
            }
            Ok(())
        })
    }

    pub fn decode(&self, frame: u64, note: &[u8], out: &mut Vec<u8>) -> Result<()> {
        self.in_file(frame, |table, row, _| {
            let decoded = match note {
                [PLACE, place @ ..] => {
                    let place = bytemuck::try_pod_read_unaligned::<Place>(place)
                        .ok()
                        .context(NO_PICTURE)?;
                    let [offset, len, made, skipped, cell_len, sum] = place;
                    let stored = table.tail.file.read(offset, len)?;
                    let bytes = if made == 0 { stored } else { snappy::decompress(&stored, made)? };
                    let cell = bytes
                        .get(skipped as usize..(skipped + cell_len) as usize)
                        .unwrap_or_default();
                    ensure!(checksum(cell) == sum, "row {row} is no longer as it was first read");
                    self.layout.decode(cell, out)
                }
                _ => self.layout.decode(note.get(1..).unwrap_or_default(), out),
            };
            decoded.with_context(|| format!("row {row}"))
        })
    }
}
