//! `delta-actions` on a chunk of any length. The step takes the windows that it was fitted with, so
//! the chunk is cut into those, each with a copy of its state.

use crate::pipeline::{Step, Tensors};
use crate::{Error, FieldSchema, Result, Tensor};

/// How the given state and actions pair up.
struct Pairing {
    states: usize,
    /// How often a state is repeated to fill its window, where only the present one is given.
    repeats: usize,
}

impl Pairing {
    /// Shapes that could mean two things have no pairing, and are left for the step to refuse.
    fn of([state, action]: [&FieldSchema; 2], [states, actions]: [&Tensor; 2]) -> Option<Self> {
        let of_states = states.shape().strip_suffix(&state.shape[..])?;
        let of_actions = actions.shape().strip_suffix(&action.shape[..])?;
        let (count, repeats) = match (of_states, state.steps) {
            ([], window) => (1, window.unwrap_or(1)),
            (&[steps], Some(window)) if steps == window => (1, 1),
            (&[count], window) => (count, window.unwrap_or(1)),
            (&[count, steps], Some(window)) if steps == window => (count, 1),
            _ => return None,
        };
        let is_paired = match *of_actions {
            [] => count == 1,
            // As many states as a chunk has steps may be meant as that chunk's, and not as a batch.
            [rows] => count == 1 || (rows == count && action.steps != Some(rows) && repeats == 1),
            [chunks, _] => chunks == count,
            _ => false,
        };
        let has_types = (states.dtype(), actions.dtype()) == (state.dtype, action.dtype);
        let is_empty = states.bytes().is_empty() || actions.bytes().is_empty();
        (is_paired && has_types && !is_empty).then_some(Self { states: count, repeats })
    }
}

pub fn on_any_chunk(
    step: &Step,
    tensors: &mut Tensors,
    run: fn(&Step, &mut Tensors) -> Result<()>,
) -> Result<()> {
    let read = step.inputs().iter().filter(|field| step.description().reads.contains(&field.name));
    let [state, action] = [false, true]
        .map(|is_written| read.clone().find(|it| step.replaces(&it.name) == is_written));
    let (Some(state), Some(action)) = (state, action) else { return run(step, tensors) };
    let Some(states) = tensors.get(&state.name) else {
        return Err(Error::usage(format!(
            "step 'delta-actions' needs field '{}' too; to denormalize, give the observation as \
             `raw`",
            state.name
        )));
    };
    let paired = tensors
        .get(&action.name)
        .and_then(|it| Some((it, Pairing::of([state, action], [states, it])?)));
    let Some((actions, pairing)) = paired else { return run(step, tensors) };

    let chunk_bytes = actions.bytes().len() / pairing.states;
    let windows = chunk_bytes.div_ceil(action.sample_bytes().max(1));
    let padded_bytes = windows * action.sample_bytes();
    let (mut cut_states, mut cut_actions) = (Vec::new(), Vec::new());
    let each_state = states.bytes().chunks(states.bytes().len() / pairing.states);
    for (state, chunk) in each_state.zip(actions.bytes().chunks(chunk_bytes)) {
        cut_states.extend(state.repeat(pairing.repeats * windows));
        cut_actions.extend_from_slice(chunk);
        cut_actions.resize(cut_actions.len() + padded_bytes.saturating_sub(chunk_bytes), 0);
    }
    let mut cut = Tensors::new();
    for (field, bytes) in [(state, cut_states), (action, cut_actions)] {
        let shape = field.batch_shape(pairing.states * windows);
        cut.insert(field.name.clone(), Tensor::from_bytes(field.dtype, shape, bytes)?);
    }
    run(step, &mut cut)?;
    let chunks =
        cut.get(&action.name).into_iter().flat_map(|it| it.bytes().chunks(padded_bytes.max(1)));
    let bytes = Vec::from_iter(chunks.map(|chunk| &chunk[..chunk_bytes.min(chunk.len())])).concat();
    let joined = Tensor::from_bytes(action.dtype, actions.shape().into(), bytes)?;
    tensors.insert(action.name.clone(), joined);
    Ok(())
}
