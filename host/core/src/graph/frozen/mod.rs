//! A graph's fitted normalization, which needs no dataset.

mod part;

use std::collections::BTreeSet;
use std::sync::Arc;

use super::prepared::Form;
use super::rows::rows;
use super::{GraphRecipe, Group, Kind, Place, Source, Values};
use crate::pipeline::{Chain, Tensors};
use crate::{DType, Error, Field, FieldSchema, Result, Summary, text};
use part::{Part, flat, leading, schema};

const ORIGIN: &str = "the live window";
const TARGETS: &str = "y";

/// What loading has found out about one source, or about the targets.
#[derive(Clone)]
pub struct Fitted {
    /// The shape of one stored row, before channels are chosen.
    pub row: Vec<usize>,
    /// Whether its values were rounded to float16.
    pub is_half: bool,
    /// Its normalization, if it has one.
    pub chain: Option<Arc<Chain>>,
}

/// Takes raw windows to a model's inputs, and its predictions back to real units.
pub struct FrozenGraph {
    recipe: GraphRecipe,
    /// The groups, and then the targets.
    parts: Vec<Part>,
    inputs: Vec<FieldSchema>,
    outputs: Vec<FieldSchema>,
}

impl FrozenGraph {
    /// `fitted` has an entry for each source of each group, and then one for the targets.
    pub fn new(recipe: GraphRecipe, fitted: Vec<Fitted>) -> Result<Self> {
        recipe.check().map_err(Error::usage)?;
        let groups = recipe.groups.iter().map(|it| (it.clone(), Form::of(it, &recipe)));
        let targets = recipe.targets.iter().map(|it| (it.as_group(TARGETS), Form::WithGaps));
        let (mut fitted, mut parts) = (fitted.into_iter(), Vec::new());
        for (group, form) in groups.chain(targets) {
            let own = Vec::from_iter(fitted.by_ref().take(group.sources.len()));
            if own.len() < group.sources.len() {
                return Err(Error::usage(format!("'{}' was not fitted", group.name)));
            }
            parts.push(Part::new(group, form, own)?);
        }
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for part @ Part { group, fitted, .. } in &parts {
            for (source, Fitted { row, .. }) in group.sources.iter().zip(fitted) {
                let mask = recipe.mask_of(source).filter(|_| group.fill.is_some());
                inputs.push(schema(&source.array, group.dtype, row));
                inputs.extend(mask.map(|mask| schema(mask, Values::Float32, row)));
            }
            let names = [group.name.clone()].into_iter().chain(group.observed());
            outputs.extend(names.map(|name| schema(&name, group.dtype, &part.row())));
        }
        // Of two uses of one array, that as floats decides its type.
        inputs.sort_by_key(|it| it.dtype == DType::Int64);
        inputs.extend(parts.iter().map(|it| schema(&it.group.name, it.group.dtype, &it.row())));
        for fields in [&mut inputs, &mut outputs] {
            fields.sort_by(|a, b| a.name.cmp(&b.name));
            fields.dedup_by(|a, b| a.name == b.name);
        }
        Ok(Self { recipe, parts, inputs, outputs })
    }

    /// The graph's recipe.
    pub fn recipe(&self) -> &GraphRecipe {
        &self.recipe
    }

    /// What [`new`](Self::new) was given.
    pub fn fitted(&self) -> impl Iterator<Item = &Fitted> {
        self.parts.iter().flat_map(|part| &part.fitted)
    }

    /// One row of each array and group that may be given raw.
    pub fn inputs(&self) -> &[FieldSchema] {
        &self.inputs
    }

    /// One row of each tensor that a model gets.
    pub fn outputs(&self) -> &[FieldSchema] {
        &self.outputs
    }

