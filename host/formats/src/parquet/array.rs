//! A column that runs through many files, as one array.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::{DType, text};

use super::Table;
use super::cells::{Cells, Cursor, Values};
use crate::array::{Array, checked_bytes, ends_of, in_parts};
use crate::picture::Layout;
use crate::recent::Recent;
use crate::source::Folder;

const KEPT_FOOTERS: usize = 16;
const KEPT_CURSORS: usize = 4;
/// A page cannot be decoded in part, so numbers are read about this many bytes at a time.
const BAND_BYTES: u64 = 1 << 16;

/// Files whose rows follow each other.
pub(crate) struct Series {
    root: Folder,
    paths: Vec<String>,
    /// Where each file's rows end, as the dataset's description has it.
    ends: Vec<u64>,
    tables: Recent<(usize, Arc<Table>)>,
}

impl Series {
    /// `files` are paths and their numbers of rows.
    pub fn new(root: Folder, files: Vec<(String, u64)>) -> Self {
        let ends = ends_of(files.iter().map(|(_, rows)| *rows));
        let paths = files.into_iter().map(|(path, _)| path).collect();
        Self { root, paths, ends, tables: Recent::new(KEPT_FOOTERS) }
    }

    pub fn paths(&self) -> &[String] {
        &self.paths
    }

    fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The first file that can be read and has rows, which stands for them all.
    pub fn first(&self) -> Result<(&str, Arc<Table>)> {
        let open = |(part, _): (usize, _)| {
            let path = self.paths[part].as_str();
            Ok((path, self.table(part).with_context(|| path.to_owned())?))
        };
        let mut tables = in_parts(&self.ends, 0..self.rows()).map(open);
        let first = tables.next().context("it has no frames")?;
        first.or_else(|error| tables.take(KEPT_FOOTERS).find_map(Result::ok).ok_or(error))
    }

    fn table(&self, part: usize) -> Result<Arc<Table>> {
        if let Some(kept) = self.tables.find(|kept| kept.0 == part) {
            return Ok(kept.1.clone());
        }
        let table = Table::open(self.root.required(&self.paths[part])?)?;
        let claimed = self.ends[part] - part.checked_sub(1).map_or(0, |it| self.ends[it]);
        let [rows, claimed_rows] = [table.rows(), claimed].map(text::grouped);
        ensure!(
            table.rows() == claimed,
            "it has {rows} rows, and the metadata says {claimed_rows}"
        );
        Ok(self.tables.insert((part, table.into())).1.clone())
    }
}

struct Column {
    series: Arc<Series>,
    name: String,
    dtype: DType,
    shape: Vec<u64>,
    picture: Option<Layout>,
    /// By file and row group. Reading on from one spares decoding a long row group from its start.
    cursors: Mutex<Vec<((usize, usize), Cursor)>>,
}

/// Opens a column, unless it holds text. Its type is that of the first row, and so is its shape
/// if `claimed` does not fit that.
pub(crate) fn open_column(
    series: &Arc<Series>,
    name: &str,
    claimed: &[u64],
) -> Result<Option<Box<dyn Array>>> {
    let (path, table) = series.first()?;
    let probe = || {
        let leaf = table.leaf(name)?;
        if table.is_text(leaf) {
            return Ok(None);
        }
        let group = table.group_rows().position(|rows| rows > 0).unwrap_or(0);
        let Cells { values, lengths, nulls } = Cursor::new(&table, leaf, group)?.read(0..1)?;
        let length = (lengths[0] + nulls.len()) as u64;
        Ok(Some(match values {
            Values::Bytes(cells) => {
                let layout = Layout::of(cells.first().context(NO_PICTURE)?.data())?;
                (layout.dtype, layout.shape.to_vec(), Some(layout))
            }
            Values::Numbers(dtype, _) => {
                let is_list = table.leaves()[leaf].max_rep_level() > 0;
                let cells = checked_bytes(DType::UInt8, claimed).ok();
                let shape = if cells == Some(length) { claimed } else { &[length] };
                (dtype, if is_list { shape.to_vec() } else { Vec::new() }, None)
            }
        }))
    };
    let probed: Result<_> = probe();
    let Some((dtype, mut shape, picture)) = probed.with_context(|| path.to_owned())? else {
        return Ok(None);
    };
    shape.insert(0, series.rows());
    checked_bytes(dtype, &shape)?;
    let (series, name, cursors) = (series.clone(), name.into(), Mutex::default());
    Ok(Some(Box::new(Column { series, name, dtype, shape, picture, cursors })))
}

const NO_PICTURE: &str = "the picture's bytes are not in the file";

impl Column {
    fn read_file(&self, part: usize, rows: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let table = self.series.table(part)?;
        let (leaf, mut row) = (table.leaf(&self.name)?, rows.start);
        let ends = ends_of(table.group_rows());
        for (group, rows) in in_parts(&ends, rows) {
            let kept = self.take_cursor((part, group), rows.start);
            let mut cursor = kept.map_or_else(|| Cursor::new(&table, leaf, group), Ok)?;
            let cells = cursor.read(rows.clone())?;
            self.append(cells, row, out)?;
            row += rows.end - rows.start;
            if row < ends[group] {
                self.keep_cursor((part, group), cursor);
            }
        }
        Ok(())
    }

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
            (Values::Bytes(cells), Some(layout)) => {
                for (row, cell) in (first_row..).zip(cells) {
                    layout.decode(cell.data(), out).with_context(|| format!("row {row}"))?;
                }
            }
            _ => bail!("the column does not hold {}, as it does in the first file", self.dtype),
        }
        Ok(())
    }

    // The lock is never waited for, since a fork could leave it locked for ever.
    fn take_cursor(&self, place: (usize, usize), row: u64) -> Option<Cursor> {
        let mut cursors = self.cursors.try_lock().ok()?;
        let usable = cursors.iter().enumerate().filter(|(_, it)| it.0 == place && it.1.row <= row);
        let (nearest, _) = usable.max_by_key(|(_, it)| it.1.row)?;
        Some(cursors.remove(nearest).1)
    }

    fn keep_cursor(&self, place: (usize, usize), cursor: Cursor) {
        if let Ok(mut cursors) = self.cursors.try_lock() {
            cursors.insert(0, (place, cursor));
            cursors.truncate(KEPT_CURSORS);
        }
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

    fn band_frames(&self) -> u64 {
        let of_numbers = (BAND_BYTES / self.frame_bytes().max(1)).max(1);
        self.picture.map_or(of_numbers, |layout| layout.band_frames())
    }

    fn read(&self, frames: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        in_parts(&self.series.ends, frames).try_for_each(|(part, rows)| {
            self.read_file(part, rows, out).with_context(|| self.series.paths[part].clone())
        })
    }
}
