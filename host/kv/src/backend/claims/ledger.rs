//! Claims in memory and in a file. `valkey/claim.lua` and `valkey/settle.lua` do the same on a server.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ClaimRequest, ClaimState, KEPT_WHEN_DONE, Settlement, millis};

/// The groups that a task may take, for one set of fields and one size of group.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Queue {
    pub id: String,
    task: String,
    fields: Vec<String>,
    group: u64,
    /// The start of the first group that the scan has not seen. `None` once it has seen all.
    cursor: Option<u64>,
}

/// A claim as a store keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    task: String,
    /// Empty once the claim is done.
    indexes: Vec<u64>,
    /// When the store drops it, by [`Ledger::now`].
    pub deadline: i64,
}

/// The lowest sample from `from` up that has all fields. `next` gives the same for one field.
fn seek<E>(
    fields: &[&str],
    mut from: u64,
    next: &impl Fn(&str, u64) -> Result<Option<u64>, E>,
) -> Result<Option<u64>, E> {
    let mut agreeing = 0;
    for field in fields.iter().cycle() {
        let Some(found) = next(field, from)? else { break };
        (agreeing, from) = (if found == from { agreeing + 1 } else { 1 }, found);
        if agreeing == fields.len() {
            return Ok(Some(from));
        }
    }
    Ok(None)
}

/// The lowest `count` samples that have all fields. `next` is as [`Ledger::next_with`].
pub fn first_ready<E>(
    fields: &[&str],
    count: usize,
    next: impl Fn(&str, u64) -> Result<Option<u64>, E>,
) -> Result<Vec<u64>, E> {
    let (mut found, mut from) = (Vec::new(), Some(0));
    while let Some(start) = from.filter(|_| found.len() < count) {
        let ready = seek(fields, start, &next)?;
        found.extend(ready);
        from = ready.and_then(|index| index.checked_add(1));
    }
    Ok(found)
}

/// One partition's records, while no one else can change them.
pub trait Ledger {
    type Error;

    /// The time in milliseconds.
    fn now(&self) -> i64;
    /// The lowest sample from `from` up that has this field.
    fn next_with(&self, field: &str, from: u64) -> Result<Option<u64>, Self::Error>;

    fn queues(&self) -> Result<Vec<Queue>, Self::Error>;
    fn save_queue(&mut self, queue: &Queue) -> Result<(), Self::Error>;

    /// The start of a queue's lowest candidate from `from` up.
    fn next_candidate(&self, queue: &str, from: u64) -> Result<Option<u64>, Self::Error>;
    fn set_candidate(&mut self, queue: &str, first: u64, is_one: bool) -> Result<(), Self::Error>;

    /// The id of the claim that has taken a sample, which may be long done.
    fn taker(&self, task: &str, index: u64) -> Result<Option<String>, Self::Error>;
    fn set_taker(&mut self, task: &str, index: u64, id: Option<&str>) -> Result<(), Self::Error>;

    fn lease(&self, id: &str) -> Result<Option<Lease>, Self::Error>;
    fn set_lease(&mut self, id: &str, lease: Option<&Lease>) -> Result<(), Self::Error>;
    /// The ids of the claims whose deadline is at most `now`.
    fn overdue(&self, now: i64) -> Result<Vec<String>, Self::Error>;

    /// As [`Backend::claim`](crate::Backend::claim).
    fn claim(&mut self, request: &ClaimRequest<'_>) -> Result<Vec<u64>, Self::Error> {
        let ClaimRequest { id, task, fields, group, count, lease } = *request;
        for late in self.overdue(self.now())? {
            self.drop_claim(&late)?;
        }
        let name = request.queue();
        let stored = self.queues()?.into_iter().find(|queue| queue.id == name);
        let mut queue = stored.clone().unwrap_or_else(|| {
            let fields = fields.iter().map(|&field| field.into()).collect();
            Queue { id: name, task: task.into(), fields, group, cursor: Some(0) }
        });
        let (wanted, mut found, mut from) = ((count / group) as usize, Vec::new(), Some(0));
        while let Some(start) = from.filter(|_| found.len() < wanted)
            && let Some(first) = self.next_candidate(&queue.id, start)?
        {
            match self.is_free(request, first)? {
                true => found.push(first),
                false => self.set_candidate(&queue.id, first, false)?,
            }
            from = first.checked_add(1);
        }
        let candidates = found.len();
        while let Some(start) = queue.cursor.filter(|_| found.len() < wanted) {
            let ready = seek(fields, start, &|field, from| self.next_with(field, from))?;
            let first = ready.map(|index| index - index % group);
            queue.cursor = first.and_then(|first| first.checked_add(group));
            if let Some(first) = first
                && self.is_free(request, first)?
            {
                found.push(first);
            }
        }
        if stored.as_ref() != Some(&queue) {
            self.save_queue(&queue)?;
        }

        let indexes = Vec::from_iter(found.iter().flat_map(|&it| it..=it + (group - 1)));
        let (candidates, scanned) = found.split_at(candidates);
        if found.len() < wanted {
            scanned.iter().try_for_each(|&first| self.set_candidate(&queue.id, first, true))?;
            return Ok(indexes);
        }
        candidates.iter().try_for_each(|&first| self.set_candidate(&queue.id, first, false))?;
        indexes.iter().try_for_each(|&index| self.set_taker(task, index, Some(id)))?;
        let lease = Lease { task: task.into(), indexes, deadline: self.now() + millis(lease) };
        self.set_lease(id, Some(&lease)).map(|()| lease.indexes)
    }

