//! Statistics: computing them, exporting them, and correcting those of a LeRobot dataset.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tensormill_core::component::Accumulator;
use tensormill_core::pipeline::{self, StatisticsOptions};
use tensormill_core::recipe::Recipe;
use tensormill_core::{
    Dataset, Environment, Error, FieldSchema, Result, Role, StatisticsFormat, StoredStatistics,
    Summary, export_statistics, json, lerobot_entry, text,
};

use crate::files::At;
use crate::resolve::Native;
use crate::{Host, write_atomically};

/// What [`Host::correct_statistics`] has done.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Correction {
    /// The file that was written.
    pub file: PathBuf,
    /// Where its earlier contents are, if it had any.
    pub backup: Option<PathBuf>,
}

impl Host {
    /// The statistics of one field, in bounded memory.
    ///
    /// ```
    /// use tensormill::{Dataset, Host, StatisticsOptions, Tensor};
    ///
    /// let dataset = Dataset::from_tensors([("x", Tensor::from_slice(&[2], &[0u8, 255])?)], None)?;
    /// let summary = Host::new().statistics(&dataset, "x", &StatisticsOptions::new())?;
    /// assert_eq!(summary.std, [127.5]);
    /// # Ok::<(), tensormill::Error>(())
    /// ```
    pub fn statistics(
        &self,
        dataset: &Dataset,
        field: &str,
        options: &StatisticsOptions,
    ) -> Result<Summary> {
        pipeline::summarize(dataset, field, options, &Native(self))
    }

    /// The names of all readable fields, but for cameras that lack a video of these episodes.
    #[doc(hidden)]
    pub fn complete_fields<'a>(
        &self,
        dataset: &'a Dataset,
        options: &StatisticsOptions,
    ) -> Result<Vec<&'a str>> {
        pipeline::complete_fields(dataset, options, &Native(self))
    }

    /// Statistics of blocks that the caller streams past, or splits among workers and merges.
    pub fn accumulator(
        &self,
        field: &FieldSchema,
        quantiles: &[f64],
    ) -> Result<Box<dyn Accumulator>> {
        let config = serde_json::json!({ "quantiles": quantiles }).to_string();
        Native(self).component(Role::Statistics)?.accumulator(&config, field)
    }

    /// Writes LeRobot's `stats.json` or openpi's `norm_stats.json`, atomically.
    ///
    /// LeRobot's are of the recipe's fields and episodes, or of all, as they are stored. openpi's
    /// are of the state and the action as they reach normalization, over whole padded chunks.
    pub fn export_statistics(
        &self,
        dataset: &Dataset,
        recipe: &Recipe,
        format: StatisticsFormat,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let statistics = export_statistics(dataset, recipe, format, &Native(self))?;
        write_atomically(path, |out| writeln!(out, "{statistics:#}"))
    }

    /// Recomputes the statistics that a LeRobot dataset stores, and keeps the old file beside the
    /// new. Those of videos stay as they are.
    pub fn correct_statistics(&self, folder: impl AsRef<Path>) -> Result<Correction> {
        let (folder, meta) = (folder.as_ref(), folder.as_ref().join("meta"));
        if !meta.join("info.json").is_file() {
            let cause = "only a LeRobot dataset's own folder has statistics to correct";
            return Err(Error::file(folder.display(), cause));
        }
        let dataset = crate::open(folder)?;
        let is_by_episode = dataset.metadata().format.as_deref() == Some("lerobot-v2.1");
        let file = meta.join(if is_by_episode { "episodes_stats.jsonl" } else { "stats.json" });
        let old = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read.at(&file)?),
        };
        // What cannot be read of the old file is lost to the new one, but stays in the backup.
        let old_text =
            old.as_deref().and_then(|bytes| text::decode(bytes).ok()).unwrap_or_default();
        let new = match is_by_episode {
            true => self.by_episode(&dataset, &old_text)?,
            false => {
                let old = json::parse(old_text.as_bytes()).unwrap_or_default();
                format!("{:#}\n", self.updated(&dataset, old, StatisticsOptions::new())?)
            }
        };
        let backup = old.map(|old| back_up(&file, &old)).transpose()?;
        write_atomically(&file, |out| out.write_all(new.as_bytes()))?;
        Ok(Correction { file, backup })
    }

    fn by_episode(&self, dataset: &Dataset, old: &str) -> Result<String> {
        let old = old.lines().filter_map(|line| json::parse(line.as_bytes()).ok());
        let old =
            old.filter_map(|line| Some((line["episode_index"].as_u64()?, line["stats"].clone())));
        let mut old = std::collections::BTreeMap::from_iter(old);
        let mut lines = String::new();
        for (episode, &number) in (0..).zip(&dataset.metadata().episode_numbers) {
            let options = StatisticsOptions::new().episodes(episode..episode + 1);
            let stats = self.updated(dataset, old.remove(&number).unwrap_or_default(), options)?;
            lines += &format!("{}\n", json!({ "episode_index": number, "stats": stats }));
        }
        Ok(lines)
    }

    fn updated(&self, dataset: &Dataset, old: Value, options: StatisticsOptions) -> Result<Value> {
        let mut entries = if let Value::Object(entries) = old { entries } else { <_>::default() };
        for field in dataset.fields().filter(|field| field.encoding().is_none()) {
            let old = entries.get(field.name()).map(|entry| json!({ "old": entry }));
            let old = old.and_then(|entry| StoredStatistics::from_json("", &entry).ok());
            let means = old.and_then(|old| Some(old.fields.get("old")?.get("mean")?.len()));
            // LeRobot has one for each cell of an array that is no picture, and we for each channel.
            if !field.is_image() || means != Some(field.shape().iter().product()) {
                let entry = lerobot_entry(dataset, field, &options, &Native(self))?;
                entries.insert(field.name().into(), entry);
            }
        }
        Ok(entries.into())
    }
}

/// No earlier backup is replaced, since the first holds what a checkpoint was trained with.
fn back_up(file: &Path, bytes: &[u8]) -> Result<PathBuf> {
    let mut backup = file.with_added_extension("bak");
    for number in 2.. {
        if backup.symlink_metadata().is_err() {
            break;
        }
        backup = file.with_added_extension(format!("{number}.bak"));
    }
    write_atomically(&backup, |out| out.write_all(bytes)).map(|()| backup)
}
