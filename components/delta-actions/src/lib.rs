//! Actions relative to the present state.

mod origins;

use serde::Deserialize;
use tensormill_sdk::prelude::*;

use origins::Origins;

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
        self.shift(batch, true)
    }

    fn inverse(&self, batch: &mut Batch) -> Result<()> {
        self.shift(batch, false)
    }
}

impl DeltaActions {
    fn shift(&self, batch: &mut Batch, subtracts: bool) -> Result<()> {
        let (mut states, mut actions) = (None, None);
        for (name, tensor) in batch.tensors_mut() {
            if name == self.state {
                states = Some(tensor);
            } else if name == self.action {
                actions = Some(tensor);
            }
        }
        let (states, actions) =
            states.zip(actions).ok_or_else(|| Error::new("a field is absent"))?;
        let [(stride, state_width), (chunk, width)] = [&*states, &*actions].map(|tensor| {
            let per_sample: u64 = tensor.shape.iter().skip(1).product();
            (per_sample as usize, tensor.shape.last().map_or(1, |&width| width as usize))
        });
        let (first, mask) = (self.anchor_step * state_width, self.mask.as_deref());
        let origins = Origins { first, stride, chunk, width, mask, subtracts };
        match actions.dtype {
            Dtype::Float64 => origins.add::<f64>(states.as_slice()?, actions.as_slice_mut()?),
            _ => origins.add_f32(states.as_slice()?, actions.as_slice_mut()?),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array, array};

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
    fn every_width_gives_the_plain_difference() -> Result<()> {
        for (width, state_width) in (1..40).flat_map(|it| [(it, it + 2), (it, it.max(2) - 1)]) {
            let mask = Vec::from_iter((0..state_width.min(width)).map(|at| at % 3 != 1));
            let state = Array::from_shape_fn((3, state_width), |(a, b)| (a * 50 + b) as f32);
            let action = Array::from_shape_fn((3, 6, width), |(a, b, c)| -0.1 * (a * b * c) as f32);
            let expected = Array::from_shape_fn(action.dim(), |at @ (sample, _, joint)| {
                let is_relative = mask.get(joint) == Some(&true);
                if is_relative { action[at] - state[(sample, joint)] } else { action[at] }
            });
            let mut batch = Batch::new().with("state", state).with("action", action);
            DeltaActions { mask: Some(mask), ..Default::default() }.forward(&mut batch)?;
            assert_eq!(batch.tensor("action")?, &Tensor::from(expected), "{width}");
        }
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
