//! What a model is to reconstruct, and which of that was observed.

use super::{GraphData, Group, Named};
use crate::{Columns, DType, Device, Error, Result, Tensor};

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
        let (device, size) = (&self.device, DType::Float32.size());
        let width: usize = self.reconstructed().map(|(_, _, width)| width).sum();
        let shape = vec![nodes, steps, width];
        let cells = shape.iter().product();
        let mut target = device.zeros(cells * size)?;
        let ones = 1f32.to_le_bytes().repeat(cells);
        let mut observed =
            device.upload(Tensor::from_bytes(DType::Float32, shape.clone(), ones)?)?;

        let rows = (0..nodes).flat_map(|node| (0..steps).map(move |step| step * nodes + node));
        let (rows, mut first) = (Vec::from_iter(rows), 0);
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
            if !group.flags.is_empty() {
                let flags =
                    Vec::from_iter(group.flags.iter().map(|&flag| flag..flag + 1).zip(first..));
                device.copy_columns(source, &mut observed, Columns { parts: &flags, ..columns })?;
            }
            first += own;
        }
        let target = device.cast(target, DType::Float32, shape)?;
        device.flush()?;
        Ok(Named::from([("recon_target".into(), target), ("recon_observed".into(), observed)]))
    }
}
