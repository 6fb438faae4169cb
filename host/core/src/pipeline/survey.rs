//! Warning of what is wrong with a dataset's files, without reading their contents.

use super::frames::check_chunks;
use crate::{Dataset, Environment, Error, Result};

/// A partial download may lack thousands of files. `check` lists them all.
const MOST_DAMAGED_FILES: usize = 3;

/// Warns of missing or damaged files, of absent chunks, and of fields of the wrong length.
pub fn survey(dataset: &Dataset, environment: &dyn Environment) -> Result<()> {
    let mut causes = Vec::from_iter(dataset.metadata().damaged.values());
    causes.dedup();
    for cause in causes.into_iter().take(MOST_DAMAGED_FILES) {
        environment.warn_or_refuse(Error::file(dataset.origin(), cause))?;
    }
    survey_fields(dataset, environment)
}

/// Warns only of what a read of whole fields would not notice: absent chunks and wrong lengths.
pub fn survey_fields(dataset: &Dataset, environment: &dyn Environment) -> Result<()> {
    dataset.fields().try_for_each(|field| {
        dataset.check_length(field).or_else(|fault| environment.warn_or_refuse(fault))?;
        check_chunks(field, environment)
    })
}
