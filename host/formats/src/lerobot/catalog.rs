//! Holding a dataset's description against its files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tensormill_core::text::{counted, grouped};
use tensormill_core::{Catalog, DType, Discrepancy, Error, Result, StoredStatistics};

use super::episodes::Episode;
use super::info::{Feature, INFO, Info};
use super::statistics;
use crate::array::ends_of;
use crate::parquet::Series;
use crate::source::Folder;

pub(super) struct Files {
    pub origin: String,
    pub root: Folder,
    pub info: Info,
    pub episodes: Vec<Episode>,
    pub series: Arc<Series>,
    pub tasks: u64,
    /// Each readable field's type and shape, frames first.
    pub found: BTreeMap<String, (DType, Vec<u64>)>,
}

impl Catalog for Files {
    fn statistics(&self) -> Result<Option<StoredStatistics>> {
        let read = statistics::read(&self.root, &self.info);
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

    fn absent_files(&self) -> Vec<Error> {
        let absent = self.series.paths().iter().filter(|path| self.lacks(path));
        absent
            .map(|path| Error::file(&self.origin, format!("{path}: the file is missing")))
            .collect()
    }

    fn discrepancies(&self) -> Vec<Discrepancy> {
        let features = self.info.features.iter().flat_map(|(name, it)| self.of_feature(name, it));
        let videos = self.info.cameras().enumerate().filter_map(|it| self.of_videos(it));
        self.of_totals()
            .chain(self.of_ranges())
            .chain(self.of_strays())
            .chain(features)
            .chain(self.of_columns())
            .chain(videos)
            .collect()
    }
}

impl Files {
    fn lacks(&self, path: &str) -> bool {
        self.root.file(path).is_ok_and(|file| file.is_none())
    }

    fn of_totals(&self) -> impl Iterator<Item = Discrepancy> {
        let frames = self.episodes.iter().map(|episode| episode.length).sum();
        let totals = [
            ("total_episodes", self.info.total_episodes, self.episodes.len() as u64),
            ("total_frames", self.info.total_frames, frames),
            ("total_tasks", self.info.total_tasks, self.tasks),
        ];
        totals.into_iter().filter_map(|(key, claimed, found)| {
            let (claimed, found) = (grouped(claimed.filter(|&it| it != found)?), grouped(found));
            let message = format!("{INFO} has {key} {claimed}, and its list has {found}");
            Some(Discrepancy {
                field: None,
                episode: None,
                is_harmless: key == "total_tasks",
                message,
            })
        })
    }

    fn of_ranges(&self) -> Option<Discrepancy> {
        let ends = ends_of(self.episodes.iter().map(|episode| episode.length));
        (0..).zip(&self.episodes).zip(ends).find_map(|((episode, own), end)| {
            let found = end - own.length..end;
            let claimed = own.rows.as_ref().filter(|&rows| *rows != found)?;
            let message = format!(
                "the list of episodes gives it the rows {claimed:?}, and their lengths {found:?}"
            );
            Some(Discrepancy { field: None, episode: Some(episode), is_harmless: false, message })
        })
    }

    /// Parquet files beside the listed ones, whose frames are not used.
    fn of_strays(&self) -> Option<Discrepancy> {
        let listed = BTreeSet::from_iter(self.series.paths());
        let folders =
            BTreeSet::from_iter(listed.iter().filter_map(|it| Some(it.rsplit_once('/')?.0)));
        let all = folders.into_iter().flat_map(|folder| {
            let entries = self.root.folder(folder).list().unwrap_or_default();
            entries.into_iter().map(move |entry| format!("{folder}/{}", entry.name))
        });
        let strays =
            Vec::from_iter(all.filter(|it| it.ends_with(".parquet") && !listed.contains(it)));
        let (count, first) = (counted(strays.len() as u64, "Parquet file"), strays.first()?);
        let message = format!("no episode is listed for {count}, such as {first}");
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

    fn of_videos(&self, (camera, name): (usize, &str)) -> Option<Discrepancy> {
        let lacks_clip = |(_, episode): &(u64, &Episode)| {
            episode.clips.get(camera).and_then(Option::as_ref).is_none_or(|it| self.lacks(&it.file))
        };
        let mut lacking = (0..).zip(&self.episodes).filter(lacks_clip);
        let (episode, _) = lacking.next()?;
        let [lacking, all] =
            [lacking.count() + 1, self.episodes.len()].map(|it| grouped(it as u64));
        Some(Discrepancy {
            field: Some(name.into()),
            episode: Some(episode),
            is_harmless: true,
            message: format!("the video is missing for {lacking} of {all} episodes"),
        })
    }
}
