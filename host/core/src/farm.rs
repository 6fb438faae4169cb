//! Jobs that other machines may do, on their own copies of a dataset.

use serde_json::Value;

use crate::Result;

/// Each job's answer, in the jobs' order.
pub type Answers<'a> = Box<dyn Iterator<Item = Result<Vec<u8>>> + 'a>;

/// Has jobs on one dataset done. An answer must not depend on who gives it, or on how often.
pub trait Farm: Sync {
    /// How many jobs would keep it busy.
    fn width(&self) -> usize;

    /// Starts jobs of one kind. Each also gets `common`.
    fn run(&self, kind: &'static str, jobs: Vec<Value>, common: Vec<u8>) -> Answers<'_>;
}
