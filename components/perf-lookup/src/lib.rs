//! The latency of operators: measured where a profile has the call, and estimated where it has not.

mod catalog;
mod choice;
mod kernels;
mod lookup;
mod mapping;
mod miss;
mod model;
mod names;
mod rules;
mod table;
mod tensor;
mod view;

use std::collections::BTreeMap;

use serde::Deserialize;
use tensormill_sdk::perf_lookup::{self as wit, Answer, Call, Estimate, Profile, Source};
use tensormill_sdk::{Error, Result};

use catalog::Catalog;
use mapping::Mapping;
use table::Table;

/// The part of TensorCast's `op_mapping.yaml` that is used.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    operator_mappings: BTreeMap<String, mapping::Entry>,
}

/// The built-in source.
pub struct Profiles {
    mapping: Mapping,
    catalog: Catalog,
}

tensormill_sdk::export_perf_lookup!(Profiles);

impl Source for Profiles {
    type Config = Config;

    fn new(config: Config, profile: Profile) -> Result<Self> {
        let mapping = Mapping::new(config.operator_mappings);
        Ok(Self { catalog: Catalog::new(profile, &mapping)?, mapping })
    }

    fn lookup(&self, call: &Call) -> Result<Answer> {
        Ok(lookup::answer(&self.catalog, &self.mapping, call))
    }

    fn tables(&self) -> Vec<wit::Table> {
        self.catalog.tables.iter().map(|table| table.rows.clone()).collect()
    }

    fn fit(&self, table: usize) -> Result<Option<Vec<u8>>> {
        self.table(table)?.fit_step()
    }

    fn estimate(&self, table: usize, points: &[f64]) -> Result<Vec<Estimate>> {
        let table = self.table(table)?;
        let axes = table.rows.axes.len();
        if !points.len().is_multiple_of(axes) {
            return Err(Error::new(format!("each point must have {axes} values")));
        }
        for (at, point) in points.chunks(axes).enumerate() {
            table.check(point).map_err(|it| Error::new(format!("point {at}: {}", it.note)))?;
        }
        Ok(table.estimate(points).map(|(estimate, _)| estimate).collect())
    }
}

impl Profiles {
    fn table(&self, at: usize) -> Result<&Table> {
        self.catalog.tables.get(at).ok_or_else(|| Error::new(format!("there is no table {at}")))
    }
}
