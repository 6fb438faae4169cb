//! Finding each episode's rows. The rows decide, and the list is asked only where they cannot.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use tensormill_core::text::grouped;

use super::episodes::{Episode, Paths, next_list};
use super::info::{INFO, Info};
use super::scan::{Fragment, Scanned, scan};
use super::{listing, template};
use crate::parallel;
use crate::parquet::{Part, Run, Schemas};
use crate::source::{Folder, Medium};

/// With many requests at once, this many files take about a second.
const MOST_SCANNED_ON_A_SERVER: usize = 256;

/// Where an episode's frames are.
pub(super) struct LocatedEpisode {
    pub listed: Episode,
    /// False if the list lacks it, and `listed` is made up.
    pub is_listed: bool,
    pub length: u64,
    /// The file with its first row, or why it has none.
    pub part: Result<usize, String>,
    /// From its first row's `index` to past its last's.
    pub indexes: Option<Range<i64>>,
}

impl LocatedEpisode {
    /// Whether it only stands for episodes that neither the list nor the rows have.
    pub fn stands_for_missing_end(&self) -> bool {
        !self.is_listed && self.part.is_err()
    }
}

pub(super) struct Rows {
    pub episodes: Vec<LocatedEpisode>,
    pub parts: Vec<Part>,
    pub runs: Vec<Run>,
    /// A file for each schema that occurs, in order.
    pub typical_parts: Vec<usize>,
    /// The files with rows that are not used.
    pub strays: Vec<String>,
}

/// The files that could be read, and why the others could not.
struct Files {
    sound: Vec<(String, Scanned)>,
    damaged: BTreeMap<String, String>,
}

/// Each episode's fragments with their files, in the order of storage.
type Fragments = BTreeMap<u64, Vec<(usize, Fragment)>>;

pub(super) fn find(
    root: &Folder,
    info: &Info,
    paths: &Paths,
    listed: Vec<Episode>,
) -> Result<Rows> {
    if can_skip_scan(root, info, &listed) {
        return Ok(as_listed(listed));
    }
    let files = Files::scan(root, info, &listed)?;
    let mut fragments = files.fragments(info, &listed)?;
    let mut episodes = Vec::from_iter(listed.into_iter().map(|episode| (episode, true)));
    episodes
        .extend(unlisted(info, paths, &fragments, &episodes)?.into_iter().map(|it| (it, false)));
    episodes.sort_by_key(|(episode, _)| episode.index);

    let (mut found, mut runs, mut is_used) =
        (Vec::new(), Vec::new(), vec![false; files.sound.len()]);
    for (listed, is_listed) in episodes {
        let Some(mut own) = fragments.remove(&listed.index) else {
            let (length, cause) = files.without_rows(&listed);
            runs.push(Run::Lost { frames: length, cause: cause.clone() });
            found.push(LocatedEpisode {
                listed,
                is_listed,
                length,
                part: Err(cause),
                indexes: None,
            });
            continue;
        };
        let length = own.iter().map(|(_, fragment)| fragment.len()).sum();
        let ambiguous = || format!("the rows of episode {} are ambiguous", listed.index);
        files.put_in_order(&mut own, listed.length == Some(length)).with_context(ambiguous)?;
        if listed.length.is_some_and(|claimed| claimed < length) {
            files.refuse_restart(root, &own).with_context(ambiguous)?;
        }
        let (first, last) = (&own[0], &own[own.len() - 1]);
        let indexes = first.1.index.zip(last.1.next_index()).map(|(from, to)| from..to);
        found.push(LocatedEpisode { listed, is_listed, length, part: Ok(first.0), indexes });
        own.iter().for_each(|(part, _)| is_used[*part] = true);
        runs.extend(
            own.into_iter().map(|(part, fragment)| Run::Stored { part, rows: fragment.rows }),
        );
    }
    if let Some((index, cause)) = missing_end(root, info, &found)? {
        runs.push(Run::Lost { frames: 1, cause: cause.clone() });
        let listed = Episode { index, ..Episode::default() };
        found.push(LocatedEpisode {
            listed,
            is_listed: false,
            length: 1,
            part: Err(cause),
            indexes: None,
        });
    }

    let used = (0..).zip(&files.sound).filter(|(part, _)| is_used[*part]);
    let types =
        BTreeMap::from_iter(used.map(|(part, (_, file))| (file.footer.schema_address(), part)));
    let partly_used = BTreeSet::from_iter(fragments.values().flatten().map(|(part, _)| *part));
    let strays = (0..).zip(&files.sound).filter(|(part, (_, file))| {
        file.footer.rows() > 0 && (!is_used[*part] || partly_used.contains(part))
    });
    let named = BTreeSet::from_iter(found.iter().filter_map(|it| it.listed.file.as_ref()));
    let damaged = files.damaged.keys().filter(|path| !named.contains(path));
    let strays = strays.map(|(_, (path, _))| path).chain(damaged).cloned().collect();
    let part = |(path, it): (_, Scanned)| Part {
        path,
        rows: it.footer.rows(),
        seen: Some((it.version, it.footer)),
    };
    let (parts, typical_parts) = (
        files.sound.into_iter().map(part).collect(),
        Vec::from_iter(BTreeSet::from_iter(types.into_values())),
    );
    Ok(Rows { episodes: found, parts, runs, typical_parts, strays })
}

