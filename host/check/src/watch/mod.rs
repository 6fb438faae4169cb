//! The checks that look at a field's frames in order.

mod motion;
mod numbering;
mod time;
mod values;

pub use motion::{Jumps, Stillness};
pub use numbering::Numbering;
pub use time::Timestamps;
pub use values::{Extremes, NonFinite};

use crate::finding::{EpisodeFrame, Finding};

pub trait Watch {
    fn frame(&mut self, place: EpisodeFrame, values: &[f64], found: &mut Vec<Finding>);

    /// `last` is the frame that was just given.
    fn end_episode(&mut self, _last: EpisodeFrame, _found: &mut Vec<Finding>) {}

    fn finish(&mut self, _found: &mut Vec<Finding>) {}

    /// Whether this watch is worth reading a wide field again for.
    fn needs_frames(&self) -> bool {
        true
    }
}

/// One finding for an episode: the first of its kind, and how many more there are.
#[derive(Default)]
struct Tally {
    first: Option<Finding>,
    frames: u64,
}

impl Tally {
    fn add(&mut self, finding: impl FnOnce() -> Finding) {
        self.first.get_or_insert_with(finding);
        self.frames += 1;
    }

    fn flush(&mut self, found: &mut Vec<Finding>) {
        let Self { first: Some(mut first), frames } = std::mem::take(self) else { return };
        if frames > 1 {
            first.message += &format!(", and so in {} more of the episode's frames", frames - 1);
        }
        found.push(first);
    }
}
