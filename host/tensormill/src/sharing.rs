//! One memory budget for the ranks and workers on a machine.

use std::sync::Arc;

use tensormill_core::Dataset;
use tensormill_core::sharing::{Placement, SharedCache, hash};

use crate::{Host, memory};

/// The variables in which launchers say how many ranks a machine has.
const LAUNCHERS: [&str; 4] = [
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
];
/// Without one, a machine is taken to have this many ranks at most.
const USUAL_RANKS: u64 = 8;
/// A smaller field is not worth the search for it among the other processes.
const FEWEST_SHARED_BYTES: u64 = 4_000_000;

/// What a front knows of a loader's other processes, beyond its ranks.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Kinship {
    /// None is expected. One that is forked anyway shares with its siblings.
    #[default]
    Alone,
    /// Workers may be started from it. What they cache is to outlast them.
    Parent,
    /// It is a copy of another process's loader.
    Worker,
}

/// How one loader shares its budget.
pub struct Sharing {
    pub ranks: u64,
    kinship: Kinship,
    budget: u64,
    /// The same for all who draw on that budget.
    group: u128,
    may_grow: fn() -> bool,
    process: u32,
    /// Found when it is first needed.
    #[cfg(target_os = "linux")]
    ring: std::sync::OnceLock<Option<tensormill_process::shared::Ring>>,
}

fn ranks_here(world_size: u64) -> u64 {
    // Slurm writes `8(x2),4`.
    let first_number =
        |text: String| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let stated = LAUNCHERS.iter().filter_map(|name| first_number(std::env::var(name).ok()?));
    stated.max().unwrap_or(world_size.min(USUAL_RANKS)).max(1)
}

impl Sharing {
    /// The default budget is the machine's. One that was given is that of its dataset's loaders.
    pub fn new(host: &Host, dataset: &Dataset, world_size: u64, kinship: Kinship) -> Self {
        let budget = host.whole_budget();
        let datasets = dataset.sources().iter().map(|it| &it.dataset).chain([dataset]);
        let owner = match host.memory_bytes {
            Some(_) => {
                format!("{:?}", Vec::from_iter(datasets.map(|it| &it.metadata().storage.location)))
            }
            None => memory::pool_name(),
        };
        Self {
            ranks: ranks_here(world_size),
            kinship,
            budget,
            group: hash(&[env!("CARGO_PKG_VERSION"), &budget.to_string(), &owner]),
            may_grow: host.memory_gauge(),
            process: std::process::id(),
            #[cfg(target_os = "linux")]
            ring: Default::default(),
        }
    }

    pub fn place_field(&self, key: Option<u128>, bytes: u64) -> Placement {
        if bytes < FEWEST_SHARED_BYTES || (self.ranks == 1 && self.kinship == Kinship::Alone) {
            return Placement::Private;
        }
        let fits_each = bytes.saturating_mul(self.ranks) <= self.budget;
        let unshared = if fits_each { Placement::Private } else { Placement::Streamed };
        key.and_then(|key| self.share_field(key, bytes)).unwrap_or(unshared)
    }
}

#[cfg(not(target_os = "linux"))]
impl Sharing {
    fn share_field(&self, _: u128, _: u64) -> Option<Placement> {
        None
    }

    pub fn cache(self: &Arc<Self>) -> Option<Arc<dyn SharedCache>> {
        None
    }
}

#[cfg(target_os = "linux")]
mod linux {
    use tensormill_process::shared::{Group, Ring};

    use super::*;

    impl Sharing {
        pub(super) fn share_field(&self, key: u128, bytes: u64) -> Option<Placement> {
            Some(match Group(self.group).field(key, bytes, self.budget).ok()? {
                Some(file) => Placement::Shared(Box::new(file)),
                // One process's loaders have a budget each.
                None if self.ranks == 1 && self.kinship == Kinship::Parent => Placement::Private,
                None => Placement::Streamed,
            })
        }

        pub fn cache(self: &Arc<Self>) -> Option<Arc<dyn SharedCache>> {
            if self.kinship == Kinship::Parent {
                self.ring();
            }
            Some(self.clone())
        }

        /// The rest of the budget is for each process's batches, indexes and decoders.
        fn ring(&self) -> Option<&Ring> {
            // A rank has some batches in hand however small its part of the budget is.
            const RANK_BYTES: u64 = 64_000_000;
            let left = self.budget.saturating_sub(self.ranks.saturating_mul(RANK_BYTES));
            let bytes = left.clamp(self.budget / 2, (self.budget / 3 * 2).max(self.budget / 2));
            self.ring.get_or_init(|| Group(self.group).ring(bytes, self.may_grow).ok()).as_ref()
        }
    }

    impl SharedCache for Sharing {
        fn capacity(&self) -> Option<u64> {
            let has_kin = self.ranks > 1
                || self.kinship == Kinship::Worker
                || self.process != std::process::id();
            has_kin.then(|| self.ring()).flatten().map(Ring::capacity)
        }

        fn unique(&self) -> u128 {
            tensormill_process::unique()
        }

        fn holds(&self, key: u128) -> bool {
            self.ring().is_some_and(|ring| ring.holds(key))
        }

        fn get<'a>(&self, key: u128, buffer: &'a mut Vec<u8>) -> Option<&'a [u8]> {
            self.ring()?.get(key, buffer)
        }

        fn put(&self, key: u128, bytes: &[u8]) {
            self.ring().into_iter().for_each(|ring| ring.put(key, bytes));
        }

        fn claim(&self, key: u128, waits: bool) -> Option<u64> {
            self.ring().map_or(Some(0), |ring| ring.claim(key, waits))
        }

        fn release(&self, key: u128, claim: u64) {
            self.ring().into_iter().for_each(|ring| ring.release(key, claim));
        }
    }
}
