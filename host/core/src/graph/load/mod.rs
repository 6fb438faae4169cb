//! Checking a graph's arrays, and putting them on the device a piece at a time.

mod fitting;
mod shapes;
mod targets;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::rows::rows;
use super::sampler::Checked;
use super::table::{Pieces, Precision, Table};
use super::{GraphComponent, GraphData, GraphRecipe, Group, Kind, Named, Source, Values};
use crate::pipeline::{Chain, check_chunks, read_through};
use crate::recipe::{Mode, Recipe, Residency};
use crate::{Cpu, Dataset, Device, Environment, Error, Field, Result, Summary, Tensor};
use shapes::Shapes;

struct Loader<'a, D> {
    dataset: &'a Dataset,
    recipe: &'a GraphRecipe,
    device: &'a D,
    environment: &'a dyn Environment,
    /// The days and the years of the first period, on which statistics are fitted.
    first_days: u64,
    first_years: u64,
    folds: &'a [i64],
    statistics: Named<Summary>,
}

impl<D: Device> GraphData<D> {
    /// Checks the arrays that a recipe names, and loads them.
    #[doc(hidden)]
    pub fn load(
        dataset: &Dataset,
        recipe: &GraphRecipe,
        sampler: Arc<dyn GraphComponent>,
        device: D,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let origin = dataset.origin();
        recipe.check().map_err(Error::usage)?;
        let Shapes { days, years, topology } = Shapes::of(dataset, recipe)?;
        let GraphRecipe { window, horizon_offset, split_days, .. } = recipe;
        if *window > days {
            return Err(Error::file(
                origin,
                format!("it has {days} days, and a window takes {window}"),
            ));
        }
        let config = json!({
            "days": days, "window": window, "horizon_offset": horizon_offset, "split_days": split_days,
        });
        let sampler = Checked::new(sampler, config.to_string(), topology);
        let sampler = Arc::new(sampler.map_err(|error| error.working_on(origin))?);
        let folds = &sampler.topology().folds;

        let first_days = split_days.first().map_or(days, |&it| it.min(days));
        let last_year = years.iter().take(first_days as usize).max().filter(|_| first_days < days);
        let mut loader = Loader {
            dataset,
            recipe,
            device: &device,
            environment,
            first_days: first_days.into(),
            first_years: last_year.map_or(u64::MAX, |&year| u64::from(year) + 1),
            folds,
            statistics: Named::new(),
        };
        let groups =
            recipe.groups.iter().map(|group| loader.group(group)).collect::<Result<_>>()?;
        let attributes = recipe
            .edge_attributes
            .iter()
            .map(|(name, it)| Ok((name.clone(), loader.attribute(it)?)));
        let edge_attributes = attributes.collect::<Result<_>>()?;
        let every_day = vec![recipe.targets.is_none(); days as usize];
        let mut has_target = BTreeMap::new();
        for &fold in folds {
            has_target.entry(fold).or_insert_with(|| every_day.clone());
        }
        let targets = recipe
            .targets
            .as_ref()
            .map(|it| loader.targets(it, folds, &mut has_target))
            .transpose()?;
        let (statistics, origin, recipe) = (loader.statistics, origin.into(), recipe.clone());
        Ok(Self {
            device,
            origin,
            recipe,
            days,
            sampler,
            years,
            groups,
            edge_attributes,
            targets,
            has_target,
            statistics,
        })
    }
}

