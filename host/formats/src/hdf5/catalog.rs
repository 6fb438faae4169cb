//! Holding what a file says of its demos against them.

use std::collections::{BTreeMap, BTreeSet};

use tensormill_core::{Catalog, Discrepancy, Result, StoredStatistics};

use super::demo::Demo;

pub(super) struct Claims(Vec<Discrepancy>);

impl Claims {
    /// `masks` are the names of each split's demos.
    pub fn new(demos: &[Demo], masks: &BTreeMap<String, Vec<String>>) -> Self {
        let fault =
            |episode, message| Discrepancy { field: None, episode, is_harmless: false, message };
        let miscounted = (0..).zip(demos).filter_map(|(episode, Demo { samples, length, .. })| {
            let claimed = samples.filter(|&it| it != *length as f64)?;
            Some(fault(
                Some(episode),
                format!("its num_samples is {claimed}, and it has {length} frames"),
            ))
        });
        let names = BTreeSet::from_iter(demos.iter().map(|demo| &demo.name));
        let misnamed = masks.iter().filter_map(|(split, listed)| {
            let absent = listed.iter().find(|name| !names.contains(name))?;
            Some(fault(None, format!("mask/{split} lists {absent}, which does not exist")))
        });
        Self(miscounted.chain(misnamed).collect())
    }
}

impl Catalog for Claims {
    fn statistics(&self) -> Result<Option<StoredStatistics>> {
        Ok(None)
    }

    fn discrepancies(&self) -> Vec<Discrepancy> {
        self.0.clone()
    }
}
