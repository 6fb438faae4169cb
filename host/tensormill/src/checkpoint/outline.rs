//! What a frozen recipe does at deployment, in the terms that other tools have too.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tensormill_core::pipeline::{Chain, IMAGE, Step, Tensors};
use tensormill_core::recipe::{Mode, Preset, RELATIVE};
use tensormill_core::{DType, Error, FieldSchema, Measures, Result, Role, Tensor};

use super::assembly::Relative;
use crate::FrozenRecipe;

/// Floats from pictures, then relative actions, then normalization. Each may be absent.
pub struct Outline<'a> {
    pub chain: &'a Chain,
    image: Option<&'a Step>,
    relative: Option<&'a Step>,
    normalize: Option<&'a Step>,
}

fn config(step: &Step) -> Value {
    serde_json::from_str(step.config()).unwrap_or_default()
}

impl<'a> Outline<'a> {
    pub fn of(frozen: &'a FrozenRecipe) -> Result<Self> {
        frozen.refuse_mixture()?;
        frozen.refuse_graph()?;
        let (chain, recipe) = (&frozen.chain, &frozen.recipe);
        if frozen.membership.is_some()
            && (!recipe.widths.is_empty() || recipe.absent_cameras.is_some())
        {
            return Err(Error::usage("it pads fields to `widths`, or masks absent cameras"));
        }
        if let Some(name) = chain.float16_fields()?.first() {
            return Err(Error::usage(format!("it rounds field '{name}' to float16")));
        }
        let (known, mut found) = ([IMAGE, RELATIVE, Role::Normalize.name()], [None; 3]);
        for step in chain.steps() {
            let refuse = |why| Error::usage(format!("step '{}' {why}", step.component().name()));
            match known.iter().position(|name| step.is_builtin(name)) {
                _ if step.description().random && step.inputs() == step.outputs() => {}
                None => return Err(refuse("has no counterpart there")),
                Some(at) if found[at].is_some() || found[2].is_some() => {
                    return Err(refuse("runs a second time, or after normalization"));
                }
                Some(at) => found[at] = Some(&**step),
            }
        }
        let [image, relative, normalize] = found;
        Ok(Self { chain, image, relative, normalize })
    }

    /// Whether the field's pictures have become floats from 0 to 1 before they are normalized.
    pub fn has_unit_floats(&self, name: &str) -> bool {
        self.image.is_some_and(|step| config(step)["fields"][name]["dtype"] == "float32")
    }

    /// Whether the step `image` changes the field's values.
    pub fn is_rescaled(&self, name: &str) -> bool {
        self.image.is_some_and(|step| !config(step)["fields"][name]["dtype"].is_null())
    }

    /// The size that the field's pictures get, if that is not the stored one.
    pub fn new_size(&self, field: &FieldSchema) -> Option<[usize; 2]> {
        let size = self.chain.framings().get(&field.name)?.size?;
        (!field.shape.windows(2).any(|sides| sides == size)).then_some(size)
    }

    /// The relative dimensions, and which step of the state's window they are relative to.
    pub fn relative(&self) -> Option<(Relative, usize)> {
        let (step, config) = (self.relative?, config(self.relative?));
        let field = |key: &str| {
            step.inputs().iter().find(|field| field.name == config[key].as_str().unwrap_or(key))
        };
        let (state, action) = (field("state")?, field("action")?);
        let mut mask = Vec::deserialize(&config["mask"]).unwrap_or(vec![true; action.shape[0]]);
        mask.resize(action.shape[0], false);
        let present = config["present"].as_u64().map(|it| it as usize).or(state.anchor);
        let (state, action) = (state.name.clone(), action.name.clone());
        Some((Relative { state, action, mask }, present.unwrap_or(0)))
    }

    pub fn mode(&self, name: &str) -> Mode {
        let step = self.normalize.filter(|step| step.replaces(name));
        // A step that lists no modes has one for all.
        step.map_or(Mode::None, |step| {
            Mode::deserialize(&config(step)["modes"][name]).unwrap_or(Mode::MeanStd)
        })
    }

    /// A normalized field's measures and their shape. With them, `tool`'s formulas give the
    /// recipe's values.
    pub fn measures(&self, name: &str, tool: Preset) -> Result<Option<(Measures, Vec<usize>)>> {
        let Some((step, summary)) = self.normalize.zip(self.chain.statistics(name)) else {
            return Ok(None);
        };
        let mut measures = BTreeMap::from_iter(
            summary.measures().into_iter().map(|(name, it)| (name, it.to_vec())),
        );
        let formulas = config(step)["formulas"].clone();
        if formulas != tool.name() {
            let [low, middle, high] = line(step, name, &summary.shape)?;
            let (mode, added) = (self.mode(name), if tool == Preset::OpenPi { 1e-6 } else { 0.0 });
            let bounds = |names| (names, low, high.iter().map(|high| high - added).collect());
            let (names, first, second) = match mode {
                Mode::MinMax => bounds(["min", "max"]),
                Mode::Quantile => bounds(["q01", "q99"]),
                Mode::Quantile10 => bounds(["q10", "q90"]),
                _ => {
                    // LeRobot's inverse leaves out what its formula adds.
                    let left_out = if formulas == Preset::LeRobot.name() { 1e-8 } else { 0.0 };
                    let spreads = high.iter().zip(&middle).map(|(high, middle)| high - middle);
                    let std = spreads.map(|spread| spread + left_out - added).collect();
                    (["mean", "std"], middle, std)
                }
            };
            measures.extend(names.map(String::from).into_iter().zip([first, second]));
        }
        measures.retain(|_, values| values.iter().all(|value| value.is_finite()));
        Ok(Some((measures, summary.shape.clone())))
    }

    /// Whether the field's floats from 0 to 1 are normalized to run from -1 to 1.
    pub fn spans_two(&self, name: &str) -> Result<bool> {
        let Some((step, summary)) = self.normalize.zip(self.chain.statistics(name)) else {
            return Ok(false);
        };
        let [low, _, high] = line(step, name, &summary.shape)?;
        Ok(low.iter().zip(&high).all(|(low, high)| low.abs() + (high - 1.0).abs() < 1e-5))
    }
}

/// The raw values that each column has at -1, 0 and 1. The step itself is asked, since only it
/// knows how it treats a column that hardly moves.
fn line(step: &Step, name: &str, columns: &[usize]) -> Result<[Vec<f64>; 3]> {
    let exact = |field: &FieldSchema| match field.name == name {
        true => FieldSchema { dtype: DType::Float64, shape: columns.into(), ..field.clone() },
        false => field.clone(),
    };
    let step = step.remade(step.config().into(), step.inputs().iter().map(exact).collect())?;
    let raw = |value: f32| {
        let tensor = Tensor::from_slice(columns, &vec![value; columns.iter().product()])?;
        let mut tensors = Tensors::from([(name.into(), tensor)]);
        step.inverse(&mut tensors)?;
        Ok::<_, Error>(tensors.values().flat_map(Tensor::to_f64).collect())
    };
    Ok([raw(-1.0)?, raw(0.0)?, raw(1.0)?])
}