/// The first of the episodes that only the totals know, as when a download lacks the last list
/// and its rows, and what to say of it.
fn missing_end(
    root: &Folder,
    info: &Info,
    found: &[LocatedEpisode],
) -> Result<Option<(u64, String)>> {
    let Some(next) = found.last().map(|last| last.listed.index.saturating_add(1)) else {
        return Ok(None);
    };
    let frames = found.iter().fold(0u64, |sum, it| sum.saturating_add(it.length));
    let lacks_frames = info.total_frames.is_some_and(|total| total > frames);
    let total = info.total_episodes.unwrap_or(0);
    if info.has_a_file_for_each_episode() || !lacks_frames || total <= next {
        return Ok(None);
    }
    let (list, [total, here]) = (next_list(root)?, [total, found.len() as u64].map(grouped));
    let cause = format!(
        "{list}: the file is missing, and the others list {here} of the {total} episodes that \
         {INFO} counts; fetch the rest, or correct its totals"
    );
    Ok(Some((next, cause)))
}

/// Whether to trust the list of episodes on opening. If its lengths add up, a server is not asked
/// for every episode's file, and each file is checked against the list when it is read.
fn can_skip_scan(root: &Folder, info: &Info, listed: &[Episode]) -> bool {
    let mut lengths = listed.iter().map(|episode| episode.length.filter(|&length| length > 0));
    let total = lengths.try_fold(0u64, |sum, length| sum.checked_add(length?));
    root.medium() == Medium::Remote
        && (listed.len() > MOST_SCANNED_ON_A_SERVER || !root.has_server())
        && info.has_a_file_for_each_episode()
        && total.is_some_and(|total| info.total_frames.is_none_or(|claimed| claimed == total))
}

fn as_listed(listed: Vec<Episode>) -> Rows {
    let (mut parts, mut runs) = (Vec::<Part>::new(), Vec::new());
    let episodes = listed.into_iter().map(|listed| {
        let (path, length) = (listed.file.clone().unwrap_or_default(), listed.length.unwrap_or(0));
        if parts.last().is_none_or(|last| last.path != path) {
            parts.push(Part { path, seen: None, rows: 0 });
        }
        let part = parts.len() - 1;
        let start = parts[part].rows;
        parts[part].rows += length;
        runs.push(Run::Stored { part, rows: start..start + length });
        LocatedEpisode { listed, is_listed: true, length, part: Ok(part), indexes: None }
    });
    let episodes = episodes.collect();
    Rows { episodes, parts, runs, typical_parts: Vec::new(), strays: Vec::new() }
}

/// The episodes that have rows and that `total_episodes` counts, although the list lacks them.
/// Other rows are left by a recording that was broken off, or of an episode that was deleted.
fn unlisted(
    info: &Info,
    paths: &Paths,
    fragments: &Fragments,
    listed: &[(Episode, bool)],
) -> Result<Vec<Episode>> {
    let total = info.total_episodes.filter(|&total| total > listed.len() as u64).unwrap_or(0);
    let numbers = fragments.range(..total).map(|(&number, _)| number);
    let is_unlisted = |number: &u64| listed.binary_search_by_key(number, |it| it.0.index).is_err();
    let episodes = numbers.filter(is_unlisted).map(|index| Episode { index, ..Episode::default() });
    let mut episodes = Vec::from_iter(episodes);
    if info.has_a_file_for_each_episode() {
        paths.name_files(&mut episodes)?;
    }
    Ok(episodes)
}

