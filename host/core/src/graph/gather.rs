//! From days and nodes to a tensor of their rows.

use std::sync::Arc;

use super::copying::{Chosen, Scratch, transpose};
use super::table::{Held, Table};
use super::{GraphData, Kind};
use crate::plan::Runs;
use crate::spares::Spares;
use crate::{Columns, DType, Device, Error, Result, Tensor, byte_len, try_with_capacity};

/// The nodes whose targets are transposed at a time, so that those stay in the processor's cache.
const BLOCK_NODES: usize = 512;

/// Which days a tensor has, and in which order of axes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Axes {
    /// `[window, nodes]`.
    Window,
    /// `[nodes]`, on the window's last day.
    LastDay,
    /// `[nodes, horizons]`.
    Targets,
    /// The same, with zeros for the horizons that do not count.
    TargetMask,
    /// `[edges]`.
    Edges,
}

/// One of a step's tensors, and the tables whose channels it joins.
pub(super) struct Output<D: Device> {
    pub name: String,
    pub axes: Axes,
    pub tables: Vec<Table<D>>,
    pub spares: Arc<Spares>,
}

/// The rows of one step. The day after the last stands for zeros.
pub(super) struct Pick<'a> {
    pub days: &'a [u32],
    pub nodes: &'a [u32],
}

impl<D: Device> Output<D> {
    pub fn channels(&self) -> usize {
        self.tables.iter().map(Table::channels).sum()
    }

    pub fn dtype(&self) -> DType {
        self.tables[0].rows.dtype()
    }

    pub fn row_shape(&self) -> Vec<usize> {
        match &self.tables[..] {
            [only] => only.rows.shape().into(),
            _ => vec![self.channels()],
        }
    }

    fn is_by_node(&self) -> bool {
        matches!(self.axes, Axes::Targets | Axes::TargetMask)
    }
}

/// A tensor of any values, all of which the caller must overwrite.
pub(super) fn blank(spares: &Arc<Spares>, dtype: DType, shape: Vec<usize>) -> Result<Tensor> {
    let storage = spares.take(byte_len(dtype, &shape).unwrap_or(usize::MAX))?;
    Tensor::from_storage(dtype, shape, storage)
}

impl<D: Device> GraphData<D> {
    /// The rows of picks that have equally many days and nodes, with `leading` as their axes.
    pub(super) fn gather(
        &self,
        output: &Output<D>,
        picks: &[Pick<'_>],
        leading: &[usize],
    ) -> Result<D::Tensor> {
        let shape = [leading, &output.row_shape()].concat();
        if D::ADOPT.is_none() {
            return self.gather_on_device(output, picks, shape);
        }
        let (mut tensor, scratch) =
            (blank(&output.spares, output.dtype(), shape)?, &mut Default::default());
        let step_bytes = tensor.bytes().len() / picks.len().max(1);
        for (pick, out) in picks.iter().zip(tensor.bytes_mut().chunks_mut(step_bytes.max(1))) {
            self.gather_on_host(output, pick, out, scratch)?;
        }
        self.device.upload(tensor)
    }

    /// The row of node 0 on a day, and the distance to the next node's.
    fn first_row(&self, kind: Kind, day: u32) -> (u64, u64) {
        let nodes = self.topology().folds.len() as u64;
        match kind {
            Kind::Daily => (u64::from(day) * nodes, (day < self.days).into()),
            Kind::Yearly => (u64::from(self.years[day as usize]) * nodes, 1),
            Kind::Static => (0, 1),
            Kind::Calendar => (day.into(), 0),
        }
    }

    fn gather_on_host(
        &self,
        output: &Output<D>,
        &Pick { days, nodes }: &Pick<'_>,
        out: &mut [u8],
        (scratch, by_day): &mut (Scratch, Vec<u8>),
    ) -> Result<()> {
        if !output.is_by_node() {
            return self.copy_days(output, &Pick { days, nodes }, out, scratch);
        }
        let width = output.channels() * output.dtype().size();
        for (nodes, out) in
            nodes.chunks(BLOCK_NODES).zip(out.chunks_mut(BLOCK_NODES * days.len() * width))
        {
            by_day.resize(out.len(), 0);
            self.copy_days(output, &Pick { days, nodes }, by_day, scratch)?;
            transpose(by_day, [days.len(), nodes.len()], width, out);
        }
        Ok(())
    }

    /// Writes `[days, nodes, channels]`, which must not be empty.
    fn copy_days(
        &self,
        output: &Output<D>,
        &Pick { days, nodes }: &Pick<'_>,
        out: &mut [u8],
        scratch: &mut Scratch,
    ) -> Result<()> {
        let (width, own) = (output.channels() * output.dtype().size(), Chosen::of(nodes));
        let day_bytes = nodes.len() * width;
        for (at, &day) in days.iter().enumerate() {
            let mut start = at * day_bytes;
            let is_unchanged = |it: &Table<D>| {
                self.first_row(it.kind, days[at - 1]) == self.first_row(it.kind, day)
            };
            if at > 0 && output.tables.iter().all(is_unchanged) {
                out.copy_within(start - day_bytes..start, start);
                continue;
            }
            for table in output.tables.iter().filter(|it| it.channels() > 0) {
                let ((first, distance), to) = (self.first_row(table.kind, day), &mut out[start..]);
                let chosen = if distance == 0 { Chosen::Repeated(nodes.len()) } else { own };
                let len = table.channels() * output.dtype().size();
                table.with_rows_from(first, |from| match table.kept {
                    DType::Float16 => chosen.widen(from, table.channels(), to, width, scratch),
                    _ => chosen.copy(from, len, to, width),
                })?;
                start += len;
            }
        }
        Ok(())
    }

    fn gather_on_device(
        &self,
        output: &Output<D>,
        picks: &[Pick<'_>],
        shape: Vec<usize>,
    ) -> Result<D::Tensor> {
        let (device, dtype) = (&self.device, output.dtype());
        let count = picks.iter().map(|it| it.days.len().saturating_mul(it.nodes.len()));
        let count = count.fold(0, usize::saturating_add);
        let gather = |table: &Table<D>| {
            let Held::Device(resident) = &table.held else {
                return Err(Error::usage("the rows are not on the device"));
            };
            let row = |day: u32, node: u32| {
                let (first, distance) = self.first_row(table.kind, day);
                first + u64::from(node) * distance
            };
            let mut rows = try_with_capacity(count)?;
            for Pick { days, nodes } in picks {
                if output.is_by_node() {
                    nodes
                        .iter()
                        .for_each(|&node| rows.extend(days.iter().map(|&it| row(it, node))));
                } else {
                    days.iter().for_each(|&day| rows.extend(nodes.iter().map(|&it| row(day, it))));
                }
            }
            device.gather(resident, &table.rows.schema(), Runs::of_frames(&rows))
        };
        if let [only] = &output.tables[..] {
            return device.cast(gather(only)?, dtype, shape);
        }
        let mut joined = device.zeros(byte_len(dtype, &shape).unwrap_or(usize::MAX))?;
        let (rows, target_width, mut first) = (Vec::from_iter(0..count), output.channels(), 0);
        for table in &output.tables {
            let source_width = table.channels();
            let parts = &[(0..source_width, first)];
            let columns =
                Columns { size: dtype.size(), rows: &rows, source_width, target_width, parts };
            device.copy_columns(&gather(table)?, &mut joined, columns)?;
            first += source_width;
        }
        device.cast(joined, dtype, shape)
    }
}
