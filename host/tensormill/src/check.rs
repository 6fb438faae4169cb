//! Finding bad data, with [`Host::check`].

pub use tensormill_check::{CODES, Finding, Report, Severity};
use tensormill_core::{Dataset, Result, lerobot_entry, pipeline};

use crate::Host;
use crate::resolve::HostEnvironment;

impl Host {
    /// Reads all of a dataset in search of bad data. `docs/reference/findings.md` lists what it looks for.
    pub fn check(&self, dataset: &Dataset) -> Result<Report> {
        tensormill_check::check(dataset, u64::MAX, &HostEnvironment::new(self))
    }

    /// The findings of [`check`](Self::check) that show a stored measure of one field to be wrong.
    #[doc(hidden)]
    pub fn wrong_measures(&self, dataset: &Dataset, field: &str) -> Result<Vec<Finding>> {
        tensormill_check::wrong_measures(
            dataset,
            dataset.field(field)?,
            &HostEnvironment::new(self),
        )
    }

    /// A field's entry in LeRobot's `stats.json`, computed afresh.
    #[doc(hidden)]
    pub fn lerobot_entry(
        &self,
        dataset: &Dataset,
        field: &str,
        options: &pipeline::StatisticsOptions,
    ) -> Result<serde_json::Value> {
        let stored = dataset.stored_statistics().ok().flatten();
        let means = stored.and_then(|all| Some(all.fields.get(field)?.get("mean")?.len()));
        lerobot_entry(dataset, dataset.field(field)?, means, options, &HostEnvironment::new(self))
    }

    /// Warns of missing or damaged files, of absent chunks, and of fields of the wrong length. It
    /// reads no field, so it is quick.
    pub fn survey(&self, dataset: &Dataset) -> Result<()> {
        pipeline::survey(dataset, &HostEnvironment::new(self))
    }

    /// Warns only of what a read of whole fields would not notice: absent chunks and wrong lengths.
    pub fn survey_fields(&self, dataset: &Dataset) -> Result<()> {
        pipeline::survey_fields(dataset, &HostEnvironment::new(self))
    }
}
