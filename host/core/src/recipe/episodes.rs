//! A choice of episodes.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Dataset, Error, Result, text};

/// Some of a dataset's episodes, counted from 0. Order and repeats do not matter.
///
/// It is written as numbers and ranges that exclude their stop, such as `0:20,25,180:`, or as
/// names of the dataset's splits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Episodes {
    ranges: Vec<(u64, Option<u64>)>,
    splits: Vec<String>,
}

impl Episodes {
    /// The pairs of start and stop. Numbers are not checked against the dataset.
    pub(crate) fn ranges(&self, dataset: &Dataset) -> Result<Vec<(u64, u64)>> {
        let (total, splits) = (dataset.episode_count(), &dataset.metadata().splits);
        let stop_of_open = |start: u64| total.max(start.saturating_add(1));
        let ranges =
            self.ranges.iter().map(|&(start, stop)| (start, stop.unwrap_or(stop_of_open(start))));
        let mut ranges = Vec::from_iter(ranges);
        for name in &self.splits {
            let episodes = splits.get(name).ok_or_else(|| {
                let hint = match splits.is_empty() {
                    true => {
                        "it names none, so choose episodes by number, such as 0:20,25,180:".into()
                    }
                    false => text::suggest(name, splits.keys().map(String::as_str)),
                };
                Error::file(dataset.origin(), format!("it has no split '{name}'; {hint}"))
            })?;
            ranges.extend(episodes.iter().map(|&episode| (episode, episode + 1)));
        }
        Ok(ranges)
    }

    /// Each chosen episode, ascending.
    pub(crate) fn list(&self, dataset: &Dataset) -> Result<Vec<u64>> {
        let (ranges, total) = (self.ranges(dataset)?, dataset.episode_count());
        if let Some((start, _)) = ranges.iter().find(|&&(_, stop)| stop > total) {
            let cause = format!("there is no episode {} among {total}", total.max(*start));
            return Err(Error::file(dataset.origin(), cause));
        }
        let mut list: Vec<u64> = ranges.into_iter().flat_map(|(start, stop)| start..stop).collect();
        list.sort_unstable();
        list.dedup();
        Ok(list)
    }
}

impl From<Range<u64>> for Episodes {
    fn from(range: Range<u64>) -> Self {
        Self { ranges: vec![(range.start, Some(range.end))], splits: Vec::new() }
    }
}

impl From<Vec<u64>> for Episodes {
    fn from(episodes: Vec<u64>) -> Self {
        let ranges = episodes.into_iter().map(|one| (one, Some(one.saturating_add(1))));
        Self { ranges: ranges.collect(), splits: Vec::new() }
    }
}

impl FromStr for Episodes {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse::<u64>().ok();
        let range = |part: &str| {
            let (start, stop) = match part.trim().split_once(':') {
                None => (number(part)?, Some(number(part)?.checked_add(1)?)),
                Some((start, "")) => (number(start)?, None),
                Some(("", stop)) => (0, Some(number(stop)?)),
                Some((start, stop)) => (number(start)?, Some(number(stop)?)),
            };
            stop.is_none_or(|stop| start < stop).then_some((start, stop))
        };
        let is_name = |part: &&str| part.contains(char::is_alphabetic) && !part.contains(':');
        let (splits, ranges): (Vec<_>, Vec<_>) = text.split(',').partition(is_name);
        let splits = splits.into_iter().map(|name| name.trim().into()).collect();
        let ranges = ranges.into_iter().map(range).collect::<Option<_>>();
        ranges.map(|ranges| Self { ranges, splits }).ok_or_else(|| {
            Error::usage(format!("'{text}' is not a choice of episodes, such as 0:20,25,180:"))
        })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "episodes are a list of numbers, or text such as \"0:20,25\"")]
enum Written {
    One(u64),
    Text(String),
    List(Vec<u64>),
}

impl TryFrom<Written> for Episodes {
    type Error = Error;

    fn try_from(written: Written) -> Result<Self> {
        match written {
            Written::One(episode) => Ok(vec![episode].into()),
            Written::Text(text) => text.parse(),
            Written::List(episodes) => Ok(episodes.into()),
        }
    }
}

impl From<Episodes> for Written {
    fn from(episodes: Episodes) -> Self {
        let parts = episodes.ranges.iter().map(|range| match *range {
            (start, Some(stop)) if stop == start.saturating_add(1) => start.to_string(),
            (start, Some(stop)) => format!("{start}:{stop}"),
            (start, None) => format!("{start}:"),
        });
        Self::Text(parts.chain(episodes.splits).collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_ranges_mix() {
        let dataset = Dataset::new("d", <_>::default(), Some(vec![0; 10])).unwrap();
        let list = |text: &str| {
            text.parse::<Episodes>().unwrap().list(&dataset).map_err(|it| it.to_string())
        };
        assert_eq!(list("8:, 4, :2, 1:3"), Ok(vec![0, 1, 2, 4, 8, 9]));
        assert_eq!(list("10:"), Err("d: there is no episode 10 among 10".into()));
        for text in ["", "3:3", "-1", "1-4", "1,,2"] {
            assert!(text.parse::<Episodes>().is_err(), "{text}");
        }
    }
}
