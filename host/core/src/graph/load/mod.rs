//! Checking a graph's arrays, and putting them on the device a piece at a time.

mod adjacency;
mod fitting;
mod shapes;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::json;
use twox_hash::XxHash3_128;

use super::gather::{Axes, Output};
use super::prepared::{Form, Prepared};
use super::rows::rows;
use super::sampler::Checked;
use super::table::{Precision, Shelf, Wanted};
use super::{
    Fitted, FrozenGraph, GraphComponent, GraphData, GraphRecipe, Group, Kind, Place, Source,
    Targets, Topology, Values,
};
use crate::cache::Cache;
use crate::pipeline::check_chunks;
use crate::recipe::{Mode, Residency};
use crate::{DType, Dataset, Device, Environment, Error, Field, Result, Tensor};
use fitting::Training;
use shapes::Shapes;

/// Finds out what is to be loaded, and fits its normalization.
struct Survey<'a> {
    dataset: &'a Dataset,
    recipe: &'a GraphRecipe,
    environment: &'a dyn Environment,
    training: Training<'a>,
    outputs: Vec<(String, Axes, Vec<Wanted>)>,
    /// For each source and the targets, its output's and its table's number, and its fit.
    fitted: Vec<([usize; 2], Fitted)>,
    /// The warnings that are due if their flag is set once all is loaded.
    warnings: Vec<(Arc<AtomicBool>, Error)>,
}

impl<D: Device> GraphData<D> {
    /// Checks the arrays that a recipe names, and loads them within the environment's budget.
    #[doc(hidden)]
    pub fn load(
        dataset: &Dataset,
        recipe: &GraphRecipe,
        sampler: Arc<dyn GraphComponent>,
        device: D,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let budget = environment.memory_budget(0);
        Self::load_within(budget, dataset, recipe, sampler, device, environment)
    }

    /// Like [`load`](Self::load), with `budget` bytes of host memory for the arrays.
    #[doc(hidden)]
    pub fn load_within(
        budget: u64,
        dataset: &Dataset,
        recipe: &GraphRecipe,
        sampler: Arc<dyn GraphComponent>,
        device: D,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let origin = dataset.origin();
        recipe.check().map_err(Error::usage)?;
        let Shapes { days, years, topology, attributes } =
            Shapes::of(dataset, recipe, environment)?;
        let GraphRecipe { window, horizon_offset, split_days, .. } = recipe;
        if *window > days {
            let cause = format!("it has {days} days, and a window takes {window}");
            return Err(Error::file(origin, cause));
        }
        let config = json!({
            "days": days, "window": window, "horizon_offset": horizon_offset, "split_days": split_days,
        });
        let mut hash = hash_of(sampler.identity(), recipe, &topology, &years);
        let sampler = Checked::new(sampler, config.to_string(), topology);
        let sampler = Arc::new(sampler.map_err(|error| error.working_on(origin))?);
        let folds = &sampler.topology().folds;

        let training = Training::new(recipe, days, &years, folds);
        let (outputs, fitted, warnings) = Default::default();
        let mut survey =
            Survey { dataset, recipe, environment, training, outputs, fitted, warnings };
        recipe.groups.iter().try_for_each(|group| survey.group(group))?;
        attributes.into_iter().try_for_each(|(name, stored)| survey.attribute(name, &stored))?;
        recipe.targets.iter().try_for_each(|targets| survey.targets(targets))?;

        let mut shelf = survey.shelf(&device, budget);
        let every_day = || vec![recipe.targets.is_none(); days as usize];
        let (mut has_target, mut outputs) = (BTreeMap::new(), Vec::new());
        folds.iter().for_each(|&fold| _ = has_target.entry(fold).or_insert_with(every_day));
        for (name, axes, wanted) in survey.outputs {
            let mut watch = |first, piece: &Tensor| match axes {
                Axes::TargetMask => note_targets(first, piece, folds, &mut has_target),
                _ => Ok(()),
            };
            let tables = wanted.iter().map(|it| {
                shelf.load(it, &mut watch).map_err(|error| error.for_field(origin, it.rows.name()))
            });
            let tables = tables.collect::<Result<_>>()?;
            outputs.push(Output { name, axes, tables, spares: environment.spares() });
        }
        let due = survey.warnings.into_iter().filter(|(is_due, _)| is_due.load(Relaxed));
        due.map(|(_, warning)| warning).try_for_each(|it| environment.warn_or_refuse(it))?;
        shelf.hashes.iter().for_each(|table| hash.write(&table.to_le_bytes()));
        let fitted = survey.fitted.into_iter().map(|([output, table], fitted)| {
            // Counts and flags are float16 only while that changes none of them.
            let is_half = fitted.is_half && outputs[output].tables[table].kept == DType::Float16;
            Fitted { is_half, ..fitted }
        });
        Ok(Self {
            frozen: Arc::new(FrozenGraph::new(recipe.clone(), fitted.collect())?),
            device,
            origin: origin.into(),
            recipe: recipe.clone(),
            days,
            sampler,
            years,
            outputs,
            has_target,
            hash: hash.finish_128(),
            spares: std::array::from_fn(|_| environment.spares()),
        })
    }
}

