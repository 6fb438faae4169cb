//! Finding bad data, with [`Host::check`].

pub use tensormill_check::{CODES, Finding, Report, Severity};
use tensormill_core::{Dataset, Result, pipeline};

use crate::Host;
use crate::resolve::Native;

/// A partial download may lack thousands, which [`Host::check`] lists.
const MOST_ABSENT_FILES: usize = 3;

impl Host {
    /// Reads all of a dataset in search of bad data. `docs/check.md` lists what it looks for.
    pub fn check(&self, dataset: &Dataset) -> Result<Report> {
        tensormill_check::check(dataset, u64::MAX, &Native(self))
    }

    /// Warns of missing files and of fields of the wrong length, without reading any.
    #[doc(hidden)]
    pub fn look_over(&self, dataset: &Dataset) -> Result<()> {
        let absent = dataset.metadata().catalog.iter().flat_map(|catalog| catalog.absent_files());
        absent.take(MOST_ABSENT_FILES).try_for_each(|file| self.doubt(file))?;
        dataset.fields().try_for_each(|field| {
            dataset.check_length(field).or_else(|doubt| self.doubt(doubt))?;
            pipeline::check_chunks(field, &Native(self))
        })
    }
}
