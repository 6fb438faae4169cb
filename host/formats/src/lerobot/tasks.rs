//! The list of tasks.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::info::Info;
use super::read_lines;
use crate::parquet::Table;
use crate::source::Folder;

/// The text of each task by its number. A dataset may lack the list.
pub(super) fn texts(root: &Folder, info: &Info) -> Result<BTreeMap<u64, String>> {
    #[derive(Deserialize)]
    struct Line {
        task_index: u64,
        task: String,
    }
    let is_lines = info.has_a_file_for_each_episode();
    let path = if is_lines { "meta/tasks.jsonl" } else { "meta/tasks.parquet" };
    let Some(file) = root.file(path)? else { return Ok(BTreeMap::new()) };
    if is_lines {
        let lines = read_lines(root, path, |line| Ok(Line::deserialize(line)?))?;
        return Ok(lines.into_iter().map(|line| (line.task_index, line.task)).collect());
    }
    let read = || -> Result<_> {
        let table = Table::open(file)?;
        // pandas keeps the text as the table's index, which has this name unless it was given one.
        let texts = table.texts("task").or_else(|_| table.texts("__index_level_0__"))?;
        let tasks = table.numbers("task_index")?.into_iter().zip(texts);
        Ok(tasks.map(|(index, text)| (index as u64, text.concat())).collect())
    };
    read().context(path)
}
