//! Claiming ready samples, so that each goes to one consumer of a task.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use tensormill_core::{Error, Result, text};

use super::{Store, TimedOut};
use crate::{ClaimRequest, ClaimState, Settlement, check_name};

/// What a consumer wants to [`claim`](Store::claim).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClaimOptions<'a> {
    /// Each sample goes to one claim of a task. Tasks are independent of each other.
    pub task: &'a str,
    /// How many samples to take. It must be a multiple of `group`.
    pub count: u64,
    /// Only whole groups are taken: the indexes from a multiple of this up to the next.
    pub group: u64,
    /// How long the claim lasts unless it is renewed.
    pub lease: Duration,
}

impl<'a> ClaimOptions<'a> {
    /// The most samples in one claim. A server makes other clients wait while it hands them out.
    pub const MOST_SAMPLES: u64 = 1 << 20;

    /// Any `count` samples, for a minute.
    pub fn new(task: &'a str, count: u64) -> Self {
        Self { task, count, group: 1, lease: Duration::from_secs(60) }
    }

    /// Sets [`group`](field@Self::group).
    pub fn group(self, group: u64) -> Self {
        Self { group, ..self }
    }

    /// Sets [`lease`](field@Self::lease).
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    fn check(&self) -> Result<()> {
        let Self { task, count, group, lease } = *self;
        check_name("task", task)?;
        if !(1..=Self::MOST_SAMPLES).contains(&count) {
            let most = text::grouped(Self::MOST_SAMPLES);
            return Err(Error::usage(format!("a claim takes 1 to {most} samples, not {count}")));
        }
        if !count.is_multiple_of(group) {
            let cause = format!("count is in samples, and {count} make no whole groups of {group}");
            return Err(Error::usage(cause));
        }
        check_lease(lease)
    }
}

fn check_lease(lease: Duration) -> Result<()> {
    if lease.is_zero() { Err(Error::usage("a lease must be longer than 0 s")) } else { Ok(()) }
}

/// Samples that no other consumer of the task gets while the lease runs. Dropping it changes
/// nothing: its samples return to the pool when the lease runs out.
#[derive(Clone)]
pub struct Claim {
    store: Store,
    id: String,
    indexes: Vec<u64>,
}

/// A claim that is no longer its consumer's. Another consumer may have its samples.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimLost(String);

impl fmt::Display for ClaimLost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ClaimLost {}

impl Store {
    /// Waits until enough samples have these fields and are free for the task, and takes those with
    /// the lowest indexes. It takes all that it was asked for, or none.
    pub fn claim(
        &self,
        fields: &[&str],
        options: ClaimOptions<'_>,
        limit: Duration,
    ) -> Result<Result<Claim, TimedOut>> {
        options.check()?;
        fields.iter().try_for_each(|name| check_name("field", name))?;
        if fields.is_empty() {
            return Err(Error::usage("a claim must name the fields that it needs"));
        }
        let ClaimOptions { task, count, group, lease } = options;
        let fields = &Vec::from_iter(BTreeSet::from_iter(fields.iter().copied()));
        let id = format!("{:032x}", tensormill_process::unique());
        let request = ClaimRequest { id: &id, task, fields, group, count, lease };
        let mut indexes = Vec::new();
        let is_claimed = self.poll(limit, || {
            indexes = self.backend.claim(&self.partition, &request)?;
            Ok(indexes.len() as u64 == count)
        })?;
        if is_claimed {
            return Ok(Ok(self.resume_claim(&id, indexes)));
        }
        let groups = if group > 1 { format!(" in whole groups of {group}") } else { String::new() };
        let (found, count) = (indexes.len(), text::counted(count, "sample"));
        let hint = self.describe_unknown(fields)?.map_or(String::new(), |it| format!("; {it}"));
        let cause =
            format!("had {found} of {count} free for task '{task}'{groups} after {limit:?}");
        Ok(Err(self.timed_out(indexes, cause + &hint)))
    }

    /// The claim of this partition that has this [`id`](Claim::id), as in another process.
    pub fn resume_claim(&self, id: &str, indexes: Vec<u64>) -> Claim {
        Claim { store: self.clone(), id: id.into(), indexes }
    }
}

impl Claim {
    /// The samples, ascending.
    pub fn indexes(&self) -> &[u64] {
        &self.indexes
    }

    /// What the store knows it by.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Ends it, so that its task never gets these samples again. This is safe to repeat.
    pub fn done(&self) -> Result<Result<(), ClaimLost>> {
        self.settle(Settlement::Done).map(|state| self.unless_gone(state))
    }

    /// Returns its samples to the pool. Nothing happens if they are back there already.
    pub fn release(&self) -> Result<()> {
        match self.settle(Settlement::Release)? {
            ClaimState::Done => Err(Error::usage("a claim that is done cannot be released")),
            _ => Ok(()),
        }
    }

    /// Has it last for `lease` from now.
    pub fn renew(&self, lease: Duration) -> Result<Result<(), ClaimLost>> {
        check_lease(lease)?;
        match self.settle(Settlement::Renew(lease))? {
            ClaimState::Done => Err(Error::usage("a claim that is done cannot be renewed")),
            state => Ok(self.unless_gone(state)),
        }
    }

    fn settle(&self, settlement: Settlement) -> Result<ClaimState> {
        self.store.backend.settle(&self.store.partition, &self.id, settlement)
    }

    fn unless_gone(&self, state: ClaimState) -> Result<(), ClaimLost> {
        if state != ClaimState::Gone {
            return Ok(());
        }
        let cause = "no longer has this claim: its lease has run out, it was released, or the \
                     partition or a sample was cleared or lost";
        Err(ClaimLost(self.store.fault(cause.into()).to_string()))
    }
}
