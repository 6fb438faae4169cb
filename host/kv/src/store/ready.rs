//! Which samples are ready, and waiting for more.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use crate::parse_key;
use tensormill_core::{Result, text};

use super::{Store, chosen, some_of};

const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// The longest pause after a slow answer, which may only have waited for a server to come back.
const LONGEST_REST: Duration = Duration::from_secs(1);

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

    /// The lowest `count` samples that have all of these fields, or all if there are fewer. Unlike
    /// [`ready`](Self::ready), it does not list the partition.
    pub fn first_ready(&self, fields: Option<&[&str]>, count: usize) -> Result<Vec<u64>> {
        let fields = self.named(fields)?;
        if fields.is_empty() {
            return Ok(Vec::new());
        }
        self.backend.first_ready(&self.partition, &borrowed(&fields), count)
    }

    /// Waits until the wanted samples have all of these fields, and returns their indexes.
    pub fn wait(
        &self,
        fields: Option<&[&str]>,
        wanted: Wanted<'_>,
        limit: Duration,
    ) -> Result<Result<Vec<u64>, TimedOut>> {
        match wanted {
            Wanted::Count(count) => self.wait_for_count(fields, count, limit),
            Wanted::Indexes(indexes) => self.wait_for_indexes(fields, indexes, limit),
        }
    }

    fn wait_for_count(
        &self,
        fields: Option<&[&str]>,
        count: usize,
        limit: Duration,
    ) -> Result<Result<Vec<u64>, TimedOut>> {
        let mut ready = Vec::new();
        let is_over = self.poll(limit, || {
            ready = self.first_ready(fields, count)?;
            Ok(ready.len() == count)
        })?;
        if is_over {
            return Ok(Ok(ready));
        }
        let mut counts = Vec::new();
        for name in self.named(fields)? {
            counts.push((self.first_ready(Some(&[&name]), count)?.len(), name));
        }
        let lack = match counts.into_iter().min() {
            None => "it has no fields".into(),
            Some((found, rarest)) if found < count => format!("field '{rarest}' is in {found}"),
            Some(_) => "its fields are in different samples".into(),
        };
        Ok(Err(self.too_few(ready, count, limit, &lack)))
    }

    fn wait_for_indexes(
        &self,
        fields: Option<&[&str]>,
        indexes: &[u64],
        limit: Duration,
    ) -> Result<Result<Vec<u64>, TimedOut>> {
        let lacking = |indexes: &[u64]| -> Result<Vec<(u64, String)>> {
            let fields = self.named(fields)?;
            if fields.is_empty() {
                return Ok(indexes.iter().map(|&index| (index, String::new())).collect());
            }
            let keys = self.merger.keys(&borrowed(&fields), indexes)?;
            let keys = Vec::from_iter(keys.iter());
            let found = self.backend.has(&self.partition, &keys)?;
            let cells = indexes.iter().cycle().zip(keys).zip(found).filter(|(_, has)| !has);
            Ok(cells.map(|((&index, key), _)| (index, key.into())).collect())
        };
        let (mut awaited, mut missing) = (Vec::from(indexes), Vec::new());
        let is_over = self.poll(limit, || {
            missing = lacking(&awaited)?;
            // A sample that was ready earlier may have been cleared since.
            if missing.is_empty() && awaited != indexes {
                missing = lacking(indexes)?;
            }
            awaited = Vec::from_iter(BTreeSet::from_iter(missing.iter().map(|(index, _)| *index)));
            Ok(missing.is_empty())
        })?;
        let is_ready = |index: &u64| awaited.binary_search(index).is_err();
        let ready = indexes.iter().copied().filter(is_ready).collect();
        let lack = match missing.first() {
            _ if is_over => return Ok(Ok(ready)),
            Some((_, key)) if key.is_empty() => "it has no fields".into(),
            _ => format!("it lacks {}", some_of(missing.iter().map(|(_, key)| key))),
        };
        Ok(Err(self.too_few(ready, indexes.len(), limit, &lack)))
    }

    /// Asks until the answer is yes or the time is over, and at least once.
    pub(super) fn poll(
        &self,
        limit: Duration,
        mut ask: impl FnMut() -> Result<bool>,
    ) -> Result<bool> {
        let (start, mut pause) = (Instant::now(), SHORTEST_PAUSE);
        loop {
            let asked = Instant::now();
            if ask()? {
                return Ok(true);
            }
            let Some(left) = limit.checked_sub(start.elapsed()) else { return Ok(false) };
            tensormill_process::go_on(&*self.merger.host().policy.observer)?;
            // A large request is slow to answer, and writers need their share of the store.
            let rest = pause.max(LONGEST_REST.min(asked.elapsed() * 2)).min(left);
            tensormill_process::fork::idle(|| thread::sleep(rest));
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Names the first of these fields that the partition does not have.
    pub(super) fn describe_unknown(&self, fields: &[&str]) -> Result<Option<String>> {
        let schema = self.schema()?;
        let unknown = fields.iter().find(|&&name| !schema.contains_key(name));
        Ok(unknown.map(|name| match schema.is_empty() {
            true => "it has no fields".into(),
            false => {
                format!("it has no field '{name}'; {}", text::suggest(name, chosen(&schema, None)))
            }
        }))
    }

    pub(super) fn timed_out(&self, ready: Vec<u64>, cause: String) -> TimedOut {
        TimedOut { ready, message: self.fault(cause).to_string() }
    }

    fn too_few(&self, ready: Vec<u64>, count: usize, limit: Duration, lack: &str) -> TimedOut {
        let (found, count) = (ready.len(), text::counted(count as u64, "sample"));
        self.timed_out(ready, format!("had {found} of {count} ready after {limit:?}; {lack}"))
    }

    /// These fields, or else all that the partition has now: sorted and distinct.
    fn named(&self, fields: Option<&[&str]>) -> Result<BTreeSet<String>> {
        match fields {
            Some(fields) => Ok(fields.iter().map(|&name| name.into()).collect()),
            None => Ok(self.schema()?.into_keys().collect()),
        }
    }
}

fn borrowed(names: &BTreeSet<String>) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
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
