//! Masks that hide inputs, for a model to reconstruct.

use std::iter::repeat_n;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::sampler::Checked;
use super::{GraphComponent, GraphData, Named, Topology};
use crate::pipeline::mix;
use crate::{DType, Device, Error, Result, Tensor, try_zeros};

/// How often each way of hiding inputs is used.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaskRates {
    /// The probability that one group of a node is hidden on one day.
    pub group: f64,
    /// The probability that a node's groups with `blackout` are hidden on all days.
    pub blackout: f64,
    /// The probability that all of a node's groups are hidden on all days.
    pub node: f64,
}

impl Default for MaskRates {
    fn default() -> Self {
        Self { group: 0.15, blackout: 0.10, node: 0.05 }
    }
}

/// Draws masks. It needs no graph.
#[derive(Clone)]
pub struct Masker(pub(super) Arc<Checked>);

impl Masker {
    /// A masker with an instance of its own.
    #[doc(hidden)]
    pub fn new(component: Arc<dyn GraphComponent>) -> Result<Self> {
        let config = json!({ "days": 0, "window": 1, "horizon_offset": 0, "split_days": [] });
        Ok(Self(Checked::new(component, config.to_string(), Topology::default())?.into()))
    }

    /// Float32 of the shape `[groups, steps, nodes]`, with 1 where an input is hidden.
    /// `blackouts` says for each group whether a blackout hides it.
    pub fn draw(
        &self,
        blackouts: &[bool],
        rates: MaskRates,
        [steps, nodes]: [u32; 2],
        seed: u64,
        number: u64,
    ) -> Result<Tensor> {
        let masks = self.0.masks(blackouts, rates, steps, nodes, mix(mix(0, seed), number))?;
        floats(&[blackouts.len(), steps as usize, nodes as usize], &masks)
    }
}

fn floats(shape: &[usize], flags: &[u8]) -> Result<Tensor> {
    Tensor::from_slice(shape, &Vec::from_iter(flags.iter().copied().map(f32::from)))
}

/// Turns float32 masks of the shape `[masks, steps, nodes]` into `[nodes, steps, channels]`.
/// `channels[c]` is the index of channel `c`'s mask.
pub fn masks_by_channel(masks: &Tensor, channels: &[usize]) -> Result<Tensor> {
    let (&[count, steps, nodes], values) = (masks.shape(), masks.as_slice::<f32>()?) else {
        return Err(Error::usage("each day's mask must have one value for each node"));
    };
    if channels.iter().any(|&mask| mask >= count) {
        return Err(Error::usage("a channel's mask does not exist"));
    }
    // Most rows are all zeros, and stay as they are.
    let width = channels.len() * size_of::<f32>();
    let mut cells = try_zeros((nodes * steps).saturating_mul(width))?;
    for (mask, values) in values.chunks((steps * nodes).max(1)).enumerate() {
        let own = Vec::from_iter((0..channels.len()).filter(|&channel| channels[channel] == mask));
        for (at, value) in values.iter().enumerate().filter(|(_, value)| value.to_bits() != 0) {
            let row = cells[(at % nodes * steps + at / nodes) * width..].as_chunks_mut().0;
            own.iter().for_each(|&channel| row[channel] = value.to_le_bytes());
        }
    }
    Tensor::from_bytes(DType::Float32, vec![nodes, steps, channels.len()], cells)
}

impl<D: Device> GraphData<D> {
    /// Each `mask/NAME` of the shape `[steps, nodes]`, and `recon_mask`.
    pub(super) fn masks(&self, key: u64, nodes: usize) -> Result<Named<D::Tensor>> {
        let (recipe, mut tensors) = (&self.recipe, Named::new());
        let blackouts = Vec::from_iter(recipe.masked().map(|(group, _)| group.blackout));
        if blackouts.is_empty() {
            return Ok(tensors);
        }
        let masks =
            self.sampler.masks(&blackouts, recipe.masking, recipe.window, nodes as u32, key)?;
        let steps = recipe.window as usize;
        let of_group = |group: usize| &masks[group * steps * nodes..][..steps * nodes];
        for (group, (_, name)) in recipe.masked().enumerate() {
            let mask = floats(&[steps, nodes], of_group(group))?;
            tensors.insert(format!("mask/{name}"), self.device.upload(mask)?);
        }

        let widths = self.reconstructed().map(|(_, _, width)| width).enumerate();
        let channels = Vec::from_iter(widths.flat_map(|(group, width)| repeat_n(group, width)));
        let by_channel =
            masks_by_channel(&floats(&[blackouts.len(), steps, nodes], &masks)?, &channels)?;
        tensors.insert("recon_mask".into(), self.device.upload(by_channel)?);
        Ok(tensors)
    }
}