/// The start of a graph's hash. Checkpoints store that, so what goes into it is a format.
fn hash_of(sampler: &str, recipe: &GraphRecipe, topology: &Topology, years: &[u32]) -> XxHash3_128 {
    let GraphRecipe { window, horizons, horizon_offset, split_days, seed, masking, .. } = recipe;
    let groups = recipe
        .groups
        .iter()
        .map(|it| json!([it.name, it.place, it.masked_as, it.blackout, it.reconstruct, it.flags]));
    let rates = [masking.group, masking.blackout, masking.node];
    let groups = Vec::from_iter(groups);
    let settings =
        json!([sampler, window, horizons, horizon_offset, split_days, seed, rates, groups]);
    let mut hash = XxHash3_128::new();
    hash.write(settings.to_string().as_bytes());
    hash.write(bytemuck::cast_slice(&topology.folds));
    [&topology.sources, &topology.targets, years]
        .iter()
        .for_each(|it| hash.write(bytemuck::cast_slice(it)));
    hash
}

/// Notes the days on which each fold has a target, from some rows of the targets' mask.
fn note_targets(
    first: u64,
    weights: &Tensor,
    folds: &[i64],
    has_target: &mut BTreeMap<i64, Vec<bool>>,
) -> Result<()> {
    let (width, nodes) = (weights.shape()[1..].iter().product::<usize>(), folds.len() as u64);
    let rows = (first..).zip(weights.as_slice::<f32>()?.chunks(width.max(1)));
    for (row, _) in rows.filter(|(_, weights)| weights.iter().sum::<f32>() > 0.0) {
        let days = has_target.get_mut(&folds[(row % nodes) as usize]);
        days.into_iter().for_each(|days| days[(row / nodes) as usize] = true);
    }
    Ok(())
}