impl Files {
    fn scan(root: &Folder, info: &Info, listed: &[Episode]) -> Result<Self> {
        let mut paths = Vec::from_iter(listed.iter().filter_map(|episode| episode.file.as_deref()));
        paths.dedup();
        let given = info.data_path.as_deref().map(template::extent).filter(|it| !it.0.is_empty());
        let mut found = Vec::new();
        for (folder, depth) in BTreeSet::from_iter(given.into_iter().chain([("data".into(), 1)])) {
            found.extend(listing::parquet_files(root, &folder, depth)?.unwrap_or_default());
        }
        paths.extend(found.iter().map(String::as_str));
        paths.sort();
        paths.dedup();
        let share = if info.has_a_file_for_each_episode() { parallel::SMALL_ITEMS } else { 1 };
        let schemas = Schemas::new(Some("episode_index"));
        let scan = |path: &&str| scan(root, path, &schemas);
        let scans = if root.has_server() {
            parallel::request(&paths, scan)
        } else {
            parallel::map(&paths, share, scan)
        };
        let mut files = Self { sound: Vec::new(), damaged: BTreeMap::new() };
        for (path, scanned) in paths.into_iter().zip(scans) {
            match scanned {
                Ok(scanned) => files.sound.extend(scanned.map(|it| (path.into(), it))),
                Err(cause) => drop(files.damaged.insert(path.into(), format!("{cause:#}"))),
            }
        }
        Ok(files)
    }

    fn path(&self, part: usize) -> &str {
        &self.sound[part].0
    }

    fn part_of(&self, path: &str) -> Option<usize> {
        self.sound.binary_search_by_key(&path, |(path, _)| path).ok()
    }

    fn fragments(&self, info: &Info, listed: &[Episode]) -> Result<Fragments> {
        let mut named = vec![Vec::new(); self.sound.len()];
        for episode in listed {
            let part = episode.file.as_deref().and_then(|path| self.part_of(path));
            part.into_iter().for_each(|part| named[part].push(episode));
        }
        let goes_by_name =
            info.has_a_file_for_each_episode() && self.has_stale_numbers(&named, listed);
        let mut all = Fragments::new();
        // A named file comes before a copy of it.
        let mut order = Vec::from_iter(0..self.sound.len());
        order.sort_by_key(|&part| info.has_a_file_for_each_episode() && named[part].is_empty());
        for part in order {
            let ((path, file), named) = (&self.sound[part], &named[part][..]);
            let fragments = match (&file.fragments, named) {
                (Some(fragments), [only]) if goes_by_name => fragments
                    .iter()
                    .map(|it| Fragment { episode: only.index, ..it.clone() })
                    .collect(),
                (Some(fragments), _) => fragments.clone(),
                (None, _) => {
                    cut_as_listed(file.footer.rows(), named).with_context(|| path.clone())?
                }
            };
            let is_a_copy = |fragment: &Fragment| all.contains_key(&fragment.episode);
            if info.has_a_file_for_each_episode()
                && named.is_empty()
                && fragments.iter().any(is_a_copy)
            {
                continue;
            }
            fragments
                .into_iter()
                .for_each(|it| all.entry(it.episode).or_default().push((part, it)));
        }
        Ok(all)
    }

    /// Whether each episode has a file of its own, with numbers that clash or are not listed, as
    /// when a script has merged datasets by renaming their files.
    fn has_stale_numbers(&self, named: &[Vec<&Episode>], listed: &[Episode]) -> bool {
        let (mut seen, mut is_stale) = (HashMap::new(), false);
        for (part, (_, file)) in self.sound.iter().enumerate().filter(|it| !named[it.0].is_empty())
        {
            let Some([first, rest @ ..]) = file.fragments.as_deref() else { continue };
            if rest.iter().any(|fragment| fragment.episode != first.episode) {
                return false;
            }
            let is_listed = listed.binary_search_by_key(&first.episode, |it| it.index).is_ok();
            is_stale |= seen.insert(first.episode, part).is_some() || !is_listed;
        }
        is_stale
    }

