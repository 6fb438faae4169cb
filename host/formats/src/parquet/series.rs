//! Rows from many files, in the order that a dataset gives them.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow, ensure};
use tensormill_core::text;

use super::cells::{Cells, Cursor};
use super::{Footer, Table};
use crate::array::{ends_of, in_parts};
use crate::recent::Recent;
use crate::source::{Folder, Version};

const KEPT_FOOTERS: usize = 16;
const KEPT_CURSORS: usize = 4;

/// One of the files.
pub(crate) struct Part {
    pub path: String,
    /// Unset if the file has not been looked at yet.
    pub seen: Option<(Version, Arc<Footer>)>,
    /// How many rows the file has, or else is said to have.
    pub rows: u64,
}

/// Frames that follow each other.
pub(crate) enum Run {
    Stored {
        part: usize,
        rows: Range<u64>,
    },
    /// Frames that are said to exist, and the reason that they cannot be read.
    Lost {
        frames: u64,
        cause: String,
    },
}

pub(crate) struct Series {
    root: Folder,
    pub parts: Vec<Part>,
    runs: Vec<Run>,
    /// Where each run's frames end.
    ends: Vec<u64>,
    /// The files that were opened last, of those that were not looked at with the dataset.
    tables: Recent<(usize, Table)>,
}

impl Series {
    pub fn new(root: Folder, parts: Vec<Part>, mut runs: Vec<Run>) -> Self {
        runs.dedup_by(|next, last| match (last, next) {
            (Run::Stored { part, rows }, Run::Stored { part: next_part, rows: next_rows })
                if part == next_part && rows.end == next_rows.start =>
            {
                rows.end = next_rows.end;
                true
            }
            _ => false,
        });
        let ends = ends_of(runs.iter().map(|run| match run {
            Run::Stored { rows, .. } => rows.end - rows.start,
            Run::Lost { frames, .. } => *frames,
        }));
        Self { root, parts, runs, ends, tables: Recent::new(KEPT_FOOTERS) }
    }

    pub fn rows(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Whether the files are looked at only as they are read.
    pub fn is_unseen(&self) -> bool {
        self.parts.first().is_some_and(|part| part.seen.is_none())
    }

    /// A frame's file and its row there, and the frames of the run that it lies in.
    pub fn locate(&self, frame: u64) -> Result<(usize, u64, Range<u64>)> {
        let run = self.ends.partition_point(|&end| end <= frame);
        let (first, end) = (run.checked_sub(1).map_or(0, |it| self.ends[it]), self.ends[run]);
        let (part, row) = self.runs[run].located()?;
        Ok((part, row + frame - first, first..end))
    }

    /// The first file that can be read and has rows, which stands for them all.
    pub fn first(&self) -> Result<(&str, Table)> {
        let open = |run: &Run| {
            let part = run.located()?.0;
            let path = self.parts[part].path.as_str();
            Ok((path, self.table(part).with_context(|| path.to_owned())?))
        };
        let mut runs = in_parts(&self.ends, 0..self.rows()).map(|(run, _)| &self.runs[run]);
        open(runs.next().context("it has no frames")?).or_else(|error| {
            let stored = runs.filter(|run| matches!(run, Run::Stored { .. }));
            stored.take(KEPT_FOOTERS).find_map(|run| open(run).ok()).ok_or(error)
        })
    }

    pub fn table(&self, part: usize) -> Result<Table> {
        let Part { path, seen, rows } = &self.parts[part];
        if let Some((version, footer)) = seen {
            return Table::reopen(self.root.file_as_of(path, *version), footer.clone());
        }
        if let Some(kept) = self.tables.find(|kept| kept.0 == part) {
            return Ok(kept.1.clone());
        }
        let table = Table::open(self.root.required(path)?)?;
        let [found, claimed] = [table.footer.rows(), *rows].map(text::grouped);
        ensure!(found == claimed, "it has {found} rows, and the metadata says {claimed}");
        let runs =
            table.has("index").then(|| table.runs("index", 1)).transpose()?.unwrap_or_default();
        ensure!(
            runs.windows(2).all(|it| it[0].0.saturating_add(it[0].1 as i64) <= it[1].0),
            "its rows are out of order, and so many files are not sorted on a server; download the dataset"
        );
        Ok(self.tables.insert((part, table)).1.clone())
    }
}

impl Run {
    /// Its file, and its first row there.
    fn located(&self) -> Result<(usize, u64)> {
        match self {
            Self::Stored { part, rows } => Ok((*part, rows.start)),
            Self::Lost { cause, .. } => Err(anyhow!("{cause}")),
        }
    }
}

/// Reads one column of a series.
pub(super) struct ColumnReader {
    pub series: Arc<Series>,
    pub name: String,
    /// Cursors by file and row group. Reading on from one spares decoding a long row group from its
    /// start.
    cursors: Mutex<Vec<((usize, usize), Cursor)>>,
}

impl ColumnReader {
    pub fn new(series: &Arc<Series>, name: &str) -> Self {
        Self { series: series.clone(), name: name.into(), cursors: Mutex::default() }
    }

    /// Has `append` turn these frames' cells into items. It is told their first row in the file.
    pub fn read<T>(
        &self,
        frames: Range<u64>,
        out: &mut Vec<T>,
        append: impl Fn(Cells, u64, &mut Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let pieces = in_parts(&self.series.ends, frames).map(|(run, within)| {
            let (part, start) = self.series.runs[run].located()?;
            Ok((part, start + within.start..start + within.end))
        });
        let pieces = pieces.collect::<Result<Vec<_>>>()?;
        let read = |(part, rows): &(usize, Range<u64>), out: &mut Vec<T>| {
            let read = self.read_file(*part, rows.clone(), out, &append);
            read.with_context(|| self.series.parts[*part].path.clone())
        };
        let place = |at: &usize| (pieces[*at].0, pieces[*at].1.start);
        let mut order = Vec::from_iter(0..pieces.len());
        if order.is_sorted_by_key(place) {
            return pieces.iter().try_for_each(|piece| read(piece, out));
        }
        // Reads go in the order of storage, since a cursor cannot go back.
        order.sort_by_key(place);
        let mut items = Vec::from_iter(pieces.iter().map(|_| Vec::new()));
        order.into_iter().try_for_each(|at| read(&pieces[at], &mut items[at]))?;
        items.into_iter().for_each(|items| out.extend(items));
        Ok(())
    }

    fn read_file<T>(
        &self,
        part: usize,
        rows: Range<u64>,
        out: &mut Vec<T>,
        append: &impl Fn(Cells, u64, &mut Vec<T>) -> Result<()>,
    ) -> Result<()> {
        let table = self.series.table(part)?;
        let (leaf, mut row, mut window) = (table.leaf(&self.name)?, rows.start, table.tail.clone());
        for (group, rows) in in_parts(&table.footer.group_ends, rows) {
            let kept = self.take_cursor((part, group), rows.start);
            let mut cursor =
                kept.map_or_else(|| Cursor::new(&table, leaf, group, &mut window), Ok)?;
            append(cursor.read(rows.clone())?, row, out)?;
            row += rows.end - rows.start;
            if row < table.footer.group_ends[group] {
                self.keep_cursor((part, group), cursor);
            }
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