impl<'a> Survey<'a> {
    /// If not all arrays fit, the daily ones are streamed through what the others leave.
    fn shelf<'d, D>(&self, device: &'d D, budget: u64) -> Shelf<'d, D>
    where
        'a: 'd,
    {
        let (environment, all) = (self.environment, self.outputs.iter().flat_map(|it| &it.2));
        let bytes = |is_daily: bool| -> u64 {
            all.clone().filter(|it| (it.kind == Kind::Daily) == is_daily).map(Wanted::bytes).sum()
        };
        let left = budget.saturating_sub(bytes(false));
        let (room, capacity) = left.checked_sub(bytes(true)).map_or((0, left), |rest| (left, rest));
        let cache = Arc::new(Cache::growing_while(capacity, environment.memory_gauge()));
        Shelf { device, environment, nodes: self.training.nodes(), room, cache, hashes: Vec::new() }
    }

    fn stored(&self, array: &str) -> Result<&'a Field> {
        let field = self.dataset.field(array)?;
        check_chunks(field, self.environment).map(|()| field)
    }

    fn wanted(&self, prepared: Prepared, kind: Kind, precision: Precision) -> Result<Wanted> {
        Ok(Wanted { rows: prepared.field(self.dataset.origin())?, kind, precision })
    }

    /// Fits a source for the next output's table number `table`. Counts and flags are never rounded.
    fn source(
        &mut self,
        source: &Source,
        values: Values,
        form: Form,
        table: usize,
    ) -> Result<(Prepared, Precision)> {
        let Source { array, kind, channels, normalize } = source;
        let (stored, by_node) = (self.stored(array)?, matches!(kind, Kind::Daily | Kind::Yearly));
        let origin = self.dataset.origin();
        let rows_of = |it, values| rows(origin, it, by_node, channels.as_ref(), values);
        let mask = self.recipe.mask_of(source).map(|it| rows_of(self.stored(it)?, Values::Float32));
        let (rows, mask) = (rows_of(stored, values)?, mask.transpose()?);
        let chain = self.training.fit(origin, &rows, mask.clone(), source, self.environment)?;
        let precision = match self.recipe.resident {
            _ if values == Values::Int64 => Precision::Exact,
            Residency::Exact => Precision::Exact,
            _ if stored.dtype().is_float() || *normalize != Mode::None => Precision::Half,
            _ => Precision::HalfIfExact,
        };
        let (row, is_half) =
            (stored.shape()[by_node.into()..].into(), precision == Precision::Half);
        self.fitted
            .push(([self.outputs.len(), table], Fitted { row, is_half, chain: chain.clone() }));
        let nodes = by_node.then(|| self.training.nodes());
        Ok((Prepared { mask, chain, nodes, ..Prepared::new(rows, form) }, precision))
    }

    fn group(&mut self, group: &Group) -> Result<()> {
        let (form, mut values, mut observed) =
            (Form::of(group, self.recipe), Vec::new(), Vec::new());
        for (table, source) in group.sources.iter().enumerate() {
            let (mut prepared, precision) = self.source(source, group.dtype, form, table)?;
            if group.fill.is_some() {
                let flags = Prepared { form: Form::Observed, chain: None, ..prepared.clone() };
                observed.push(self.wanted(flags, source.kind, Precision::HalfIfExact)?);
            } else {
                prepared.mask = None;
            }
            let warning =
                prepared.rows.error("it has NaN, which will reach the model; fill the gaps");
            self.warnings.push((prepared.has_met_nan.clone(), warning));
            values.push(self.wanted(prepared, source.kind, precision)?);
        }
        let channels = values.iter().map(|it| it.rows.shape().iter().product::<usize>()).sum();
        let reconstructed = group.reconstruct.unwrap_or(channels);
        let is_beyond =
            reconstructed > channels || group.flags.iter().any(|&flag| flag >= channels);
        if is_beyond || group.flags.len() > reconstructed {
            let (name, flags) = (&group.name, &group.flags);
            return Err(Error::file(
                self.dataset.origin(),
                format!(
                    "group '{name}' has {channels} channels, too few to reconstruct {reconstructed} with the flags {flags:?}"
                ),
            ));
        }
        let axes = if group.place == Place::Day { Axes::LastDay } else { Axes::Window };
        self.outputs.push((group.name.clone(), axes, values));
        self.outputs.extend(group.observed().map(|name| (name, axes, observed)));
        Ok(())
    }

    fn attribute(&mut self, name: String, stored: &Field) -> Result<()> {
        check_chunks(stored, self.environment)?;
        let rows = rows(self.dataset.origin(), stored, false, None, Values::Float32)?;
        let form = if self.recipe.keep_nan { Form::WithGaps } else { Form::Complete };
        let wanted = self.wanted(Prepared::new(rows, form), Kind::Static, Precision::Exact)?;
        self.outputs.push((name, Axes::Edges, vec![wanted]));
        Ok(())
    }

    /// A target that is not finite becomes 0, and is masked.
    fn targets(&mut self, targets: &Targets) -> Result<()> {
        let source = &targets.as_group("y").sources[0];
        let (prepared, precision) = self.source(source, Values::Float32, Form::Filled(0.0), 0)?;
        let warning = "some are NaN or infinite where the mask is not 0, and are masked too";
        self.warnings.push((prepared.has_met_nan.clone(), prepared.rows.error(warning)));
        let weights = Prepared { form: Form::Weights, chain: None, ..prepared.clone() };
        let values = self.wanted(Prepared { mask: None, ..prepared }, Kind::Daily, precision)?;
        let weights = self.wanted(weights, Kind::Daily, Precision::HalfIfExact)?;
        self.outputs.push(("y".into(), Axes::Targets, vec![values]));
        self.outputs.push(("m".into(), Axes::TargetMask, vec![weights]));
        Ok(())
    }
}
