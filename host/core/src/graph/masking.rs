//! Masks that hide inputs, for a model to reconstruct.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::gather::blank;
use super::plan::Plan;
use super::sampler::Checked;
use super::{GraphComponent, GraphData, Named, Topology};
use crate::pipeline::mix;
use crate::spares::Spares;
use crate::{DType, Device, Error, Result, Tensor};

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
    static SPARES: LazyLock<Arc<Spares>> = LazyLock::new(Arc::default);
    let mut made = blank(&SPARES, DType::Float32, vec![nodes, steps, channels.len()])?;
    let mut first = 0;
    let runs = Vec::from_iter(channels.chunk_by(|a, b| a == b).map(|run| {
        first += run.len();
        (run[0], first - run.len()..first)
    }));
    spread(values, &runs, [steps, nodes], made.bytes_mut());
    Ok(made)
}

/// Writes `[nodes, steps, channels]`. Each run is a mask, and the channels that it hides.
fn spread<T: Copy + Into<f32>>(
    masks: &[T],
    runs: &[(usize, Range<usize>)],
    [steps, nodes]: [usize; 2],
    out: &mut [u8],
) {
    // Most rows are all zeros, and stay as they are.
    out.fill(0);
    let (cells, width) = (out.as_chunks_mut().0, runs.last().map_or(0, |(_, it)| it.end));
    for (mask, channels) in runs {
        for step in 0..steps {
            for (node, &value) in masks[(mask * steps + step) * nodes..][..nodes].iter().enumerate()
            {
                let value: f32 = value.into();
                if value.to_bits() != 0 {
                    cells[(node * steps + step) * width..][channels.clone()]
                        .fill(value.to_le_bytes());
                }
            }
        }
    }
}

impl<D: Device> GraphData<D> {
    /// Each `mask/NAME` of the shape `[.., steps, nodes]`, and `recon_mask`.
    pub(super) fn masks(&self, plans: &[Plan], batch: &[usize]) -> Result<Named<D::Tensor>> {
        let (steps, nodes) = (self.recipe.window as usize, plans[0].subgraph.nodes.len());
        let (mut tensors, cells) = (Named::new(), steps * nodes);
        for (group, (_, name)) in self.recipe.masked().enumerate() {
            let flags = Vec::from_iter(plans.iter().map(|it| &it.masks[group * cells..][..cells]));
            let mask = floats(&[batch, &[steps, nodes]].concat(), &flags.concat())?;
            tensors.insert(format!("mask/{name}"), self.device.upload(mask)?);
        }

        let mut width = 0;
        let runs = Vec::from_iter(self.reconstructed().enumerate().map(|(group, (_, _, own))| {
            width += own;
            (group, width - own..width)
        }));
        let mut made =
            blank(&self.spares[2], DType::Float32, [batch, &[nodes, steps, width]].concat())?;
        let step_bytes = (cells * width * size_of::<f32>()).max(1);
        for (plan, out) in plans.iter().zip(made.bytes_mut().chunks_mut(step_bytes)) {
            spread(&plan.masks, &runs, [steps, nodes], out);
        }
        tensors.insert("recon_mask".into(), self.device.upload(made)?);
        Ok(tensors)
    }
}
