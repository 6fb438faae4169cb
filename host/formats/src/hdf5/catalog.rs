//! Holding what a file says of its demos against them.

use std::collections::BTreeSet;

use hdf5_pure::Group;
use tensormill_core::{Catalog, Discrepancy, Error, Result, StoredStatistics};

use super::attributes;

pub(super) struct Demos {
    pub root: Group,
    /// Each one's name, group and frames.
    pub lengths: Vec<(String, Group, u64)>,
}

impl Catalog for Demos {
    fn statistics(&self) -> Result<Option<StoredStatistics>> {
        Ok(None)
    }

    fn absent_files(&self) -> Vec<Error> {
        Vec::new()
    }

    fn discrepancies(&self) -> Vec<Discrepancy> {
        let fault =
            |episode, message| Discrepancy { field: None, episode, is_harmless: false, message };
        let miscounted = (0..).zip(&self.lengths).filter_map(|(episode, (_, group, length))| {
            let claimed = attributes::samples(group).filter(|&it| it != *length as f64)?;
            Some(fault(
                Some(episode),
                format!("its num_samples is {claimed}, and it has {length} frames"),
            ))
        });
        let names = BTreeSet::from_iter(self.lengths.iter().map(|(name, ..)| name));
        let misnamed = attributes::masks(&self.root).filter_map(|(split, listed)| {
            let absent = listed.iter().find(|name| !names.contains(name))?;
            Some(fault(None, format!("mask/{split} lists {absent}, which does not exist")))
        });
        miscounted.chain(misnamed).collect()
    }
}
