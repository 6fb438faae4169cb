//! New statistics of single episodes, in the files that list a v3.0 dataset's episodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use tensormill_core::{Error, Result, StoredStatistics};

use super::episodes;
use crate::parquet::Table;
use crate::source::{ByteSource, Folder};

/// A field's entry for an `episode_index`, given the length of its stored mean. None keeps the old.
type Entry<'a> = dyn Fn(u64, &str, usize) -> Result<Option<Value>> + 'a;

/// The path and the new bytes of each list that has statistics. It gains no column.
#[doc(hidden)]
pub fn corrected_lists(
    origin: &str,
    source: Arc<dyn ByteSource>,
    entry: &Entry,
) -> Result<Vec<(String, Vec<u8>)>> {
    let (root, mut corrected) = (Folder::root(source), Vec::new());
    for list in episodes::lists(&root).map_err(|it| Error::file(origin, format!("{it:#}")))? {
        let in_list = |cause: anyhow::Error| Error::file(origin, format!("{list}: {cause:#}"));
        let table = root.required(&list).and_then(Table::open).map_err(in_list)?;
        let numbers = table.numbers("episode_index").map_err(in_list)?;
        let mut columns = BTreeMap::<String, Vec<Option<Vec<f64>>>>::new();
        for field in table.names().filter_map(|it| it.strip_prefix("stats/")?.strip_suffix("/mean"))
        {
            let means = table.lists(&format!("stats/{field}/mean")).map_err(in_list)?;
            for (row, (&number, mean)) in numbers.iter().zip(means).enumerate() {
                let Some(new) = entry(number as u64, field, mean.len())? else { continue };
                let new = StoredStatistics::from_json(origin, &json!({ "new": new }))?.fields;
                for (measure, values) in new.into_values().flatten() {
                    let column = columns.entry(format!("stats/{field}/{measure}"));
                    column.or_insert_with(|| vec![None; numbers.len()])[row] = Some(values);
                }
            }
        }
        if !columns.is_empty() {
            corrected.push((list.clone(), table.rewritten(&columns).map_err(in_list)?));
        }
    }
    Ok(corrected)
}
