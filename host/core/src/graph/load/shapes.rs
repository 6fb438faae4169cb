//! A graph's sizes and indexes, which every array must agree with.

use super::adjacency::Matrix;
use crate::graph::{GraphRecipe, Kind, Named, Topology, Values, rows::rows};
use crate::{Dataset, Environment, Error, Field, Result};

/// The matrix that stands in for the edges, if the recipe names neither.
const USUAL_MATRIX: &str = "adjacency";
const WEIGHTS: &str = "edge_weight";

pub struct Shapes {
    pub days: u32,
    pub years: Vec<u32>,
    pub topology: Topology,
    /// The array of each edge attribute.
    pub attributes: Named<Field>,
}

pub fn shape_of(field: &Field) -> Vec<usize> {
    field.schema().frames_shape(field.frames() as usize)
}

/// An array of whole numbers, whose shape must start with `leading`. `None` allows any length.
pub fn indexes(
    field: &Field,
    origin: &str,
    shape: &[Option<usize>],
    axes: &str,
) -> Result<Vec<i64>> {
    let own = shape_of(field);
    if own.len() != shape.len()
        || own.iter().zip(shape).any(|(own, it)| it.is_some_and(|it| it != *own))
    {
        return Err(field.error(format!("it has the shape {own:?}, and must have {axes}")));
    }
    Ok(rows(origin, field, false, None, Values::Int64)?.read_all()?.as_slice()?.to_vec())
}

/// Indexes that must each name one of `count` things.
pub fn checked_indexes(
    values: &[i64],
    count: usize,
    fault: impl Fn(usize, i64) -> Error,
) -> Result<Vec<u32>> {
    let index = |(at, &value): (usize, &i64)| {
        u32::try_from(value)
            .ok()
            .filter(|&it| (it as usize) < count)
            .ok_or_else(|| fault(at, value))
    };
    values.iter().enumerate().map(index).collect()
}

impl Shapes {
    pub fn of(
        dataset: &Dataset,
        recipe: &GraphRecipe,
        environment: &dyn Environment,
    ) -> Result<Self> {
        let origin = dataset.origin();
        let sources = recipe.groups.iter().flat_map(|group| &group.sources);
        let targets = recipe.targets.iter().flat_map(|it| [&it.array].into_iter().chain(&it.mask));
        let arrays =
            sources.map(|it| (&it.array, it.kind)).chain(targets.map(|it| (it, Kind::Daily)));
        let arrays = arrays.map(|(name, kind)| Ok((dataset.field(name)?, kind)));
        let arrays = arrays.collect::<Result<Vec<_>>>()?;
        let first_of = |wanted| arrays.iter().find(|(_, kind)| *kind == wanted).map(|it| it.0);
        let daily = first_of(Kind::Daily)
            .ok_or_else(|| Error::file(origin, "its recipe has no daily array"))?;
        let (days, nodes) = match shape_of(daily)[..] {
            [days, nodes, ..] if days.min(nodes) > 0 && days.max(nodes) < u32::MAX as usize => {
                (days, nodes)
            }
            ref shape => {
                return Err(daily.error(format!(
                    "it has the shape {shape:?}, and must have [days, nodes, ..]"
                )));
            }
        };
        let years = first_of(Kind::Yearly).map(|field| field.frames() as usize);
        for (field, kind) in &arrays {
            let (leading, axes) = match kind {
                Kind::Daily => (vec![days, nodes], "days and nodes"),
                Kind::Yearly => (vec![years.unwrap_or(0), nodes], "years and nodes"),
                Kind::Static => (vec![nodes], "nodes"),
                Kind::Calendar => (vec![days], "days"),
            };
            if !shape_of(field).starts_with(&leading) {
                let shape = shape_of(field);
                return Err(field.error(format!(
                    "it has the shape {shape:?}, and must start with {leading:?}, the {axes}"
                )));
            }
        }
        if let Some((targets, Some(mask))) = recipe.targets.as_ref().map(|it| (&it.array, &it.mask))
        {
            let (mask, wanted) = (dataset.field(mask)?, shape_of(dataset.field(targets)?));
            if shape_of(mask) != wanted {
                return Err(mask.error(format!(
                    "it has the shape {:?}, and the targets {wanted:?}",
                    shape_of(mask)
                )));
            }
        }
        let years =
            years.map(|years| year_of_each_day(dataset, recipe, days, years)).transpose()?;
        let (topology, attributes) = topology(dataset, recipe, nodes, environment)?;
        Ok(Self { days: days as u32, years: years.unwrap_or_default(), topology, attributes })
    }
}

fn year_of_each_day(
    dataset: &Dataset,
    recipe: &GraphRecipe,
    days: usize,
    years: usize,
) -> Result<Vec<u32>> {
    let unnamed =
        || Error::file(dataset.origin(), "its recipe has yearly arrays, and so needs `years`");
    let field = dataset.field(recipe.years.as_ref().ok_or_else(unnamed)?)?;
    let values = indexes(field, dataset.origin(), &[Some(days)], &format!("[{days}], the days"))?;
    checked_indexes(&values, years, |day, year| {
        field.error(format!("day {day} is in year {year}, and there are {years}"))
    })
}

fn listed_edges(edges: &Field, origin: &str, nodes: usize) -> Result<(Vec<u32>, Vec<u32>)> {
    if shape_of(edges) == [nodes; 2] && nodes != 2 {
        return Err(edges.error("it looks like a matrix; name it as the recipe's `adjacency`"));
    }
    let ends = indexes(edges, origin, &[Some(2), None], "[2, edges]")?;
    let count = ends.len() / 2;
    let mut sources = checked_indexes(&ends, nodes, |at, node| {
        edges.error(format!("edge {} has node {node}, and there are {nodes}", at % count))
    })?;
    let targets = sources.split_off(count);
    sources.shrink_to_fit();
    Ok((sources, targets))
}

fn topology(
    dataset: &Dataset,
    recipe: &GraphRecipe,
    nodes: usize,
    environment: &dyn Environment,
) -> Result<(Topology, Named<Field>)> {
    let (origin, mut attributes) = (dataset.origin(), Named::new());
    let has_no_list =
        recipe.edges == GraphRecipe::default().edges && dataset.field(&recipe.edges).is_err();
    let usual = Some(USUAL_MATRIX).filter(|it| has_no_list && Matrix::exists(dataset, it));
    let (sources, targets) = match recipe.adjacency.as_deref().or(usual) {
        Some(name) => {
            let mut taken =
                recipe.edge_attributes.keys().chain(recipe.groups.iter().map(|it| &it.name));
            if taken.any(|it| it == WEIGHTS) {
                return Err(Error::usage(format!(
                    "two of a step's tensors would be called '{WEIGHTS}'"
                )));
            }
            let matrix = Matrix::read(dataset, name, nodes, environment)?;
            attributes.insert(WEIGHTS.into(), matrix.weights(origin, name)?);
            (matrix.sources, matrix.targets)
        }
        None => listed_edges(dataset.field(&recipe.edges)?, origin, nodes)?,
    };
    for (name, array) in &recipe.edge_attributes {
        let (field, count) = (dataset.field(array)?, sources.len());
        if field.frames() != count as u64 {
            return Err(field.error(format!("it has {} rows for {count} edges", field.frames())));
        }
        attributes.insert(name.clone(), field.clone());
    }
    let folds = match &recipe.folds {
        Some(array) => indexes(
            dataset.field(array)?,
            origin,
            &[Some(nodes)],
            &format!("[{nodes}], the nodes"),
        )?,
        None => vec![0; nodes],
    };
    Ok((Topology { folds, sources, targets }, attributes))
}