    /// An array's statistics: of all its channels, or else of the one choice that is normalized.
    pub fn statistics(&self, array: &str) -> Option<&Summary> {
        let sources = self.parts.iter().flat_map(|it| it.group.sources.iter().zip(&it.fitted));
        let fits = Vec::from_iter(sources.filter_map(|(source, fitted)| {
            Some((&source.channels, fitted.chain.as_ref()?.statistics(array)?))
        }));
        let whole = fits.iter().rev().find(|(channels, _)| channels.is_none());
        let only = fits.last().filter(|last| fits.iter().all(|it| it.0 == last.0));
        whole.or(only).map(|(_, summary)| *summary)
    }

    /// Makes each group whose arrays are given, or which is given raw under its own name.
    pub fn normalize(&self, given: &Tensors) -> Result<Tensors> {
        let inputs = || self.recipe.groups.iter().flat_map(|group| &group.sources);
        let is_input = |name: &str| inputs().any(|source| source.array == name);
        let (mut made, mut used) = (Tensors::new(), BTreeSet::new());
        for part @ Part { group, .. } in &self.parts {
            let arrays = group.sources.iter().map(|it| it.array.as_str());
            let masks = group.sources.iter().filter_map(|it| self.needed_mask(group, it));
            let needed = Vec::from_iter(arrays.chain(masks));
            if let Some(raw) = given.get(&group.name).filter(|_| !is_input(&group.name)) {
                let sources = part.split(raw)?.into_iter().zip(&group.sources);
                let sources = sources
                    .map(|(rows, it)| Ok((Field::from_tensor(ORIGIN, &it.array, rows)?, None)));
                let axes = leading(&group.name, raw, &part.row())?;
                made.append(&mut part.prepare(
                    &sources.collect::<Result<Vec<_>>>()?,
                    axes,
                    |_, cell| cell,
                )?);
                used.insert(group.name.as_str());
            } else if needed.iter().all(|it| given.contains_key(*it))
                && !(group.name == TARGETS && is_input(needed[0]))
            {
                made.append(&mut self.of_arrays(part, given)?);
                used.extend(needed);
            }
        }
        match given.keys().find(|name| !used.contains(name.as_str())) {
            Some(name) => Err(self.unused(name, given)),
            None => Ok(made),
        }
    }

    /// Takes groups and `y` back to real units, in the shapes that they have.
    pub fn denormalize(&self, given: &Tensors) -> Result<Tensors> {
        let each = given.iter().map(|(name, tensor)| {
            let names = || self.parts.iter().map(|it| it.group.name.as_str());
            let unknown = || {
                Error::usage(format!(
                    "'{name}' is neither a group nor y; {}",
                    text::suggest(name, names())
                ))
            };
            let part = self.parts.iter().find(|it| it.group.name == *name).ok_or_else(unknown)?;
            let sources =
                part.split(tensor)?.into_iter().zip(part.group.sources.iter().zip(&part.fitted));
            let raw = sources.map(|(rows, (Source { array, .. }, fitted))| match &fitted.chain {
                None => Ok(rows),
                Some(chain) => chain
                    .inverse([(array.clone(), rows)].into(), Tensors::new())?
                    .remove(array)
                    .ok_or_else(|| Error::usage(format!("denormalizing has dropped '{array}'"))),
            });
            let (raw, axes) =
                (raw.collect::<Result<Vec<_>>>()?, leading(name, tensor, &part.row())?);
            Ok((name.clone(), part.join(&raw, axes, |_, cell| cell)?))
        });
        each.collect()
    }

    /// The array that says where a source's gaps are, if they are filled.
    fn needed_mask(&self, group: &Group, source: &Source) -> Option<&str> {
        self.recipe.mask_of(source).filter(|_| group.fill.is_some()).map(String::as_str)
    }