    /// Sorts an episode's fragments by their `index`. Where that is ambiguous, the list of episodes
    /// decides, if it `agrees` on the length.
    fn put_in_order(&self, fragments: &mut Vec<(usize, Fragment)>, agrees: bool) -> Result<()> {
        if fragments.len() == 1 {
            return Ok(());
        }
        let apart = fragments
            .windows(2)
            .find(|it| it[0].0 != it[1].0 || it[0].1.rows.end != it[1].1.rows.start);
        let places = apart.map(|it| {
            [0, 1].map(|at| format!("row {} of {}", it[at].1.rows.start, self.path(it[at].0)))
        });
        let mut sorted = fragments.clone();
        sorted.sort_by_key(|(_, fragment)| fragment.index);
        let steps = || sorted.windows(2).map(|it| it[0].1.next_index().zip(it[1].1.index));
        let is_seamless = steps().all(|step| step.is_some_and(|(next, index)| next == index));
        let repeats = steps().flatten().find(|(next, index)| index < next).map(|(_, index)| index);
        match (places, repeats) {
            (Some([first, second]), _) if !is_seamless && !agrees => {
                bail!(
                    "they are in two places that do not follow each other, from {first} and from {second}"
                )
            }
            (_, Some(index)) if !agrees => {
                bail!("two of them in {} have the index {index}", self.path(fragments[0].0))
            }
            (_, Some(_)) => {}
            (_, None) => *fragments = sorted,
        }
        Ok(())
    }

    /// Two episodes under one number show in `frame_index`, which then starts twice.
    fn refuse_restart(&self, root: &Folder, fragments: &[(usize, Fragment)]) -> Result<()> {
        let mut starts = fragments.iter().flat_map(|(part, Fragment { rows, .. })| {
            let (path, file) = &self.sound[*part];
            let all = file.starts(root, path);
            let [from, to] = [rows.start, rows.end].map(|end| all.partition_point(|&it| it < end));
            all[from..to].iter().map(move |row| (row, path))
        });
        let Some((row, path)) = starts.nth(1) else { return Ok(()) };
        bail!("their frame_index starts again in row {row} of {path}")
    }

    /// The frames that stand for an episode with no rows, so that no read skips it, and the cause.
    fn without_rows(&self, episode: &Episode) -> (u64, String) {
        let (index, length) = (episode.index, episode.length);
        let named = episode.file.as_ref();
        let damaged = named.and_then(|path| self.damaged.get_key_value(path));
        let is_missing = named.is_some_and(|path| self.part_of(path).is_none());
        let cause = match (damaged, named, self.damaged.first_key_value()) {
            (None, ..) if length == Some(0) => return (0, String::new()),
            (None, Some(path), _) if is_missing => format!("{path}: the file is missing"),
            (Some((path, cause)), ..) | (_, _, Some((path, cause))) => format!("{path}: {cause}"),
            (_, Some(path), _) => {
                format!("{path}: it has no rows of episode {index}, and no other file has")
            }
            _ => format!("no file in data/ has rows of episode {index}, so one is missing"),
        };
        (length.unwrap_or(1).max(1), cause)
    }
}

/// The fragments of a file that does not number its rows.
fn cut_as_listed(rows: u64, named: &[&Episode]) -> Result<Vec<Fragment>> {
    let mut end = 0u64;
    let fragments = named.iter().map(|episode| {
        let start = end;
        end = if named.len() == 1 { rows } else { end.saturating_add(episode.length.unwrap_or(0)) };
        Fragment { episode: episode.index, rows: start..end, index: None }
    });
    let fragments = fragments.filter(|fragment| fragment.len() > 0).collect();
    let [found, claimed] = [rows, end].map(grouped);
    ensure!(
        named.is_empty() || end == rows,
        "it has {found} rows, and the metadata says {claimed}; with no episode_index, they are ambiguous"
    );
    Ok(fragments)
}
