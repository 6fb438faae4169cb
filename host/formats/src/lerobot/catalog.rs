//! Holding a dataset's description against its files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tensormill_core::text::{counted, grouped};
use tensormill_core::{Catalog, DType, Discrepancy, Error, Measures, Result, StoredStatistics};

use super::columns::Mixed;
use super::info::{Feature, INFO, Info};
use super::rows::LocatedEpisode;
use super::statistics;
use crate::parquet::Series;
use crate::source::Folder;

pub(super) struct Files {
    pub origin: String,
    pub root: Folder,
    pub info: Info,
    pub episodes: Vec<LocatedEpisode>,
    pub series: Arc<Series>,
    pub tasks: u64,
    /// Each readable field's type and shape, frames first.
    pub found: BTreeMap<String, (DType, Vec<u64>)>,
    pub mixed: Mixed,
    /// The files with rows that are not used.
    pub strays: Vec<String>,
}

impl Catalog for Files {
    fn statistics(&self) -> Result<Option<StoredStatistics>> {
        self.with_delivered_units(statistics::read(&self.root, &self.info))
    }

    fn other_statistics(&self) -> Result<Option<StoredStatistics>> {
        self.with_delivered_units(statistics::read_for_groot(&self.root, &self.info))
    }

    fn episode_statistics(&self, field: &str) -> Result<Option<(String, Vec<Measures>)>> {
        let read = statistics::read_per_episode(&self.root, &self.info, field);
        let read = read.map_err(|cause| Error::file(&self.origin, format!("{cause:#}")))?;
        Ok(read.map(|(path, mut all)| {
            let own =
                |episode: &LocatedEpisode| all.remove(&episode.listed.index).unwrap_or_default();
            (self.root.key_of(path), self.episodes.iter().map(own).collect())
        }))
    }

    fn modality(&self) -> Result<Option<serde_json::Value>> {
        const FILE: &str = "meta/modality.json";
        let read = || self.root.file(FILE)?.map(|file| file.json()).transpose();
        read().map_err(|cause| Error::file(&self.origin, format!("{FILE}: {cause:#}")))
    }

    fn discrepancies(&self) -> Vec<Discrepancy> {
        let features = self.info.features.iter().flat_map(|(name, it)| self.of_feature(name, it));
        self.of_totals()
            .chain(self.of_list())
            .chain(self.info.cameras().enumerate().filter_map(|(at, it)| self.of_clips(at, it)))
            .chain(self.of_strays())
            .chain(features)
            .chain(self.of_columns())
            .collect()
    }
}

impl Files {
    /// Statistics in the units in which frames come.
    fn with_delivered_units(
        &self,
        read: anyhow::Result<Option<StoredStatistics>>,
    ) -> Result<Option<StoredStatistics>> {
        let mut read = read.map_err(|cause| Error::file(&self.origin, format!("{cause:#}")))?;
        if let Some(StoredStatistics { origin, fields, .. }) = &mut read {
            *origin = self.root.key_of(origin);
            let is_in_metres =
                |name| self.info.features.get(name).is_some_and(Feature::has_statistics_in_metres);
            let measures = fields.iter_mut().filter(|it| is_in_metres(it.0)).flat_map(|it| it.1);
            let lengths = measures.filter(|(name, _)| *name != "count").flat_map(|it| it.1);
            lengths.for_each(|length| *length *= 1000.0);
        }
        Ok(read)
    }

    fn of_totals(&self) -> impl Iterator<Item = Discrepancy> {
        let stand_ins =
            u64::from(self.episodes.last().is_some_and(LocatedEpisode::stands_for_missing_end));
        let totals = [
            ("total_episodes", self.info.total_episodes, self.episodes.len() as u64 - stand_ins),
            ("total_frames", self.info.total_frames, self.series.rows() - stand_ins),
            ("total_tasks", self.info.total_tasks, self.tasks),
        ];
        totals.into_iter().filter_map(|(key, claimed, found)| {
            let (claimed, found) = (grouped(claimed.filter(|&it| it != found)?), grouped(found));
            let message = format!("{INFO} has {key} {claimed}, and its files have {found}");
            Some(Discrepancy {
                field: None,
                episode: None,
                is_harmless: key == "total_tasks",
                message,
            })
        })
    }

