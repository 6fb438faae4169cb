//! Statistics: computing them and exporting them.

use std::io::Write;
use std::path::Path;

use tensormill_core::component::Accumulator;
use tensormill_core::pipeline::{self, StatisticsOptions};
use tensormill_core::recipe::Recipe;
use tensormill_core::{
    Dataset, Environment, FieldSchema, Result, Role, StatisticsFormat, Summary,
    export_frozen_statistics, export_statistics,
};

use crate::resolve::HostEnvironment;
use crate::{FrozenRecipe, Host};
use tensormill_files::write_atomically;

impl Host {
    /// The statistics of one field, in bounded memory.
    ///
    /// ```
    /// use tensormill::{Dataset, Host, StatisticsOptions, Tensor};
    ///
    /// let dataset = Dataset::from_tensors([("x", Tensor::from_slice(&[2], &[0u8, 255])?)], None)?;
    /// let summary = Host::new().statistics(&dataset, "x", &StatisticsOptions::new())?;
    /// assert_eq!(summary.std, [127.5]);
    /// # Ok::<(), tensormill::Error>(())
    /// ```
    pub fn statistics(
        &self,
        dataset: &Dataset,
        field: &str,
        options: &StatisticsOptions,
    ) -> Result<Summary> {
        pipeline::summarize(dataset, field, options, &HostEnvironment::new(self))
    }

    /// The names of all readable fields, but for cameras that lack a video of these episodes.
    pub fn complete_fields<'a>(
        &self,
        dataset: &'a Dataset,
        options: &StatisticsOptions,
    ) -> Result<Vec<&'a str>> {
        pipeline::complete_fields(dataset, options, &HostEnvironment::new(self))
    }

    /// Statistics of blocks that the caller streams past, or splits among workers and merges.
    pub fn accumulator(
        &self,
        field: &FieldSchema,
        quantiles: &[f64],
    ) -> Result<Box<dyn Accumulator>> {
        let config = serde_json::json!({ "quantiles": quantiles }).to_string();
        HostEnvironment::new(self).component(Role::Statistics)?.accumulator(&config, field)
    }

    /// Writes LeRobot's `stats.json` or openpi's `norm_stats.json`, atomically.
    ///
    /// They are those that training with the recipe uses. LeRobot's file has the recipe's other
    /// fields too, or all, as they are stored.
    pub fn export_statistics(
        &self,
        dataset: &Dataset,
        recipe: &Recipe,
        format: StatisticsFormat,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        let statistics = export_statistics(dataset, recipe, format, &HostEnvironment::new(self))?;
        write_atomically(path, |out| writeln!(out, "{statistics:#}"))
    }

    /// Writes a file of statistics for a frozen recipe's normalized fields. Nothing is fitted.
    pub fn export_frozen_statistics(
        &self,
        dataset: &Dataset,
        frozen: &FrozenRecipe,
        format: StatisticsFormat,
        path: impl AsRef<Path>,
    ) -> Result<()> {
        frozen.refuse_graph()?;
        let statistics = export_frozen_statistics(dataset, &frozen.chain, format)?;
        write_atomically(path, |out| writeln!(out, "{statistics:#}"))
    }
}
