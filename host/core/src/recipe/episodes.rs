//! A choice of episodes.

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Some of a dataset's episodes, counted from 0. Order and repeats do not matter.
///
/// It is written as numbers and ranges that exclude their stop, such as `0:20,25,180:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub struct Episodes(Vec<(u64, Option<u64>)>);

impl Episodes {
    /// The pairs of start and stop among `total` episodes. They are not checked against it.
    pub(crate) fn ranges(&self, total: u64) -> Vec<(u64, u64)> {
        let stop_of_open = |start: u64| total.max(start.saturating_add(1));
        self.0.iter().map(|&(start, stop)| (start, stop.unwrap_or(stop_of_open(start)))).collect()
    }

    /// Each chosen episode, ascending.
    pub(crate) fn list(&self, total: u64) -> Result<Vec<u64>, String> {
        let ranges = self.ranges(total);
        if let Some((start, _)) = ranges.iter().find(|&&(_, stop)| stop > total) {
            return Err(format!("there is no episode {} among {total}", total.max(*start)));
        }
        let mut list: Vec<u64> = ranges.into_iter().flat_map(|(start, stop)| start..stop).collect();
        list.sort_unstable();
        list.dedup();
        Ok(list)
    }
}

impl From<Range<u64>> for Episodes {
    fn from(range: Range<u64>) -> Self {
        Self(vec![(range.start, Some(range.end))])
    }
}

impl From<Vec<u64>> for Episodes {
    fn from(episodes: Vec<u64>) -> Self {
        Self(episodes.into_iter().map(|one| (one, Some(one.saturating_add(1)))).collect())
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
        text.split(',').map(range).collect::<Option<_>>().map(Self).ok_or_else(|| {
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
        let parts = episodes.0.iter().map(|range| match *range {
            (start, Some(stop)) if stop == start.saturating_add(1) => start.to_string(),
            (start, Some(stop)) => format!("{start}:{stop}"),
            (start, None) => format!("{start}:"),
        });
        Self::Text(parts.collect::<Vec<_>>().join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_ranges_mix() {
        let list = |text: &str| text.parse::<Episodes>().unwrap().list(10);
        assert_eq!(list("8:, 4, :2, 1:3"), Ok(vec![0, 1, 2, 4, 8, 9]));
        assert_eq!(list("10:"), Err("there is no episode 10 among 10".into()));
        for text in ["", "3:3", "-1", "1-4", "1,,2"] {
            assert!(text.parse::<Episodes>().is_err(), "{text}");
        }
    }
}
