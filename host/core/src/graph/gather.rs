//! From days and nodes to a tensor of their rows.

use std::iter::repeat_n;
use std::sync::Arc;

use half::f16;
use half::slice::HalfFloatSliceExt;

use super::table::{Held, Table};
use super::{GraphData, Kind};
use crate::cpu::{copy_rows, prefetch};
use crate::plan::Runs;
use crate::spares::Spares;
use crate::{Columns, DType, Device, Error, Result, Tensor, byte_len, try_with_capacity};

/// The nodes that are moved at a time, so that their rows stay in the processor's cache.
const BLOCK_NODES: usize = 1024;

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

#[derive(Default)]
struct Scratch {
    halves: Vec<f16>,
    floats: Vec<f32>,
}

/// Which of a day's rows to copy.
#[derive(Clone, Copy)]
enum Chosen<'a> {
    /// This many, from this one on.
    Run(usize, usize),
    Listed(&'a [u32]),
    /// The first, this many times.
    Repeated(usize),
}

impl Chosen<'_> {
    fn len(self) -> usize {
        match self {
            Self::Run(count, _) | Self::Repeated(count) => count,
            Self::Listed(nodes) => nodes.len(),
        }
    }

    /// Copies rows of `len` bytes to every `stride`th byte.
    fn copy(self, from: &[u8], len: usize, to: &mut [u8], stride: usize) {
        match self {
            Self::Run(count, first) if stride == len => {
                to[..count * len].copy_from_slice(&from[first * len..][..count * len]);
            }
            Self::Run(count, first) => {
                copy_rows(from, (first..first + count).map(|row| row * len), len, to, stride);
            }
            Self::Listed(nodes) => {
                let offsets = nodes.iter().map(|&node| node as usize * len);
                offsets.clone().for_each(|offset| prefetch(from, offset, len - 1));
                copy_rows(from, offsets, len, to, stride);
            }
            Self::Repeated(count) => copy_rows(from, repeat_n(0, count), len, to, stride),
        }
    }

    /// Like [`copy`](Self::copy), for rows of `width` float16s that become float32s.
    fn widen(self, from: &[u8], width: usize, to: &mut [u8], stride: usize, scratch: &mut Scratch) {
        let (cells, Scratch { halves, floats }) = (self.len() * width, scratch);
        let halves: &[f16] = if let Self::Run(_, first) = self {
            bytemuck::cast_slice(&from[first * width * 2..][..cells * 2])
        } else {
            halves.resize(halves.len().max(cells), f16::ZERO);
            self.copy(from, width * 2, bytemuck::cast_slice_mut(halves), width * 2);
            &halves[..cells]
        };
        if stride == width * 4 {
            return halves.convert_to_f32_slice(bytemuck::cast_slice_mut(&mut to[..cells * 4]));
        }
        floats.resize(floats.len().max(cells), 0.0);
        halves.convert_to_f32_slice(&mut floats[..cells]);
        Self::Run(self.len(), 0).copy(bytemuck::cast_slice(floats), width * 4, to, stride);
    }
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
            (blank(&output.spares, output.dtype(), shape)?, &mut Scratch::default());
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
        scratch: &mut Scratch,
    ) -> Result<()> {
        let width = output.channels() * output.dtype().size();
        let (day_stride, node_stride) = match output.is_by_node() {
            true => (width, days.len() * width),
            false => (nodes.len() * width, width),
        };
        for (block, nodes) in nodes.chunks(BLOCK_NODES).enumerate() {
            let is_run = nodes.windows(2).fold(true, |all, it| all & (it[0] + 1 == it[1]));
            let mut start = block * BLOCK_NODES * node_stride;
            for table in output.tables.iter().filter(|it| it.channels() > 0) {
                let (channels, len) = (table.channels(), table.rows.frame_bytes());
                for (at, &day) in days.iter().enumerate() {
                    let (first, distance) = self.first_row(table.kind, day);
                    let chosen = match distance {
                        0 => Chosen::Repeated(nodes.len()),
                        _ if is_run => Chosen::Run(nodes.len(), nodes[0] as usize),
                        _ => Chosen::Listed(nodes),
                    };
                    let to = &mut out[start + at * day_stride..];
                    table.with_rows_from(first, |from| match table.kept {
                        DType::Float16 => chosen.widen(from, channels, to, node_stride, scratch),
                        _ => chosen.copy(from, len, to, node_stride),
                    })?;
                }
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