    fn unused(&self, name: &str, given: &Tensors) -> Error {
        for group in &self.recipe.groups {
            let arrays = group.sources.iter().map(|it| it.array.as_str());
            let mut needed =
                arrays.chain(group.sources.iter().filter_map(|it| self.needed_mask(group, it)));
            if needed.clone().any(|it| it == name)
                && let Some(absent) = needed.find(|it| !given.contains_key(*it))
            {
                return Error::usage(format!(
                    "group '{}' needs '{absent}' beside '{name}'",
                    group.name
                ));
            }
        }
        if self.inputs.iter().any(|it| it.name == name) {
            return Error::usage(format!("'{name}' is given twice, as an array and in its group"));
        }
        let hint = text::suggest(name, self.inputs.iter().map(|it| it.name.as_str()));
        Error::usage(format!("the recipe has no array '{name}'; {hint}"))
    }

    /// The axes `[.., days, nodes]` of the first daily array that is given.
    fn window_axes<'a>(&self, part: &Part, given: &'a Tensors) -> Result<&'a [usize]> {
        let parts = [part].into_iter().chain(&self.parts[..self.recipe.groups.len()]);
        let mut sources = parts.flat_map(|it| it.group.sources.iter().zip(&it.fitted));
        let daily = sources.find(|(it, _)| it.kind == Kind::Daily && given.contains_key(&it.array));
        let none = || {
            Error::usage(format!(
                "group '{}' needs a daily array beside its own, for the days and nodes",
                part.group.name
            ))
        };
        let (Source { array, .. }, fitted) = daily.ok_or_else(none)?;
        leading(array, &given[array], &fitted.row)
    }

    fn of_arrays(&self, part: &Part, given: &Tensors) -> Result<Tensors> {
        let (group, axes) = (&part.group, self.window_axes(part, given)?);
        let is_plain =
            group.place != Place::Day && group.sources.iter().all(|it| it.kind == Kind::Daily);
        let (outer, days, nodes) = match *axes {
            [ref outer @ .., days, nodes] if days.min(nodes) > 0 => (outer, days, nodes),
            _ if is_plain => (axes, 1, 1),
            _ => {
                return Err(Error::usage(format!(
                    "a window has the axes [days, nodes], and not {axes:?}"
                )));
            }
        };
        // `strides[s]` leads from a window, a day and a node to the row of source `s`.
        let (mut sources, mut strides) = (Vec::new(), Vec::new());
        for (source @ Source { array, kind, channels, .. }, fitted) in
            group.sources.iter().zip(&part.fitted)
        {
            let own = leading(array, &given[array], &fitted.row)?;
            let is_by_node = matches!(kind, Kind::Static | Kind::Yearly);
            strides.push(match kind {
                Kind::Daily | Kind::Yearly if own == axes => [days * nodes, nodes, 1],
                Kind::Calendar if own == [outer, &[days]].concat() => [days, 1, 0],
                _ if is_by_node && own == [nodes] => [0, 0, 1],
                _ if is_by_node && own == [outer, &[nodes]].concat() => [nodes, 0, 1],
                _ => {
                    let shape = given[array].shape();
                    return Err(Error::usage(format!(
                        "the {kind} array '{array}' has the shape {shape:?}, which does not fit \
                         the window's days and nodes, {axes:?}"
                    )));
                }
            });
            let chosen = |name: &str, values| {
                if given[name].shape() != given[array].shape() {
                    return Err(Error::usage(format!("'{name}' must have the shape of '{array}'")));
                }
                rows(
                    ORIGIN,
                    &flat(name, &given[name], &fitted.row)?,
                    false,
                    channels.as_ref(),
                    values,
                )
            };
            let mask = self.needed_mask(group, source).map(|it| chosen(it, Values::Float32));
            sources.push((chosen(array, group.dtype)?, mask.transpose()?));
        }
        let (axes, skipped) = match group.place {
            Place::Day => ([outer, &[nodes]].concat(), days - 1),
            _ => (axes.to_vec(), 0),
        };
        part.prepare(&sources, &axes, |source, cell| {
            let ([window, day, node], kept) = (strides[source], days - skipped);
            cell / nodes / kept * window
                + (cell / nodes % kept + skipped) * day
                + cell % nodes * node
        })
    }
}
