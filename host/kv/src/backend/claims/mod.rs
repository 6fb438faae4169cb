//! Handing each ready sample to one consumer of a task.
//!
//! A task notes the samples that it has **taken**. For each set of fields and size of group that
//! its consumers ask for, it has a **queue**, which scans the partition's indexes once. A put or a
//! release behind the queue's cursor makes its group a **candidate**, which the next claim looks at
//! again. So a claim costs by what is new, however many samples the partition has.

mod ledger;

use std::time::Duration;

use twox_hash::XxHash3_128;

pub use ledger::{Lease, Ledger, Queue, first_ready};

/// How long a finished claim is remembered, so that a repeated `done` succeeds.
pub const KEPT_WHEN_DONE: Duration = Duration::from_secs(3600);

/// What a consumer asks a [`Backend`](crate::Backend) for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClaimRequest<'a> {
    /// The new claim's id, which no other has.
    pub id: &'a str,
    /// Each sample goes to one claim of this task.
    pub task: &'a str,
    /// The fields that a sample needs: at least one, sorted and distinct.
    pub fields: &'a [&'a str],
    /// The samples in a group.
    pub group: u64,
    /// How many samples to claim. It is a multiple of `group`.
    pub count: u64,
    /// How long the claim lasts.
    pub lease: Duration,
}

/// What a consumer does with a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settlement {
    /// Its samples are never handed out for its task again.
    Done,
    /// Its samples return to the pool.
    Release,
    /// It lasts this long from now.
    Renew(Duration),
}

/// What has become of a claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimState {
    /// Its lease is running.
    Held,
    /// It has been finished.
    Done,
    /// It was released, its lease has run out, its partition was cleared, or a sample was replaced.
    Gone,
}

impl ClaimRequest<'_> {
    /// The id of the queue that serves it.
    pub(super) fn queue(&self) -> String {
        let name = format!("{}\0{}\0{}", self.task, self.group, self.fields.join("\0"));
        format!("{:032x}", XxHash3_128::oneshot(name.as_bytes()))
    }
}

/// Whole milliseconds, and at most a century, which every store can add to the time.
pub fn millis(time: Duration) -> i64 {
    const CENTURY: u128 = 100 * 365 * 24 * 3_600_000;
    time.as_nanos().div_ceil(1_000_000).min(CENTURY) as i64
}
