//! An array as rows: in host memory, on a device, or read by days as steps need it.

use std::ops::Range;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use super::Kind;
use crate::cache::Cache;
use crate::pipeline::read_through;
use crate::{
    DType, Device, Environment, Error, Field, FieldSchema, Result, Tensor, ask_for_huge_pages,
    float16, try_with_capacity,
};

/// The days of a small graph are read together, until they have about this size.
const FEWEST_PIECE_BYTES: u64 = 1 << 15;

/// The pieces of all streamed tables, by the table's number and the piece's first row.
pub(super) type Pieces = Cache<(usize, u64), Tensor>;

pub(super) struct Table<D: Device> {
    /// The rows as they are gathered.
    pub rows: Field,
    pub kind: Kind,
    /// The type that they are kept in.
    pub kept: DType,
    pub held: Held<D>,
}

pub(super) enum Held<D: Device> {
    Host(Tensor),
    Device(D::Resident),
    Streamed { number: usize, piece_rows: u64, cache: Arc<Pieces> },
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Exact,
    /// Float16, unless a value would become infinite.
    Half,
    /// Float16, unless a value would change.
    HalfIfExact,
}

/// A table that is yet to be loaded.
pub(super) struct Wanted {
    pub rows: Field,
    pub kind: Kind,
    pub precision: Precision,
}

impl Wanted {
    /// Its size, if its precision will do.
    pub fn bytes(&self) -> u64 {
        self.rows.total_bytes() / if self.precision == Precision::Exact { 1 } else { 2 }
    }
}

/// Sees each piece of a table as it is loaded, with the number of its first row.
pub(super) type Watch<'a> = &'a mut dyn FnMut(u64, &Tensor) -> Result<()>;

/// Loads one table after another, and streams the daily ones that it has no room for.
pub(super) struct Shelf<'a, D> {
    pub device: &'a D,
    pub environment: &'a dyn Environment,
    pub nodes: u64,
    /// The bytes that daily tables may still take in host memory.
    pub room: u64,
    pub cache: Arc<Pieces>,
    /// A hash of each table so far.
    pub hashes: Vec<u128>,
}

impl<D: Device> Shelf<'_, D> {
    /// Reads every row, whether or not it is kept. `watch` sees them again if float16 will not do.
    pub fn load(&mut self, wanted: &Wanted, watch: Watch<'_>) -> Result<Table<D>> {
        let Wanted { rows, precision, .. } = wanted;
        if *precision != Precision::Exact {
            let mut misfit = None;
            let loaded = self.load_as(DType::Float16, wanted, &mut |first, piece| {
                misfit =
                    float16::first_misfit(piece.as_slice()?, *precision == Precision::HalfIfExact);
                misfit.map_or_else(|| watch(first, piece), |_| Err(Error::Cancelled))
            });
            let Some(value) = misfit else { return loaded };
            if *precision == Precision::Half {
                let cause =
                    format!("it holds {value}, which float16 cannot, so it is kept as float32");
                self.environment.observer().warn(&rows.error(cause).to_string());
            }
        }
        self.load_as(rows.dtype(), wanted, watch)
    }

    fn load_as(&mut self, kept: DType, wanted: &Wanted, watch: Watch<'_>) -> Result<Table<D>> {
        let (Wanted { rows, kind, .. }, environment) = (wanted, self.environment);
        let (task, count) = (format!("loading {}", rows.name()), rows.frames());
        let (schema, mut hash) = (FieldSchema { dtype: kept, ..rows.schema() }, XxHash3_128::new());
        let (row_bytes, mut done) = (schema.frame_bytes() as u64, 0);
        let mut pieces = read_through(rows, environment).map(|piece| {
            let piece = piece?;
            watch(done, &piece)?;
            let piece = narrowed(piece, kept)?;
            hash.write(piece.bytes());
            done += piece.shape()[0] as u64;
            environment.progress(&task, done, count).map(|()| piece)
        });
        let daily_bytes = if *kind == Kind::Daily { count * row_bytes } else { 0 };
        let held = if D::ADOPT.is_none() {
            Held::Device(self.device.load(&schema, count, &mut pieces)?)
        } else if daily_bytes > self.room {
            pieces.try_for_each(|piece| piece.map(drop))?;
            let chunk = rows.reader().chunk_frames().max(1).next_multiple_of(self.nodes);
            let chunks = FEWEST_PIECE_BYTES / chunk.saturating_mul(row_bytes).max(1);
            let (number, cache) = (self.hashes.len(), self.cache.clone());
            Held::Streamed { number, piece_rows: chunk * chunks.max(1), cache }
        } else {
            let mut bytes =
                try_with_capacity((count * row_bytes).try_into().unwrap_or(usize::MAX))?;
            ask_for_huge_pages(&mut bytes);
            pieces.try_for_each(|it| it.map(|piece| bytes.extend_from_slice(piece.bytes())))?;
            self.room -= daily_bytes;
            Held::Host(Tensor::from_bytes(kept, schema.frames_shape(count as usize), bytes)?)
        };
        drop(pieces);
        self.hashes.push(hash.finish_128());
        Ok(Table { rows: rows.clone(), kind: *kind, kept, held })
    }
}

fn narrowed(rows: Tensor, kept: DType) -> Result<Tensor> {
    if rows.dtype() == kept { Ok(rows) } else { float16::narrow(&rows) }
}

impl<D: Device> Table<D> {
    pub fn channels(&self) -> usize {
        self.rows.shape().iter().product()
    }

    /// The size of all its rows as they are kept.
    pub fn bytes(&self) -> u64 {
        self.rows.frames() * (self.channels() * self.kept.size()) as u64
    }

    pub fn is_streamed(&self) -> bool {
        matches!(self.held, Held::Streamed { .. })
    }

    /// Reads rows from their source, in the type that they are kept in.
    pub fn read(&self, rows: Range<u64>) -> Result<Tensor> {
        narrowed(self.rows.read(rows)?, self.kept)
    }

    /// Lends the kept bytes from a day's first row to at least that day's end.
    pub fn with_rows_from(&self, first: u64, lend: impl FnOnce(&[u8])) -> Result<()> {
        let offset = |rows: u64| rows as usize * self.channels() * self.kept.size();
        match &self.held {
            Held::Host(rows) => lend(&rows.bytes()[offset(first)..]),
            Held::Streamed { number, piece_rows, cache } => {
                let (cache, start) = (cache.for_this_process(), first - first % piece_rows);
                let key = (*number, start);
                let piece = cache.get(key).map(Ok).unwrap_or_else(|| {
                    let piece = self.read(start..self.rows.frames().min(start + piece_rows))?;
                    let (bytes, piece) = (piece.bytes().len(), Arc::new(piece));
                    cache.insert(key, piece.clone(), bytes);
                    Ok::<_, Error>(piece)
                })?;
                lend(&piece.bytes()[offset(first - start)..]);
            }
            Held::Device(_) => return Err(Error::usage("the rows are not in host memory")),
        }
        Ok(())
    }
}
