//! The list of episodes, which the rows may not bear out.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use tensormill_core::Clip;

use super::info::{INFO, Info};
use super::template::{Placeholders, Template};
use super::{listing, read_lines};
use crate::parallel;
use crate::parquet::Table;
use crate::source::Folder;

const DATA_PATHS: [&str; 2] = [
    "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
];
const VIDEO_PATHS: [&str; 2] = [
    "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
];

/// What the list says of an episode.
#[derive(Default)]
pub(super) struct Episode {
    pub index: u64,
    pub length: Option<u64>,
    pub tasks: Vec<String>,
    /// Its `dataset_from_index` and `dataset_to_index`, in v3.0.
    pub rows: Option<Range<u64>>,
    /// The file with its frames.
    pub file: Option<String>,
    /// The episode's clip for each camera that the list has.
    pub clips: Vec<Option<Clip>>,
}

/// The templates of a dataset's paths.
pub(super) struct Paths<'a> {
    root: &'a Folder,
    info: &'a Info,
    /// The template in `info.json`, if it can be filled in, and then the usual one.
    data: Vec<Template<'a>>,
    video: Vec<Template<'a>>,
}

impl<'a> Paths<'a> {
    pub fn new(root: &'a Folder, info: &'a Info) -> Result<Self> {
        let templates = |given: &'a Option<String>, usual: [&'static str; 2]| {
            let usual = usual[usize::from(!info.has_a_file_for_each_episode())];
            let texts = given.as_deref().filter(|&given| given != usual).into_iter().chain([usual]);
            texts.filter_map(|text| Template::new(text).transpose()).collect::<Result<_>>()
        };
        let data = templates(&info.data_path, DATA_PATHS).context(INFO)?;
        let video = templates(&info.video_path, VIDEO_PATHS).context(INFO)?;
        Ok(Self { root, info, data, video })
    }

    /// Where an episode would be if it had files of its own.
    fn placeholders_of(&self, episode: u64) -> Placeholders<'static> {
        let chunk = episode / self.info.chunks_size.unwrap_or(1000).max(1);
        Placeholders { episode, chunk, file: episode, camera: "" }
    }

    /// The path of each place, by the first template that leads to a file for one of the ends.
    fn fill(&self, templates: &[Template], places: &[Placeholders]) -> Result<Vec<String>> {
        let leads_to_file = |template: &&Template| {
            let ends = places.first().into_iter().chain(places.last());
            ends.flat_map(|&it| template.fill(it))
                .any(|it| matches!(self.root.file(&it), Ok(Some(_))))
        };
        let found = (templates.len() > 1).then(|| templates.iter().find(leads_to_file));
        let template = found.flatten().unwrap_or(&templates[0]);
        let paths = parallel::map(places, parallel::SHORT_ITEMS, |&place| template.fill(place));
        paths.into_iter().collect::<Result<_>>().context(INFO)
    }

    /// Gives episodes the files that their numbers name, as in v2.
    pub fn name_files(&self, episodes: &mut [Episode]) -> Result<()> {
        let places =
            Vec::from_iter(episodes.iter().map(|episode| self.placeholders_of(episode.index)));
        let files = self.fill(&self.data, &places)?;
        episodes.iter_mut().zip(files).for_each(|(episode, file)| episode.file = Some(file));
        for camera in self.info.cameras() {
            let places =
                Vec::from_iter(places.iter().map(|&place| Placeholders { camera, ..place }));
            for (episode, file) in episodes.iter_mut().zip(self.fill(&self.video, &places)?) {
                episode.clips.push(Some(Clip::new(file, 0.0)));
            }
        }
        Ok(())
    }
}

/// The episodes, in the order of their numbers.
pub(super) fn read(paths: &Paths) -> Result<Vec<Episode>> {
    let mut episodes =
        if paths.info.has_a_file_for_each_episode() { of_v2(paths)? } else { of_v3(paths)? };
    episodes.sort_by_key(|episode| episode.index);
    if let Some([twice, _]) = episodes.windows(2).find(|pair| pair[0].index == pair[1].index) {
        bail!("its metadata lists episode {} twice", twice.index);
    }
    Ok(episodes)
}

fn of_v2(paths: &Paths) -> Result<Vec<Episode>> {
    #[derive(Deserialize)]
    struct Line {
        episode_index: u64,
        length: Option<u64>,
        #[serde(default)]
        tasks: serde_json::Value,
    }
    let mut episodes = read_lines(paths.root, "meta/episodes.jsonl", |line| {
        let Line { episode_index: index, length, tasks } = Line::deserialize(line)?;
        let tasks = tasks.as_array().map_or(std::slice::from_ref(&tasks), Vec::as_slice);
        let tasks = tasks.iter().filter_map(|task| Some(task.as_str()?.into())).collect();
        Ok(Episode { index, length, tasks, ..Episode::default() })
    })?;
    paths.name_files(&mut episodes).map(|()| episodes)
}

