//! A partition's claims, in memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;
use std::time::Instant;

use tensormill_core::{Error, Result};

use super::Partition;
use crate::backend::claims::{Lease, Ledger, Queue, millis};

#[derive(Default)]
pub struct Claims {
    queues: BTreeMap<String, Queue>,
    candidates: HashMap<String, BTreeSet<u64>>,
    takers: HashMap<String, BTreeMap<u64, String>>,
    leases: HashMap<String, Lease>,
    deadlines: BTreeSet<(i64, String)>,
}

impl Ledger for Partition {
    type Error = Error;

    fn now(&self) -> i64 {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        millis(START.elapsed())
    }

    fn next_with(&self, field: &str, from: u64) -> Result<Option<u64>> {
        Ok(self.cells.get(field).and_then(|column| Some(*column.range(from..).next()?.0)))
    }

    fn queues(&self) -> Result<Vec<Queue>> {
        Ok(self.claims.queues.values().cloned().collect())
    }

    fn save_queue(&mut self, queue: &Queue) -> Result<()> {
        self.claims.queues.insert(queue.id.clone(), queue.clone());
        Ok(())
    }

    fn next_candidate(&self, queue: &str, from: u64) -> Result<Option<u64>> {
        Ok(self.claims.candidates.get(queue).and_then(|all| all.range(from..).next().copied()))
    }

    fn set_candidate(&mut self, queue: &str, first: u64, is_one: bool) -> Result<()> {
        let all = self.claims.candidates.entry(queue.into()).or_default();
        let _ = if is_one { all.insert(first) } else { all.remove(&first) };
        Ok(())
    }

    fn taker(&self, task: &str, index: u64) -> Result<Option<String>> {
        Ok(self.claims.takers.get(task).and_then(|takers| takers.get(&index).cloned()))
    }

    fn set_taker(&mut self, task: &str, index: u64, id: Option<&str>) -> Result<()> {
        let takers = self.claims.takers.entry(task.into()).or_default();
        match id {
            Some(id) => takers.insert(index, id.into()),
            None => takers.remove(&index),
        };
        Ok(())
    }

    fn lease(&self, id: &str) -> Result<Option<Lease>> {
        Ok(self.claims.leases.get(id).cloned())
    }

    fn set_lease(&mut self, id: &str, lease: Option<&Lease>) -> Result<()> {
        let Claims { leases, deadlines, .. } = &mut self.claims;
        if let Some(earlier) = leases.remove(id) {
            deadlines.remove(&(earlier.deadline, id.into()));
        }
        deadlines.extend(lease.map(|lease| (lease.deadline, id.into())));
        leases.extend(lease.map(|lease| (id.into(), lease.clone())));
        Ok(())
    }

    fn overdue(&self, now: i64) -> Result<Vec<String>> {
        let late = self.claims.deadlines.iter().take_while(|(deadline, _)| *deadline <= now);
        Ok(late.map(|(_, id)| id.clone()).collect())
    }
}
