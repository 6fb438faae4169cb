//! What a model is to reconstruct, and which of that was observed.

use super::gather::blank;
use super::{GraphData, Group, Named};
use crate::{Columns, DType, Device, Error, Result};

impl<D: Device> GraphData<D> {
    /// Each group with a mask, its channels, and how many of those are reconstructed.
    pub fn reconstructed(&self) -> impl Iterator<Item = (&Group, usize, usize)> {
        let masked = self.channels().filter(|(group, _)| group.masked_as.is_some());
        masked.map(|(group, channels)| (group, channels, group.reconstruct.unwrap_or(channels)))
    }

    /// `recon_target` and `recon_observed`, of the shape `[nodes, steps, channels]`, from groups
    /// of the shape `[steps, nodes, channels]`.
    pub fn reconstruction(
        &self,
        groups: &Named<D::Tensor>,
        steps: usize,
        nodes: usize,
    ) -> Result<Named<D::Tensor>> {
        let tensors = self.reconstruct(groups, &[], steps, nodes)?;
        self.device.flush().map(|()| tensors)
    }

    /// The same, with the axis of a batch in front if `batch` has one.
    pub(super) fn reconstruct(
        &self,
        groups: &Named<D::Tensor>,
        batch: &[usize],
        steps: usize,
        nodes: usize,
    ) -> Result<Named<D::Tensor>> {
        let (device, size) = (&self.device, DType::Float32.size());
        let width: usize = self.reconstructed().map(|(_, _, width)| width).sum();
        let shape = [batch, &[nodes, steps, width]].concat();
        let mut ones = blank(&self.spares[1], DType::Float32, shape.clone())?;
        ones.bytes_mut().as_chunks_mut().0.fill(1f32.to_le_bytes());
        let mut target = match D::ADOPT {
            Some(_) => device.upload(blank(&self.spares[0], DType::Float32, shape)?)?,
            None => device.cast(device.zeros(ones.bytes().len())?, DType::Float32, shape)?,
        };
        let mut observed = device.upload(ones)?;

        let (mut rows, mut first) = (Vec::with_capacity(steps * nodes), 0);
        for start in (0..batch.iter().product()).map(|it: usize| it * steps * nodes) {
            (0..nodes).for_each(|node| rows.extend((0..steps).map(|it| start + it * nodes + node)));
        }
        for (group, channels, own) in self.reconstructed() {
            let absent =
                || Error::usage(format!("the reconstruction needs group '{}'", group.name));
            let source = groups.get(&group.name).ok_or_else(absent)?;
            let columns = Columns {
                size,
                rows: &rows,
                source_width: channels,
                target_width: width,
                parts: &[],
            };
            device.copy_columns(
                source,
                &mut target,
                Columns { parts: &[(0..own, first)], ..columns },
            )?;
            if let Some(seen) = group.observed().and_then(|name| groups.get(&name)) {
                device.copy_columns(
                    seen,
                    &mut observed,
                    Columns { parts: &[(0..own, first)], ..columns },
                )?;
            }
            if !group.flags.is_empty() {
                let flags =
                    Vec::from_iter(group.flags.iter().map(|&flag| flag..flag + 1).zip(first..));
                device.copy_columns(source, &mut observed, Columns { parts: &flags, ..columns })?;
            }
            first += own;
        }
        Ok(Named::from([("recon_target".into(), target), ("recon_observed".into(), observed)]))
    }
}