fn list_path(chunk: u64, file: u64) -> String {
    format!("meta/episodes/chunk-{chunk:03}/file-{file:03}.parquet")
}

/// The files that list a v3.0 dataset's episodes.
pub(super) fn lists(root: &Folder) -> Result<Vec<String>> {
    match listing::parquet_files(root, "meta/episodes", 1)? {
        Some(listed) if !listed.is_empty() => return Ok(listed),
        _ => {}
    }
    // A server that cannot list is asked for one after the other.
    let is_there = |&(chunk, file): &_| matches!(root.file(&list_path(chunk, file)), Ok(Some(_)));
    let after = |&(chunk, file): &_| [(chunk, file + 1), (chunk + 1, 0)].into_iter().find(is_there);
    let places = std::iter::successors(Some((0, 0)), after);
    Ok(places.map(|(chunk, file)| list_path(chunk, file)).collect())
}

/// The file that would go on where a v3.0 dataset's lists end.
pub(super) fn next_list(root: &Folder) -> Result<String> {
    let last = lists(root)?.into_iter().max().unwrap_or_default();
    let next = (0..1000).map(|file| list_path(0, file)).find(|path| *path > last);
    Ok(next.unwrap_or(format!("the one after {last}")))
}

fn of_v3(paths: &Paths) -> Result<Vec<Episode>> {
    let (lists, mut episodes) = (lists(paths.root)?, Vec::new());
    for list in &lists {
        let table = paths.root.required(list).and_then(Table::open);
        episodes.extend(table.and_then(|it| in_table(&it, paths)).with_context(|| list.clone())?);
    }
    // A gap among the files is ordinary, unless episodes are missing with it.
    let (claimed, listed) = (paths.info.total_episodes.unwrap_or(0), episodes.len() as u64);
    let in_first_chunk = lists.iter().filter(|it| it.contains("/chunk-000/file-")).count() as u64;
    let gap = (0..in_first_chunk).map(|file| list_path(0, file)).find(|it| !lists.contains(it));
    if let (Some(missing), true) = (gap, listed < claimed) {
        bail!("{missing}: the file is missing, and the others list {listed} of {claimed} episodes");
    }
    Ok(episodes)
}

fn in_table(table: &Table, paths: &Paths) -> Result<Vec<Episode>> {
    let counts = |name: &str| -> Result<Vec<u64>> {
        let numbers = table.numbers(name)?;
        let is_count = |number: &f64| *number >= 0.0 && number.fract() == 0.0;
        ensure!(numbers.iter().all(is_count), "column '{name}' is not all counts");
        Ok(numbers.into_iter().map(|number| number as u64).collect())
    };
    let indexes = counts("episode_index")?;
    let files = |prefix: &str, templates: &[Template], camera| -> Result<Vec<String>> {
        let mut places = Vec::from_iter(
            indexes.iter().map(|&it| Placeholders { camera, ..paths.placeholders_of(it) }),
        );
        match ["chunk", "file"].map(|name| counts(&format!("{prefix}/{name}_index"))) {
            [Ok(chunks), Ok(files)] => (places.iter_mut().zip(chunks).zip(files))
                .for_each(|((place, chunk), file)| (place.chunk, place.file) = (chunk, file)),
            _ if templates[0].names_episodes() => return paths.fill(&templates[..1], &places),
            _ => return Ok(Vec::new()),
        }
        paths.fill(templates, &places)
    };
    let mut cameras = Vec::new();
    for camera in paths.info.cameras() {
        let prefix = format!("videos/{camera}");
        let times = |name| table.numbers(&format!("{prefix}/{name}_timestamp")).ok();
        let has_own_files = paths.video[0].names_episodes();
        // A camera that the list lacks must not hinder the other fields.
        let starts =
            times("from").unwrap_or(vec![0.0; if has_own_files { indexes.len() } else { 0 }]);
        let files = files(&prefix, &paths.video, camera)?.into_iter();
        let mut clips = Vec::from_iter(files.zip(starts).map(|(file, at)| Clip::new(file, at)));
        let ends = times("to").unwrap_or_default();
        clips.iter_mut().zip(ends).for_each(|(clip, end)| clip.end_seconds = Some(end));
        cameras.push(clips.into_iter());
    }
    let optional = |name| counts(name).unwrap_or_default().into_iter();
    let mut lengths = optional("length");
    let mut ranges = optional("dataset_from_index").zip(optional("dataset_to_index"));
    let mut files = files("data", &paths.data, "")?.into_iter();
    let mut tasks = table.texts("tasks").unwrap_or_default().into_iter();
    let episodes = indexes.iter().map(|&index| Episode {
        index,
        rows: ranges.next().map(|(from, to)| from..to),
        length: lengths.next(),
        tasks: tasks.next().unwrap_or_default(),
        file: files.next(),
        clips: cameras.iter_mut().map(Iterator::next).collect(),
    });
    Ok(episodes.collect())
}