impl<'a, D: Device> Loader<'a, D> {
    fn stored(&self, array: &str) -> Result<&'a Field> {
        let field = self.dataset.field(array)?;
        check_chunks(field, self.environment).map(|()| field)
    }

    fn group(&mut self, group: &Group) -> Result<Vec<Table<D>>> {
        let tables = group.sources.iter().map(|source| self.source(source, group.dtype));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let channels: usize = tables.iter().map(Table::channels).sum();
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
        Ok(tables)
    }

    fn source(&mut self, source: &Source, values: Values) -> Result<Table<D>> {
        let Source { array, kind, channels, normalize } = source;
        let (stored, by_node) = (self.stored(array)?, matches!(kind, Kind::Daily | Kind::Yearly));
        let rows_of =
            |it, values| rows(self.dataset.origin(), it, by_node, channels.as_ref(), values);
        // The gaps of the targets are gaps of the same array as an input.
        let targets = self.recipe.targets.iter().filter(|it| it.array == *array && by_node);
        let gaps = targets.filter_map(|it| it.mask.as_ref()).next();
        let gaps = gaps.map(|it| rows_of(self.stored(it)?, Values::Float32)).transpose()?;
        let rows = rows_of(stored, values)?;
        let chain = self.fit(&rows, gaps, *normalize, *kind)?;
        let has_nan = Cell::new(false);
        let pieces = || -> Pieces<'_> {
            let note_nan = |piece: &Result<Tensor>| {
                let values = piece.as_ref().ok().and_then(|it| it.as_slice::<f32>().ok());
                has_nan.set(
                    values
                        .unwrap_or_default()
                        .iter()
                        .fold(has_nan.get(), |any, it| any | it.is_nan()),
                );
            };
            Box::new(self.normalized(&rows, chain.as_ref()).inspect(note_nan))
        };
        let precision = match values {
            Values::Int64 => Precision::Exact,
            Values::Float32 => self.precision(stored, *normalize),
        };
        let table = self.table(&rows, rows.frames(), precision, pieces)?;
        if has_nan.get() {
            self.environment.warn_or_refuse(
                stored.error("it has NaN, which will reach the model; fill the gaps"),
            )?;
        }
        Ok(table)
    }

    fn attribute(&self, array: &str) -> Result<Table<D>> {
        let rows = rows(self.dataset.origin(), self.stored(array)?, false, None, Values::Float32)?;
        self.table(&rows, rows.frames(), Precision::Exact, || read_through(&rows, self.environment))
    }

    /// Counts and flags are never rounded.
    fn precision(&self, stored: &Field, mode: Mode) -> Precision {
        match self.recipe.resident {
            Residency::Exact => Precision::Exact,
            _ if stored.dtype().is_float() || mode != Mode::None => Precision::Half,
            _ => Precision::HalfIfExact,
        }
    }

    fn table<'p>(
        &self,
        rows: &Field,
        count: u64,
        precision: Precision,
        pieces: impl Fn() -> Pieces<'p>,
    ) -> Result<Table<D>> {
        let table = Table::load(self.device, (rows, count), precision, pieces, self.environment);
        table.map_err(|error| error.for_field(self.dataset.origin(), rows.name()))
    }

    /// Fits a normalization on the first period and the training nodes, unless there is to be none.
    fn fit(
        &mut self,
        rows: &Field,
        mask: Option<Field>,
        mode: Mode,
        kind: Kind,
    ) -> Result<Option<Chain>> {
        if mode == Mode::None {
            return Ok(None);
        }
        let nodes = self.folds.len() as u64;
        let count = rows.frames().min(match kind {
            Kind::Daily => self.first_days * nodes,
            Kind::Yearly => self.first_years.saturating_mul(nodes),
            Kind::Static => nodes,
            Kind::Calendar => self.first_days,
        });
        let mask =
            if kind == Kind::Calendar { mask } else { fitting::counted(rows, self.folds, mask)? };
        let fields = [rows].into_iter().chain(&mask).map(|it| (it.name().into(), Ok(it.clone())));
        let dataset = Dataset::new(
            self.dataset.origin(),
            fields.collect(),
            Some(vec![count, rows.frames()]),
        )?;
        let recipe = Recipe::new().normalize_field(rows.name(), mode).episodes(0..1);
        let recipe = mask.iter().fold(recipe, |recipe, mask| recipe.mask(rows.name(), mask.name()));
        let (_, chain) = Chain::fit(&dataset, &recipe, Cpu, self.environment)?;
        self.statistics
            .extend(chain.statistics(rows.name()).map(|it| (rows.name().into(), it.clone())));
        Ok(Some(chain))
    }

    fn normalized<'p>(&self, rows: &'p Field, chain: Option<&'p Chain>) -> Pieces<'p> {
        let pieces = read_through(rows, self.environment);
        let Some(chain) = chain else { return pieces };
        Box::new(pieces.map(move |piece| {
            let normalized = chain.forward([(rows.name().into(), piece?)].into())?;
            normalized.into_values().next().ok_or_else(|| rows.error("normalizing has dropped it"))
        }))
    }
}
