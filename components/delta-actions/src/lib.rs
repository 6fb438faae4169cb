//! Actions relative to the present state.

use std::ops::{Add, Sub};

use serde::Deserialize;
use tensormill_sdk::Element;
use tensormill_sdk::prelude::*;

/// Subtracts dimension `i` of the state from dimension `i` of every step of the action.
#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeltaActions {
    state: String,
    action: String,
    /// Which of the leading dimensions become relative. A gripper's usually does not.
    mask: Option<Vec<bool>>,
    /// The step of the state's window that is the present, if that is not the anchor.
    present: Option<u64>,
    /// That step, whichever it is.
    #[serde(skip)]
    anchor_step: usize,
}

export_transform!(DeltaActions);

impl Default for DeltaActions {
    fn default() -> Self {
        let (state, action) = ("state".into(), "action".into());
        Self { state, action, mask: None, present: None, anchor_step: 0 }
    }
}

impl Transform for DeltaActions {
    fn describe(&self, schema: &Schema) -> Result<Description> {
        let (state, action) = (schema.field(&self.state)?, schema.field(&self.action)?);
        let is_float = matches!(action.dtype, Dtype::Float32 | Dtype::Float64);
        let (&[state_width], &[action_width]) = (&state.shape[..], &action.shape[..]) else {
            return Err(Error::new("a frame of the state and of the action must each be a vector"));
        };
        let relative = self.mask.as_ref().map_or(action_width, |mask| mask.len() as u64);
        let fault = if !is_float || state.dtype != action.dtype {
            let found = format!("{} and {}", state.dtype, action.dtype);
            format!("the state and action must both be float32 or both float64, not {found}")
        } else if relative > state_width.min(action_width) || relative == 0 {
            let widths = format!("the state has {state_width} and the action {action_width}");
            format!("{relative} dimensions cannot be relative, since {widths}; set `mask`")
        } else if self.present >= Some(state.steps.map_or(1, u64::from)) {
            "`present` lies beyond the state's window".into()
        } else if state.anchor.is_none() && self.present.is_none() {
            "the state's window must include the anchor, at offset 0".into()
        } else if self.state == self.action {
            "the state and the action must be different fields".into()
        } else {
            return Ok(Description::new(Scope::Sample).reads(state).updates(action).invertible());
        };
        Err(Error::new(fault))
    }

    fn prepare(&mut self, schema: &Schema, _: Vec<Summary>) -> Result<()> {
        let anchor = schema.field(&self.state)?.anchor.map(u64::from);
        self.anchor_step = self.present.or(anchor).unwrap_or(0) as usize;
        Ok(())
    }

    fn forward(&self, batch: &mut Batch) -> Result<()> {
        match batch.tensor(&self.action)?.dtype {
            Dtype::Float64 => self.combine(batch, 0.0, f64::sub),
            _ => self.combine(batch, 0.0, f32::sub),
        }
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        match batch.tensor(&self.action)?.dtype {
            Dtype::Float64 => self.combine(batch, -0.0, f64::add),
            _ => self.combine(batch, -0.0, f32::add),
        }
    }
}

impl DeltaActions {
    /// `neutral` leaves any value as it is, even the sign of a zero.
    fn combine<T: Element>(
        &self,
        batch: &mut Batch,
        neutral: T,
        combine: impl Fn(T, T) -> T,
    ) -> Result<()> {
        let states = batch.remove(&self.state)?;
        let actions = batch.tensor_mut(&self.action)?;
        let [(state_len, state_width), (action_len, width)] = [&states, &*actions].map(|tensor| {
            let per_sample: u64 = tensor.shape.iter().skip(1).product();
            (per_sample as usize, tensor.shape.last().map_or(1, |&width| width as usize))
        });
        let anchor = self.anchor_step * state_width;
        let is_relative =
            |at: usize| self.mask.as_ref().is_none_or(|mask| mask.get(at) == Some(&true));
        let dimensions: Vec<usize> = (0..width).filter(|&at| is_relative(at)).collect();

        // The origin is laid out as a whole chunk, so that one plain loop does the arithmetic.
        let mut origins = vec![neutral; action_len];
        let windows = states.as_slice::<T>()?.chunks_exact(state_len);
        for (chunk, state) in actions.as_slice_mut::<T>()?.chunks_exact_mut(action_len).zip(windows)
        {
            dimensions.iter().for_each(|&at| origins[at] = state[anchor + at]);
            let mut filled = width;
            while filled < action_len {
                origins.copy_within(..filled.min(action_len - filled), filled);
                filled *= 2;
            }
            chunk.iter_mut().zip(&origins).for_each(|(x, &origin)| *x = combine(*x, origin));
        }
        batch.insert(&self.state, states);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::array;

    use super::*;

    #[test]
    fn masked_dimensions_become_relative_to_the_anchor_and_back() -> Result<()> {
        let delta =
            DeltaActions { mask: Some(vec![true, false]), anchor_step: 1, ..Default::default() };
        let state = array![[[0.0f32, 0.0, 0.0], [10.0, 20.0, 30.0]]];
        let action = array![[[11.0f32, 1.0, 5.0], [13.0, 0.0, 6.0]]];
        let mut batch = Batch::new().with("state", state).with("action", action.clone());
        delta.forward(&mut batch)?;
        assert_eq!(
            batch.array::<f32>("action")?,
            array![[[1.0, 1.0, 5.0], [3.0, 0.0, 6.0]]].into_dyn()
        );
        delta.inverse(&mut batch)?;
        assert_eq!(batch.array::<f32>("action")?, action.into_dyn());
        Ok(())
    }

    #[test]
    fn an_action_wider_than_the_state_needs_a_mask() {
        let field = |name, width| Field::new(name, Dtype::Float32, &[width]);
        let schema = Schema::new([field("action", 7), field("state", 6)]);
        assert!(DeltaActions::default().describe(&schema).is_err());
        let masked = DeltaActions { mask: Some(vec![true; 6]), ..Default::default() };
        assert!(masked.describe(&schema).is_ok());
    }
}
