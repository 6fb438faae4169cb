//! What a model is to reconstruct, and which of that was observed.

use std::ops::Range;

use super::gather::blank;
use super::{GraphData, Group, Named};
use crate::cpu::copy_columns;
use crate::{Columns, DType, Device, Error, Result, Tensor, TensorView};

const NAMES: [&str; 2] = ["recon_target", "recon_observed"];

/// Columns of a group, or of its mask of gaps, that go into one of the [`NAMES`].
struct Transfer {
    from: String,
    channels: usize,
    to: usize,
    parts: Vec<(Range<usize>, usize)>,
}

/// For each row of `[batch, nodes, steps]`, that of `[batch, steps, nodes]`.
fn transposed_rows(batch: usize, steps: usize, nodes: usize) -> Vec<usize> {
    let mut rows = Vec::with_capacity(batch * steps * nodes);
    for start in (0..batch).map(|it| it * steps * nodes) {
        (0..nodes).for_each(|node| rows.extend((0..steps).map(|it| start + it * nodes + node)));
    }
    rows
}

fn fill_with_ones(tensor: &mut Tensor) {
    tensor.bytes_mut().as_chunks_mut().0.fill(1f32.to_le_bytes());
}

fn absent(name: &str) -> Error {
    Error::usage(format!("the reconstruction needs group '{name}'"))
}

impl Transfer {
    fn columns<'a>(&'a self, rows: &'a [usize], target_width: usize) -> Columns<'a> {
        let (size, source_width) = (DType::Float32.size(), self.channels);
        Columns { size, rows, source_width, target_width, parts: &self.parts }
    }
}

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
        let (device, (transfers, width)) = (&self.device, self.transfers());
        let shape = [batch, &[nodes, steps, width]].concat();
        let mut ones = blank(&self.spares[1], DType::Float32, shape.clone())?;
        fill_with_ones(&mut ones);
        let target = match D::ADOPT {
            Some(_) => device.upload(blank(&self.spares[0], DType::Float32, shape)?)?,
            None => device.cast(device.zeros(ones.bytes().len())?, DType::Float32, shape)?,
        };
        let mut made = [target, device.upload(ones)?];
        let rows = transposed_rows(batch.iter().product(), steps, nodes);
        for it in transfers {
            let source = groups.get(&it.from).ok_or_else(|| absent(&it.from))?;
            device.copy_columns(source, &mut made[it.to], it.columns(&rows, width))?;
        }
        Ok(NAMES.map(String::from).into_iter().zip(made).collect())
    }

    /// Like [`reconstruction`](Self::reconstruction), from a caller's float32 groups where they lie.
    #[doc(hidden)]
    pub fn reconstruct_views(&self, groups: &Named<TensorView<'_>>) -> Result<Named<Tensor>> {
        let leading = groups.values().next().and_then(|group| group.shape.first_chunk().copied());
        let [steps, nodes] =
            leading.ok_or_else(|| Error::usage("there is nothing to reconstruct"))?;
        let ((transfers, width), rows) = (self.transfers(), transposed_rows(1, steps, nodes));
        let one = |at: usize| blank(&self.spares[at], DType::Float32, vec![nodes, steps, width]);
        let mut made = [one(0)?, one(1)?];
        fill_with_ones(&mut made[1]);
        for it @ Transfer { from, channels, .. } in &transfers {
            let source = groups.get(from).ok_or_else(|| absent(from))?;
            let row = source.shape.strip_prefix(&[steps, nodes]);
            let copied =
                row.filter(|row| row.iter().product::<usize>() == *channels).and_then(|_| {
                    copy_columns(source.bytes, made[it.to].bytes_mut(), it.columns(&rows, width))
                });
            copied.ok_or_else(|| {
                Error::usage(format!(
                    "each day's '{from}' must have the shape [{nodes}, {channels}]"
                ))
            })?;
        }
        Ok(NAMES.map(String::from).into_iter().zip(made).collect())
    }

    /// The copies in order, and the channels that they make. A flag overrules the mask of gaps.
    fn transfers(&self) -> (Vec<Transfer>, usize) {
        let (mut transfers, mut first) = (Vec::new(), 0);
        for (group, channels, own) in self.reconstructed() {
            let mut add = |from, to, parts| transfers.push(Transfer { from, channels, to, parts });
            add(group.name.clone(), 0, vec![(0..own, first)]);
            group.observed().into_iter().for_each(|it| add(it, 1, vec![(0..own, first)]));
            let mut at = first;
            let runs = group.flags.chunk_by(|a, b| a + 1 == *b).map(|run| {
                at += run.len();
                (run[0]..run[0] + run.len(), at - run.len())
            });
            if !group.flags.is_empty() {
                add(group.name.clone(), 1, runs.collect());
            }
            first += own;
        }
        (transfers, first)
    }
}
