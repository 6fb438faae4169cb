//! Finding bad data, with [`Host::check`].

pub use tensormill_check::{CODES, Finding, Report, Severity};
use tensormill_core::{Dataset, Error, Result, pipeline};

use crate::Host;
use crate::resolve::Native;

/// A partial download may lack thousands, which [`Host::check`] lists.
const MOST_ABSENT_FILES: usize = 3;

impl Host {
    /// Reads all of a dataset in search of bad data. `docs/check.md` lists what it looks for.
    pub fn check(&self, dataset: &Dataset) -> Result<Report> {
        tensormill_check::check(dataset, u64::MAX, &Native(self))
    }

    /// Warns of missing or damaged files and of fields of the wrong length, without reading any.
    #[doc(hidden)]
    pub fn look_over(&self, dataset: &Dataset) -> Result<()> {
        let mut causes = Vec::from_iter(dataset.metadata().damaged.values());
        causes.dedup();
        for cause in causes.into_iter().take(MOST_ABSENT_FILES) {
            self.doubt(Error::file(dataset.origin(), cause))?;
        }
        self.look_over_fields(dataset)
    }

    /// The part of that which a read of whole fields would not bring to light.
    #[doc(hidden)]
    pub fn look_over_fields(&self, dataset: &Dataset) -> Result<()> {
        dataset.fields().try_for_each(|field| {
            dataset.check_length(field).or_else(|doubt| self.doubt(doubt))?;
            pipeline::check_chunks(field, &Native(self))
        })
    }
}
