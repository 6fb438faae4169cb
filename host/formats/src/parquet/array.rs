//! A column that runs through many files, as one array.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::DType;

use super::cells::{Cells, Cursor, Values};
use super::pictures::Pictures;
use super::series::{ColumnReader, Series};
use crate::array::{Array, checked_bytes, grow};
use crate::element::Element;
use crate::picture::Layout;

/// A page cannot be decoded in part, so numbers are read about this many bytes at a time.
const CHUNK_BYTES: u64 = 1 << 16;
pub(super) const NO_PICTURE: &str = "the picture's bytes are not in the file";

struct Column {
    reader: ColumnReader,
    dtype: DType,
    declared: Option<DType>,
    shape: Vec<u64>,
    picture: Option<Layout>,
}

pub(crate) enum Opened {
    Array(Box<dyn Array>),
    Text,
}

/// Opens a column. Its type is that of the first row, or the declared one if the files differ. Its
/// shape is that row's if `claimed` does not fit that.
pub(crate) fn open_column(
    series: &Arc<Series>,
    name: &str,
    (declared, is_mixed): (Option<DType>, bool),
    claimed: &[u64],
) -> Result<Opened> {
    let (path, table) = series.first()?;
    let probe = || {
        let leaf = table.leaf(name)?;
        if table.is_text(leaf) {
            return Ok(None);
        }
        let group = table.group_rows().position(|rows| rows > 0).unwrap_or(0);
        let mut cursor = Cursor::new(&table, leaf, group, &mut table.tail.clone())?;
        let Cells { values, lengths, nulls } = cursor.read(0..1)?;
        let length = (lengths[0] + nulls.len()) as u64;
        Ok(Some(match values {
            Values::Bytes(cells) => {
                let layout = Layout::of(cells.first().context(NO_PICTURE)?.data())?;
                (layout.dtype, layout.shape.to_vec(), Some(layout))
            }
            Values::Numbers(stored, _) => {
                let is_list = table.leaves()[leaf].max_rep_level() > 0;
                let cells = checked_bytes(DType::UInt8, claimed).ok();
                let shape = if cells == Some(length) { claimed } else { &[length] };
                (
                    declared.filter(|_| is_mixed).unwrap_or(stored),
                    if is_list { shape.to_vec() } else { Vec::new() },
                    None,
                )
            }
        }))
    };
    let probed: Result<_> = probe();
    let Some((dtype, mut shape, picture)) = probed.with_context(|| path.to_owned())? else {
        return Ok(Opened::Text);
    };
    shape.insert(0, series.rows());
    checked_bytes(dtype, &shape)?;
    let reader = ColumnReader::new(series, name);
    Ok(Opened::Array(Box::new(Column { reader, dtype, declared, shape, picture })))
}

impl Column {
    fn append(
        &self,
        Cells { values, lengths, nulls }: Cells,
        first_row: u64,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if let (Some(&at), None) = (nulls.first(), self.picture) {
            bail!("row {} has a null", first_row + at as u64);
        }
        let wanted = if self.picture.is_some() { 1 } else { self.shape[1..].iter().product() };
        if let Some((row, length)) = (first_row..).zip(lengths).find(|it| it.1 as u64 != wanted) {
            ensure!(self.picture.is_none(), "row {row}: {NO_PICTURE}");
            bail!("row {row} has {length} values, and the first has {wanted}");
        }
        match (values, self.picture) {
            (Values::Numbers(dtype, bytes), None) if dtype == self.dtype => out.extend(bytes),
            (Values::Numbers(dtype, bytes), None) => {
                // With all files at hand, such a column would have had its declared type throughout.
                ensure!(
                    !self.reader.series.is_unseen()
                        || self.declared.is_none_or(|it| it == self.dtype),
                    "it holds {dtype} and the first file {}, which is found too late on a server; download the dataset",
                    self.dtype
                );
                let (from, to) =
                    (Element::little_endian(dtype), Element::little_endian(self.dtype));
                let slots = grow(out, bytes.len() / from.size() * to.size())?;
                let pairs = bytes.chunks_exact(from.size()).zip(slots.chunks_exact_mut(to.size()));
                for (at, (value, slot)) in (0..).zip(pairs) {
                    to.store(from.load(value), slot);
                    let value = from.load(value).to_f64();
                    let fits = self.dtype.is_float() || to.load(slot).to_f64() == value;
                    let row = first_row + at / wanted;
                    ensure!(fits, "row {row} has {value}, which is no {}", self.dtype);
                }
            }
            (Values::Bytes(cells), Some(layout)) => {
                for (row, cell) in (first_row..).zip(cells) {
                    layout.decode(cell.data(), out).with_context(|| format!("row {row}"))?;
                }
            }
            _ => bail!("the column does not hold {}, as it does in the first file", self.dtype),
        }
        Ok(())
    }
}

impl Array for Column {
    fn dtype(&self) -> DType {
        self.dtype
    }

    fn shape(&self) -> &[u64] {
        &self.shape
    }

    fn holds_pictures(&self) -> bool {
        self.picture.is_some()
    }

    fn pictures(&self) -> Option<Pictures> {
        let ColumnReader { series, name, .. } = &self.reader;
        Some(Pictures { series: series.clone(), name: name.clone(), layout: self.picture? })
    }

    fn chunk_frames(&self) -> u64 {
        // On a server, a chunk that spans several small files would cost a request for each.
        let bytes = if self.reader.series.is_unseen() { 0 } else { CHUNK_BYTES };
        let of_numbers = (bytes / self.frame_bytes().max(1)).max(1);
        self.picture.map_or(of_numbers, |layout| layout.chunk_frames())
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        self.reader.read(frames, out, |cells, first_row, out| self.append(cells, first_row, out))
    }
}
