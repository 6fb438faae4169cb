//! A column with a text in each row.

use std::ops::Range;
use std::sync::Arc;

use anyhow::ensure;
use tensormill_core::{Error, Result, TextReader};

use super::series::{ColumnReader, Series};

pub(crate) struct TextColumn {
    origin: String,
    name: String,
    reader: ColumnReader,
}

impl TextColumn {
    pub fn new(origin: &str, series: &Arc<Series>, name: &str) -> Self {
        Self { origin: origin.into(), name: name.into(), reader: ColumnReader::new(series, name) }
    }
}

impl TextReader for TextColumn {
    fn read(&self, frames: Range<u64>) -> Result<Vec<String>> {
        let mut all = Vec::new();
        let read = self.reader.read(frames, &mut all, |cells, first_row, all| {
            for (row, mut texts) in (first_row..).zip(cells.into_texts()?) {
                ensure!(texts.len() <= 1, "row {row} has {} texts, and not one", texts.len());
                all.push(texts.pop().unwrap_or_default());
            }
            Ok(())
        });
        read.map(|()| all).map_err(|it| Error::field(&self.origin, &self.name, format!("{it:#}")))
    }
}
