//! Correcting the statistics that a LeRobot dataset stores.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use tensormill_core::pipeline::StatisticsOptions;
use tensormill_core::{
    Dataset, Environment, Error, Field, Result, StoredStatistics, json, lerobot_entry, text,
};
use tensormill_formats::corrected_lists;

use crate::Host;
use crate::disk::source;
use crate::resolve::HostEnvironment;
use tensormill_files::{read_if_present, refuse_address, replace_with_backup};

/// What [`Host::correct_statistics`] has done.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Correction {
    /// The file that LeRobot reads, which was written.
    pub file: PathBuf,
    /// Where the file's earlier contents are, if it had any.
    pub backup: Option<PathBuf>,
    /// The further files of statistics that were written.
    pub others: Vec<Correction>,
}

impl Host {
    /// Recomputes the statistics that a LeRobot dataset stores, and keeps each old file beside the
    /// new. Those of videos that are not there stay as they are.
    pub fn correct_statistics(&self, folder: impl AsRef<Path>) -> Result<Correction> {
        let (folder, meta) = (folder.as_ref(), folder.as_ref().join("meta"));
        refuse_address(folder)?;
        if !meta.join("info.json").is_file() {
            let cause = "only a LeRobot dataset's own folder has statistics to correct";
            return Err(Error::file(folder.display(), cause));
        }
        let dataset = crate::open(folder)?;
        let (of_all, of_each) = (meta.join("stats.json"), meta.join("episodes_stats.jsonl"));
        let corrector = Corrector { host: self, dataset: &dataset };
        let format = dataset.metadata().format.as_deref();
        // All is computed before anything is written, so that an error leaves the files as they were.
        let mut files = Vec::new();
        if format == Some("lerobot-v2.1") {
            files.push((of_each.clone(), corrector.lines(&old_text(&of_each)?)?.into_bytes()));
        }
        if files.is_empty() || of_all.is_file() {
            let old = json::parse(old_text(&of_all)?.as_bytes()).unwrap_or_default();
            let new = corrector.updated(old, &StatisticsOptions::new())?;
            files.push((of_all, format!("{new:#}\n").into_bytes()));
        }
        if format == Some("lerobot-v3.0") {
            let entry = &|number, field: &str, stored| corrector.of_episode(number, field, stored);
            let lists = corrected_lists(dataset.origin(), source(folder)?, entry)?;
            files.extend(lists.into_iter().map(|(path, bytes)| (folder.join(path), bytes)));
        }
        let written = files.into_iter().map(|(file, bytes)| {
            let backup = replace_with_backup(&file, &bytes)?;
            Ok(Correction { file, backup, others: Vec::new() })
        });
        let mut others = written.collect::<Result<Vec<_>>>()?;
        let main = others.remove(0);
        Ok(Correction { others, ..main })
    }
}

struct Corrector<'a> {
    host: &'a Host,
    dataset: &'a Dataset,
}

impl Corrector<'_> {
    /// A field's entry, unless a video of these episodes is missing or they have no frames.
    fn entry(
        &self,
        field: &Field,
        stored: Option<usize>,
        options: &StatisticsOptions,
    ) -> Result<Option<Value>> {
        let (frames, environment) =
            (options.ranges(self.dataset)?, &HostEnvironment::new(self.host));
        let lacks_video = field.video().is_some_and(|video| video.check_files(&frames).is_err());
        if lacks_video && options.episodes.is_none() {
            let kept =
                field.error("some of its videos are missing, so its statistics stay as they are");
            environment.observer().warn(&kept.to_string());
        }
        let can_compute = !lacks_video && frames.iter().any(|frames| !frames.is_empty());
        can_compute
            .then(|| lerobot_entry(self.dataset, field, stored, options, environment))
            .transpose()
    }

    fn of_episode(&self, number: u64, field: &str, stored: usize) -> Result<Option<Value>> {
        let episode = self.dataset.metadata().episode_numbers.binary_search(&number);
        let (Ok(episode), Ok(field)) = (episode, self.dataset.field(field)) else {
            return Ok(None);
        };
        self.entry(field, Some(stored), &StatisticsOptions::new().episodes(vec![episode as u64]))
    }

    /// The text of `episodes_stats.jsonl`.
    fn lines(&self, old: &str) -> Result<String> {
        let old = old.lines().filter_map(|line| json::parse(line.as_bytes()).ok());
        let mut old =
            BTreeMap::from_iter(old.filter_map(|it| Some((it["episode_index"].as_u64()?, it))));
        let mut lines = String::new();
        for (episode, &number) in (0..).zip(&self.dataset.metadata().episode_numbers) {
            let mut line =
                old.remove(&number).unwrap_or_else(|| json!({ "episode_index": number }));
            let options = StatisticsOptions::new().episodes(episode..episode + 1);
            line["stats"] = self.updated(line["stats"].take(), &options)?;
            lines += &format!("{line}\n");
        }
        Ok(lines)
    }

    /// Keeps the keys and the measures that are not recomputed.
    fn updated(&self, old: Value, options: &StatisticsOptions) -> Result<Value> {
        let table = |value| if let Value::Object(table) = value { table } else { Map::new() };
        let mut entries = table(old);
        for field in self.dataset.fields() {
            let old = entries.get(field.name()).cloned().unwrap_or_default();
            let means = StoredStatistics::from_json("", &json!({ "old": old })).ok();
            let means = means.and_then(|old| Some(old.fields.get("old")?.get("mean")?.len()));
            if let Some(new) = self.entry(field, means, options)? {
                let mut entry = table(old);
                entry.extend(table(new));
                entries.insert(field.name().into(), entry.into());
            }
        }
        Ok(entries.into())
    }
}

/// What cannot be read of an old file is lost to the new one, but stays in the backup.
fn old_text(file: &Path) -> Result<String> {
    Ok(text::decode(&read_if_present(file)?.unwrap_or_default()).unwrap_or_default())
}