    /// A discrepancy for each way in which the list of episodes is wrong, at the first episode that
    /// shows it.
    fn of_list(&self) -> impl Iterator<Item = Discrepancy> {
        let first_of = |is_harmless, fault: &dyn Fn(&LocatedEpisode, &str) -> Option<String>| {
            let mut faults = (0..).zip(&self.episodes).filter_map(|(episode, found)| {
                Some((episode, fault(found, &self.series.parts[*found.part.as_ref().ok()?].path)?))
            });
            let (episode, mut message) = faults.next()?;
            if let more @ 1.. = faults.count() {
                message +=
                    &format!("; it is wrong so for {} more", counted(more as u64, "episode"));
            }
            Some(Discrepancy { field: None, episode: Some(episode), is_harmless, message })
        };
        let unlisted = first_of(false, &|found, file| {
            (!found.is_listed)
                .then(|| format!("the list of episodes lacks it, and {file} has its rows"))
        });
        let lengths = first_of(false, &|LocatedEpisode { listed, length, .. }, file| {
            let [claimed, rows] = [listed.length.filter(|it| it != length)?, *length].map(grouped);
            Some(format!("the list of episodes gives it {claimed} frames, and {file} has {rows}"))
        });
        let ranges = first_of(false, &|LocatedEpisode { listed, indexes, .. }, _| {
            let (claimed, own) = (listed.rows.as_ref()?, indexes.as_ref()?);
            ((claimed.start as i64..claimed.end as i64) != *own).then(|| {
                format!(
                    "the list of episodes gives it the rows {claimed:?}, and its index runs {own:?}"
                )
            })
        });
        let files = first_of(true, &|found, file| match &found.listed.file {
            Some(named) if named == file => None,
            Some(named) => {
                Some(format!("the list of episodes has it in {named}, and its rows are in {file}"))
            }
            None => found
                .is_listed
                .then(|| format!("the list of episodes names no file, and its rows are in {file}")),
        });
        [unlisted, lengths, ranges, files, self.of_numbers()].into_iter().flatten()
    }

    fn of_numbers(&self) -> Option<Discrepancy> {
        let (place, found) = (0..).zip(&self.episodes).find(|(at, it)| it.listed.index != *at)?;
        let message = format!(
            "no episode has the number {place}, and the next has {}; LeRobot finds episodes by \
             their place in the list, and would take others",
            found.listed.index
        );
        let is_harmless = self.info.has_a_file_for_each_episode();
        Some(Discrepancy { field: None, episode: Some(place), is_harmless, message })
    }

    /// The first episode whose part of a video begins before another's has ended.
    fn of_clips(&self, camera: usize, name: &str) -> Option<Discrepancy> {
        const ROUNDING_FRAMES: f64 = 1.5;
        let fps = self.info.fps.filter(|_| !self.info.has_a_file_for_each_episode())?;
        let with_rows = (0..).zip(&self.episodes).filter(|(_, it)| it.length > 0);
        let mut clips = Vec::from_iter(with_rows.filter_map(|(episode, found)| {
            let clip = found.listed.clips.get(camera)?.as_ref()?;
            Some((&clip.file, clip.start_seconds * fps, found.length as f64, episode))
        }));
        clips.sort_by(|a, b| a.0.cmp(b.0).then(a.1.total_cmp(&b.1)));
        let mut pairs = clips.iter().zip(clips.iter().skip(1)).filter(|(a, b)| a.0 == b.0);
        pairs.find_map(|(&(file, start, length, other), &(_, next, own, episode))| {
            let shared = (start + length - next).min(own);
            (shared > ROUNDING_FRAMES).then(|| Discrepancy {
                field: Some(name.into()),
                episode: Some(episode),
                is_harmless: false,
                message: format!(
                    "the list of episodes gives it {shared:.0} frames of {file} that episode \
                     {other} has too"
                ),
            })
        })
    }

    fn of_strays(&self) -> Option<Discrepancy> {
        let (count, first) =
            (counted(self.strays.len() as u64, "Parquet file"), self.strays.first()?);
        let message = format!("no episode is listed for rows in {count}, such as {first}");
        Some(Discrepancy { field: None, episode: None, is_harmless: true, message })
    }

    fn of_feature(&self, name: &str, feature: &Feature) -> Vec<Discrepancy> {
        let Some((dtype, shape)) = self.found.get(name) else { return Vec::new() };
        let (claimed, shape) = (&feature.shape, &shape[1..]);
        let sorted = |shape: &[u64]| {
            let mut axes = Vec::from_iter(shape.iter().copied().filter(|&axis| axis != 1));
            axes.sort_unstable();
            axes
        };
        let mut claims = Vec::new();
        if sorted(claimed) != sorted(shape) {
            claims.push((false, format!("the shape {claimed:?}, and the files {shape:?}")));
        }
        if feature.dtype != "image" && feature.dtype != dtype.name() {
            claims.push((true, format!("the type {}, and the files {dtype}", feature.dtype)));
        }
        if let Some((file, other)) = self.mixed.get(name) {
            claims.push((true, format!("the type {}, and {file} has {other}", feature.dtype)));
        }
        // One name may stand for the whole vector.
        if let (Some(names @ 2..), &[width]) = (feature.names().map(|it| it.len() as u64), shape)
            && names != width
        {
            claims.push((true, format!("{names} names, and the files {width} dimensions")));
        }
        let discrepancy = |(is_harmless, claim)| Discrepancy {
            field: Some(name.into()),
            episode: None,
            is_harmless,
            message: format!("{INFO} has {claim}"),
        };
        claims.into_iter().map(discrepancy).collect()
    }

    fn of_columns(&self) -> Vec<Discrepancy> {
        let Ok((path, table)) = self.series.first() else { return Vec::new() };
        let is_unlisted =
            |name: &&str| !self.info.features.contains_key(*name) && !name.starts_with("__");
        let discrepancy = |name: &str| Discrepancy {
            field: Some(name.into()),
            episode: None,
            is_harmless: true,
            message: format!("{path} has this column, which {INFO} does not list"),
        };
        BTreeSet::from_iter(table.names().filter(is_unlisted))
            .into_iter()
            .map(discrepancy)
            .collect()
    }
}
