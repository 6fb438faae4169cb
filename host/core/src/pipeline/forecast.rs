//! Which frames the coming batches will want, so that the cache can keep just those.
//!
//! An epoch's order is known in advance. Dropping the frame whose next use is farthest off is the
//! best that any cache can do, and lets a small one save many keyframes from being decoded twice.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Ticket;
use super::selection::Selection;
use super::stream::spans;
use crate::Result;
use crate::cache::Worth;

/// A forecast ends with the batch that brings it to this many uses, and then the next is made.
const MOST_USES: usize = 1 << 20;

pub struct Forecast {
    /// For each window, the coming uses of its frames, sorted. A window without a forecast has
    /// none.
    uses: Vec<Vec<Use>>,
    batches: u32,
    /// For each window, whether this forecast has set the worth of its cached frames.
    is_applied: Vec<AtomicBool>,
}

struct Use {
    frame: u64,
    batch: u32,
    /// Batches are made side by side, so an earlier one may still be to come.
    is_past: AtomicBool,
}

impl Forecast {
    /// Reads ahead through some tickets, for the fields of these windows.
    pub fn new(
        mut tickets: impl Iterator<Item = Result<Ticket>>,
        windows: &[usize],
        selection: &Selection,
    ) -> Self {
        let count = windows.iter().max().map_or(0, |last| last + 1);
        let mut uses = Vec::from_iter((0..count).map(|_| Vec::new()));
        let mut batches = 0;
        // An error is left for the batch that it belongs to.
        while uses.iter().map(Vec::len).sum::<usize>() < MOST_USES
            && let Some(Ok(ticket)) = tickets.next()
        {
            for &window in windows {
                let frames = spans(ticket.runs(window)).flatten().take(MOST_USES);
                let frames = frames.filter_map(|index| selection.stored_frame(index));
                let new = |frame| Use { frame, batch: batches, is_past: false.into() };
                uses[window].extend(frames.map(new));
            }
            batches += 1;
        }
        for uses in &mut uses {
            uses.sort_unstable_by_key(|it| (it.frame, it.batch));
            uses.dedup_by_key(|it| (it.frame, it.batch));
        }
        Self { uses, batches, is_applied: (0..count).map(|_| false.into()).collect() }
    }

    /// How many batches it covers.
    pub fn batches(&self) -> u32 {
        self.batches
    }

    /// Returns true only the first time that it is called for a window.
    pub fn is_new_to(&self, window: usize) -> bool {
        self.is_applied.get(window).is_some_and(|it| !it.swap(true, Relaxed))
    }

    fn uses_of(&self, window: usize, frame: u64) -> impl Iterator<Item = &Use> {
        let uses = self.uses.get(window).map_or(&[][..], Vec::as_slice);
        uses[uses.partition_point(|it| it.frame < frame)..]
            .iter()
            .take_while(move |it| it.frame == frame)
    }

    /// Notes that one of its batches has got a frame.
    pub fn mark(&self, window: usize, frame: u64, batch: u32) {
        let own = self.uses_of(window, frame).find(|it| it.batch == batch);
        own.iter().for_each(|it| it.is_past.store(true, Relaxed));
    }

    /// A frame's worth in the cache: higher the sooner it is wanted again, and 0 if no use is
    /// known.
    pub fn worth(&self, window: usize, frame: u64) -> Worth {
        let next = self.uses_of(window, frame).find(|it| !it.is_past.load(Relaxed));
        next.map_or(0, |it| (u32::MAX - it.batch).into())
    }
}

impl std::fmt::Debug for Forecast {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Forecast({} batches)", self.batches)
    }
}