    /// As [`Backend::settle`](crate::Backend::settle).
    fn settle(&mut self, id: &str, settlement: Settlement) -> Result<ClaimState, Self::Error> {
        let now = self.now();
        let mut lease = match self.lease(id)? {
            Some(lease) if lease.indexes.is_empty() => return Ok(ClaimState::Done),
            Some(lease) if lease.deadline > now => lease,
            _ => return Ok(ClaimState::Gone),
        };
        if settlement != Settlement::Release && self.has_new_sample(id, &lease)? {
            return self.drop_claim(id).map(|()| ClaimState::Gone);
        }
        match settlement {
            Settlement::Release => return self.drop_claim(id).map(|()| ClaimState::Held),
            Settlement::Renew(time) => lease.deadline = now + millis(time),
            Settlement::Done => {
                (lease.indexes, lease.deadline) = (Vec::new(), now + millis(KEPT_WHEN_DONE));
            }
        }
        self.set_lease(id, Some(&lease)).map(|()| ClaimState::Held)
    }

    /// Whether one of a claim's samples has been cleared, and its index given to another. The
    /// claim's holder may have read that one, which the task hands out again.
    fn has_new_sample(&self, id: &str, lease: &Lease) -> Result<bool, Self::Error> {
        for &index in &lease.indexes {
            if self.taker(&lease.task, index)?.as_deref() == Some(id) {
                continue;
            }
            let queues = self.queues()?.into_iter().filter(|queue| queue.task == lease.task);
            for field in queues.flat_map(|queue| queue.fields) {
                if self.next_with(&field, index)? == Some(index) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Tells the queues of cells that were put.
    fn announce(&mut self, cells: &[(u64, &str)]) -> Result<(), Self::Error> {
        for queue in self.queues()? {
            let needed = cells.iter().filter(|(_, name)| queue.fields.iter().any(|it| it == name));
            self.offer(&queue, needed.map(|&(index, _)| index))?;
        }
        Ok(())
    }

    /// Has the tasks forget those of these samples that have none of the partition's `fields` left.
    fn forget(&mut self, samples: &BTreeSet<u64>, fields: &[&str]) -> Result<(), Self::Error> {
        let tasks = BTreeSet::from_iter(self.queues()?.into_iter().map(|queue| queue.task));
        'samples: for &index in samples.iter().filter(|_| !tasks.is_empty()) {
            for field in fields {
                if self.next_with(field, index)? == Some(index) {
                    continue 'samples;
                }
            }
            tasks.iter().try_for_each(|task| self.set_taker(task, index, None))?;
        }
        Ok(())
    }

    /// Whether the group that starts at `first` is whole, and no claim of the task has any of it.
    fn is_free(&self, request: &ClaimRequest<'_>, first: u64) -> Result<bool, Self::Error> {
        let Some(last) = first.checked_add(request.group - 1) else { return Ok(false) };
        for index in first..=last {
            for field in request.fields {
                if self.next_with(field, index)? != Some(index) {
                    return Ok(false);
                }
            }
            if self.taker(request.task, index)?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Has a queue look at these samples' groups again, unless its scan has yet to get there.
    fn offer(
        &mut self,
        queue: &Queue,
        samples: impl Iterator<Item = u64>,
    ) -> Result<(), Self::Error> {
        let groups = samples.map(|index| index - index % queue.group.max(1));
        let behind = groups.filter(|&first| queue.cursor.is_none_or(|cursor| first < cursor));
        let behind = BTreeSet::from_iter(behind);
        behind.into_iter().try_for_each(|first| self.set_candidate(&queue.id, first, true))
    }

    /// Ends a claim. Its samples return to the pool unless it is done.
    fn drop_claim(&mut self, id: &str) -> Result<(), Self::Error> {
        let Some(Lease { task, indexes, .. }) = self.lease(id)? else { return Ok(()) };
        for &index in &indexes {
            // The sample may have been cleared, and its index given to another.
            if self.taker(&task, index)?.as_deref() == Some(id) {
                self.set_taker(&task, index, None)?;
            }
        }
        for queue in self.queues()?.iter().filter(|queue| queue.task == task) {
            self.offer(queue, indexes.iter().copied())?;
        }
        self.set_lease(id, None)
    }
}
