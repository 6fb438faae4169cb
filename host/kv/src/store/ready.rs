//! Which samples are ready, and waiting for more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::parse_key;
use tensormill_core::{Error, Result, text};

use super::{Store, some_of};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

type Listing = BTreeMap<String, Vec<u64>>;

/// What a consumer waits for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Wanted<'a> {
    /// Any samples, once there are this many. It gets those with the lowest indexes.
    Count(usize),
    /// All of these samples.
    Indexes(&'a [u64]),
}

/// A wait that reached its time limit. Its message names what was missing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimedOut {
    /// The wanted samples that were ready when time ran out.
    pub ready: Vec<u64>,
    message: String,
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for TimedOut {}

impl Store {
    /// For each field, the samples in which it is wholly stored, ascending.
    pub fn list(&self) -> Result<BTreeMap<String, Vec<u64>>> {
        let mut listing =
            Listing::from_iter(self.schema()?.into_keys().map(|name| (name, Vec::new())));
        for key in self.backend.keys(&self.partition)? {
            let foreign = || self.fault(format!("holds '{key}', which is no cell's key"));
            let (index, field) = parse_key(&key).ok_or_else(foreign)?;
            match listing.get_mut(field) {
                Some(indexes) => indexes.push(index),
                None => drop(listing.insert(field.into(), vec![index])),
            }
        }
        listing.values_mut().for_each(|indexes| indexes.sort_unstable());
        Ok(listing)
    }

    /// The samples that have any field, ascending.
    pub fn indexes(&self) -> Result<Vec<u64>> {
        Ok(Vec::from_iter(BTreeSet::from_iter(self.list()?.into_values().flatten())))
    }

    /// The samples that have all of these fields, ascending.
    pub fn ready(&self, fields: Option<&[&str]>) -> Result<Vec<u64>> {
        let listing = self.list()?;
        Ok(ready_in(&listing, &given_or_all_fields(&listing, fields)))
    }

    /// Waits until the wanted samples have all of these fields, and returns their indexes.
    pub fn wait(
        &self,
        fields: Option<&[&str]>,
        wanted: Wanted<'_>,
        limit: Duration,
    ) -> Result<Result<Vec<u64>, TimedOut>> {
        let (start, mut pause) = (Instant::now(), SHORTEST_PAUSE);
        loop {
            let (asked, listing) = (Instant::now(), self.list()?);
            let fields = given_or_all_fields(&listing, fields);
            let (ready, count) = wanted.select_from(ready_in(&listing, &fields));
            if ready.len() == count {
                return Ok(Ok(ready));
            }
            let Some(left) = limit.checked_sub(start.elapsed()) else {
                let (found, count) = (ready.len(), text::counted(count as u64, "sample"));
                let lack = describe_missing(&listing, &fields, wanted);
                let cause = format!("had {found} of {count} ready after {limit:?}; {lack}");
                return Ok(Err(TimedOut { ready, message: self.fault(cause).to_string() }));
            };
            if self.merger.host().policy.observer.is_cancelled() {
                return Err(Error::Cancelled);
            }
            // A large partition is slow to list, and its writers need their share of the store.
            tensormill_process::fork::idle(|| {
                thread::sleep(pause.max(asked.elapsed() * 2).min(left))
            });
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

impl Wanted<'_> {
    /// The ready samples that are wanted, and how many there must be.
    fn select_from(self, ready: Vec<u64>) -> (Vec<u64>, usize) {
        match self {
            Self::Count(count) => (ready.into_iter().take(count).collect(), count),
            Self::Indexes(indexes) => {
                let is_ready = |index: &u64| ready.binary_search(index).is_ok();
                (indexes.iter().copied().filter(is_ready).collect(), indexes.len())
            }
        }
    }
}

fn given_or_all_fields<'a>(listing: &'a Listing, fields: Option<&[&'a str]>) -> Vec<&'a str> {
    fields.map_or_else(|| listing.keys().map(String::as_str).collect(), Vec::from)
}

fn samples_with<'a>(listing: &'a Listing, field: &str) -> &'a [u64] {
    listing.get(field).map_or(&[], Vec::as_slice)
}

fn ready_in(listing: &Listing, fields: &[&str]) -> Vec<u64> {
    let Some((first, others)) = fields.split_first() else { return Vec::new() };
    let has_all = |index: &u64| {
        others.iter().all(|it| samples_with(listing, it).binary_search(index).is_ok())
    };
    samples_with(listing, first).iter().copied().filter(has_all).collect()
}

fn describe_missing(listing: &Listing, fields: &[&str], wanted: Wanted<'_>) -> String {
    let Some(rarest) = fields.iter().min_by_key(|field| samples_with(listing, field).len()) else {
        return "it has no fields".into();
    };
    let Wanted::Indexes(indexes) = wanted else {
        return format!("field '{rarest}' is in {}", samples_with(listing, rarest).len());
    };
    let cells = fields.iter().flat_map(|field| indexes.iter().map(move |index| (index, field)));
    let missing =
        cells.filter(|(index, field)| samples_with(listing, field).binary_search(index).is_err());
    format!("it lacks {}", some_of(missing.map(|(index, field)| format!("{index}@{field}"))))
}
