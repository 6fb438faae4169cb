//! The tables and the plans, for a front that gathers on a device of its own.

use std::ops::Range;

use serde::Serialize;

use super::gather::Axes;
use super::plan::{indexes, number_subgraphs};
use super::{GraphData, Kind, Named};
use crate::{DType, Device, Error, Result, Tensor};

/// One of the tables whose channels a tensor joins.
#[derive(Serialize)]
#[allow(missing_docs)]
pub struct TableOutline<'a> {
    pub tensor: &'a str,
    /// The name of the plan's list of days, `last` for the last input, or `edges`.
    pub days: &'static str,
    pub kind: Kind,
    pub dtype: DType,
    pub rows: u64,
    pub bytes: u64,
    pub shape: &'a [usize],
}

#[doc(hidden)]
impl<D: Device> GraphData<D> {
    pub fn tables(&self) -> impl Iterator<Item = TableOutline<'_>> {
        self.outputs.iter().flat_map(|output| {
            output.tables.iter().map(|table| TableOutline {
                tensor: &output.name,
                days: match output.axes {
                    Axes::Window => "inputs",
                    Axes::LastDay => "last",
                    Axes::Targets => "targets",
                    Axes::TargetMask => "mask_days",
                    Axes::Edges => "edges",
                },
                kind: table.kind,
                dtype: table.kept,
                rows: table.rows.frames(),
                bytes: table.bytes(),
                shape: table.rows.shape(),
            })
        })
    }

    /// Some rows of one of the [`tables`](Self::tables).
    pub fn read_table(&self, number: usize, rows: Range<u64>) -> Result<Tensor> {
        self.all_tables()
            .nth(number)
            .ok_or_else(|| Error::usage("there is no such table"))?
            .read(rows)
    }

    pub fn plan_subgraph(&self, nodes: &[u32]) -> Result<Named<Tensor>> {
        number_subgraphs(&[&self.induced(nodes.into())?], &[])
    }

    pub fn plan_window(&self, day: u32, nodes: &[u32], horizons: u32) -> Result<Named<Tensor>> {
        self.sampler.check_nodes(nodes)?;
        let mut tensors = self.index_days(&[&self.days_of(day, horizons)?], &[])?;
        tensors.insert("nodes".into(), indexes(&[nodes.len()], [nodes])?);
        Ok(tensors)
    }

    pub fn plan_step(&self, day: u32, size: u32, fold: i64, epoch: u64) -> Result<Named<Tensor>> {
        let plans = [self.draw_step(day, size, fold, epoch)?];
        let mut tensors = self.index_plans(&plans, &[])?;
        tensors.append(&mut number_subgraphs(&[&plans[0].subgraph], &[])?);
        Ok(tensors)
    }
}
